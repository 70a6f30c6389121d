/* Release functions that call the handle which is being freed. Under valgrind, these also show that
 * no freed memory is read. */
#include "check.h"

static fixture f;
static const corepost_control *control_of_context;

static void call_the_mailbox(void *name) {
  corepost_sender *sender;
  FAILS(corepost_context_cancel_timer(f.context, 1), WRONG_STATE, "");
  FAILS(corepost_mailbox_step(f.mailbox, 1, COREPOST_FOREVER, NULL, NULL), WRONG_STATE, "");
  FAILS(corepost_mailbox_set_action(f.mailbox, NULL, NULL, NULL), WRONG_STATE, "");
  FAILS(corepost_mailbox_free(f.mailbox), WRONG_STATE, "");
  CHECK(corepost_control_lifecycle(control_of_context) != COREPOST_MAILBOX_OPEN);
  OK(corepost_control_wake(corepost_mailbox_control(f.mailbox)));
  OK(corepost_mailbox_sender(f.mailbox, COREPOST_NORMAL, &sender));
  FAILS(post_word(sender, "late"), CLOSED, "");
  OK(corepost_sender_free(sender));
  note("%s", (char *)name);
}

static corepost_status suspend(corepost_context *context, void *state, void *user) {
  return corepost_context_suspend(context);
}

/* The mailbox has no sender, so nothing else keeps its memory alive. */
static void open_with_release_functions(void) {
  corepost_timer far_off = {.size = sizeof far_off, .time_ns = 100 * PATIENCE};
  corepost_signal *signal;
  OK(corepost_mailbox_new(NULL, "state", call_the_mailbox, &f.mailbox));
  f.context = corepost_mailbox_context(f.mailbox);
  control_of_context = corepost_context_control(f.context);
  OK(corepost_mailbox_set_action(f.mailbox, suspend, "action", call_the_mailbox));
  OK(corepost_context_signal(f.context, 0, note_callback, "other", call_the_mailbox, &signal));
  OK(corepost_signal_free(signal));
  OK(corepost_context_schedule(f.context, &far_off, note_callback, "other", call_the_mailbox,
                               NULL));
}

TEST(release_functions_may_call_a_mailbox_that_is_being_freed) {
  open_with_release_functions();
  OK(corepost_mailbox_free(f.mailbox));
  CHECK_TEXT(take_notes(), "other other action state ");
}

TEST(release_functions_may_call_a_mailbox_whose_task_is_ending) {
  corepost_task *task;
  open_with_release_functions();
  OK(corepost_mailbox_spawn(f.mailbox, NULL, NULL, &task));
  OK(corepost_task_stop(task));
  join_and_free(task);
  CHECK_TEXT(take_notes(), "other other action state ");
}

static corepost_executor *executor;

static corepost_status do_nothing(const corepost_task *task, void *user, const void *argument,
                                  size_t size) {
  return COREPOST_OK;
}

static void call_the_executor(void *name) {
  corepost_task *task;
  CHECK(corepost_executor_free_slots(executor) == 3);
  FAILS(corepost_executor_submit(executor, NULL, name, NULL, 0, &task), WRONG_STATE, "freed");
  OK(corepost_executor_register(executor, "last", do_nothing, "last", note_release));
}

TEST(a_release_function_may_call_an_executor_that_is_being_freed) {
  OK(corepost_executor_new(NULL, 3, &executor));
  OK(corepost_executor_register(executor, "first", do_nothing, "first", call_the_executor));
  OK(corepost_executor_free(executor));
  CHECK_TEXT(take_notes(), "~last ");
}
