/* The loop's hooks, and the descriptors that it watches. */
#include <fcntl.h>
#include <unistd.h>

#include "stream.h"

TEST(hooks_follow_the_mail_and_are_released_when_replaced_or_closed) {
  fixture f;
  open_fixture(&f, NULL);
  OK(corepost_context_on_batch_end(f.context, note_callback, "old", note_release));
  OK(corepost_context_on_batch_end(f.context, note_callback, "end", note_release));
  OK(corepost_context_on_idle(f.context, note_callback, "idle", note_release));
  FAILS(corepost_context_on_idle(f.context, NULL, "null", note_release), INVALID_ARGUMENT, "null");
  OK(post_word(f.sender, "a"));
  step(&f);
  step(&f);
  CHECK_TEXT(take_notes(), "~old a ~a end idle ");
  OK(post_word(f.sender, "b"));
  OK(corepost_mailbox_shutdown(f.mailbox));
  FAILS(corepost_context_on_idle(f.context, note_callback, "late", note_release), CLOSED, "");
  CHECK_TEXT(take_notes(), "b ~b end ~end ~idle ");
  close_fixture(&f);
}

static void set_third_hook(void *context) {
  FAILS(corepost_context_on_idle(context, note_callback, "third", note_release), WRONG_STATE, "");
  note("refused");
}

TEST(the_release_of_a_replaced_hook_cannot_set_another) {
  fixture f;
  open_fixture(&f, NULL);
  OK(corepost_context_on_idle(f.context, note_callback, f.context, set_third_hook));
  OK(corepost_context_on_idle(f.context, note_callback, "second", note_release));
  close_fixture(&f);
  CHECK_TEXT(take_notes(), "refused ~second ");
}

/* Answers the promise that the last mail has left in `user`. */
static corepost_status commit(corepost_context *context, void *state, void *user) {
  corepost_promise **kept = user, *promise = *kept;
  *kept = NULL;
  return promise ? corepost_promise_answer(promise, "done", 5, NULL) : COREPOST_OK;
}

typedef struct {
  corepost_promise *promise, **keep_in;
} row;

static corepost_status insert(corepost_context *context, void *state, void *payload, size_t size) {
  *((row *)payload)->keep_in = ((row *)payload)->promise;
  return COREPOST_OK;
}

TEST(the_last_mail_of_a_stop_is_committed_and_acknowledged) {
  fixture f;
  corepost_task *task;
  corepost_reply *reply;
  corepost_promise *kept = NULL;
  row row = {.keep_in = &kept};
  char word[5];
  open_fixture(&f, NULL);
  OK(corepost_context_on_batch_end(f.context, commit, &kept, NULL));
  OK(corepost_mailbox_spawn(f.mailbox, NULL, NULL, &task));
  OK(corepost_sender_promise(f.sender, &row.promise, &reply));
  OK(corepost_sender_post(f.sender, insert, NULL, &row, sizeof row, PATIENCE));
  OK(corepost_task_stop(task));
  OK(corepost_reply_wait(reply, PATIENCE, word, sizeof word));
  CHECK_TEXT(word, "done");
  join_and_free(task);
  OK(corepost_reply_free(reply));
  OK(corepost_sender_free(f.sender));
}

#ifdef _WIN32

TEST(a_watch_is_unsupported_and_is_not_released) {
  fixture f;
  open_fixture(&f, NULL);
  FAILS(corepost_context_watch(f.context, 4, COREPOST_READABLE, note_callback, "w", note_release),
        UNSUPPORTED, "Windows");
  FAILS(corepost_context_unwatch(f.context, 4, COREPOST_READABLE), NOT_FOUND, "");
  close_fixture(&f);
  CHECK_TEXT(take_notes(), "");
}

#else

static int ends[2];

