/* Metrics, the watchdog, and the names in a failure. */
#include "stream.h"

/* Notes each value of the metric whose name is `user`. */
static void note_value(void *name, const corepost_metric *metric) {
  if (!strcmp(metric->name, name)) note("%g", metric->value);
}

static const char *values(const corepost_metrics *metrics, const char *name) {
  OK(corepost_metrics_each(metrics, note_value, (void *)name));
  return take_notes();
}

static void note_histogram(void *user, const corepost_metric *metric) {
  if (strcmp(metric->name, "corepost_queue_run_seconds") || !metric->count) return;
  CHECK(metric->kind == COREPOST_METRIC_HISTOGRAM && metric->value > 0 && *metric->help);
  const corepost_bucket last = metric->buckets[metric->bucket_count - 1];
  CHECK(last.limit == 64 && last.count == metric->count);
  for (size_t i = 0; i < metric->label_count; i++)
    note("%s=%s", metric->labels[i].name, metric->labels[i].value);
  note("%d", (int)metric->count);
}

static corepost_status nothing(corepost_context *context, void *state, void *payload, size_t size) {
  return COREPOST_OK;
}

TEST(metrics_are_walked_labelled_joined_and_rendered) {
  corepost_mailbox_options options = options_with_capacity(8);
  corepost_metrics *read, *first, *second, *both;
  fixture f;
  options.sample_every = 1ull << 32;
  FAILS(corepost_mailbox_new(&options, NULL, NULL, &f.mailbox), INVALID_ARGUMENT, "sample_every");
  options.sample_every = 2;
  open_fixture(&f, &options);
  for (int i = 0; i < 6; i++) OK(post_empty(f.sender, nothing));
  step(&f);
  OK(corepost_control_metrics(f.control, &read));
  close_fixture(&f);
  CHECK_TEXT(values(read, "corepost_queue_high_water"), "0 6 0 ");
  OK(corepost_metrics_each(read, note_histogram, NULL));
  CHECK_TEXT(take_notes(), "task= class=1 queue=mail 3 ");

  FAILS(corepost_metrics_with_label(read, "task", "x", &first), INVALID_ARGUMENT, "in use");
  OK(corepost_metrics_with_label(read, "shard", "a", &first));
  OK(corepost_metrics_with_label(read, "shard", "\"b\"\\\n", &second));
  OK(corepost_metrics_join(first, second, &both));
  const char *text;
  size_t size;
  OK(corepost_metrics_prometheus(both, &text, &size));
  CHECK(size == strlen(text));
  CHECK(strstr(text, "mails_total{task=\"\",class=\"1\",queue=\"mail\",shard=\"a\"} 6\n"));
  CHECK(strstr(text, ",shard=\"\\\"b\\\"\\\\\\n\"} 6\n"));
  corepost_metrics *all[] = {read, first, second, both};
  for (size_t i = 0; i < COUNT(all); i++) OK(corepost_metrics_free(all[i]));
}

static sem_t is_stuck, is_reported, may_go;

static corepost_status get_stuck(void) {
  sem_post(&is_stuck);
  sem_wait(&may_go);
  return COREPOST_OK;
}

/* Emits the numbers below 100, and then ends. */
static corepost_status count_up(corepost_context *context, void *next,
                                const corepost_record *pull) {
  const int number = (*(int *)next)++;
  return number < 100 ? corepost_emit(context, &number, sizeof number)
                      : corepost_context_end_input(context);
}

static corepost_status keep_even(corepost_context *context, void *state,
                                 const corepost_record *record) {
  return *(const int *)record->data % 2 ? COREPOST_OK : pass(context, state, record);
}

/* One of them directly, and two through the library. */
static corepost_status thrice(corepost_context *context, void *state,
                              const corepost_record *record) {
  OK(pass(context, state, record));
  OK(corepost_context_emit(context, record->data, record->size, NULL));
  return corepost_context_emit(context, record->data, record->size, record->meta);
}

static corepost_status stick_at_50(corepost_context *context, void *state,
                                   const corepost_record *record) {
  return *(const int *)record->data == 50 ? get_stuck() : pass(context, state, record);
}

static corepost_status fail_at_50(corepost_context *context, void *state,
                                  const corepost_record *record) {
  return *(const int *)record->data == 50 ? corepost_fail("fifty") : pass(context, state, record);
}

static corepost_status discard(corepost_context *context, void *state,
                               const corepost_record *record) {
  return COREPOST_OK;
}

