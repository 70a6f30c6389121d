/* Chains: their stages, their order of calls, and mail to an operator. */
#include "stream.h"

static corepost_status spell(corepost_context *context, void *state, const corepost_record *pull) {
  const char **rest = state;
  if (!**rest) return corepost_context_end_input(context);
  return corepost_emit(context, (*rest)++, 1);
}

static corepost_status capitalise(void *letter, const corepost_record *record, const void **data,
                                  size_t *size) {
  *(char *)letter = (char)(*(const char *)record->data - 'a' + 'A');
  *data = letter;
  return COREPOST_OK;
}

static bool is_not(void *letter, const corepost_record *record) {
  return *(const char *)record->data != *(char *)letter;
}

static corepost_status stutter(corepost_context *context, void *state,
                               const corepost_record *record) {
  corepost_status status = pass(context, state, record);
  return status ? status : pass(context, state, record);
}

TEST(records_pass_from_a_source_through_each_kind_of_stage) {
  const char *letters = "abc";
  char capital;
  corepost_operator source = named_operator("letters", spell);
  source.state = &letters;
  corepost_chain *chain;
  corepost_stream *stream;
  corepost_task *task;
  OK(corepost_chain_from_source(NULL, &source, &chain));
  OK(corepost_chain_add_map(chain, capitalise, &capital, NULL));
  OK(corepost_chain_add_filter(chain, is_not, "B", note_release));
  OK(corepost_chain_add_flat_map(chain, stutter, NULL, NULL));
  OK(corepost_chain_add_sink(chain, note_record, NULL, NULL));
  OK(corepost_chain_stream(chain, &stream));
  OK(corepost_chain_spawn(chain, NULL, NULL, &task));
  join_and_free(task);
  CHECK_TEXT(take_notes(), "A A C C ~B ");

  corepost_stream_counters counters;
  OK(corepost_stream_read_counters(stream, &counters, sizeof counters));
  CHECK(counters.records_in == 3);
  OK(corepost_stream_free(stream));
}

#define NOTING(function, ...)                                                    \
  static corepost_status on_##function(corepost_context *context, __VA_ARGS__) { \
    note("%s." #function, (char *)name);                                         \
    return COREPOST_OK;                                                          \
  }
NOTING(initialize, void *name, const corepost_snapshot *saved)
NOTING(open, void *name)
NOTING(prepare, void *name, uint64_t id)
NOTING(snapshot, void *name, corepost_snapshot_writer *writer)
NOTING(complete, void *name, uint64_t id)
NOTING(aborted, void *name, uint64_t id)
NOTING(end, void *name)
NOTING(finish, void *name)
NOTING(close, void *name)

static corepost_operator traced(const char *name, corepost_process_fn process) {
  corepost_operator it = named_operator(name, process);
  it.initialize = on_initialize, it.open = on_open, it.prepare_snapshot = on_prepare;
  it.snapshot = on_snapshot, it.checkpoint_complete = on_complete,
  it.checkpoint_aborted = on_aborted;
  it.end_input = on_end, it.finish = on_finish, it.close = on_close, it.release = note_release;
  return it;
}

TEST(operators_are_called_in_flinks_order) {
  corepost_operator a = traced("a", pass), b = traced("b", note_record);
  corepost_chain *chain = input_chain(&a);
  OK(corepost_chain_add_operator(chain, &b));
  OK(corepost_chain_start(chain));
  OK(push_word(chain, ":x"));
  CHECK_TEXT(take_notes(), "b.initialize b.open a.initialize a.open b:x ");

  OK(corepost_checkpoint_free(take_checkpoint(chain, 1)));
  OK(corepost_chain_checkpoint_complete(chain, 1));
  FAILS(corepost_chain_checkpoint_complete(chain, 1), DECLINED, "not new");
  OK(corepost_chain_checkpoint_aborted(chain, 2));
  OK(push_word(chain, ":y"));
  CHECK_TEXT(take_notes(),
             "a.prepare b.prepare b.snapshot a.snapshot b.complete a.complete "
             "b.aborted a.aborted b:y ");

  OK(corepost_chain_end_input(chain));
  FAILS(push_word(chain, ":late"), CLOSED, "ended");
  OK(corepost_chain_close(chain));
  CHECK_TEXT(take_notes(), "a.end a.finish b.end b.finish b.close a.close ~a ~b ");
  OK(corepost_chain_free(chain));
}

static corepost_status reject(corepost_context *context, void *state,
                              const corepost_record *record) {
  return corepost_fail("unparsable");
}

