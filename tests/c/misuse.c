/* Misuse gets a status and a message, and changes nothing. */
#include "check.h"

TEST(the_header_the_library_and_the_crate_have_one_version) {
  char version[32];
  snprintf(version, sizeof version, "%d.%d.%d", COREPOST_VERSION_MAJOR, COREPOST_VERSION_MINOR,
           COREPOST_VERSION_PATCH);
  CHECK_TEXT(version, CRATE_VERSION);
  CHECK_TEXT(corepost_version(), CRATE_VERSION);
  CHECK(corepost_version_number() == COREPOST_VERSION_NUMBER);
}

TEST(every_status_has_a_name) {
  for (corepost_status status = COREPOST_OK; status <= COREPOST_UNSUPPORTED; status++)
    CHECK(!strstr(corepost_status_name(status), "unknown"));
  CHECK_TEXT(corepost_status_name(-1), "unknown status");
}

TEST(null_is_refused_or_ignored) {
  fixture f;
  open_fixture(&f, NULL);
  FAILS(corepost_mailbox_new(NULL, "state", note_release, NULL), INVALID_ARGUMENT, "output");
  FAILS(corepost_mailbox_options_init(NULL, 8), INVALID_ARGUMENT, "null");
  FAILS(corepost_mailbox_run(NULL, NULL), INVALID_ARGUMENT, "mailbox is null");
  FAILS(post_word(NULL, "m"), INVALID_ARGUMENT, "sender is null");
  FAILS(post_empty(f.sender, NULL), INVALID_ARGUMENT, "run is null");
  FAILS(corepost_sender_post(f.sender, note_mail, NULL, NULL, 1, 0), INVALID_ARGUMENT, "payload");
  FAILS(corepost_context_suspend(NULL), INVALID_ARGUMENT, "context is null");
  FAILS(corepost_context_signal(f.context, 0, note_callback, "s", note_release, NULL),
        INVALID_ARGUMENT, "output");
  FAILS(corepost_control_close(NULL), INVALID_ARGUMENT, "control is null");
  FAILS(corepost_task_join(NULL, 0), INVALID_ARGUMENT, "task is null");
  FAILS(corepost_mailbox_spawn(f.mailbox, NULL, NULL, NULL), INVALID_ARGUMENT, "output");
  CHECK(!corepost_sender_control(NULL) && !corepost_task_name(NULL) && !corepost_context_now(NULL));
  OK(corepost_mailbox_free(NULL));
  OK(corepost_sender_free(NULL));
  OK(corepost_task_free(NULL));
  step(&f);
  close_fixture(&f);
  CHECK_TEXT(take_notes(), "");
}

#define REFUSES_OPTION(assignment, text)                                                     \
  do {                                                                                       \
    corepost_mailbox_options options = options_with_capacity(1);                             \
    corepost_mailbox *mailbox = NULL;                                                        \
    options.assignment;                                                                      \
    FAILS(corepost_mailbox_new(&options, "state", note_release, &mailbox), INVALID_ARGUMENT, \
          text);                                                                             \
    CHECK(!mailbox);                                                                         \
  } while (0)

TEST(options_out_of_range_are_named) {
  REFUSES_OPTION(size = 0, "sizeof");
  REFUSES_OPTION(size = SIZE_MAX, "sizeof");
  REFUSES_OPTION(class_count = 0, "classes");
  REFUSES_OPTION(class_count = COREPOST_MAX_CLASSES + 1, "classes");
  REFUSES_OPTION(classes[2].capacity = 0, "capacity of class 2");
  REFUSES_OPTION(classes[0].capacity = COREPOST_MAX_CAPACITY + 1, "capacity of class 0");
  REFUSES_OPTION(classes[1].slot_size = SIZE_MAX, "slot size");
  REFUSES_OPTION(idle = 3, "idling");
  REFUSES_OPTION(priority = 2, "priority");
  REFUSES_OPTION(fair_mails = 0, "fairness");
  REFUSES_OPTION(unowned = 2, "unowned");
  REFUSES_OPTION(lock = free, "unlock");
  CHECK_TEXT(take_notes(), "");

  fixture f;
  corepost_sender *sender;
  open_fixture(&f, NULL);
  FAILS(corepost_mailbox_sender(f.mailbox, 3, &sender), INVALID_ARGUMENT, "no class 3");
  FAILS(corepost_sender_with_floor(f.sender, 65536, &sender), INVALID_ARGUMENT, "floor");
  close_fixture(&f);
}

