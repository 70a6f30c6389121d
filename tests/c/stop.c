/* A graceful stop of a task that runs an attached mailbox itself. */
#include "check.h"

/* Stops its own task with two mails waiting. It runs the mailbox only if `user` is set. */
static corepost_status stop_self(const corepost_task *task, void *user, const void *argument,
                                 size_t size) {
  fixture f;
  corepost_progress progress;
  open_fixture(&f, NULL);
  OK(corepost_mailbox_set_action(f.mailbox, note_callback, "action", NULL));
  OK(corepost_task_attach(task, f.control));
  OK(post_word(f.sender, "a"));
  OK(corepost_task_stop(task));
  OK(post_word(f.sender, "b"));
  if (user) {
    OK(corepost_mailbox_run(f.mailbox, &progress));
    CHECK(progress == COREPOST_PROGRESS_FINISHED);
    FAILS(post_word(f.sender, "late"), CLOSED, "");
  }
  close_fixture(&f);
  return COREPOST_OK;
}

TEST(a_stop_runs_the_accepted_mail_of_an_attached_mailbox) {
  corepost_task *task;
  OK(corepost_task_spawn(NULL, NULL, stop_self, "run", NULL, &task));
  join_and_free(task);
  CHECK_TEXT(take_notes(), "a ~a b ~b ");
}

TEST(a_stop_that_loses_mail_is_no_success) {
  corepost_task *task;
  OK(corepost_task_spawn(NULL, NULL, stop_self, NULL, NULL, &task));
  FAILS(corepost_task_join(task, PATIENCE), WRONG_STATE, "accepted mail unrun");
  OK(corepost_task_free(task));
  CHECK_TEXT(take_notes(), "~a ~b ");
}