TEST(a_failure_far_down_a_chain_reaches_join_and_closes_every_operator) {
  corepost_operator a = named_operator("a", pass), b = named_operator("b", reject);
  a.close = b.close = on_close;
  corepost_inlet *inlet;
  corepost_chain *chain;
  corepost_task *task;
  OK(corepost_chain_from_inlet(NULL, "in", NULL, &inlet, &chain));
  OK(corepost_chain_add_operator(chain, &a));
  OK(corepost_chain_add_operator(chain, &b));
  OK(corepost_inlet_push(inlet, "x", 1, NULL, COREPOST_NO_POSITION, 0));
  OK(corepost_chain_spawn(chain, NULL, NULL, &task));
  FAILS(corepost_task_join(task, PATIENCE), FAILED, "unparsable");
  FAILS(corepost_inlet_push(inlet, "y", 1, NULL, COREPOST_NO_POSITION, PATIENCE), CLOSED, "");
  CHECK_TEXT(take_notes(), "b.close a.close ");
  OK(corepost_task_free(task));
  OK(corepost_inlet_free(inlet));
}

static corepost_status answer_oddly(corepost_context *context, void *state,
                                    const corepost_record *record) {
  (void)context, (void)state, (void)record;
  return -7;
}

TEST(a_status_of_the_hosts_own_passes_up_a_chain_and_is_named) {
  corepost_inlet *inlet;
  corepost_chain *chain;
  corepost_task *task;
  OK(corepost_chain_from_inlet(NULL, "in", NULL, &inlet, &chain));
  OK(corepost_chain_add_flat_map(chain, pass, NULL, NULL));
  OK(corepost_chain_add_sink(chain, answer_oddly, NULL, NULL));
  OK(corepost_inlet_push(inlet, "x", 1, NULL, COREPOST_NO_POSITION, 0));
  OK(corepost_chain_spawn(chain, NULL, NULL, &task));
  FAILS(corepost_task_join(task, PATIENCE), FAILED, "a callback returned -7");
  OK(corepost_task_free(task));
  OK(corepost_inlet_free(inlet));
}

TEST(an_inlet_pushes_back_and_its_position_is_checkpointed) {
  corepost_inlet_options limits;
  OK(corepost_inlet_options_init(&limits, sizeof limits));
  corepost_inlet *inlet, *clone;
  corepost_chain *chain;
  limits.capacity = 0;
  FAILS(corepost_chain_from_inlet(NULL, "in", &limits, &inlet, &chain), INVALID_ARGUMENT,
        "capacity");
  limits.capacity = 2;
  OK(corepost_chain_from_inlet(NULL, "in", &limits, &inlet, &chain));
  OK(corepost_inlet_push(inlet, "a", 1, NULL, 10, 0));
  OK(corepost_inlet_push(inlet, "b", 1, NULL, 20, 0));
  FAILS(corepost_inlet_push(inlet, "c", 1, NULL, 30, 0), FULL, "");
  FAILS(corepost_inlet_push_watermark(inlet, 1, MILLISECOND), TIMED_OUT, "");
  FAILS(corepost_inlet_push(inlet, "c", SIZE_MAX, NULL, 30, 0), TOO_LARGE, "1 GiB");
  start_noting(chain);
  CHECK(step_chain(chain) == COREPOST_PROGRESS_IDLE);

  corepost_checkpoint *checkpoint = take_checkpoint(chain, 1);
  const corepost_snapshot *saved;
  OK(corepost_checkpoint_snapshot(checkpoint, "in", 0, &saved));
  CHECK(corepost_snapshot_position(saved) == 20);
  OK(corepost_checkpoint_free(checkpoint));

  OK(corepost_inlet_clone(inlet, &clone));
  OK(corepost_inlet_free(inlet));
  OK(corepost_inlet_push(clone, "c", 1, NULL, 30, 0));
  OK(corepost_inlet_free(clone));
  CHECK(step_chain(chain) == COREPOST_PROGRESS_DRAINED);
  CHECK_TEXT(take_notes(), "a b c ");
  OK(corepost_chain_free(chain));
}

static corepost_status emit_name(corepost_context *context, void *name, void *payload,
                                 size_t size) {
  return corepost_emit(context, name, strlen(name));
}

static corepost_status emit_user(corepost_context *context, void *name, void *user) {
  return corepost_emit(context, user, strlen(user));
}

/* It is called by its neighbour, and not by the library. */
static corepost_status yield_first(corepost_context *context, void *state,
                                   const corepost_record *record) {
  corepost_signal *signal;
  corepost_sender *own;
  CHECK(corepost_context_floor(context) == 2);
  OK(corepost_context_signal(context, 0, emit_user, "signal", NULL, &signal));
  OK(corepost_context_schedule(context, &(corepost_timer){.size = sizeof(corepost_timer)},
                               emit_user, "timer", NULL, NULL));
  OK(corepost_context_sender(context, COREPOST_NORMAL, &own));
  OK(corepost_signal_raise(signal));
  OK(post_empty(own, emit_name));
  FAILS(corepost_context_yield(context, 1), INVALID_ARGUMENT, "floor is 2");
  for (int i = 0; i < 3; i++) OK(corepost_context_yield(context, 0));
  FAILS(corepost_context_yield(context, 0), WOULD_BLOCK, "");
  OK(corepost_signal_free(signal));
  OK(corepost_sender_free(own));
  CHECK(record->meta->timestamp == 7);
  return pass(context, state, record);
}

