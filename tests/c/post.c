/* The ways to post, and who owns a payload afterwards. */
#include <pthread.h>

#include "check.h"

TEST(a_class_takes_exactly_its_capacity_and_the_highest_runs_first) {
  fixture f;
  corepost_mailbox_options options = options_with_capacity(2);
  open_fixture(&f, &options);
  corepost_sender *urgent;
  OK(corepost_sender_with_class(f.sender, COREPOST_URGENT, &urgent));
  CHECK(corepost_sender_class(urgent) == COREPOST_URGENT && corepost_sender_class(f.sender) == 1);

  OK(post_word(f.sender, "a"));
  OK(post_word(f.sender, "b"));
  FAILS(post_word(f.sender, "refused"), FULL, "full");
  FAILS(post_empty(f.sender, note_mail), FULL, "full"); /* The owner never waits for itself. */
  OK(post_word(urgent, "u"));

  corepost_mailbox_stats stats;
  OK(corepost_control_stats(f.control, &stats, sizeof stats));
  CHECK(stats.class_count == 3 && stats.classes[1].depth == 2 && stats.classes[1].refused == 2);
  CHECK(step(&f) == COREPOST_PROGRESS_IDLE);
  CHECK_TEXT(take_notes(), "u ~u a ~a b ~b ");
  OK(corepost_control_stats(f.control, &stats, sizeof stats));
  CHECK(stats.classes[0].run == 1 && stats.classes[1].run == 2 && stats.classes[1].depth == 0);
  OK(corepost_sender_free(urgent));
  close_fixture(&f);
}

static corepost_status check_pattern(corepost_context *context, void *state, void *payload,
                                     size_t size) {
  static size_t expected_size;
  CHECK(size == expected_size++ && (uintptr_t)payload % 16 == 0);
  for (size_t i = 0; i < size; i++) CHECK(((uint8_t *)payload)[i] == i + 1);
  return COREPOST_OK;
}

TEST(a_payload_of_any_size_arrives_whole) {
  fixture f;
  open_fixture(&f, NULL);
  uint8_t pattern[100];
  for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = (uint8_t)(i + 1);
  for (size_t size = 0; size <= sizeof pattern; size++)
    OK(corepost_sender_post(f.sender, check_pattern, NULL, pattern, size, COREPOST_NO_WAIT));
  OK(corepost_mailbox_drain(f.mailbox));
  corepost_mailbox_stats stats;
  OK(corepost_control_stats(f.control, &stats, sizeof stats));
  CHECK(stats.classes[COREPOST_NORMAL].run == sizeof pattern + 1);
  close_fixture(&f);
}

TEST(large_mail_can_be_refused_instead_of_allocated) {
  fixture f;
  corepost_mailbox_options options = options_with_capacity(4);
  options.refuse_large = 1;
  open_fixture(&f, &options);
  char bytes[COREPOST_MIN_SLOT_SIZE + 1] = "";
  OK(corepost_sender_post(f.sender, note_mail, NULL, bytes, sizeof bytes - 1, 0));
  FAILS(corepost_sender_post(f.sender, note_mail, NULL, bytes, sizeof bytes, 0), TOO_LARGE, "");
  FAILS(corepost_sender_post(f.sender, note_mail, NULL, bytes, SIZE_MAX, 0), TOO_LARGE, "");
  close_fixture(&f);
}

TEST(freeing_a_mailbox_releases_its_mail_and_then_its_state) {
  corepost_mailbox *mailbox;
  corepost_sender *sender;
  OK(corepost_mailbox_new(NULL, "state", note_release, &mailbox));
  OK(corepost_mailbox_sender(mailbox, COREPOST_NORMAL, &sender));
  OK(post_word(sender, "unrun"));
  OK(corepost_mailbox_free(mailbox));
  FAILS(post_word(sender, "late"), CLOSED, "closed");
  CHECK_TEXT(take_notes(), "~unrun ~state ");
  CHECK(corepost_control_lifecycle(corepost_sender_control(sender)) == COREPOST_MAILBOX_CLOSED);
  OK(corepost_sender_free(sender));
}

TEST(a_batch_says_how_much_of_it_was_accepted) {
  fixture f;
  corepost_mailbox_options options = options_with_capacity(3);
  open_fixture(&f, &options);
  size_t accepted;
  OK(corepost_sender_post_batch(f.sender, note_mail, NULL, "aabb", 2, 2, 0, &accepted));
  CHECK(accepted == 2);
  FAILS(
      corepost_sender_post_batch(f.sender, note_mail, note_mail_release, "xyz", 1, 3, 0, &accepted),
      FULL, "");
  CHECK(accepted == 1);
  FAILS(corepost_sender_post_batch(f.sender, note_mail, NULL, "", SIZE_MAX, 2, 0, &accepted),
        TOO_LARGE, "");
  CHECK(accepted == 0);
  step(&f);
  CHECK_TEXT(take_notes(), "aa bb x ~x ");
  close_fixture(&f);
}

