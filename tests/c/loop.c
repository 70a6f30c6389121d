/* The loop: steps, the default action, yields, signals, timers and the host's lock. */
#include "check.h"
#include "system.h"

TEST(a_step_keeps_to_its_budget_and_arms_the_descriptor) {
  fixture f;
  open_fixture(&f, NULL);
  corepost_descriptor descriptor;
  OK(corepost_mailbox_descriptor(f.mailbox, &descriptor));
  CHECK(step(&f) == COREPOST_PROGRESS_IDLE && !is_readable(descriptor, 0));
  OK(post_word(f.sender, "a"));
  OK(post_word(f.sender, "b"));
  CHECK(is_readable(descriptor, 0));

  corepost_progress progress;
  OK(corepost_mailbox_step(f.mailbox, 1, COREPOST_FOREVER, &progress, NULL));
  CHECK(progress == COREPOST_PROGRESS_MORE);
  CHECK_TEXT(take_notes(), "a ~a ");

  OK(corepost_control_quiesce(f.control));
  CHECK(corepost_control_lifecycle(f.control) == COREPOST_MAILBOX_QUIESCED);
  OK(corepost_mailbox_run(f.mailbox, &progress));
  CHECK(progress == COREPOST_PROGRESS_DRAINED);
  CHECK_TEXT(take_notes(), "b ~b ");
  close_fixture(&f);
}

static corepost_status act_once(corepost_context *context, void *state, void *word) {
  note("%s", (char *)word);
  CHECK(!corepost_context_can_wait(context) && !corepost_context_has_mail(context));
  return corepost_context_suspend(context);
}

TEST(the_default_action_is_suspended_resumed_paused_and_finished) {
  fixture f;
  open_fixture(&f, NULL);
  OK(corepost_mailbox_set_action(f.mailbox, act_once, "replaced", note_release));
  OK(corepost_mailbox_set_action(f.mailbox, act_once, "action", NULL));
  CHECK(step(&f) == COREPOST_PROGRESS_IDLE && corepost_context_is_suspended(f.context));
  OK(corepost_control_resume(f.control));
  step(&f);
  OK(corepost_context_resume(f.context));
  step(&f);
  CHECK_TEXT(take_notes(), "~replaced action action action ");

  OK(corepost_control_finish(f.control));
  CHECK(step(&f) == COREPOST_PROGRESS_FINISHED);
  close_fixture(&f);
}

static corepost_status pause_loop(corepost_context *context, void *state, void *payload,
                                  size_t size) {
  return corepost_context_pause(context);
}

static corepost_status close_own(corepost_context *context, void *f, void *payload, size_t size) {
  return corepost_mailbox_close(((fixture *)f)->mailbox);
}

TEST(mail_can_pause_the_loop_and_close_the_mailbox) {
  fixture f;
  open_fixture(&f, NULL);
  OK(post_empty(f.sender, pause_loop));
  OK(post_empty(f.sender, close_own));
  OK(post_word(f.sender, "unrun"));
  CHECK(step(&f) == COREPOST_PROGRESS_PAUSED);
  CHECK(step(&f) == COREPOST_PROGRESS_CLOSED);
  CHECK_TEXT(take_notes(), "~unrun ");
  close_fixture(&f);
}

static bool never(void *user) { return false; }

static corepost_status yield_at_2(corepost_context *context, void *state, void *payload,
                                  size_t size) {
  bool ran;
  OK(corepost_context_yield(context, 2));
  OK(corepost_context_try_yield(context, 2, &ran));
  CHECK(!ran);
  FAILS(corepost_context_yield(context, 2), WOULD_BLOCK, "");
  FAILS(corepost_context_wait_until(context, never, NULL), WOULD_BLOCK, "");
  note("yielder");
  return COREPOST_OK;
}

TEST(a_yield_runs_only_mail_at_or_above_its_floor) {
  fixture f;
  open_fixture(&f, NULL);
  corepost_sender *high;
  OK(corepost_sender_with_floor(f.sender, 2, &high));
  CHECK(corepost_sender_floor(high) == 2);
  OK(post_empty(f.sender, yield_at_2));
  OK(post_word(f.sender, "low"));
  OK(post_word(high, "high"));
  step(&f);
  CHECK_TEXT(take_notes(), "high ~high yielder low ~low ");
  OK(corepost_sender_free(high));
  close_fixture(&f);
}

