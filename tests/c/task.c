/* Tasks and executors. */
#include <pthread.h>

#include "check.h"
#include "system.h"

static corepost_task_options named(const char *name) {
  corepost_task_options options;
  OK(corepost_task_options_init(&options, sizeof options));
  options.name = name;
  return options;
}

static void note_state(void *user, const corepost_task *task, corepost_task_state state) {
  static const char *const names[] = {
      [COREPOST_TASK_DEPLOYING] = "deploying", [COREPOST_TASK_INITIALIZING] = "initializing",
      [COREPOST_TASK_RUNNING] = "running",     [COREPOST_TASK_CANCELING] = "canceling",
      [COREPOST_TASK_FINISHED] = "finished",   [COREPOST_TASK_CANCELED] = "canceled",
      [COREPOST_TASK_FAILED] = "failed"};
  FAILS(corepost_task_free((corepost_task *)task), WRONG_STATE, "borrowed");
  FAILS(corepost_task_running(task), WRONG_THREAD, "invoke function");
  note("%s", names[state]);
}

static corepost_task_options watched(void) {
  corepost_task_options options = named("watched");
  options.on_state = note_state;
  options.user = "hooks";
  options.release = note_release;
  return options;
}

static corepost_status look_around(const corepost_task *task, void *user, const void *argument,
                                   size_t size) {
#ifndef _WIN32
  char name[16];
  CHECK(pthread_getname_np(pthread_self(), name, sizeof name) == 0);
  CHECK_TEXT(name, corepost_task_name(task));
#endif
  CHECK(is_pinned_to(corepost_task_core(task)));
  FAILS(corepost_task_join(task, PATIENCE), WRONG_THREAD, "its own end");
  return corepost_task_running(task);
}

TEST(a_task_is_named_pinned_and_watched) {
  corepost_task_options options = watched();
  size_t count;
  OK(corepost_allowed_cores(&options.core, 1, &count));
  CHECK(count >= 1);
  corepost_task *task;
  OK(corepost_task_spawn(NULL, &options, look_around, "user", note_release, &task));
  OK(corepost_task_join(task, PATIENCE));
  CHECK(corepost_task_has_ended(task) && corepost_task_get_state(task) == COREPOST_TASK_FINISHED);
  CHECK_TEXT(take_notes(), "deploying initializing running ~user finished ~hooks ");
  OK(corepost_task_free(task));
}

static corepost_status refuse(void *user) { return corepost_fail("no real-time priority"); }

static corepost_status fail_mail(corepost_context *context, void *state, void *payload,
                                 size_t size) {
  return corepost_fail("out of stock");
}

TEST(a_refused_spawn_leaves_the_mailbox_with_its_caller_and_a_failure_reaches_join) {
  fixture f;
  corepost_task *task;
  open_fixture(&f, NULL);
  corepost_task_options options = watched();
  options.core = 8191;
  FAILS(corepost_mailbox_spawn(f.mailbox, NULL, &options, &task), INVALID_ARGUMENT, "core 8191");
  options.core = -2;
  FAILS(corepost_mailbox_spawn(f.mailbox, NULL, &options, &task), INVALID_ARGUMENT, "core -2");
  options = watched();
  options.on_start = refuse;
  FAILS(corepost_mailbox_spawn(f.mailbox, NULL, &options, &task), FAILED, "real-time");
  CHECK(step(&f) == COREPOST_PROGRESS_IDLE);
  CHECK_TEXT(take_notes(), "");

  options = watched();
  OK(post_empty(f.sender, fail_mail));
  OK(post_word(f.sender, "unrun"));
  OK(corepost_mailbox_spawn(f.mailbox, NULL, &options, &task));
  FAILS(corepost_task_join(task, PATIENCE), FAILED, "out of stock");
  FAILS(corepost_task_failure(task), FAILED, "out of stock");
  CHECK_TEXT(take_notes(), "deploying initializing running failed ~unrun ~hooks ");
  OK(corepost_task_free(task));
  OK(corepost_sender_free(f.sender));
}

