/* Calls: whose answer a status is, their limits, and what a cancel does to them. */

#include "check.h"
#include "system.h"

/* A fixture whose mailbox runs on a task. */
static corepost_task *serve(fixture *f) {
  corepost_task *task;
  corepost_mailbox_options options = options_with_capacity(4);
  open_fixture(f, &options);
  OK(corepost_mailbox_spawn(f->mailbox, NULL, NULL, &task));
  return task;
}

static void stop(fixture *f, corepost_task *task) {
  OK(corepost_task_stop(task));
  join_and_free(task);
  OK(corepost_sender_free(f->sender));
}

static corepost_status return_payload(corepost_context *context, void *state, void *payload,
                                      size_t size) {
  return *(corepost_status *)payload;
}

TEST(a_mails_own_timeout_or_cancel_is_not_the_callers) {
  fixture f;
  corepost_task *task = serve(&f);
  corepost_status own[] = {COREPOST_TIMED_OUT, COREPOST_CANCELLED, COREPOST_NOT_FOUND};
  FAILS(corepost_sender_call(f.sender, return_payload, &own[0], sizeof *own, PATIENCE), FAILED,
        "timed out");
  FAILS(corepost_sender_call(f.sender, return_payload, &own[1], sizeof *own, PATIENCE), FAILED,
        "cancelled");
  FAILS(corepost_sender_call(f.sender, return_payload, &own[2], sizeof *own, PATIENCE), NOT_FOUND,
        "");
  corepost_reply *reply;
  OK(corepost_sender_ask(f.sender, return_payload, NULL, own, sizeof *own, PATIENCE, &reply));
  FAILS(corepost_reply_wait(reply, PATIENCE, own, sizeof *own), FAILED, "timed out");
  OK(corepost_reply_free(reply));
  stop(&f, task);
}

TEST(a_refused_payload_is_not_read_and_its_limit_is_named) {
  fixture f;
  corepost_reply *reply;
  corepost_reservation room;
  corepost_mailbox_options options = options_with_capacity(1);
  open_fixture(&f, &options);
  const size_t size = 1 << 20, huge = COREPOST_MAX_MAIL_SIZE + 1;
  void *unreadable = map_unreadable(size);
  CHECK(unreadable != NULL);
  FAILS(corepost_sender_post(f.sender, note_mail, NULL, unreadable, huge, 0), TOO_LARGE, "1 GiB");
  FAILS(corepost_sender_post(f.sender, note_mail, NULL, unreadable, SIZE_MAX, 0), TOO_LARGE,
        "1 GiB");
  FAILS(corepost_sender_post_batch(f.sender, note_mail, NULL, unreadable, huge, 1, 0, NULL),
        TOO_LARGE, "1 GiB");
  FAILS(corepost_sender_ask(f.sender, note_mail, NULL, unreadable, huge, 0, &reply), TOO_LARGE,
        "1 GiB");
  FAILS(corepost_sender_reserve(f.sender, 33, 0, &room), TOO_LARGE, "slot_size is 32");
  OK(post_word(f.sender, "a"));
  FAILS(corepost_sender_post(f.sender, note_mail, NULL, unreadable, size, 0), FULL, "");
  FAILS(corepost_sender_ask(f.sender, note_mail, NULL, unreadable, size, 0, &reply), FULL, "");
  CHECK(unmap(unreadable, size));
  close_fixture(&f);
}

static corepost_status fill_word(void *word, void *payload) {
  memcpy(payload, word, 1);
  return *(char *)word == '!' ? corepost_fail("unfilled") : COREPOST_OK;
}

static corepost_status collect_word(void *word, void *payload) {
  note("collected");
  return COREPOST_OK;
}

static corepost_status call_with_word(fixture *f, char *word) {
  return corepost_sender_call_in_place(f->sender, note_mail, note_mail_release, 1, fill_word,
                                       collect_word, word, PATIENCE);
}

TEST(a_call_in_place_releases_what_it_has_filled) {
  fixture f;
  corepost_task *task = serve(&f);
  OK(call_with_word(&f, "a"));
  FAILS(call_with_word(&f, "!"), FAILED, "unfilled");
  CHECK_TEXT(take_notes(), "a collected ~a ");
  stop(&f, task);
}

/* A mail that calls another mailbox, lending it a variable on its stack. */
typedef struct {
  corepost_sender *other;
  corepost_mail_fn question;
} errand;

static sem_t started;
static corepost_task *caller;

static corepost_status call_other(corepost_context *context, void *state, void *payload,
                                  size_t size) {
  errand *errand = payload;
  int variable = 0, *lent = &variable;
  sem_post(&started);
  corepost_status status =
      corepost_sender_call(errand->other, errand->question, &lent, sizeof lent, COREPOST_FOREVER);
  note("%s %d", corepost_status_name(status), variable);
  return COREPOST_OK;
}

static void run_errand(errand errand, bool cancel) {
  fixture f;
  sem_init(&started, 0, 0);
  caller = serve(&f);
  OK(corepost_sender_post(f.sender, call_other, NULL, &errand, sizeof errand, 0));
  sem_wait(&started);
  if (cancel) OK(corepost_task_cancel(caller));
  FAILS(corepost_task_join(caller, PATIENCE), CANCELLED, "");
  OK(corepost_sender_free(f.sender));
}

static corepost_status cancel_caller_and_write(corepost_context *context, void *state,
                                               void *payload, size_t size) {
  OK(corepost_task_cancel(caller));
  FAILS(corepost_task_join(caller, 20 * MILLISECOND), TIMED_OUT, "");
  **(int **)payload = 7;
  return COREPOST_OK;
}

TEST(a_cancelled_call_withdraws_a_question_that_has_not_started) {
  fixture other;
  corepost_mailbox_options options = options_with_capacity(1);
  open_fixture(&other, &options);
  run_errand((errand){other.sender, note_mail}, true);
  step(&other);
  CHECK_TEXT(take_notes(), "cancelled 0 ");
  OK(corepost_task_free(caller));
  close_fixture(&other);
}

TEST(a_cancelled_call_outlasts_a_question_that_is_using_its_memory) {
  fixture other;
  corepost_task *task = serve(&other);
  run_errand((errand){other.sender, cancel_caller_and_write}, false);
  CHECK_TEXT(take_notes(), "ok 7 ");
  stop(&other, task);
  OK(corepost_task_free(caller));
}

TEST(an_unregistered_signal_is_released_and_not_called) {
  fixture f;
  corepost_signal *signal;
  corepost_mailbox_options options = options_with_capacity(1);
  open_fixture(&f, &options);
  OK(corepost_context_signal(f.context, 0, note_callback, "s", note_release, &signal));
  OK(corepost_signal_raise(signal));
  OK(corepost_signal_unregister(signal));
  step(&f);
  OK(corepost_signal_raise(signal));
  step(&f);
  CHECK_TEXT(take_notes(), "~s ");
  OK(corepost_signal_free(signal));
  close_fixture(&f);
}
