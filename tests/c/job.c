/* Jobs: edges, objects, checkpoints and failure. */
#include "stream.h"

/* A chain from an inlet, and two subtasks that read from it. */
typedef struct {
  corepost_job_builder *builder;
  corepost_executor *executor;
  corepost_job *job;
  corepost_inlet *inlet;
} fan_out;

static void describe(fan_out *f, corepost_edge edge, corepost_operator reader) {
  corepost_chain *source, *readers[2];
  OK(corepost_chain_from_inlet(NULL, "in", NULL, &f->inlet, &source));
  OK(corepost_chain_add_flat_map(source, pass, NULL, NULL));
  OK(corepost_chain_add_flat_map(source, pass, NULL, NULL));
  OK(corepost_chain_add_outputs(source));
  for (int i = 0; i < 2; i++) {
    reader.state = i ? "1" : "0";
    readers[i] = input_chain(&reader);
  }
  OK(corepost_executor_new(NULL, 3, &f->executor));
  OK(corepost_job_builder_new(NULL, &f->builder));
  OK(corepost_job_builder_add_chain(f->builder, "source", &source, 1, NULL));
  OK(corepost_job_builder_add_chain(f->builder, "reader", readers, 2, NULL));
  OK(corepost_job_builder_connect(f->builder, 0, 1, edge));
}

static void submit(fan_out *f) {
  OK(corepost_job_builder_submit(f->builder, f->executor, &f->job));
}

static void clean_up(fan_out *f) {
  OK(corepost_job_free(f->job));
  OK(corepost_inlet_free(f->inlet));
  OK(corepost_executor_free(f->executor));
}

static void finish(fan_out *f) {
  OK(corepost_inlet_end(f->inlet));
  OK(corepost_job_join(f->job, PATIENCE));
  clean_up(f);
}

static corepost_status check_route(corepost_context *context, void *index,
                                   const corepost_record *record) {
  CHECK(*(const char *)record->data == *(char *)index && record->meta->timestamp == 5);
  note("routed");
  return COREPOST_OK;
}

TEST(records_are_routed_by_key_or_by_choice) {
  const corepost_edge edges[] = {COREPOST_EDGE_BY_KEY, COREPOST_EDGE_CHOSEN};
  for (size_t e = 0; e < COUNT(edges); e++) {
    fan_out f;
    describe(&f, edges[e], named_operator("reader", check_route));
    submit(&f);
    corepost_meta meta = COREPOST_META_NONE;
    meta.timestamp = 5;
    for (; meta.key_hash < 8; meta.key_hash++) {
      char owner = edges[e] == COREPOST_EDGE_BY_KEY
                       ? '0' + corepost_key_subtask(meta.key_hash, 128, 2)
                       : '0';
      OK(corepost_inlet_push(f.inlet, &owner, 1, &meta, COREPOST_NO_POSITION, PATIENCE));
    }
    corepost_stream *source;
    corepost_stream_counters counters;
    FAILS(corepost_job_stream(f.job, 0, 1, &source), NOT_FOUND, "subtask 1");
    OK(corepost_job_stream(f.job, 0, 0, &source));
    finish(&f);
    OK(corepost_stream_read_counters(source, &counters, sizeof counters));
    CHECK(counters.records_in == 8 && counters.records_out == 8);
    CHECK(strlen(take_notes()) == 8 * strlen("routed "));
    OK(corepost_stream_free(source));
  }
}

static char batch[] = "batch";
static corepost_object *retained;

static corepost_status read_object(corepost_context *context, void *index,
                                   const corepost_record *record) {
  CHECK(corepost_record_is_object(record) && record->data == batch && record->size == 1 << 20);
  note("read");
  return *(char *)index == '1' ? corepost_record_retain(record, &retained) : COREPOST_OK;
}