/* Serves a mailbox of its own making, until the task is stopped or cancelled. */
static corepost_status serve(const corepost_task *task, void *user, const void *argument,
                             size_t size) {
  fixture f;
  open_fixture(&f, NULL);
  OK(corepost_task_attach(task, f.control));
  OK(corepost_mailbox_run(f.mailbox, NULL));
  CHECK(corepost_task_is_cancelled(task) != corepost_task_is_stop_requested(task));
  if (size) note("%s:%.*s", (char *)user, (int)size, (const char *)argument);
  close_fixture(&f);
  return COREPOST_OK;
}

static void note_name(void *user, const corepost_task *task) {
  note("%s%s", corepost_task_name(task), corepost_task_equals(task, user) ? "!" : "");
}

TEST(an_executor_lends_slots_to_registered_functions) {
  corepost_executor *executor;
  FAILS(corepost_executor_new(NULL, 0, &executor), INVALID_ARGUMENT, "slots");
  FAILS(corepost_executor_new(&(int64_t){1 << 20}, 1, &executor), INVALID_ARGUMENT, "core");
  OK(corepost_executor_new(NULL, 2, &executor));
  OK(corepost_executor_register(executor, "serve", serve, "shared", note_release));
  FAILS(corepost_executor_register(executor, "serve", serve, "second", note_release),
        INVALID_ARGUMENT, "already");

  corepost_task *a, *b, *c;
  corepost_task_options first = named("a"), second = named("b");
  FAILS(corepost_executor_submit(executor, NULL, "nope", NULL, 0, &a), NOT_FOUND, "nope");
  OK(corepost_executor_submit(executor, &first, "serve", "one", 3, &a));
  OK(corepost_executor_submit(executor, &second, "serve", "two", 3, &b));
  FAILS(corepost_task_spawn(executor, NULL, serve, "c", note_release, &c), NO_FREE_SLOT, "0 of 2");
  OK(corepost_executor_each_task(executor, note_name, b));

  OK(corepost_task_stop(a));
  join_and_free(a);
  CHECK(corepost_executor_slots(executor) == 2 && corepost_executor_free_slots(executor) == 1);
  OK(corepost_executor_shutdown(executor, PATIENCE));
  FAILS(corepost_task_join(b, 0), CANCELLED, "");
  OK(corepost_task_free(b));
  OK(corepost_executor_free(executor));
  CHECK_TEXT(take_notes(), "a b! shared:one shared:two ~shared ");
}

TEST(tasks_submitted_together_all_start_or_none_does) {
  corepost_executor *executor;
  OK(corepost_executor_new(NULL, 2, &executor));
  corepost_task_options refusing = watched();
  refusing.on_start = refuse;
  corepost_submission both[] = {{NULL, serve, "a", note_release},
                                {&refusing, serve, "b", note_release}};
  corepost_task *tasks[2];
  FAILS(corepost_executor_submit_all(executor, both, 2, tasks), FAILED, "real-time");
  CHECK(corepost_executor_free_slots(executor) == 2);

  both[1].options = NULL;
  OK(corepost_executor_submit_all(executor, both, 2, tasks));
  OK(corepost_executor_free(executor));
  for (int i = 0; i < 2; i++) {
    OK(corepost_task_fail(tasks[i], "from outside"));
    FAILS(corepost_task_join(tasks[i], PATIENCE), FAILED, "from outside");
    OK(corepost_task_free(tasks[i]));
  }
  CHECK_TEXT(take_notes(), "~a ~b ");
}

static corepost_status ignore_cancel(const corepost_task *task, void *gate, const void *argument,
                                     size_t size) {
  return sem_wait(gate);
}

TEST(a_task_that_ignores_cancel_is_reported) {
  sem_t gate;
  sem_init(&gate, 0, 0);
  corepost_task *task, *clone;
  OK(corepost_task_spawn(NULL, NULL, ignore_cancel, &gate, NULL, &task));
  OK(corepost_task_clone(task, &clone));
  OK(corepost_task_free(task));
  CHECK(corepost_task_ignoring_cancel_ns(clone) == 0);
  OK(corepost_task_cancel(clone));
  FAILS(corepost_task_join(clone, MILLISECOND), TIMED_OUT, "ignored cancel");
  CHECK(corepost_task_ignoring_cancel_ns(clone) >= MILLISECOND);
  sem_post(&gate);
  FAILS(corepost_task_join(clone, PATIENCE), CANCELLED, "");
  OK(corepost_task_free(clone));
}
