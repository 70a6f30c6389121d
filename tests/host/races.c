/* True races in a host, which ThreadSanitizer must still report. The argument picks one, and
   "none" is the same program with its write where the post orders it.

   Relaxed flags make the accesses take turns without ordering them. */
#include <corepost.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

long racy, seen;
static atomic_bool written, was_read;
static corepost_sender *sender;

static void wait_for(atomic_bool *flag) {
  while (!atomic_load_explicit(flag, memory_order_relaxed)) sched_yield();
}

static void write_racy(void) {
  racy = 1;
  atomic_store_explicit(&written, true, memory_order_relaxed);
}

static void read_racy(void) {
  wait_for(&written);
  seen = racy;
  atomic_store_explicit(&was_read, true, memory_order_relaxed);
}

static corepost_status call(corepost_context *context, void *state, void *payload, size_t size) {
  (void)context, (void)state, (void)size;
  (*(void (**)(void))payload)();
  return COREPOST_OK;
}

static void post(void (*function)(void)) {
  corepost_sender_post(sender, call, NULL, &function, sizeof function, COREPOST_FOREVER);
}

static void nothing(void) {}

static void *write_and_post(void *user) {
  racy = 1;
  post(nothing);
  atomic_store_explicit(&written, true, memory_order_relaxed);
  return user;
}

static void *post_and_read(void *user) {
  wait_for(&written);
  post(nothing);
  read_racy();
  return user;
}

int main(int argc, char **argv) {
  corepost_mailbox *mailbox;
  corepost_task *task;
  if (argc != 2 || corepost_mailbox_new(NULL, NULL, NULL, &mailbox) ||
      corepost_mailbox_sender(mailbox, COREPOST_NORMAL, &sender) ||
      corepost_mailbox_spawn(mailbox, NULL, NULL, &task))
    return 2;

  if (!strcmp(argv[1], "none")) {
    write_racy();
    post(read_racy);
  } else if (!strcmp(argv[1], "write-after-post")) {
    post(read_racy);
    write_racy();
  } else if (!strcmp(argv[1], "read-without-flush")) {
    post(write_racy);
    post_and_read(NULL);
  } else if (!strcmp(argv[1], "two-producers")) {
    pthread_t writer, reader;
    pthread_create(&writer, NULL, write_and_post, NULL);
    pthread_create(&reader, NULL, post_and_read, NULL);
    pthread_join(writer, NULL);
    pthread_join(reader, NULL);
  }

  wait_for(&was_read); /* A stop would order the write before a mail that has yet to run. */
  corepost_task_stop(task);
  return corepost_task_join(task, COREPOST_FOREVER) || seen != 1;
}
