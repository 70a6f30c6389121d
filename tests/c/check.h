/* The harness of the C tests, and what several of them share. */
#ifndef CHECK_H
#define CHECK_H

#include <corepost.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#ifdef __MINGW32__
#define PRINTF_DIALECT __MINGW_PRINTF_FORMAT
#else
#define PRINTF_DIALECT printf
#endif

#define MILLISECOND 1000000ull
/* Long enough to be reached only by a hang. */
#define PATIENCE (60000 * MILLISECOND)
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Defines a test, which registers itself. */
#define TEST(name)                                                                     \
  static void name(void);                                                              \
  __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); } \
  static void name(void)

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) check_status((call), COREPOST_OK, "", #call, __FILE__, __LINE__)
/* The call must answer COREPOST_<status>, with a message that contains `text`. */
#define FAILS(call, status, text) \
  check_status((call), COREPOST_##status, text, #call, __FILE__, __LINE__)
#define CHECK_TEXT(actual, expected) check_text((actual), (expected), __FILE__, __LINE__)

void add_test(const char *name, void (*test)(void));
void check(bool holds, const char *condition, const char *file, int line);
void check_status(corepost_status actual, corepost_status expected, const char *text,
                  const char *call, const char *file, int line);
void check_text(const char *actual, const char *expected, const char *file, int line);

/* Runs `body` on a new thread, and waits for it. */
void on_other_thread(void *(*body)(void *), void *argument);

/* What has happened so far in this test, as words with a space after each. Any thread may add. */
__attribute__((format(PRINTF_DIALECT, 1, 2))) void note(const char *format, ...);
/* Returns the notes, and starts afresh. */
const char *take_notes(void);

/* Mail whose payload is a word, which it notes. Its release notes "~word". */
corepost_status note_mail(corepost_context *context, void *state, void *payload, size_t size);
void note_mail_release(void *payload, size_t size);
corepost_status post_word(const corepost_sender *sender, const char *word);
corepost_status post_empty(const corepost_sender *sender, corepost_mail_fn run);
/* The same for a callback whose pointer is a string. */
corepost_status note_callback(corepost_context *context, void *state, void *user);
void note_release(void *user);

/* A mailbox whose state is the fixture itself, with a sender to its normal class. */
typedef struct {
  corepost_mailbox *mailbox;
  corepost_sender *sender;
  corepost_context *context;
  const corepost_control *control;
} fixture;

corepost_mailbox_options options_with_capacity(size_t capacity);
void open_fixture(fixture *f, const corepost_mailbox_options *options);
void close_fixture(fixture *f);
/* Steps with no limit, and returns where that left off. */
corepost_progress step(fixture *f);
/* Joins a task that must end well, and frees it. */
void join_and_free(corepost_task *task);

#endif
