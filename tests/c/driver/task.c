/* Moves on tasks and executors. */
#include "driver.h"

DISPOSAL(TASK, CALL(task_free, handle))
DISPOSAL(EXECUTOR, CALL(executor_free, handle))

static void end_task(void *task) {
  CHECK(CALL(task_cancel, task));
  CALL(task_join, task, COREPOST_FOREVER);
  CHECK(corepost_task_has_ended(task) && CALL(task_free, task));
}

static corepost_status on_start(void *user) { return callback(NULL, NULL, user); }

static corepost_status invoke(const corepost_task *task, void *user, const void *argument,
                              size_t size) {
  const corepost_task *outer = here.task;
  here.task = task;
  for (int i = 0; i < 3; i++) misbehave(NULL);
  corepost_status status = callback(NULL, NULL, user);
  here.task = outer;
  return status;
}

void visit_task(void *user, const corepost_task *task) {
  const corepost_task *outer = here.task;
  here.task = task;
  misbehave(NULL);
  here.task = outer;
}

static void on_state(void *user, const corepost_task *task, corepost_task_state state) {
  touch(user);
  if (ONE_IN(3)) visit_task(user, task);
}

static int64_t core(void) { return ONE_IN(6) ? (int64_t)number(3) : COREPOST_ANY_CORE; }

const corepost_task_options *task_options(corepost_task_options *options) {
  *options = (corepost_task_options){0};
  if (!CALL(task_options_init, OR_NULL(options), struct_size(sizeof *options))) return NULL;
  options->size = sizeof *options;
  options->name = name();
  options->core = core();
  options->stack_size = ONE_IN(16) ? SIZE_MAX >> below(4) : 1 << 20;
  options->on_start = ONE_IN(2) ? on_start : NULL;
  options->on_state = ONE_IN(2) ? on_state : NULL;
  options->watchdog = ONE_IN(2) ? borrow(WATCHDOG) : NULL;
  options->user = lend();
  options->release = release;
  return options;
}

bool settle_task(const corepost_task_options *options, bool started, corepost_task *const *task) {
  if (options) settle(options->user, started);
  if (started) {
    corepost_task *clone;
    CHECK(CALL(task_clone, *task, &clone));
    end_later(end_task, clone);
    keep(TASK, *task);
  }
  return started;
}

MOVE(spawn, 2) {
  if (!may_start_tasks()) return;
  corepost_task_options storage;
  const corepost_task_options *options = task_options(&storage);
  const corepost_executor *executor = ONE_IN(2) ? borrow(EXECUTOR) : NULL;
  void *user = lend();
  corepost_task *task;
  bool started =
      CALL(task_spawn, executor, options, OR_NULL(invoke), user, release, OR_NULL(&task));
  settle(user, settle_task(options, started, &task));
}

MOVE(submit, 2) {
  if (!may_start_tasks()) return;
  corepost_task_options storage;
  const corepost_task_options *options = task_options(&storage);
  corepost_task *task;
  bool started = CALL(executor_submit, borrow(EXECUTOR), options, name(), OR_NULL(zeroes),
                      byte_count(), OR_NULL(&task));
  settle_task(options, started, &task);
}

MOVE(submit_all, 1) {
  if (!may_start_tasks()) return;
  corepost_task_options storage[2];
  corepost_submission all[2];
  corepost_task *tasks[2];
  size_t count = below(3);
  for (size_t i = 0; i < count; i++) {
    all[i] = (corepost_submission){task_options(&storage[i]), OR_NULL(invoke), lend(), release};
  }
  bool started = CALL(executor_submit_all, borrow(EXECUTOR), OR_NULL(all),
                      ONE_IN(16) ? SIZE_MAX : count, OR_NULL(tasks));
  for (size_t i = 0; i < count; i++) {
    settle(all[i].user, settle_task(all[i].options, started, &tasks[i]));
  }
}

MOVE(new_executor, 2) {
  int64_t cores[] = {core(), core(), core()};
  corepost_executor *executor;
  if (ONE_IN(2) ? CALL(executor_new, cores, below(4), OR_NULL(&executor))
                : CALL(executor_new, NULL, number(5), OR_NULL(&executor))) {
    keep(EXECUTOR, executor);
  }
}

MOVE(use_executor, 6) {
  const corepost_executor *executor = borrow(EXECUTOR);
  void *user = lend();
  CHECK(corepost_executor_free_slots(executor) <= corepost_executor_slots(executor));
  settle(user, CALL(executor_register, executor, name(), OR_NULL(invoke), user, release));
  if (ONE_IN(3)) CALL(executor_each_task, executor, OR_NULL(visit_task), NULL);
  if (ONE_IN(12)) CALL(executor_shutdown, executor, timeout());
}

MOVE(use_task, 6) {
  const corepost_task *task = here.task && ONE_IN(2) ? here.task : borrow(TASK);
  corepost_task *clone;
  corepost_task_get_state(task);
  corepost_task_ignoring_cancel_ns(task);
  corepost_task_name(task);
  corepost_task_core(task);
  corepost_task_equals(task, borrow(TASK));
  corepost_task_is_cancelled(task);
  corepost_task_is_stop_requested(task);
  CALL(task_running, task);
  CALL(task_failure, task);
  if (ONE_IN(8)) CALL(task_stop, task);
  if (ONE_IN(12)) CALL(task_cancel, task);
  if (ONE_IN(12)) CALL(task_fail, task, name());
  if (ONE_IN(2)) CALL(task_join, task, timeout());
  if (ONE_IN(8) && CALL(task_clone, task, OR_NULL(&clone))) keep(TASK, clone);
}

MOVE(stop_together, 2) {
  corepost_task *tasks[] = {borrow(TASK), borrow(TASK), borrow(TASK)};
  CALL(task_stop_together, OR_NULL(tasks), ONE_IN(16) ? SIZE_MAX : below(4), 4 * timeout());
}

MOVE(list_cores, 1) {
  int64_t cores[2];
  size_t count;
  CALL(allowed_cores, OR_NULL(cores), below(3), OR_NULL(&count));
  if (!here.is_main) CALL(pin_current_thread, number(3));
}