static corepost_status wait_for_mail(corepost_context *context, void *state,
                                     const corepost_record *record) {
  return record->meta->timestamp == 7 ? yield_first(context, state, record)
                                      : pass(context, state, record);
}

TEST(an_operator_yields_to_its_own_mail_but_not_to_that_of_earlier_ones) {
  corepost_operator a = named_operator("a", pass), b = named_operator("b", wait_for_mail);
  corepost_chain *chain = input_chain(&a);
  OK(corepost_chain_add_operator(chain, &b));
  start_noting(chain);
  corepost_sender *to_a, *other;
  FAILS(corepost_chain_sender(chain, "c", COREPOST_NORMAL, &to_a), NOT_FOUND, "\"c\"");
  OK(corepost_chain_sender(chain, "a", COREPOST_NORMAL, &to_a));
  FAILS(corepost_sender_with_floor(to_a, 9, &other), WRONG_STATE, "fixed");
  OK(post_empty(to_a, emit_name));

  corepost_meta meta = COREPOST_META_NONE;
  meta.timestamp = 7;
  OK(corepost_chain_push(chain, "record", 6, &meta));
  step_chain(chain);
  CHECK_TEXT(take_notes(), "signal timer b record a ");
  OK(corepost_chain_free(chain));
  OK(corepost_sender_free(to_a));
}

static corepost_status emit_once(corepost_context *context, void *pulls,
                                 const corepost_record *pull) {
  ++*(int *)pulls;
  OK(corepost_context_pause_input(context));
  return corepost_emit(context, "pulled", 6);
}

static corepost_status read_pulls(corepost_context *context, void *pulls, void *reply,
                                  size_t size) {
  *(int *)reply = *(int *)pulls;
  return COREPOST_OK;
}

TEST(a_paused_source_serves_mail_until_it_is_resumed_or_stopped) {
  int pulls = 0, seen = 0;
  corepost_operator source = named_operator("source", emit_once);
  source.state = &pulls;
  corepost_chain *chain;
  corepost_stream *stream;
  corepost_sender *sender;
  corepost_task *task;
  OK(corepost_chain_from_source(NULL, &source, &chain));
  start_noting(chain);
  OK(corepost_chain_stream(chain, &stream));
  OK(corepost_chain_sender(chain, "source", COREPOST_URGENT, &sender));
  CHECK(step_chain(chain) == COREPOST_PROGRESS_IDLE);
  OK(corepost_stream_resume(stream));
  step_chain(chain);

  FAILS(corepost_chain_spawn(chain, NULL, NULL, &task), WRONG_STATE, "started");
  OK(corepost_chain_disown(chain));
  OK(corepost_chain_spawn(chain, NULL, NULL, &task));
  OK(corepost_sender_call(sender, read_pulls, &seen, sizeof seen, PATIENCE));
  OK(corepost_task_stop(task));
  join_and_free(task);
  CHECK(seen == 2);
  CHECK_TEXT(take_notes(), "pulled pulled ");
  OK(corepost_sender_free(sender));
  OK(corepost_stream_free(stream));
}

static corepost_status end_at_once(corepost_context *context, void *state,
                                   const corepost_record *pull) {
  return corepost_context_end_input(context);
}

TEST(states_outlive_a_run_and_are_released_by_free) {
  corepost_operator source = named_operator("source", end_at_once);
  source.state = "state";
  source.release = note_release;
  corepost_chain *chain;
  OK(corepost_chain_from_source(NULL, &source, &chain));
  OK(corepost_chain_run(chain));
  CHECK_TEXT(take_notes(), "");
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "~state ");
}

static corepost_status break_down(corepost_context *context, void *state,
                                  const corepost_record *record) {
  return corepost_fail("sink broke");
}

static corepost_status emit_from_mail(corepost_context *context, void *state, void *payload,
                                      size_t size) {
  return corepost_emit(context, "x", 1);
}

TEST(an_operator_that_fails_under_a_question_fails_the_chain) {
  corepost_operator first = named_operator("first", break_down);
  corepost_chain *chain;
  corepost_sender *sender;
  corepost_reply *reply;
  OK(corepost_chain_from_input(NULL, &chain));
  OK(corepost_chain_add_operator(chain, &first));
  OK(corepost_chain_add_sink(chain, break_down, NULL, NULL));
  OK(corepost_chain_sender(chain, "first", COREPOST_URGENT, &sender));
  OK(corepost_chain_start(chain));
  OK(corepost_sender_ask(sender, emit_from_mail, NULL, NULL, 0, 0, &reply));
  FAILS(corepost_chain_step(chain, 10, COREPOST_FOREVER, NULL, NULL), FAILED, "sink broke");
  OK(corepost_reply_free(reply));
  OK(corepost_sender_free(sender));
  OK(corepost_chain_free(chain));
}
