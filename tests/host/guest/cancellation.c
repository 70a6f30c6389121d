/* No function is a cancellation point: a pthread_cancel takes effect in the host's own code. */
#include <pthread.h>

#include "../../c/check.h"

static corepost_status yield_a_while(const corepost_task *task, void *user, const void *argument,
                                     size_t size) {
  for (int i = 0; i < 100; i++) sched_yield();
  return COREPOST_OK;
}

static corepost_status yield(corepost_context *context, void *state, void *payload, size_t size) {
  return corepost_context_try_yield(context, 0, NULL);
}

static corepost_status discard(corepost_context *context, void *state,
                               const corepost_record *record) {
  return COREPOST_OK;
}

static void use_a_mailbox(void) {
  fixture f;
  int descriptor;
  open_fixture(&f, NULL);
  OK(corepost_mailbox_descriptor(f.mailbox, &descriptor));
  for (int i = 0; i < 3; i++) OK(post_empty(f.sender, yield));
  step(&f);
  close_fixture(&f);
}

static void use_an_executor(void) {
  corepost_executor *executor;
  corepost_task *task;
  OK(corepost_executor_new(NULL, 1, &executor));
  OK(corepost_executor_register(executor, "work", yield_a_while, NULL, NULL));
  for (int round = 0; round < 40; round++) {
    OK(corepost_executor_submit(executor, NULL, "work", NULL, 0, &task));
    OK(corepost_task_join(task, round % 2 ? COREPOST_FOREVER : PATIENCE));
    OK(corepost_task_free(task));
  }
  OK(corepost_executor_shutdown(executor, COREPOST_FOREVER));
  OK(corepost_executor_free(executor));
}

static void use_a_job(void) {
  corepost_executor *executor;
  corepost_job_builder *builder;
  corepost_chain *chain;
  corepost_inlet *inlet;
  corepost_job *job;
  OK(corepost_executor_new(NULL, 1, &executor));
  OK(corepost_chain_from_inlet(NULL, "in", NULL, &inlet, &chain));
  OK(corepost_chain_add_flat_map(chain, discard, NULL, NULL));
  OK(corepost_job_builder_new(NULL, &builder));
  OK(corepost_job_builder_add_chain(builder, "only", &chain, 1, NULL));
  OK(corepost_job_builder_submit(builder, executor, &job));
  OK(corepost_inlet_push(inlet, "record", 6, NULL, COREPOST_NO_POSITION, PATIENCE));
  OK(corepost_inlet_end(inlet));
  OK(corepost_job_join(job, COREPOST_FOREVER));
  OK(corepost_job_free(job));
  OK(corepost_inlet_free(inlet));
  OK(corepost_executor_free(executor));
}

static void *work_with_a_cancel_pending(void *came_back) {
  CHECK(pthread_cancel(pthread_self()) == 0);
  use_a_mailbox();
  use_an_executor();
  use_a_job();
  *(bool *)came_back = true;
  pthread_testcancel();
  return NULL;
}

TEST(a_cancelled_thread_ends_only_in_the_hosts_own_code) {
  pthread_t thread;
  bool came_back = false;
  void *result;
  CHECK(pthread_create(&thread, NULL, work_with_a_cancel_pending, &came_back) == 0);
  CHECK(pthread_join(thread, &result) == 0);
  CHECK(came_back && result == PTHREAD_CANCELED);
}