TEST(a_signal_gets_through_a_full_mailbox_and_coalesces) {
  fixture f;
  corepost_mailbox_options options = options_with_capacity(1);
  open_fixture(&f, &options);
  corepost_signal *signal, *clone;
  OK(corepost_context_signal(f.context, 0, note_callback, "signal", note_release, &signal));
  OK(corepost_signal_clone(signal, &clone));
  OK(post_word(f.sender, "m"));
  OK(corepost_signal_raise(signal));
  OK(corepost_signal_raise(clone));
  step(&f);
  OK(corepost_mailbox_close(f.mailbox));
  FAILS(corepost_context_signal(f.context, 0, note_callback, "late", note_release, &clone), CLOSED,
        "");
  close_fixture(&f);
  OK(corepost_signal_raise(signal));
  CHECK_TEXT(take_notes(), "signal m ~m ~signal ");
  OK(corepost_signal_free(signal));
  OK(corepost_signal_free(clone));
}

static uint64_t read_clock(void *now) { return *(uint64_t *)now; }

TEST(timers_follow_the_hosts_clock) {
  fixture f;
  uint64_t now = 100, id, sleep;
  corepost_mailbox_options options = options_with_capacity(1);
  options.clock = read_clock;
  options.clock_user = &now;
  open_fixture(&f, &options);
  corepost_timer once = {.size = sizeof once, .time_ns = 115, .absolute = 1};
  corepost_timer tick = {.size = sizeof tick, .time_ns = 10, .period_ns = 10};
  OK(corepost_context_schedule(f.context, &once, note_callback, "once", note_release, NULL));
  OK(corepost_context_schedule(f.context, &tick, note_callback, "tick", note_release, &id));
  OK(corepost_mailbox_step(f.mailbox, 9, COREPOST_FOREVER, NULL, &sleep));
  CHECK(sleep == 10 && corepost_context_next_timer(f.context) == 10);
  CHECK(corepost_context_now(f.context) == 100);

  for (; now <= 120; now += 5) step(&f);
  OK(corepost_context_cancel_timer(f.context, id));
  FAILS(corepost_context_cancel_timer(f.context, id), NOT_FOUND, "");
  CHECK_TEXT(take_notes(), "tick once ~once tick ~tick ");
  CHECK(corepost_context_next_timer(f.context) == COREPOST_FOREVER);
  close_fixture(&f);
}

static void lock(void *user) { note("["); }
static void unlock(void *user) { note("]"); }

TEST(the_hosts_lock_is_held_around_each_callback) {
  fixture f;
  corepost_mailbox_options options = options_with_capacity(1);
  options.lock = lock;
  options.unlock = unlock;
  open_fixture(&f, &options);
  OK(post_word(f.sender, "m"));
  step(&f);
  OK(corepost_mailbox_enter(f.mailbox, note_callback, "direct"));
  CHECK_TEXT(take_notes(), "[ m ~m ] [ direct ] ");
  close_fixture(&f);
}

static corepost_status fail_with(corepost_context *context, void *state, void *payload,
                                 size_t size) {
  return size == sizeof(corepost_status) ? *(corepost_status *)payload : corepost_fail(payload);
}

TEST(a_failed_mail_is_reported_with_its_own_message_and_the_mailbox_stays_open) {
  fixture f;
  open_fixture(&f, NULL);
  OK(corepost_sender_post(f.sender, fail_with, NULL, "bad \xff", 6, 0));
  OK(corepost_sender_post_batch(f.sender, fail_with, NULL, (corepost_status[]){COREPOST_FAILED, -7},
                                sizeof(corepost_status), 2, 0, NULL));
  OK(post_word(f.sender, "fine"));
  FAILS(corepost_mailbox_run(f.mailbox, NULL), FAILED, "failed: bad \xef\xbf\xbd");
  FAILS(corepost_mailbox_run(f.mailbox, NULL), FAILED, "");
  CHECK_TEXT(corepost_last_error(), "failed");
  FAILS(corepost_mailbox_run(f.mailbox, NULL), FAILED, "returned -7");
  step(&f);
  CHECK_TEXT(take_notes(), "fine ~fine ");
  close_fixture(&f);
}

static void *adopt_and_step(void *argument) {
  fixture *f = argument;
  OK(corepost_mailbox_adopt(f->mailbox));
  CHECK(corepost_control_is_owner(f->control));
  step(f);
  OK(corepost_mailbox_disown(f->mailbox));
  return NULL;
}

TEST(ownership_moves_between_threads) {
  fixture f;
  open_fixture(&f, NULL);
  OK(post_word(f.sender, "m"));
  FAILS(corepost_mailbox_adopt(f.mailbox), WRONG_STATE, "has an owner");
  OK(corepost_mailbox_disown(f.mailbox));
  FAILS(corepost_mailbox_drain(f.mailbox), WRONG_THREAD, "no thread owns");
  on_other_thread(adopt_and_step, &f);
  CHECK_TEXT(take_notes(), "m ~m ");
  close_fixture(&f);
}