TEST(a_broadcast_object_is_never_copied_and_is_released_after_its_last_reader) {
  fan_out f;
  corepost_object *object;
  describe(&f, COREPOST_EDGE_BROADCAST, named_operator("reader", read_object));
  submit(&f);
  OK(corepost_object_new(batch, 1 << 20, note_release, &object));
  OK(corepost_inlet_push_object(f.inlet, object, NULL, COREPOST_NO_POSITION, PATIENCE));
  OK(corepost_object_free(object));
  finish(&f);
  CHECK_TEXT(take_notes(), "read read ");
  CHECK(corepost_object_pointer(retained) == batch);
  OK(corepost_object_free(retained));
  CHECK_TEXT(take_notes(), "~batch ");
}

static corepost_status note_commit(corepost_context *context, void *state, uint64_t id) {
  note("commit%d", (int)id);
  return COREPOST_OK;
}

static corepost_operator committer(void) {
  corepost_operator it = named_operator("committer", pass);
  it.checkpoint_complete = note_commit;
  return it;
}

TEST(operators_commit_only_what_the_host_confirms) {
  fan_out f;
  describe(&f, COREPOST_EDGE_REBALANCE, committer());
  submit(&f);
  const corepost_coordinator *coordinator = corepost_job_coordinator(f.job);
  corepost_checkpoint *checkpoints[3];
  for (int i = 0; i < 2; i++) OK(corepost_coordinator_take(coordinator, PATIENCE, &checkpoints[i]));
  OK(corepost_coordinator_abort(coordinator, 1));
  FAILS(corepost_coordinator_confirm(coordinator, 1), DECLINED, "no answer");
  FAILS(corepost_coordinator_trigger(coordinator), WRONG_STATE, "listener");
  CHECK_TEXT(take_notes(), "");
  OK(corepost_coordinator_confirm(coordinator, 2));
  OK(corepost_coordinator_take(coordinator, PATIENCE, &checkpoints[2]));
  finish(&f);
  CHECK_TEXT(take_notes(), "commit2 commit2 ");
  for (int i = 0; i < 3; i++) OK(corepost_checkpoint_free(checkpoints[i]));
}

static corepost_status store(void *user, const corepost_coordinator *coordinator,
                             corepost_status status, const corepost_checkpoint *checkpoint) {
  OK(status);
  note("stored");
  corepost_coordinator *own; /* As a listener would that answers later. */
  OK(corepost_coordinator_clone(coordinator, &own));
  OK(corepost_coordinator_confirm(own, corepost_checkpoint_id(checkpoint)));
  return corepost_coordinator_free(own);
}

TEST(a_job_with_a_listener_ends_with_a_confirmed_checkpoint) {
  fan_out f;
  describe(&f, COREPOST_EDGE_REBALANCE, committer());
  OK(corepost_job_builder_on_checkpoint(f.builder, store, "listener", NULL));
  submit(&f);
  OK(corepost_job_stop(f.job));
  finish(&f);
  CHECK_TEXT(take_notes(), "stored commit1 commit1 ");
}

static corepost_status reject(corepost_context *context, void *state,
                              const corepost_record *record) {
  return corepost_fail("bad record");
}

static void note_outcome(void *user, const corepost_task *task) {
  note("%s:%s", corepost_task_name(task), corepost_status_name(corepost_task_join(task, 0)));
}

TEST(one_failure_cancels_the_rest_and_is_reported) {
  fan_out f;
  corepost_task *failed;
  describe(&f, COREPOST_EDGE_CHOSEN, named_operator("reader", reject));
  submit(&f);
  FAILS(corepost_job_failed_task(f.job, &failed), NOT_FOUND, "");
  OK(corepost_inlet_push(f.inlet, "x", 1, NULL, COREPOST_NO_POSITION, PATIENCE));
  FAILS(corepost_job_join(f.job, PATIENCE), FAILED, "bad record");
  OK(corepost_job_each_task(f.job, note_outcome, NULL));
  CHECK_TEXT(take_notes(), "source/0:cancelled reader/0:failed reader/1:cancelled ");
  OK(corepost_job_failed_task(f.job, &failed));
  CHECK_TEXT(corepost_task_name(failed), "reader/0");
  OK(corepost_task_free(failed));
  clean_up(&f);
}

