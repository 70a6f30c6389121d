/* Promises, and callbacks in place of waits. */
#include "stream.h"

/* Notes "user:status", with any reply after it. */
static corepost_status note_done(corepost_context *context, void *state, void *user,
                                 corepost_status status, void *payload, size_t size) {
  CHECK((uintptr_t)payload % 16 == 0);
  if (status == COREPOST_OK) {
    note("%s:%.*s", (char *)user, (int)size, payload ? (char *)payload : "");
  } else {
    CHECK(!payload);
    note("%s:(%s)", (char *)user, corepost_last_error());
  }
  return COREPOST_OK;
}

static void open_narrow(fixture *f) {
  corepost_mailbox_options options = options_with_capacity(1);
  open_fixture(f, &options);
}

/* A promise whose reply goes to note_done. */
static corepost_promise *promise_to(fixture *f, char *user, corepost_signal **signal) {
  corepost_promise *promise;
  corepost_reply *reply;
  OK(corepost_sender_promise(f->sender, &promise, &reply));
  OK(corepost_context_on_reply(f->context, reply, note_done, user, note_release, signal));
  return promise;
}

static corepost_status shout(corepost_context *context, void *state, void *payload, size_t size) {
  *(char *)payload -= 'a' - 'A';
  return COREPOST_OK;
}

TEST(a_reply_reaches_a_full_mailbox_and_is_released_after_its_callback) {
  fixture asker, server;
  corepost_reply *reply;
  corepost_reservation room;
  open_narrow(&asker);
  open_narrow(&server);
  OK(corepost_sender_reserve(asker.sender, 0, 0, &room));
  OK(corepost_sender_ask(server.sender, shout, note_mail_release, "abc", 3, 0, &reply));
  OK(corepost_context_on_reply(asker.context, reply, note_done, "user", note_release, NULL));
  step(&asker);
  step(&server);
  CHECK_TEXT(take_notes(), "");
  step(&asker);
  CHECK_TEXT(take_notes(), "user:Abc ~Abc ~user ");
  OK(corepost_reservation_abandon(&room));
  close_fixture(&asker);
  close_fixture(&server);
}

TEST(a_promise_is_answered_failed_or_freed) {
  fixture f;
  open_fixture(&f, NULL);
  OK(corepost_promise_answer(promise_to(&f, "a", NULL), NULL, 0, NULL));
  OK(corepost_promise_fail(promise_to(&f, "b", NULL), "disk full"));
  OK(corepost_promise_free(promise_to(&f, "c", NULL)));
  step(&f);
  CHECK_TEXT(take_notes(), "a: ~a b:(failed: disk full) ~b c:(closed) ~c ");
  close_fixture(&f);
}

TEST(a_wait_that_is_given_up_or_closed_releases_its_pointer_and_the_late_reply) {
  fixture f;
  corepost_signal *signal;
  open_fixture(&f, NULL);
  corepost_promise *given_up = promise_to(&f, "a", &signal), *closed = promise_to(&f, "b", NULL);
  step(&f);
  OK(corepost_signal_unregister(signal));
  step(&f);
  OK(corepost_promise_answer(given_up, "late", 4, note_mail_release));
  close_fixture(&f);
  OK(corepost_promise_answer(closed, "later", 5, note_mail_release));
  CHECK_TEXT(take_notes(), "~a ~late ~b ~later ");
  OK(corepost_signal_free(signal));
}

TEST(a_refused_wait_or_answer_takes_nothing_over) {
  fixture f;
  corepost_promise *promise;
  corepost_reply *reply;
  open_fixture(&f, NULL);
  OK(corepost_sender_promise(f.sender, &promise, &reply));
  FAILS(corepost_context_on_reply(f.context, reply, NULL, "a", note_release, NULL),
        INVALID_ARGUMENT, "null");
  OK(corepost_mailbox_close(f.mailbox));
  FAILS(corepost_context_on_reply(f.context, reply, note_done, "b", note_release, NULL), CLOSED,
        "");
  FAILS(corepost_context_on_room(f.context, f.sender, note_done, "c", note_release, NULL), CLOSED,
        "");
  FAILS(corepost_promise_answer(promise, "", COREPOST_MAX_MAIL_SIZE + 1, note_mail_release),
        TOO_LARGE, "1 GiB");
  FAILS(corepost_promise_answer(promise, NULL, 1, note_mail_release), INVALID_ARGUMENT, "payload");
  OK(corepost_promise_answer(promise, "kept", 4, note_mail_release));
  CHECK_TEXT(take_notes(), "");
  OK(corepost_reply_free(reply));
  CHECK_TEXT(take_notes(), "~kept ");
  close_fixture(&f);
}

static void note_size(void *payload, size_t size) { note("~%zu", size); }