static corepost_status note_bytes(corepost_context *context, void *state, void *user) {
  char byte;
  ssize_t count = read(ends[0], &byte, 1);
  if (count == 1) note("%c", byte);
  if (count != 0) return COREPOST_OK;
  OK(corepost_context_unwatch(context, ends[0], COREPOST_READABLE));
  return corepost_context_finish(context);
}

TEST(a_task_reads_a_pipe_to_its_end) {
  fixture f;
  corepost_task *task;
  open_fixture(&f, NULL);
  CHECK(pipe2(ends, O_NONBLOCK) == 0);
  OK(corepost_context_watch(f.context, ends[0], COREPOST_READABLE, note_bytes, "w", note_release));
  OK(corepost_mailbox_spawn(f.mailbox, NULL, NULL, &task));
  OK(corepost_control_flush(f.control, PATIENCE));
  CHECK(write(ends[1], "ab", 2) == 2 && close(ends[1]) == 0);
  join_and_free(task);
  CHECK_TEXT(take_notes(), "a b ~w ");
  CHECK(close(ends[0]) == 0);
  OK(corepost_sender_free(f.sender));
}

static corepost_status watch(fixture *f, int fd, corepost_readiness readiness, char *user) {
  return corepost_context_watch(f->context, fd, readiness, note_callback, user, note_release);
}

TEST(a_watch_is_released_once_it_has_ended_and_never_if_it_is_refused) {
  fixture f;
  open_fixture(&f, NULL);
  CHECK(pipe2(ends, O_NONBLOCK) == 0);
  FAILS(watch(&f, -1, COREPOST_READABLE, "a"), INVALID_ARGUMENT, "negative");
  FAILS(watch(&f, ends[0], COREPOST_READABLE | COREPOST_WRITABLE, "b"), INVALID_ARGUMENT,
        "readiness 3");
  OK(watch(&f, ends[0], COREPOST_READABLE, "replaced"));
  OK(watch(&f, ends[0], COREPOST_READABLE, "ended"));
  FAILS(corepost_context_unwatch(f.context, ends[0], COREPOST_WRITABLE), NOT_FOUND, "");
  OK(corepost_context_unwatch(f.context, ends[0], COREPOST_READABLE));
  step(&f);
  CHECK_TEXT(take_notes(), "~replaced ~ended ");
  OK(watch(&f, ends[0], COREPOST_READABLE, "closed"));
  close_fixture(&f);
  CHECK_TEXT(take_notes(), "~closed ");
  CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
}

static corepost_status resume_source(corepost_context *context, void *name, void *user) {
  note("%s", (char *)name);
  OK(corepost_context_unwatch(context, ends[0], COREPOST_READABLE));
  return corepost_context_resume_input(context);
}

/* It fills its own pipe when it first finds that empty. */
static corepost_status read_pipe(corepost_context *context, void *name,
                                 const corepost_record *pull) {
  char byte;
  ssize_t count = read(ends[0], &byte, 1);
  if (count == 1) return corepost_emit(context, &byte, 1);
  if (count == 0) return corepost_context_end_input(context);
  FAILS(corepost_context_on_idle(context, note_callback, "idle", note_release), WRONG_STATE, "");
  OK(corepost_context_pause_input(context));
  CHECK(write(ends[1], "ab", 2) == 2 && close(ends[1]) == 0);
  return corepost_context_watch(context, ends[0], COREPOST_READABLE, resume_source, NULL, NULL);
}

TEST(a_source_watches_a_pipe_but_has_no_hooks) {
  corepost_operator source = named_operator("source", read_pipe);
  corepost_chain *chain;
  CHECK(pipe2(ends, O_NONBLOCK) == 0);
  OK(corepost_chain_from_source(NULL, &source, &chain));
  OK(corepost_chain_add_sink(chain, note_record, NULL, NULL));
  OK(corepost_chain_run(chain));
  CHECK_TEXT(take_notes(), "source a b ");
  OK(corepost_chain_free(chain));
  CHECK(close(ends[0]) == 0);
}

#endif