TEST(a_job_that_is_refused_can_be_mended_and_submitted_again) {
  fan_out f;
  corepost_operator stage = named_operator("stage", pass);
  describe(&f, COREPOST_EDGE_REBALANCE, committer());
  corepost_chain *extra = input_chain(&stage), *twice[] = {extra, extra};
  FAILS(corepost_job_builder_add_chain(f.builder, "extra", twice, 2, NULL), WRONG_STATE, "twice");
  FAILS(corepost_job_builder_add_chain(f.builder, "source", &extra, 1, NULL), INVALID_ARGUMENT,
        "twice");
  OK(corepost_job_builder_add_chain(f.builder, "extra", &extra, 1, NULL));
  FAILS(corepost_job_builder_submit(f.builder, f.executor, &f.job), INVALID_ARGUMENT,
        "unconnected");
  FAILS(corepost_job_builder_connect(f.builder, 0, 2, 99), INVALID_ARGUMENT, "edge");
  OK(corepost_job_builder_connect(f.builder, 0, 2, COREPOST_EDGE_FORWARD));
  FAILS(corepost_job_builder_submit(f.builder, f.executor, &f.job), NO_FREE_SLOT, "4 needed");
  OK(corepost_executor_free(f.executor));
  OK(corepost_executor_new(NULL, 4, &f.executor));

  corepost_task_options options;
  OK(corepost_task_options_init(&options, sizeof options));
  options.core = 8191;
  FAILS(corepost_job_builder_set_task_options(f.builder, 1, 2, &options), NOT_FOUND, "subtask 2");
  OK(corepost_job_builder_set_task_options(f.builder, 1, 1, &options));
  FAILS(corepost_job_builder_submit(f.builder, f.executor, &f.job), INVALID_ARGUMENT, "core 8191");
  OK(corepost_job_builder_set_task_options(f.builder, 1, 1, NULL));
  submit(&f);
  OK(corepost_job_cancel(f.job));
  FAILS(corepost_job_join(f.job, PATIENCE), CANCELLED, "");
  clean_up(&f);
}

static corepost_status flood(corepost_context *context, void *blocked,
                             const corepost_record *pull) {
  static const char kilobyte[1024];
  corepost_status status;
  while ((status = corepost_emit(context, kilobyte, sizeof kilobyte)) == COREPOST_OK) continue;
  ++*(int *)blocked;
  return status == COREPOST_WOULD_BLOCK ? corepost_context_end_input(context) : status;
}

TEST(a_host_can_step_the_chains_of_a_job_itself) {
  int blocked = 0;
  corepost_operator source = named_operator("flood", flood), sink = named_operator("sink", pass);
  source.state = &blocked;
  corepost_chain *chains[] = {NULL, input_chain(&sink)};
  corepost_job_builder *builder;
  corepost_coordinator *coordinator;
  OK(corepost_chain_from_source(NULL, &source, &chains[0]));
  OK(corepost_chain_add_outputs(chains[0]));
  OK(corepost_job_builder_new(NULL, &builder));
  OK(corepost_job_builder_add_chain(builder, "from", &chains[0], 1, NULL));
  OK(corepost_job_builder_add_chain(builder, "to", &chains[1], 1, NULL));
  OK(corepost_job_builder_connect(builder, 0, 1, COREPOST_EDGE_FORWARD));
  FAILS(corepost_job_builder_take_chains(builder, chains, 1, NULL), INVALID_ARGUMENT, "2 subtasks");
  OK(corepost_job_builder_take_chains(builder, chains, 2, &coordinator));

  for (int i = 0; i < 2; i++) OK(corepost_chain_start(chains[i]));
  for (int drained = 0; drained < 2;) {
    drained = 0;
    for (int i = 0; i < 2; i++) drained += step_chain(chains[i]) == COREPOST_PROGRESS_DRAINED;
  }
  corepost_checkpoint *late;
  FAILS(corepost_coordinator_take(coordinator, PATIENCE, &late), WRONG_THREAD, "");
  CHECK(blocked == 1);
  OK(corepost_coordinator_free(coordinator));
  for (int i = 0; i < 2; i++) OK(corepost_chain_free(chains[i]));
}