TEST(a_reply_of_any_size_lasts_until_it_is_freed) {
  static char text[1 << 20];
  const size_t sizes[] = {0, 1, 177, sizeof text};
  fixture f;
  open_fixture(&f, NULL);
  OK(corepost_mailbox_disown(f.mailbox));
  for (size_t i = 0; i < COUNT(sizes); i++) {
    corepost_promise *promise;
    corepost_reply *reply;
    const void *data;
    size_t size;
    memset(text, 'a' + (int)i, sizes[i]);
    OK(corepost_sender_promise(f.sender, &promise, &reply));
    FAILS(corepost_reply_bytes(reply, 0, &data, &size), TIMED_OUT, "");
    OK(corepost_promise_answer(promise, text, sizes[i], note_size));
    OK(corepost_reply_bytes(reply, 0, &data, &size));
    CHECK(size == sizes[i] && (uintptr_t)data % 16 == 0 && memcmp(data, text, size) == 0);
    note("free");
    OK(corepost_reply_free(reply));
  }
  CHECK_TEXT(take_notes(), "free ~0 free ~1 free ~177 free ~1048576 ");
  close_fixture(&f);
}

TEST(a_wait_names_the_size_that_it_needs_and_hands_the_reply_out_unreleased) {
  fixture f;
  corepost_promise *promise;
  corepost_reply *reply;
  char word[6] = "";
  open_fixture(&f, NULL);
  OK(corepost_sender_promise(f.sender, &promise, &reply));
  OK(corepost_promise_answer(promise, "hello", 5, note_mail_release));
  FAILS(corepost_reply_wait(reply, 0, word, 4), INVALID_ARGUMENT, "5 bytes");
  OK(corepost_reply_wait(reply, 0, word, 5));
  FAILS(corepost_reply_wait(reply, 0, word, 5), CLOSED, "");
  OK(corepost_reply_free(reply));
  CHECK_TEXT(word, "hello");
  CHECK_TEXT(take_notes(), "");
  close_fixture(&f);
}

static corepost_status ignore_values(corepost_context *context, void *state, void *user,
                                     const void *values, size_t count) {
  return COREPOST_OK;
}

TEST(room_and_flushes_are_heard_of_when_the_mail_has_run_or_the_mailbox_closes) {
  const char *expected[] = {"room: feed: flush: ", "room:(closed) feed:(closed) flush:(closed) "};
  for (int closes = 0; closes < 2; closes++) {
    fixture asker, server;
    corepost_feed *feed;
    open_narrow(&asker);
    open_narrow(&server);
    OK(corepost_sender_feed(server.sender, 1, 2, ignore_values, NULL, NULL, &feed));
    OK(corepost_feed_push(feed, "v", 1, 0));
    OK(post_word(server.sender, "a"));
    OK(corepost_context_on_room(asker.context, server.sender, note_done, "room", NULL, NULL));
    OK(corepost_context_on_feed_room(asker.context, feed, 2, note_done, "feed", NULL, NULL));
    OK(corepost_context_on_flush(asker.context, server.control, note_done, "flush", NULL, NULL));
    OK(corepost_context_on_feed_room(asker.context, feed, 3, note_done, "huge", NULL, NULL));
    step(&asker);
    const char *early = take_notes();
    CHECK(strstr(early, "huge:(too large") == early && !strstr(early, "flush"));
    if (closes) OK(corepost_mailbox_close(server.mailbox));
    step(&server);
    take_notes();
    step(&asker);
    CHECK_TEXT(take_notes(), expected[closes]);
    OK(corepost_feed_free(feed));
    close_fixture(&asker);
    close_fixture(&server);
  }
}

static corepost_status fail_done(corepost_context *context, void *state, void *user,
                                 corepost_status status, void *payload, size_t size) {
  CHECK(((fixture *)state)->context == context);
  return corepost_fail(user);
}

TEST(the_failure_of_a_callback_counts_as_a_mails) {
  fixture f;
  corepost_progress progress;
  open_fixture(&f, NULL);
  OK(corepost_context_on_flush(f.context, f.control, fail_done, "bad", note_release, NULL));
  FAILS(corepost_mailbox_run(f.mailbox, &progress), FAILED, "bad");
  CHECK_TEXT(take_notes(), "~bad ");
  close_fixture(&f);
}

static corepost_status emit_reply(corepost_context *context, void *name, void *user,
                                  corepost_status status, void *payload, size_t size) {
  note("%s", (char *)name);
  return status ? status : corepost_emit(context, payload, size);
}

static fixture table;

static corepost_status look_up(corepost_context *context, void *name,
                               const corepost_record *record) {
  corepost_reply *reply;
  OK(corepost_sender_ask(table.sender, shout, NULL, record->data, record->size, 0, &reply));
  return corepost_context_on_reply(context, reply, emit_reply, NULL, NULL, NULL);
}

TEST(an_operator_hears_a_reply_with_its_own_state_and_emits_it) {
  corepost_operator lookup = named_operator("lookup", look_up);
  corepost_chain *chain = input_chain(&lookup);
  open_fixture(&table, NULL);
  start_noting(chain);
  OK(push_word(chain, "key"));
  step_chain(chain);
  step(&table);
  step_chain(chain);
  CHECK_TEXT(take_notes(), "lookup Key ");
  OK(corepost_chain_free(chain));
  close_fixture(&table);
}
