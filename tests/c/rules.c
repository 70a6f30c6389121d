/* A job with broadcast state, and what its host can see of it: keys, own metrics and its graph. */
#include "stream.h"

/* A subtask adds its weight to each word's total. A rule is a digit, which adds to the weight.
 * The rule 0 forgets all totals. */
typedef struct {
  int64_t weight;
  corepost_counter *words;
  corepost_gauge *shown;
} scales;

static sem_t handled;

static corepost_status key_of(void *state, const corepost_record *word, corepost_key *key) {
  CHECK(*(const char *)word->data >= 'a');
  *key = (corepost_key){word->data, word->size, corepost_hash_utf8(word->data, word->size)};
  return COREPOST_OK;
}

static int32_t hash_of(void *state, const corepost_record *word) {
  return corepost_hash_utf8(word->data, word->size);
}

static corepost_status weigh(corepost_context *context, void *state, const corepost_record *word) {
  scales *it = state;
  void *total;
  OK(corepost_value_change(context, 0, true, &total));
  *(int64_t *)total += it->weight;
  OK(corepost_counter_add(it->words, 1));
  return sem_post(&handled);
}

static corepost_status forget(corepost_context *context, void *state, void *user) {
  corepost_key key;
  OK(corepost_context_key(context, &key));
  CHECK(corepost_context_meta(context)->key_hash == key.hash);
  return corepost_state_clear(context, 0);
}

static corepost_status take_rule(corepost_context *context, void *state,
                                 const corepost_record *digit) {
  scales *it = state;
  if (*(const char *)digit->data == '0') OK(corepost_context_each_key(context, forget, NULL));
  FAILS(corepost_state_clear(context, 0), WRONG_STATE, "no current key");
  it->weight += *(const char *)digit->data - '0';
  OK(corepost_gauge_set(it->shown, it->weight));
  return sem_post(&handled);
}

static corepost_status save(corepost_context *context, void *state,
                            corepost_snapshot_writer *writer) {
  return corepost_snapshot_writer_add_item(writer, "weight", COREPOST_SHARING_BROADCAST, "i64",
                                           &((scales *)state)->weight, sizeof(int64_t));
}

static corepost_status add_saved(void *state, const char *format, const void *data, size_t size) {
  int64_t weight;
  memcpy(&weight, data, sizeof weight);
  ((scales *)state)->weight += weight;
  return COREPOST_OK;
}

static corepost_status start(corepost_context *context, void *state,
                             const corepost_snapshot *saved) {
  scales *it = state;
  FAILS(corepost_context_counter(context, "", &it->words), INVALID_ARGUMENT, "1 to 256");
  OK(corepost_context_counter(context, "words", &it->words));
  OK(corepost_context_gauge(context, "weight", &it->shown));
  return saved ? corepost_snapshot_each_item(saved, "weight", add_saved, it) : COREPOST_OK;
}

static void free_scales(void *state) {
  scales *it = state;
  OK(corepost_counter_free(it->words));
  OK(corepost_gauge_free(it->shown));
  free(it);
}

enum { RULES, WORDS, SCALES };

typedef struct {
  corepost_inlet *inlets[2];
  corepost_job *job;
} service;

static service start_service(size_t parallelism, const corepost_checkpoint *saved) {
  service it;
  corepost_job_builder *builder;
  corepost_executor *executor;
  corepost_chain *chains[3];
  OK(corepost_job_builder_new(NULL, &builder));
  for (int i = RULES; i <= WORDS; i++) {
    OK(corepost_chain_from_inlet(NULL, i ? "words" : "rules", NULL, &it.inlets[i], chains));
    OK(corepost_chain_add_key_by(*chains, hash_of, NULL, NULL));
    OK(corepost_chain_add_outputs(*chains));
    OK(corepost_job_builder_add_chain(builder, i ? "words" : "rules", chains, 1, NULL));
  }
  corepost_type type = {.size = sizeof type, .format = "i64", .value_size = sizeof(int64_t)};
  corepost_state_options total = {.size = sizeof total, .name = "total", .type = &type};
  corepost_keyed_options keyed = {
      .size = sizeof keyed, .key = key_of, .states = &total, .state_count = 1};
  for (size_t i = 0; i < parallelism; i++) {
    corepost_operator weigher = named_operator("scales", weigh);
    weigher.state = calloc(1, sizeof(scales)), weigher.release = free_scales;
    weigher.process_broadcast = take_rule, weigher.initialize = start, weigher.snapshot = save;
    OK(corepost_chain_from_input(NULL, &chains[i]));
    OK(corepost_chain_add_keyed(chains[i], &weigher, &keyed));
    corepost_operator plain = named_operator("plain", pass);
    OK(corepost_chain_add_operator(chains[i], &plain));
  }
  OK(corepost_job_builder_add_chain(builder, "scales", chains, parallelism, NULL));
  OK(corepost_job_builder_connect(builder, RULES, SCALES, COREPOST_EDGE_BROADCAST_UNTIMED));
  /* The union of a stream with itself has each record twice. */
  for (int i = 0; i < 2; i++)
    OK(corepost_job_builder_connect(builder, WORDS, SCALES, COREPOST_EDGE_BY_KEY));
  OK(corepost_job_builder_restore(builder, saved));
  OK(corepost_executor_new(NULL, 2 + parallelism, &executor));
  OK(corepost_job_builder_submit(builder, executor, &it.job));
  OK(corepost_executor_free(executor));
  return it;
}

