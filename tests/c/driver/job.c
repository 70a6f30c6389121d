/* Moves on jobs. */
#include "driver.h"

DISPOSAL(BUILDER, CALL(job_builder_free, handle))
DISPOSAL(JOB, CALL(job_free, handle))

static void coordinate(const corepost_coordinator *coordinator, uint64_t id) {
  corepost_checkpoint *checkpoint;
  if (ONE_IN(3) && CALL(coordinator_take, coordinator, 100 * timeout(), OR_NULL(&checkpoint))) {
    id = corepost_checkpoint_id(checkpoint);
    keep(CHECKPOINT, checkpoint);
  }
  if (ONE_IN(8) &&
      CALL(coordinator_take_and_halt, coordinator, 100 * timeout(), OR_NULL(&checkpoint))) {
    id = corepost_checkpoint_id(checkpoint);
    keep(CHECKPOINT, checkpoint);
  }
  if (ONE_IN(3)) CALL(coordinator_abort, coordinator, id);
  CALL(coordinator_confirm, coordinator, id);
  if (ONE_IN(2)) CALL(coordinator_trigger, coordinator);
}

static corepost_status listen(void *user, const corepost_coordinator *coordinator,
                              corepost_status status, const corepost_checkpoint *checkpoint) {
  keep_borrowed_checkpoint(checkpoint);
  coordinate(coordinator, corepost_checkpoint_id(checkpoint));
  return callback(NULL, NULL, user);
}

static void add_chain(corepost_job_builder *builder, const char *name, head head) {
  corepost_chain *chain = ONE_IN(16) ? take(CHAIN) : new_chain(head);
  corepost_chain *subtasks[] = {chain, chain};
  size_t index, parallelism = ONE_IN(16) ? below(3) : 1;
  if (head != FROM_INPUT) CALL(chain_add_outputs, chain);
  make_handles(chain);
  if (!CALL(job_builder_add_chain, builder, name, OR_NULL(subtasks), parallelism,
            OR_NULL(&index))) {
    keep(CHAIN, chain);
  }
}

static void configure(corepost_job_builder *builder) {
  corepost_task_options storage;
  const corepost_task_options *options = task_options(&storage);
  bool is_set = CALL(job_builder_set_task_options, builder, number(2), number(1), options);
  if (options) settle(options->user, is_set);
}

void end_job(void *job) {
  CHECK(CALL(job_cancel, job));
  CALL(job_join, job, COREPOST_FOREVER);
  CHECK(CALL(job_free, job));
}

static void submit(corepost_job_builder *builder) {
  corepost_executor *executor;
  corepost_job *job, *clone;
  CHECK(CALL(executor_new, NULL, 2, &executor));
  if (CALL(job_builder_submit, builder, ONE_IN(4) ? borrow(EXECUTOR) : executor, OR_NULL(&job))) {
    CHECK(CALL(job_clone, job, &clone));
    end_later(end_job, clone);
    keep(JOB, job);
  } else {
    keep(BUILDER, builder);
  }
  keep(EXECUTOR, executor);
}

MOVE(make_job, 3) {
  if (!may_start_tasks()) return;
  corepost_job_options options;
  corepost_job_builder *builder = NULL;
  CHECK(CALL(job_options_init, &options, sizeof options));
  options.buffers = 1 + number(2);
  options.buffer_size = 1 + number(64);
  options.overdraft = number(64);
  options.flush_delay_ns = number(100000);
  if (ONE_IN(2)) options.drain_time_ns = 1 + number(100000);
  if (ONE_IN(2)) options.checkpoint_every_ns = 1000000 | number(2);
  if (ONE_IN(4)) options.watchdog = borrow(WATCHDOG);
  CALL(job_builder_new, OR_NULL(&options), OR_NULL(&builder));
  add_chain(builder, ONE_IN(8) ? name() : "from", ONE_IN(2) ? FROM_SOURCE : FROM_INLET);
  add_chain(builder, ONE_IN(8) ? name() : "to", FROM_INPUT);
  CALL(job_builder_connect, builder, number(1), 1 + number(1), number(6));
  if (ONE_IN(3))
    CALL(job_builder_connect_side, builder, number(1), name(), 1 + number(1), number(5));
  if (ONE_IN(4)) configure(builder);
  if (ONE_IN(6)) CALL(job_builder_restore, builder, borrow(CHECKPOINT));
  if (ONE_IN(12)) CALL(job_builder_restore_and_free, builder, take(CHECKPOINT));
  bool has_store = ONE_IN(4), listens = ONE_IN(3) == has_store;
  if (has_store) add_store(builder);
  void *user = lend();
  settle(user, CALL(job_builder_on_checkpoint, builder, listens ? listen : NULL, user, release));
  submit(builder);
}

MOVE(submit_again, 1) {
  if (!may_start_tasks()) return;
  corepost_job_builder *builder = take(BUILDER);
  CALL(job_builder_restore, builder, NULL);
  CALL(job_builder_connect, builder, number(2), number(2), number(5));
  submit(builder);
}

MOVE(use_job, 4) {
  corepost_job *job = borrow(JOB);
  corepost_task *task;
  corepost_stream *stream;
  coordinate(corepost_job_coordinator(job), number(4));
  if (ONE_IN(4)) CALL(job_each_task, job, OR_NULL(visit_task), NULL);
  if (ONE_IN(4) && CALL(job_failed_task, job, OR_NULL(&task))) keep(TASK, task);
  if (ONE_IN(4) && CALL(job_stream, job, number(2), number(2), OR_NULL(&stream)))
    keep(STREAM, stream);
  uint64_t id;
  if (ONE_IN(8)) CALL(job_suspend, job, 100 * timeout(), OR_NULL(&id));
  if (ONE_IN(4)) CALL(job_stop, job);
  if (ONE_IN(12)) CALL(job_cancel, job);
  CALL(job_join, job, timeout());
}
