/* A thread that has exited leaves its ownership to nobody, though the next thread usually gets its
 * stack and its thread pointer. */
#include "check.h"

/* They can never be freed, so they stay reachable for leak checkers. */
static corepost_mailbox *orphaned_mailbox;
static corepost_chain *orphaned_chain;

static void *own_and_exit(void *unused) {
  OK(corepost_mailbox_new(NULL, NULL, NULL, &orphaned_mailbox));
  OK(corepost_chain_from_input(NULL, &orphaned_chain));
  OK(corepost_chain_start(orphaned_chain));
  return NULL;
}

static void *try_to_drive(void *unused) {
  CHECK(!corepost_control_is_owner(corepost_mailbox_control(orphaned_mailbox)));
  FAILS(corepost_mailbox_drain(orphaned_mailbox), WRONG_THREAD, "another thread");
  FAILS(corepost_context_suspend(corepost_mailbox_context(orphaned_mailbox)), WRONG_THREAD, "");
  FAILS(corepost_chain_push_watermark(orphaned_chain, 1), WRONG_THREAD, "another thread");
  return NULL;
}

TEST(a_new_thread_is_not_taken_for_an_owner_that_has_exited) {
  on_other_thread(own_and_exit, NULL);
  for (int i = 0; i < 3; i++) on_other_thread(try_to_drive, NULL);
}