static void give(const service *it, int inlet, const char *letter, int readers) {
  OK(corepost_inlet_push(it->inlets[inlet], letter, 1, NULL, COREPOST_NO_POSITION, PATIENCE));
  while (readers--) sem_wait(&handled);
}

static corepost_status read_total(corepost_context *context, void *state, void *answer,
                                  size_t size) {
  const void *total;
  OK(corepost_value_get(context, 0, &total));
  if (!total) return corepost_fail("no total");
  memcpy(answer, total, size);
  return COREPOST_OK;
}

static corepost_status ask(const service *it, const char *name, const char *letter,
                           int64_t *total) {
  const corepost_key key = {letter, 1, *letter};
  return corepost_job_query(it->job, name, &key, read_total, total, sizeof *total, PATIENCE);
}

static void end_service(const service *it) {
  int64_t total = 0;
  for (int i = RULES; i <= WORDS; i++) OK(corepost_inlet_free(it->inlets[i]));
  OK(corepost_job_join(it->job, PATIENCE));
  FAILS(ask(it, "scales", "a", &total), CLOSED, "");
  OK(corepost_job_free(it->job));
}

static void add_own(void *sums, const corepost_metric *metric) {
  if (strstr(metric->name, "_own_"))
    ((double *)sums)[metric->kind == COREPOST_METRIC_GAUGE] += metric->value;
}

static corepost_status check_graph(void *user, const void *data, size_t size) {
  char graph[4096];
  snprintf(graph, sizeof graph, "%.*s", (int)size, (const char *)data);
  CHECK(strstr(graph, "0 -> 2 [label=\"broadcast"));
  return corepost_fail("the disk is full");
}

static corepost_status read_subtask(corepost_context *context, void *state, void *answer,
                                    size_t size) {
  return corepost_context_subtask(context, answer, size);
}

TEST(rules_reach_every_subtask_and_are_restored_at_another_parallelism) {
  corepost_checkpoint *saved;
  sem_init(&handled, 0, 0);
  service it = start_service(2, NULL);
  give(&it, RULES, "3", 2);
  give(&it, WORDS, "a", 2);
  OK(corepost_coordinator_take(corepost_job_coordinator(it.job), PATIENCE, &saved));
  end_service(&it);

  it = start_service(3, saved);
  OK(corepost_checkpoint_free(saved));
  give(&it, RULES, "4", 3);
  int64_t total = 0;
  FAILS(ask(&it, "scales", "z", &total), FAILED, "no total");
  FAILS(ask(&it, "absent", "a", &total), NOT_FOUND, "absent");
  FAILS(ask(&it, "words", "a", &total), INVALID_ARGUMENT, "takes no mail");
  FAILS(ask(&it, "plain", "a", &total), WRONG_STATE, "keyed");
  for (const char *letter = "abcdef"; *letter; letter++) {
    corepost_sender *sender;
    corepost_subtask owner = {0};
    give(&it, WORDS, letter, 2);
    OK(ask(&it, "scales", letter, &total));
    CHECK(total == 2 * 7 + (*letter == 'a' ? 2 * 3 : 0));
    OK(corepost_job_sender(it.job, "plain", *letter, &sender));
    OK(corepost_sender_call(sender, read_subtask, &owner, sizeof owner, PATIENCE));
    CHECK(owner.index == corepost_key_subtask(*letter, 128, 3));
    OK(corepost_sender_free(sender));
  }

  give(&it, RULES, "0", 3);
  for (const char *letter = "abcdef"; *letter; letter++)
    FAILS(ask(&it, "scales", letter, &total), FAILED, "no total");

  corepost_metrics *metrics;
  double sums[2] = {0};
  OK(corepost_job_metrics(it.job, &metrics));
  OK(corepost_metrics_each(metrics, add_own, sums));
  CHECK(sums[0] == 2 * 6 && sums[1] == 3 * 7);
  OK(corepost_metrics_free(metrics));
  FAILS(corepost_job_graphviz(it.job, check_graph, NULL), FAILED, "the disk is full");
  end_service(&it);
  sem_destroy(&handled);
}