/* Runs the numbers through "even", "middle" and "last". */
static corepost_task *spawn_chain(corepost_process_fn middle, uint64_t sample_every,
                                  const corepost_watchdog *watchdog) {
  corepost_mailbox_options mailbox = options_with_capacity(8);
  mailbox.sample_every = sample_every;
  corepost_operator source = named_operator("numbers", count_up);
  source.state = calloc(1, sizeof(int));
  source.release = free;
  const corepost_operator rest[] = {named_operator("even", keep_even),
                                    named_operator("middle", middle),
                                    named_operator("last", discard)};
  corepost_chain *chain;
  corepost_task *task;
  corepost_task_options options;
  OK(corepost_chain_from_source(&mailbox, &source, &chain));
  for (size_t i = 0; i < COUNT(rest); i++) OK(corepost_chain_add_operator(chain, &rest[i]));
  OK(corepost_task_options_init(&options, sizeof options));
  options.name = "chain";
  options.watchdog = watchdog;
  OK(corepost_chain_spawn(chain, NULL, &options, &task));
  return task;
}

TEST(operators_that_call_each_other_directly_are_counted_and_named_in_a_failure) {
  for (uint64_t sample_every = 0; sample_every < 2; sample_every++) {
    corepost_metrics *metrics;
    corepost_task *task = spawn_chain(thrice, sample_every, NULL);
    OK(corepost_task_join(task, PATIENCE));
    OK(corepost_task_metrics(task, &metrics));
    CHECK_TEXT(values(metrics, "corepost_operator_records_in_total"), "100 50 150 ");
    CHECK_TEXT(values(metrics, "corepost_operator_records_out_total"), "100 50 150 0 ");
    OK(corepost_metrics_free(metrics));
    OK(corepost_task_free(task));

    task = spawn_chain(fail_at_50, sample_every, NULL);
    CHECK(corepost_task_join(task, PATIENCE) == COREPOST_FAILED);
    CHECK_TEXT(corepost_last_error(), "failed: fifty, in operator \"middle\", in task \"chain\"");
    OK(corepost_task_free(task));
  }
}

static corepost_status stuck_mail(corepost_context *context, void *state, void *payload,
                                  size_t size) {
  return get_stuck();
}

/* Notes the second stall that comes once the work is stuck: the first may be of earlier work. */
static corepost_status note_stall(void *user, const corepost_stall *stall) {
  static bool is_second;
  if (!is_second) return is_second = !sem_trywait(&is_stuck), COREPOST_OK;
  is_second = false;
  CHECK(stall->age_ns >= 2 * MILLISECOND && !stall->ignores_cancel);
  CHECK(strstr(stall->text, corepost_task_name(stall->task)));
  note("%u:%u:%u:%s:%d", stall->work, stall->class_index, stall->floor,
       stall->operator_name ? stall->operator_name : "", stall->function == (uintptr_t)stuck_mail);
  sem_post(&is_reported);
  return COREPOST_OK;
}

static const char *await_report(void) {
  sem_wait(&is_reported);
  sem_post(&may_go);
  return take_notes();
}

TEST(a_watchdog_gives_a_stuck_record_s_operator_and_a_stuck_mail_s_function) {
  corepost_watchdog *watchdog;
  sem_t *all[] = {&is_stuck, &is_reported, &may_go};
  for (size_t i = 0; i < COUNT(all); i++) sem_init(all[i], 0, 0);
  FAILS(corepost_watchdog_start(1, note_stall, "dog", note_release, &watchdog), INVALID_ARGUMENT,
        "at least 1ms");
  OK(corepost_watchdog_start(2 * MILLISECOND, note_stall, "dog", note_release, &watchdog));
  corepost_task *task = spawn_chain(stick_at_50, 0, watchdog);
  CHECK_TEXT(await_report(), "5:0:3:middle:0 ");
  join_and_free(task);

  fixture f;
  corepost_reply *reply;
  corepost_task_options options;
  OK(corepost_task_options_init(&options, sizeof options));
  options.watchdog = watchdog;
  open_fixture(&f, NULL);
  OK(corepost_mailbox_spawn(f.mailbox, NULL, &options, &task));
  OK(post_empty(f.sender, stuck_mail));
  CHECK_TEXT(await_report(), "1:1:0::1 ");
  OK(corepost_sender_ask(f.sender, stuck_mail, NULL, NULL, 0, PATIENCE, &reply));
  CHECK_TEXT(await_report(), "1:1:0::1 ");
  OK(corepost_watchdog_free(watchdog));
  CHECK_TEXT(take_notes(), "~dog ");
  OK(corepost_task_stop(task));
  join_and_free(task);
  OK(corepost_reply_free(reply));
  OK(corepost_sender_free(f.sender));
}
