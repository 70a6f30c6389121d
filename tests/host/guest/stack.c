/* Small stacks: nested yields run or fail, and thread-local storage takes none of a task's. */
#include <pthread.h>

#include "../../c/check.h"

enum { KIB = 1024, MAX_DEPTH = 128 };

/* More than the smallest stack and all that the library adds for its own frames. */
static _Thread_local volatile char host_storage[512 * KIB];
static int mails_run;

/* Uses as many bytes of stack as the payload says, and yields to the next mail. */
static corepost_status nest(corepost_context *context, void *state, void *payload, size_t size) {
  volatile char locals[*(size_t *)payload];
  for (size_t i = 0; i < sizeof locals; i++) locals[i] = host_storage[i];
  mails_run++;
  return corepost_context_try_yield(context, 0, NULL) + locals[0];
}

static void open_with_nesting_mails(fixture *f, int count, size_t bytes) {
  mails_run = 0;
  open_fixture(f, NULL);
  for (int i = 0; i < count; i++)
    OK(corepost_sender_post(f->sender, nest, NULL, &bytes, sizeof bytes, COREPOST_NO_WAIT));
  OK(corepost_control_quiesce(f->control));
}

static corepost_status nest_on_the_smallest_stack(int count, size_t bytes) {
  fixture f;
  corepost_task_options options;
  corepost_task *task;
  open_with_nesting_mails(&f, count, bytes);
  OK(corepost_task_options_init(&options, sizeof options));
  options.stack_size = 64 * KIB;
  OK(corepost_mailbox_spawn(f.mailbox, NULL, &options, &task));
  corepost_status status = corepost_task_join(task, PATIENCE);
  OK(corepost_task_free(task));
  OK(corepost_sender_free(f.sender));
  return status;
}

TEST(the_smallest_stack_is_all_the_hosts_own) {
  OK(nest_on_the_smallest_stack(1, 64 * KIB));
  OK(nest_on_the_smallest_stack(MAX_DEPTH, 64 * KIB / MAX_DEPTH));
  CHECK(mails_run == MAX_DEPTH);
}

/* Together they are more than any stack that glibc has kept from an earlier thread. */
TEST(yields_with_large_frames_fail_before_a_tasks_stack_overflows) {
  FAILS(nest_on_the_smallest_stack(MAX_DEPTH, 128 * KIB), WRONG_STATE, "KiB of stack");
}

static void *nest_on_this_thread(void *unused) {
  fixture f;
  open_with_nesting_mails(&f, MAX_DEPTH, 4 * KIB);
  FAILS(corepost_mailbox_run(f.mailbox, NULL), WRONG_STATE, "KiB of stack");
  CHECK(mails_run > 2);
  /* The rest are still there, and each run takes some more. */
  while (corepost_mailbox_run(f.mailbox, NULL) != COREPOST_OK) continue;
  CHECK(mails_run == MAX_DEPTH);
  close_fixture(&f);
  return NULL;
}

TEST(yields_fail_before_a_host_threads_stack_overflows) {
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(pthread_attr_init(&attributes) == 0);
  CHECK(pthread_attr_setstacksize(&attributes, sizeof host_storage + 128 * KIB) == 0);
  CHECK(pthread_create(&thread, &attributes, nest_on_this_thread, NULL) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && pthread_attr_destroy(&attributes) == 0);
}
