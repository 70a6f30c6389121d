/* Two tasks that talk to each other: stopping them together, and deadlock. */
#include <pthread.h>

#include "check.h"

static fixture peers[2];
static corepost_task *tasks[2];

static void open_peers(void) {
  for (int i = 0; i < 2; i++) open_fixture(&peers[i], NULL);
}

static void start_peers(void) {
  corepost_task_options options;
  OK(corepost_task_options_init(&options, sizeof options));
  for (int i = 0; i < 2; i++) {
    options.name = i ? "b" : "a";
    OK(corepost_mailbox_spawn(peers[i].mailbox, NULL, &options, &tasks[i]));
  }
}

static void free_peers(void) {
  for (int i = 0; i < 2; i++) {
    corepost_task_join(tasks[i], PATIENCE);
    OK(corepost_task_free(tasks[i]));
    OK(corepost_sender_free(peers[i].sender));
  }
}

static corepost_sender *other(void *state) { return peers[state == &peers[0]].sender; }

static corepost_status count_down(corepost_context *context, void *state, void *left, size_t size) {
  --*(int *)left;
  return COREPOST_OK;
}

/* Asks the other task until the count is zero. */
static corepost_status ask_again(corepost_context *context, void *state, void *user,
                                 corepost_status status, void *left, size_t size) {
  corepost_reply *reply;
  OK(status);
  if (*(int *)left == 0) return post_word(other(state), "last");
  OK(corepost_sender_ask(other(state), count_down, NULL, left, size, 0, &reply));
  return corepost_context_on_reply(context, reply, ask_again, NULL, NULL, NULL);
}

static corepost_status nothing(corepost_context *context, void *state, void *payload, size_t size) {
  return COREPOST_OK;
}

static void *answer_once_refused(void *promise) {
  for (int i = 0; i < 2; i++) {
    while (corepost_sender_call(peers[i].sender, nothing, NULL, 0, PATIENCE) == COREPOST_OK) {
    }
    FAILS(post_word(peers[i].sender, "outsider"), CLOSED, "");
  }
  OK(corepost_promise_answer(promise, &(int){200}, sizeof(int), NULL));
  return NULL;
}

TEST(a_group_refuses_outsiders_and_runs_on_until_its_replies_are_in) {
  corepost_promise *promise;
  corepost_reply *reply;
  pthread_t outsider;
  open_peers();
  OK(corepost_sender_promise(peers[0].sender, &promise, &reply));
  OK(corepost_context_on_reply(peers[0].context, reply, ask_again, NULL, NULL, NULL));
  start_peers();
  CHECK(pthread_create(&outsider, NULL, answer_once_refused, promise) == 0);
  OK(corepost_task_stop_together(tasks, 2, PATIENCE));
  CHECK(corepost_task_has_ended(tasks[0]) && corepost_task_has_ended(tasks[1]));
  CHECK_TEXT(take_notes(), "last ~last ");
  CHECK(pthread_join(outsider, NULL) == 0);
  free_peers();
}

static corepost_status stop_own_group(corepost_context *context, void *state, void *payload,
                                      size_t size) {
  return corepost_task_stop_together(tasks, 2, PATIENCE);
}

TEST(a_group_stop_names_bad_arguments_and_the_task_that_is_still_busy) {
  corepost_promise *promise;
  corepost_reply *reply;
  open_peers();
  start_peers();
  OK(corepost_task_stop_together(NULL, 0, 0));
  FAILS(corepost_task_stop_together(NULL, 1, 0), INVALID_ARGUMENT, "tasks");
  FAILS(corepost_task_stop_together((corepost_task *[]){tasks[0], NULL}, 2, 0), INVALID_ARGUMENT,
        "a task");
  FAILS(corepost_sender_call(peers[0].sender, stop_own_group, NULL, 0, PATIENCE), WRONG_THREAD,
        "\"a\"");
  OK(corepost_sender_promise(peers[1].sender, &promise, &reply));
  FAILS(corepost_task_stop_together(tasks, 2, MILLISECOND), TIMED_OUT, "\"b\"");
  OK(corepost_task_join(tasks[1], PATIENCE));
  OK(corepost_promise_free(promise));
  OK(corepost_reply_free(reply));
  free_peers();
}

static pthread_barrier_t both_busy;

static corepost_status set_flag(corepost_context *context, void *state, void *flag, size_t size) {
  note("answered");
  **(bool **)flag = true;
  return COREPOST_OK;
}

static corepost_status call_other(corepost_context *context, void *state, void *payload,
                                  size_t size) {
  bool is_set = false, *flag = &is_set;
  pthread_barrier_wait(&both_busy);
  corepost_status status =
      corepost_sender_call(other(state), set_flag, &flag, sizeof flag, COREPOST_FOREVER);
  CHECK(is_set == (status == COREPOST_OK));
  if (is_set) return COREPOST_OK;
  FAILS(status, DEADLOCK,
        state == &peers[0] ? "task \"a\" would wait for task \"b\", which waits for task \"a\""
                           : "task \"b\" would wait for task \"a\", which waits for task \"b\"");
  note("%s", corepost_status_name(status));
  return COREPOST_OK;
}

TEST(a_call_that_closes_a_circle_fails_and_withdraws_its_question) {
  open_peers();
  CHECK(pthread_barrier_init(&both_busy, NULL, 2) == 0);
  for (int i = 0; i < 2; i++) OK(post_empty(peers[i].sender, call_other));
  start_peers();
  OK(corepost_task_stop_together(tasks, 2, PATIENCE));
  CHECK_TEXT(take_notes(), "deadlock answered ");
  CHECK(pthread_barrier_destroy(&both_busy) == 0);
  free_peers();
}
