/* Moves on mailboxes, their contexts and their controls. */
#include "driver.h"

/* The mailbox that this thread is inside a call of. */
static _Thread_local corepost_mailbox *driven;

DISPOSAL(MAILBOX, CALL(mailbox_free, handle))
DISPOSAL(SIGNAL, CALL(signal_free, handle))

MOVE(new_mailbox, 5) {
  corepost_mailbox_options options = {0};
  if (!CALL(mailbox_options_init, OR_NULL(&options), struct_size(sizeof options))) return;
  options.size = sizeof options;
  options.class_count = 1 + number(3);
  for (size_t i = 0; i < COREPOST_MAX_CLASSES; i++) {
    options.classes[i] = (corepost_class_options){1 + below(6), below(64)};
  }
  options.classes[0] = (corepost_class_options){number(9), number(64)};
  if (memory_is_capped && ONE_IN(20)) options.classes[0].capacity = COREPOST_MAX_CAPACITY;
  options.idle = ONE_IN(20) ? 3 + number(2) % 9 : COREPOST_IDLE_SLEEP;
  options.priority = number(2);
  options.sample_every = ONE_IN(2) ? 0 : number(3);
  options.fair_mails = 1 + number(8);
  options.refuse_large = number(2);
  /* Any other thread would end while it is the owner. */
  options.unowned = !here.is_main || ONE_IN(4);
  void *state = lend();
  corepost_mailbox *mailbox;
  corepost_sender *sender;
  const corepost_mailbox_options *given = here.is_main ? OR_NULL(&options) : &options;
  if (!settle(state, CALL(mailbox_new, given, state, release, OR_NULL(&mailbox)))) return;
  if (CALL(mailbox_sender, mailbox, number(2), OR_NULL(&sender))) keep(SENDER, sender);
  keep(MAILBOX, mailbox);
}

static corepost_status action(corepost_context *context, void *state, void *user) {
  if (ONE_IN(4)) CALL(context_suspend, context);
  return callback(context, state, user);
}

static void drive(corepost_mailbox *mailbox) {
  corepost_mailbox *outer = driven;
  corepost_progress progress;
  uint64_t next_timer;
  int descriptor;
  void *user = lend();
  driven = mailbox;
  switch (below(32)) {
    case 0:
      CALL(mailbox_shutdown, mailbox);
      break;
    case 1:
      CALL(mailbox_close, mailbox);
      break;
    case 2:
      /* So that the run ends. */
      CALL(control_finish, corepost_mailbox_control(mailbox));
      CALL(mailbox_run, mailbox, OR_NULL(&progress));
      break;
    case 3:
      CALL(mailbox_descriptor, mailbox, OR_NULL(&descriptor));
      break;
    case 4:
    case 5:
      CALL(mailbox_drain, mailbox);
      break;
    case 6:
    case 7:
      CALL(mailbox_enter, mailbox, OR_NULL(callback), user);
      break;
    default:
      CALL(mailbox_step, mailbox, below(12), ONE_IN(4) ? number(1000) : COREPOST_FOREVER,
           OR_NULL(&progress), OR_NULL(&next_timer));
  }
  driven = outer;
  settle(user, false);
}

MOVE(set_action, 3) {
  void *user = lend();
  settle(user, CALL(mailbox_set_action, borrow(MAILBOX), ONE_IN(3) ? NULL : action, user, release));
}

MOVE(drive_mailbox, 24) { drive(borrow(MAILBOX)); }

MOVE(adopt, 4) {
  corepost_mailbox *mailbox = borrow(MAILBOX);
  if (!CALL(mailbox_adopt, mailbox) || here.is_main) return;
  drive(mailbox);
  CALL(mailbox_disown, mailbox);
}

MOVE(disown, 1) { CALL(mailbox_disown, borrow(MAILBOX)); }

MOVE(free_from_inside, 4) {
  corepost_task *task;
  if (!driven) return;
  CHECK(!CALL(mailbox_free, driven));
  CHECK(!CALL(mailbox_spawn, driven, NULL, NULL, &task));
}

