/* Runs every test, or those whose names contain the argument. */
#include "check.h"

#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

static struct {
  const char *name;
  void (*run)(void);
} tests[256];
static size_t test_count;
static const char *current_test = "start-up";

static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static char notes[8192];

void add_test(const char *name, void (*test)(void)) {
  CHECK(test_count < COUNT(tests));
  tests[test_count].name = name;
  tests[test_count++].run = test;
}

int main(int argc, char **argv) {
  size_t passed = 0;
  for (size_t i = 0; i < test_count; i++) {
    if (argc > 1 && !strstr(tests[i].name, argv[1])) continue;
    current_test = tests[i].name;
#ifndef _WIN32
    alarm(120);
#endif
    take_notes();
    tests[i].run();
    passed++;
  }
  printf("%s: %zu tests passed\n", argv[0], passed);
  return passed == 0;
}

void check(bool holds, const char *condition, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s: failed: %s\n", file, line, current_test, condition);
  _exit(1);
}

void check_status(corepost_status actual, corepost_status expected, const char *text,
                  const char *call, const char *file, int line) {
  if (actual == expected && strstr(corepost_last_error(), text)) return;
  fprintf(stderr, "expected %s with \"%s\", got %s with \"%s\"\n", corepost_status_name(expected),
          text, corepost_status_name(actual), corepost_last_error());
  check(false, call, file, line);
}

void check_text(const char *actual, const char *expected, const char *file, int line) {
  if (strcmp(actual, expected) == 0) return;
  fprintf(stderr, "expected \"%s\"\n     got \"%s\"\n", expected, actual);
  check(false, "the texts are equal", file, line);
}

void on_other_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, body, argument) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
}

void note(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  pthread_mutex_lock(&notes_lock);
  size_t used = strlen(notes), room = sizeof notes - used - 1;
  CHECK((size_t)vsnprintf(notes + used, room, format, arguments) < room);
  strcat(notes, " ");
  pthread_mutex_unlock(&notes_lock);
  va_end(arguments);
}

const char *take_notes(void) {
  static char taken[sizeof notes];
  pthread_mutex_lock(&notes_lock);
  strcpy(taken, notes);
  notes[0] = '\0';
  pthread_mutex_unlock(&notes_lock);
  return taken;
}

corepost_status note_mail(corepost_context *context, void *state, void *payload, size_t size) {
  CHECK((uintptr_t)payload % 16 == 0);
  note("%.*s", (int)size, (char *)payload);
  return COREPOST_OK;
}

void note_mail_release(void *payload, size_t size) { note("~%.*s", (int)size, (char *)payload); }

corepost_status post_word(const corepost_sender *sender, const char *word) {
  return corepost_sender_post(sender, note_mail, note_mail_release, word, strlen(word),
                              COREPOST_NO_WAIT);
}

corepost_status post_empty(const corepost_sender *sender, corepost_mail_fn run) {
  return corepost_sender_post(sender, run, NULL, NULL, 0, PATIENCE);
}

corepost_status note_callback(corepost_context *context, void *state, void *user) {
  note("%s", (char *)user);
  return COREPOST_OK;
}

void note_release(void *user) { note("~%s", (char *)user); }

corepost_mailbox_options options_with_capacity(size_t capacity) {
  corepost_mailbox_options options;
  OK(corepost_mailbox_options_init(&options, sizeof options));
  for (size_t i = 0; i < options.class_count; i++) options.classes[i].capacity = capacity;
  return options;
}

void open_fixture(fixture *f, const corepost_mailbox_options *options) {
  OK(corepost_mailbox_new(options, f, NULL, &f->mailbox));
  OK(corepost_mailbox_sender(f->mailbox, COREPOST_NORMAL, &f->sender));
  f->context = corepost_mailbox_context(f->mailbox);
  f->control = corepost_sender_control(f->sender);
}

void close_fixture(fixture *f) {
  OK(corepost_mailbox_free(f->mailbox));
  OK(corepost_sender_free(f->sender));
}

corepost_progress step(fixture *f) {
  corepost_progress progress;
  OK(corepost_mailbox_step(f->mailbox, COREPOST_FOREVER, COREPOST_FOREVER, &progress, NULL));
  return progress;
}

void join_and_free(corepost_task *task) {
  OK(corepost_task_join(task, PATIENCE));
  OK(corepost_task_free(task));
}
