/* Feeds, through the inline push and the library's functions. */
#include "check.h"

static corepost_status note_values(corepost_context *context, void *state, void *user,
                                   const void *values, size_t count) {
  for (size_t i = 0; i < count; i++) note("%d", ((const int *)values)[i]);
  return COREPOST_OK;
}

static corepost_status note_records(corepost_context *context, void *state, void *user,
                                    const corepost_bytes *records, size_t count) {
  for (size_t i = 0; i < count; i++) {
    CHECK((uintptr_t)records[i].data % 8 == 0);
    note("[%.*s]", (int)records[i].size, (const char *)records[i].data);
  }
  return COREPOST_OK;
}

static corepost_status push_int(corepost_feed *feed, int value) {
  return corepost_feed_push(feed, &value, sizeof value, COREPOST_NO_WAIT);
}

TEST(a_feed_holds_exactly_its_capacity) {
  fixture f;
  corepost_feed *feed;
  size_t accepted;
  open_fixture(&f, NULL);
  OK(corepost_sender_feed(f.sender, sizeof(int), 3, note_values, "feed", note_release, &feed));
  OK(push_int(feed, 1));
  FAILS(corepost_feed_push_values(feed, (int[]){2, 3, 4}, 3, COREPOST_FOREVER, &accepted), FULL,
        "");
  CHECK(accepted == 2);
  FAILS(push_int(feed, 4), FULL, "");
  step(&f);
  OK(push_int(feed, 4));
  OK(corepost_feed_free(feed));
  step(&f);
  CHECK_TEXT(take_notes(), "1 2 3 4 ~feed ");
  close_fixture(&f);
}

TEST(records_are_pushed_or_filled_in_place) {
  fixture f;
  corepost_feed *feed;
  void *room;
  open_fixture(&f, NULL);
  OK(corepost_sender_byte_feed(f.sender, 72, note_records, NULL, NULL, &feed));
  for (int lap = 0; lap < 9; lap++) {
    OK(corepost_feed_push(feed, "eight by", 8, COREPOST_NO_WAIT));
    OK(corepost_feed_push(feed, NULL, 0, COREPOST_NO_WAIT));
    OK(corepost_feed_push_records(feed, (corepost_bytes[]){{"a", 1}, {"", 0}}, 2, 0, NULL));
    OK(corepost_feed_reserve(feed, 16, COREPOST_NO_WAIT, &room));
    memcpy(room, "shorter than that", 16);
    FAILS(corepost_feed_commit(feed, 17), INVALID_ARGUMENT, "only 16");
    OK(corepost_feed_commit(feed, 5));
    step(&f);
    CHECK_TEXT(take_notes(), "[eight by] [] [a] [] [short] ");
  }
  FAILS(corepost_feed_reserve(feed, 65, COREPOST_FOREVER, &room), TOO_LARGE, "at most 64 bytes");
  OK(corepost_feed_free(feed));
  close_fixture(&f);
}

TEST(a_feed_refuses_what_does_not_suit_it) {
  fixture f;
  corepost_feed *feed;
  void *room;
  open_fixture(&f, NULL);
  FAILS(corepost_sender_feed(f.sender, 4, 0, note_values, "kept", note_release, &feed),
        INVALID_ARGUMENT, "capacity");
  OK(corepost_sender_feed(f.sender, sizeof(int), 4, note_values, "feed", note_release, &feed));
  FAILS(corepost_feed_push(feed, "abc", 3, 0), INVALID_ARGUMENT, "4 bytes, not 3");
  FAILS(corepost_feed_push(feed, NULL, 4, 0), INVALID_ARGUMENT, "null");
  FAILS(corepost_feed_push(NULL, "abcd", 4, 0), INVALID_ARGUMENT, "null");
  FAILS(corepost_feed_push_records(feed, NULL, 0, 0, NULL), INVALID_ARGUMENT, "byte feed");
  OK(corepost_feed_reserve(feed, 2, 0, &room));
  OK(push_int(feed, 1));
  FAILS(corepost_feed_commit(feed, 2), WRONG_STATE, "no open reservation");
  close_fixture(&f);
  FAILS(push_int(feed, 2), CLOSED, "");
  CHECK(corepost_control_lifecycle(corepost_feed_control(feed)) == COREPOST_MAILBOX_CLOSED);
  CHECK_TEXT(take_notes(), "~feed ");
  OK(corepost_feed_free(feed));
}

/* Each value points to memory that its writer filled, so a race detector checks the hand-over. */
static corepost_status expect_in_order(corepost_context *context, void *state, void *next,
                                       const void *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    int *value = ((int *const *)values)[i];
    CHECK(*value == (*(int *)next)++);
    free(value);
  }
  return COREPOST_OK;
}

TEST(a_stop_handles_every_value_in_order) {
  enum { VALUES = 20000 };
  fixture f;
  corepost_feed *feed;
  corepost_task *task;
  int next = 0;
  open_fixture(&f, NULL);
  OK(corepost_mailbox_spawn(f.mailbox, NULL, NULL, &task));
  OK(corepost_sender_feed(f.sender, sizeof(int *), 100, expect_in_order, &next, NULL, &feed));
  for (int i = 0; i < VALUES; i++) {
    int *value = malloc(sizeof *value);
    *value = i;
    OK(corepost_feed_push(feed, &value, sizeof value, PATIENCE));
  }
  OK(corepost_task_stop(task));
  join_and_free(task);
  CHECK(next == VALUES);
  OK(corepost_feed_free(feed));
  OK(corepost_sender_free(f.sender));
}