MOVE(spawn_mailbox, 2) {
  if (!may_start_tasks()) return;
  corepost_mailbox *mailbox = take(MAILBOX);
  corepost_task_options storage;
  const corepost_task_options *options = task_options(&storage);
  const corepost_executor *executor = ONE_IN(2) ? borrow(EXECUTOR) : NULL;
  corepost_task *task;
  bool started = CALL(mailbox_spawn, mailbox, executor, options, OR_NULL(&task));
  if (!settle_task(options, started, &task)) keep(MAILBOX, mailbox);
}

corepost_context *any_context(void) {
  return here.context && !ONE_IN(4) ? here.context : corepost_mailbox_context(borrow(MAILBOX));
}

const corepost_control *any_control(void) {
  if (ONE_IN(4)) return corepost_context_control(any_context());
  return ONE_IN(2) ? corepost_mailbox_control(borrow(MAILBOX))
                   : corepost_sender_control(borrow(SENDER));
}

MOVE(steer, 4) {
  corepost_context *context = any_context();
  corepost_context_is_suspended(context);
  corepost_context_has_mail(context);
  corepost_context_now(context);
  corepost_context_next_timer(context);
  if (ONE_IN(12)) CALL(context_finish, context);
  if (ONE_IN(3)) CALL(context_pause, context);
  if (ONE_IN(3)) CALL(context_suspend, context);
  if (ONE_IN(2)) CALL(context_resume, context);
}

MOVE(control, 5) {
  const corepost_control *control = any_control();
  corepost_mailbox_stats stats;
  corepost_control_lifecycle(control);
  corepost_control_is_owner(control);
  switch (below(16)) {
    case 0:
      CALL(control_close, control);
      break;
    case 1:
      CALL(control_quiesce, control);
      break;
    case 2:
      CALL(control_finish, control);
      break;
    case 3:
    case 4:
      CALL(control_resume, control);
      break;
    case 5:
    case 6:
      CALL(control_wake, control);
      break;
    case 7:
    case 8:
      CALL(control_stats, control, OR_NULL(&stats), struct_size(sizeof stats));
      break;
    case 9:
    case 10:
    case 11:
      CALL(task_attach, here.task, control);
      break;
    default:
      CALL(control_flush, control, 4 * timeout());
  }
}

static bool schedule(corepost_context *context, const corepost_timer *timer) {
  void *user = lend();
  uint64_t id;
  return settle(
      user, CALL(context_schedule, context, timer, OR_NULL(callback), user, release, OR_NULL(&id)));
}

MOVE(set_timer, 5) {
  corepost_timer timer = {struct_size(sizeof timer), number(100000), 0, number(2), number(3)};
  if (ONE_IN(4)) timer.period_ns = 200000 | number(2);
  schedule(any_context(), OR_NULL(&timer));
}

MOVE(cancel_timer, 3) { CALL(context_cancel_timer, any_context(), number(4)); }

static bool toss(void *user) {
  misbehave(NULL);
  return user || ONE_IN(2);
}

MOVE(yield, 8) {
  corepost_context *context = any_context();
  bool ran, can_wait = corepost_context_can_wait(context);
  uint32_t floor = number(3);
  /* It makes a yield end that would otherwise wait for ever. */
  corepost_timer timer = {.size = sizeof timer, .time_ns = 1000, .floor = floor};
  switch (below(4)) {
    case 0:
      CALL(context_wait_until, context, OR_NULL(toss), can_wait ? &ran : NULL);
      break;
    case 1:
      if (!can_wait || schedule(context, &timer)) CALL(context_yield, context, floor);
      break;
    default:
      CALL(context_try_yield, context, floor, OR_NULL(&ran));
  }
}

MOVE(new_sender, 4) {
  corepost_sender *sender;
  if (CALL(context_sender, any_context(), number(2), OR_NULL(&sender))) keep(SENDER, sender);
}

MOVE(new_signal, 3) {
  void *user = lend();
  corepost_signal *signal;
  if (settle(user, CALL(context_signal, any_context(), number(3), OR_NULL(callback), user, release,
                        OR_NULL(&signal)))) {
    keep(SIGNAL, signal);
  }
}

MOVE(raise_signal, 5) {
  corepost_signal *signal = borrow(SIGNAL), *clone;
  CALL(signal_raise, signal);
  if (ONE_IN(8)) CALL(signal_unregister, signal);
  if (ONE_IN(4) && CALL(signal_clone, signal, OR_NULL(&clone))) keep(SIGNAL, clone);
}