TEST(structs_of_older_and_newer_hosts_are_read_as_far_as_is_safe) {
  struct {
    corepost_mailbox_options known;
    uint64_t later;
  } newer;
  corepost_mailbox *mailbox;
  memset(&newer, 0xff, sizeof newer);
  OK(corepost_mailbox_options_init(&newer.known, offsetof(corepost_mailbox_options, spin_ns)));
  CHECK(newer.known.spin_ns == UINT64_MAX);
  OK(corepost_mailbox_new(&newer.known, NULL, NULL, &mailbox));
  OK(corepost_mailbox_free(mailbox));

  OK(corepost_mailbox_options_init((void *)&newer, sizeof newer));
  OK(corepost_mailbox_new((void *)&newer, NULL, NULL, &mailbox));
  OK(corepost_mailbox_free(mailbox));
  newer.later = 1;
  FAILS(corepost_mailbox_new((void *)&newer, NULL, NULL, &mailbox), INVALID_ARGUMENT, "too old");
}

/* Everything that takes the mailbox over or drives it must answer `status`. */
static void try_to_drive(fixture *f, corepost_status status) {
  corepost_task *task;
  CHECK(corepost_mailbox_run(f->mailbox, NULL) == status);
  CHECK(corepost_mailbox_step(f->mailbox, 1, 1, NULL, NULL) == status);
  CHECK(corepost_mailbox_drain(f->mailbox) == status);
  CHECK(corepost_mailbox_shutdown(f->mailbox) == status);
  CHECK(corepost_mailbox_set_action(f->mailbox, NULL, NULL, NULL) == status);
  CHECK(corepost_mailbox_disown(f->mailbox) == status);
  CHECK(corepost_mailbox_spawn(f->mailbox, NULL, NULL, &task) == status);
  CHECK(corepost_mailbox_free(f->mailbox) == status);
}

static void *intrude(void *f) {
  try_to_drive(f, COREPOST_WRONG_THREAD);
  FAILS(corepost_mailbox_close(((fixture *)f)->mailbox), WRONG_THREAD, "another thread");
  FAILS(corepost_context_finish(((fixture *)f)->context), WRONG_THREAD, "another thread");
  return NULL;
}

static corepost_status re_enter(corepost_context *context, void *f, void *payload, size_t size) {
  try_to_drive(f, COREPOST_WRONG_STATE);
  on_other_thread(intrude, f);
  note("mail");
  return COREPOST_OK;
}

static void re_enter_on_release(void *payload, size_t size) {
  fixture *f = *(fixture **)payload;
  try_to_drive(f, COREPOST_WRONG_STATE);
  FAILS(corepost_context_yield(f->context, 0), WRONG_STATE, "in use");
  note("release");
}

TEST(other_threads_and_callbacks_cannot_drive_or_free_a_mailbox) {
  fixture f, *payload = &f;
  open_fixture(&f, NULL);
  on_other_thread(intrude, &f);
  OK(corepost_sender_post(f.sender, re_enter, re_enter_on_release, &payload, sizeof payload, 0));
  CHECK(step(&f) == COREPOST_PROGRESS_IDLE);
  OK(corepost_sender_post(f.sender, re_enter, re_enter_on_release, &payload, sizeof payload, 0));
  close_fixture(&f);
  CHECK_TEXT(take_notes(), "mail release release ");
}