TEST(a_reservation_delays_nobody_and_ends_once) {
  fixture f;
  open_fixture(&f, NULL);
  corepost_reservation slow, unused, late;
  OK(corepost_sender_reserve(f.sender, 4, 0, &slow));
  OK(corepost_sender_reserve(f.sender, 4, 0, &unused));
  OK(corepost_sender_reserve(f.sender, 4, 0, &late));
  FAILS(corepost_sender_reserve(f.sender, 33, 0, &late), TOO_LARGE, "");
  OK(post_word(f.sender, "past"));
  step(&f);

  memcpy(slow.payload, "slow", slow.size);
  FAILS(corepost_reservation_commit(&slow, NULL, NULL), INVALID_ARGUMENT, "run is null");
  OK(corepost_reservation_commit(&slow, note_mail, NULL));
  FAILS(corepost_reservation_commit(&slow, note_mail, NULL), WRONG_STATE, "not open");
  OK(corepost_reservation_abandon(&unused));
  FAILS(corepost_reservation_abandon(&unused), WRONG_STATE, "not open");

  OK(corepost_mailbox_shutdown(f.mailbox));
  FAILS(corepost_reservation_commit(&late, note_mail, note_mail_release), CLOSED, "");
  CHECK(late.payload && *(char *)late.payload == 0); /* Still the caller's to release. */
  CHECK_TEXT(take_notes(), "past ~past slow ");
  close_fixture(&f);
}

static corepost_status twice(corepost_context *context, void *state, void *payload, size_t size) {
  if (*(int *)payload < 0) return corepost_fail("negative");
  *(int *)payload *= 2;
  return COREPOST_OK;
}

TEST(a_call_brings_back_the_payload_or_the_failure) {
  fixture f;
  open_fixture(&f, NULL);
  int number = 21, negative = -1;
  FAILS(corepost_sender_call(f.sender, twice, &number, sizeof number, PATIENCE), WRONG_THREAD,
        "owner");
  FAILS(corepost_control_flush(f.control, PATIENCE), WRONG_THREAD, "owner");

  OK(corepost_mailbox_disown(f.mailbox));
  FAILS(corepost_sender_call(f.sender, twice, &number, sizeof number, MILLISECOND), TIMED_OUT, "");
  corepost_task *task;
  OK(corepost_mailbox_spawn(f.mailbox, NULL, NULL, &task));
  OK(corepost_control_flush(f.control, PATIENCE));
  CHECK(number == 21); /* The call that timed out has run, on its own copy. */

  FAILS(corepost_sender_call(f.sender, twice, &negative, sizeof negative, PATIENCE), FAILED,
        "negative");
  OK(corepost_sender_call(f.sender, twice, &number, sizeof number, PATIENCE));
  CHECK(number == 42);
  OK(corepost_task_stop(task));
  join_and_free(task);
  FAILS(corepost_sender_call(f.sender, twice, &number, sizeof number, PATIENCE), CLOSED, "");
  OK(corepost_sender_free(f.sender));
}

static corepost_status ask_word(fixture *f, const char *word, corepost_reply **reply) {
  return corepost_sender_ask(f->sender, note_mail, note_mail_release, word, 1, 0, reply);
}

TEST(a_question_is_released_unless_its_reply_is_collected) {
  fixture f;
  open_fixture(&f, NULL);
  corepost_reply *collected, *ignored, *unrun;
  OK(ask_word(&f, "c", &collected));
  OK(ask_word(&f, "i", &ignored));
  CHECK(!corepost_reply_is_ready(collected));
  step(&f);
  OK(ask_word(&f, "u", &unrun));
  OK(corepost_mailbox_close(f.mailbox));
  FAILS(ask_word(&f, "r", &unrun), CLOSED, "");

  char word[2] = "";
  CHECK(corepost_reply_is_ready(collected));
  FAILS(corepost_reply_wait(collected, 0, word, 2), INVALID_ARGUMENT, "1 bytes");
  OK(corepost_reply_wait(collected, 0, word, 1));
  CHECK_TEXT(word, "c");
  FAILS(corepost_reply_wait(collected, 0, word, 1), CLOSED, "");
  FAILS(corepost_reply_wait(unrun, 0, word, 1), CLOSED, "");
  OK(corepost_reply_free(collected));
  OK(corepost_reply_free(unrun));
  OK(corepost_reply_free(ignored));
  CHECK_TEXT(take_notes(), "c i ~u ~i ");
  close_fixture(&f);
}

enum { PRODUCERS = 4, MAILS = 5000 };

typedef struct {
  const corepost_sender *sender;
  int producer, sequence;
} numbered;

static corepost_status check_order(corepost_context *context, void *next, void *payload,
                                   size_t size) {
  numbered *mail = payload;
  return ((int *)next)[mail->producer]++ == mail->sequence ? COREPOST_OK
                                                           : corepost_fail("reordered");
}

static void *produce(void *first) {
  for (numbered mail = *(numbered *)first; mail.sequence < MAILS; mail.sequence++)
    OK(corepost_sender_post(mail.sender, check_order, NULL, &mail, sizeof mail, PATIENCE));
  return NULL;
}

TEST(producers_that_share_a_small_mailbox_lose_and_reorder_nothing) {
  int next[PRODUCERS] = {0};
  corepost_mailbox_options options = options_with_capacity(16);
  options.unowned = 1;
  corepost_mailbox *mailbox;
  corepost_sender *sender;
  corepost_task *task;
  OK(corepost_mailbox_new(&options, next, NULL, &mailbox));
  OK(corepost_mailbox_sender(mailbox, COREPOST_NORMAL, &sender));
  OK(corepost_mailbox_spawn(mailbox, NULL, NULL, &task));

  pthread_t threads[PRODUCERS];
  numbered firsts[PRODUCERS];
  for (int i = 0; i < PRODUCERS; i++) {
    firsts[i] = (numbered){sender, i, 0};
    CHECK(pthread_create(&threads[i], NULL, produce, &firsts[i]) == 0);
  }
  for (int i = 0; i < PRODUCERS; i++) pthread_join(threads[i], NULL);
  OK(corepost_task_stop(task));
  join_and_free(task);
  for (int i = 0; i < PRODUCERS; i++) CHECK(next[i] == MAILS);
  OK(corepost_sender_free(sender));
}
