/*
 * corepost: Apache Flink's task thread model as a native library.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * These rules hold for every function, unless its comment says otherwise.
 *
 * Status.    A call that fails changes nothing, writes no output, and leaves a message for
 *            corepost_last_error(). Besides the errors that it lists, a function may answer
 *            INVALID_ARGUMENT (a null pointer, an unknown constant, a number out of range),
 *            WRONG_THREAD, WRONG_STATE (also for re-entry from a callback) or PANICKED.
 *            A function that returns no status returns 0, false or NULL for a null handle.
 * Threads.   "Any thread" functions may run at once on one handle, and inside callbacks. "Owner"
 *            functions are for the thread that owns the mailbox or runs the chain. "One caller"
 *            functions must not overlap on one handle. Only a function that says it waits does.
 * Ownership. Pointers are borrowed for the call. An output handle is the caller's, who frees it
 *            once, when no other call is using it; freeing NULL does nothing. A handle that is
 *            "taken over" is gone if the call succeeds, and still the caller's if it fails. Use
 *            after free cannot be detected.
 * Callbacks. A release function may be NULL. If the call that took it succeeds, it runs exactly
 *            once, after the last use of its pointer; if the call fails, it never runs. A callback
 *            must not throw, longjmp, call pthread_exit or be cancelled through the library.
 * Time.      Durations are nanoseconds. A timeout of COREPOST_NO_WAIT is one attempt, and
 *            COREPOST_FOREVER is no deadline.
 * Structs.   One that begins with `size` is filled by its init function, or zeroed with `size` set
 *            to its sizeof where it has none. Later versions only append fields.
 * fork.      The child has no task threads, and must not use or free the handles it inherits.
 */

#ifndef COREPOST_H
#define COREPOST_H

/* Generated from the ffi crate by `make header`. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** A timeout that allows one attempt. */
#define COREPOST_NO_WAIT 0

/** A timeout that never passes, a budget without limit, or a time that never comes. */
#define COREPOST_FOREVER UINT64_MAX

/** The highest class. */
#define COREPOST_URGENT 0

/** The second of the three default classes. */
#define COREPOST_NORMAL 1

/** The lowest of the three default classes. */
#define COREPOST_BACKGROUND 2

/** The most classes in one mailbox. */
#define COREPOST_MAX_CLASSES 8

/** The most mails in one class. A class's slots must also fit in 1 GiB. */
#define COREPOST_MAX_CAPACITY (1 << 22)

/** The payload bytes that every slot holds. */
#define COREPOST_MIN_SLOT_SIZE 32

/** The most payload bytes in one slot. */
#define COREPOST_MAX_SLOT_SIZE (1 << 15)

/** The most payload bytes in a mail that is too large for its slot. */
#define COREPOST_MAX_MAIL_SIZE (1 << 30)

/** The most slots that an executor may have. */
#define COREPOST_MAX_SLOTS (1 << 16)

/** In place of a core: not pinned. */
#define COREPOST_ANY_CORE -1

/** The first part of this header's version. */
#define COREPOST_VERSION_MAJOR 0

/** The second part. */
#define COREPOST_VERSION_MINOR 1

/** The third part. */
#define COREPOST_VERSION_PATCH 0

/** This header's version as one number that rises with each release. */
#define COREPOST_VERSION_NUMBER (((COREPOST_VERSION_MAJOR * 1000000) + (COREPOST_VERSION_MINOR * 1000)) + COREPOST_VERSION_PATCH)

/**
 * A callback's view of the loop that runs it. It is borrowed, and is for the owner thread only.
 *
 * A mailbox's context works in mail, signals, timers and the default action, and between steps.
 * Anywhere else, such as in a release function, calls on it answer WRONG_STATE or WRONG_THREAD.
 */
typedef struct corepost_context corepost_context;

/**
 * Steers a mailbox from any thread, however full it is. It is borrowed from a mailbox, sender or
 * context, and is never freed.
 */
typedef struct corepost_control corepost_control;

/**
 * Flink's `TaskExecutor`: it gives each task a slot, and the slot's core if it has one. A task whose
 * options name a core takes a slot tied to that core or, failing that, one tied to none.
 */
typedef struct corepost_executor corepost_executor;

/** A bounded, lock-free mailbox and its loop. Any thread posts; the one that owns it runs the mail. */
typedef struct corepost_mailbox corepost_mailbox;

/** The reply to corepost_sender_ask(). */
typedef struct corepost_reply corepost_reply;

/**
 * Posts mail to one class of a mailbox, at one floor: Flink's `MailboxExecutor`. Threads may share
 * one, and it may outlive its mailbox.
 */
typedef struct corepost_sender corepost_sender;

/** Raises a callback that was registered with corepost_context_signal(). It may outlive its mailbox. */
typedef struct corepost_signal corepost_signal;

/**
 * One named, pinned thread and its state machine. A handle that a callback is given is borrowed for
 * that call; corepost_task_clone() makes one to keep.
 */
typedef struct corepost_task corepost_task;

/** The answer of a call or a callback. Codes are never renumbered. */
typedef int32_t corepost_status;

/** A signal, timer, default action or direct call. `state` is the mailbox's, or the operator's. */
typedef corepost_status (*corepost_callback_fn)(corepost_context *context,
                                                void *state,
                                                void *user);

/** Lets go of the pointer that came with a callback. */
typedef void (*corepost_release_fn)(void *user);

/** When a timer fires. Zero it, and set `size` and what else you need. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** How long from now it first fires or, if `absolute`, when on the mailbox's clock. */
  uint64_t time_ns;
  /** How often it fires after that, or 0 for never. One that falls behind skips what it missed. */
  uint64_t period_ns;
  /** 1 if `time_ns` is a time on the clock. */
  uint32_t absolute;
  /** It may fire in a yield at this floor or below. */
  uint32_t floor;
} corepost_timer;

/** How far a mailbox is on its way to closing. */
typedef uint32_t corepost_lifecycle;

/** The counters of one class. */
typedef struct {
  /** Mails waiting to run, open reservations included. */
  uint64_t depth;
  /** Mails that have started to run. */
  uint64_t run;
  /** Posts, batches and reservations that were refused. */
  uint64_t refused;
} corepost_class_stats;

/** The counters of a mailbox. Each is read on its own, so they may disagree while mail moves. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** How many of `classes` there are. */
  size_t class_count;
  /** Each class, highest first. */
  corepost_class_stats classes[COREPOST_MAX_CLASSES];
  /** Time in the loop with work to do. */
  uint64_t busy_ns;
  /** The rest of the time from creation to close. */
  uint64_t idle_ns;
} corepost_mailbox_stats;

/** The size of one priority class. */
typedef struct {
  /** Exactly how many mails it accepts, from 1 to COREPOST_MAX_CAPACITY. By default 1,024. */
  size_t capacity;
  /** The payload bytes that fit in a slot, up to COREPOST_MAX_SLOT_SIZE. */
  size_t slot_size;
} corepost_class_options;

/** What the owner does when there is nothing to run. */
typedef uint32_t corepost_idle;

/** How classes, timers and the default action share the thread. */
typedef uint32_t corepost_priority;

/** The settings of a mailbox. The `user` pointers must outlive it. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** How many of `classes` there are, from 1 to COREPOST_MAX_CLASSES. By default 3. */
  size_t class_count;
  /** The classes, highest first. */
  corepost_class_options classes[COREPOST_MAX_CLASSES];
  /** How long COREPOST_IDLE_SPIN_THEN_SLEEP polls. */
  uint64_t spin_ns;
  /** What to do when there is nothing to run. */
  corepost_idle idle;
  /** Fair or strict. */
  corepost_priority priority;
  /** The most mails between fairness turns, from 1. */
  uint64_t fair_mails;
  /** 1 to refuse mail that does not fit its slot, instead of allocating it. */
  uint32_t refuse_large;
  /**
   * 1 to start with no owner, so that the thread that runs the mailbox is the first to touch its
   * memory. A chain's mailbox always does.
   */
  uint32_t unowned;
  /**
   * The time that timers go by, or NULL for the monotonic time since the mailbox was made. After
   * moving it by hand, call corepost_control_wake().
   */
  uint64_t (*clock)(void *user);
  /** Passed to `clock`. */
  void *clock_user;
  /**
   * Takes a host's lock before each mail, signal, timer and default action: Flink's checkpoint
   * lock. What runs in a yield is inside it already. NULL for none.
   */
  void (*lock)(void *user);
  /** Releases that lock. Set both or neither. */
  void (*unlock)(void *user);
  /** Passed to `lock` and `unlock`. */
  void *lock_user;
} corepost_mailbox_options;

/** Where a run or step left off. */
typedef uint32_t corepost_progress;

/**
 * Flink's execution states. A task goes through the first four to FINISHED. From any of those four
 * an error leads to FAILED, and a cancel to CANCELING and then CANCELED.
 */
typedef uint32_t corepost_task_state;

/** The options of one task. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** The task's name and its thread's, of which Linux keeps 15 bytes. UTF-8, copied; may be NULL. */
  const char *name;
  /** The core that the thread is pinned to before any callback runs, or COREPOST_ANY_CORE. */
  int64_t core;
  /** The size of the thread's stack, from 64 KiB to 1 GiB. By default 8 MiB. */
  size_t stack_size;
  /**
   * Runs on the thread once it is pinned, for instance to set a real-time priority or a NUMA
   * policy. If it fails, the task does not start and the submitter gets its status. May be NULL.
   */
  corepost_status (*on_start)(void *user);
  /**
   * Hears each state from DEPLOYING on, once and in order, on the task's thread, and the last
   * before a join returns. It may cancel any task. `task` is borrowed. May be NULL.
   */
  void (*on_state)(void *user, const corepost_task *task, corepost_task_state state);
  /** Passed to `on_start` and `on_state`. */
  void *user;
  /** Releases `user` on the task's thread, after the last state. */
  corepost_release_fn release;
} corepost_task_options;

/**
 * Runs a mail on the owner thread. `state` is the mailbox's, or the operator's. The payload is
 * aligned to 16, and is the callback's to read and write until it returns. Any status but
 * COREPOST_OK fails a task; a bare mailbox reports it and stays open.
 */
typedef corepost_status (*corepost_mail_fn)(corepost_context *context,
                                            void *state,
                                            void *payload,
                                            size_t size);

/**
 * Lets go of what a payload points to: right after its mail has run, or in its place when the
 * mailbox closes. It runs on the thread that runs or closes the mailbox.
 */
typedef void (*corepost_mail_release_fn)(void *payload, size_t size);

/**
 * A claimed slot, kept in the caller's memory. It holds one mail's room and delays nobody: later
 * mail runs past it. It may be moved but not duplicated, and its sender must outlive it.
 */
typedef struct {
  /** The payload to fill in: zeroed, and aligned to 16. NULL once committed or abandoned. */
  void *payload;
  /** The payload's size. */
  size_t size;
  /** The library's. */
  uint64_t opaque[14];
} corepost_reservation;

/**
 * The whole work of a task, on its thread. It is called once, even if the task was cancelled first.
 * `task` is borrowed. The argument is that of corepost_executor_submit(), and otherwise empty.
 */
typedef corepost_status (*corepost_invoke_fn)(const corepost_task *task,
                                              void *user,
                                              const void *argument,
                                              size_t size);

/** One of the tasks of corepost_executor_submit_all(). */
typedef struct {
  /** May be NULL. */
  const corepost_task_options *options;
  /** The task's work. */
  corepost_invoke_fn invoke;
  /** Passed to `invoke`. */
  void *user;
  /** Releases `user` on the task's thread. */
  corepost_release_fn release;
} corepost_submission;

/** Posts are accepted. */
#define COREPOST_MAILBOX_OPEN 1

/** Posts are refused, and queued mail can still run. */
#define COREPOST_MAILBOX_QUIESCED 2

/** Every mail has been run or released. */
#define COREPOST_MAILBOX_CLOSED 3

/** Poll for `spin_ns`, and then sleep. */
#define COREPOST_IDLE_SPIN_THEN_SLEEP 0

/** Poll without pause: the lowest latency, for a core of its own. */
#define COREPOST_IDLE_SPIN 1

/** Sleep at once. */
#define COREPOST_IDLE_SLEEP 2

/**
 * The highest waiting class runs next, but the others, due timers and the default action each get
 * a turn after at most `fair_mails` mails.
 */
#define COREPOST_PRIORITY_FAIR 0

/** The highest waiting class always runs next, as in Flink. */
#define COREPOST_PRIORITY_STRICT 1

/** More is waiting: step again, without waiting for the descriptor. */
#define COREPOST_PROGRESS_MORE 0

/** Nothing is waiting, and the descriptor becomes readable when something is. */
#define COREPOST_PROGRESS_IDLE 1

/** The loop was paused. The next run or step carries on. */
#define COREPOST_PROGRESS_PAUSED 2

/** The loop was finished, for good. A mailbox's mail stays queued. */
#define COREPOST_PROGRESS_FINISHED 3

/** The mailbox is closed, and every accepted mail has run. */
#define COREPOST_PROGRESS_DRAINED 4

/** The mailbox is closed, and any mail that was queued has been released. */
#define COREPOST_PROGRESS_CLOSED 5

/** Success. */
#define COREPOST_OK 0

/** A callback failed. */
#define COREPOST_FAILED 1

/** There is no room now. */
#define COREPOST_FULL 2

/** The other end takes nothing more. */
#define COREPOST_CLOSED 3

/** The timeout passed first. */
#define COREPOST_TIMED_OUT 4

/** The call would have to wait, under a step that never waits. */
#define COREPOST_WOULD_BLOCK 5

/** The task or job was cancelled. */
#define COREPOST_CANCELLED 6

/** The mail, record or output is larger than its limit. */
#define COREPOST_TOO_LARGE 7

/** An argument or option is null or out of range. */
#define COREPOST_INVALID_ARGUMENT 8

/** This thread may not make the call. */
#define COREPOST_WRONG_THREAD 9

/** The call is not allowed at this point. */
#define COREPOST_WRONG_STATE 10

/** The allocator refused. */
#define COREPOST_OUT_OF_MEMORY 11

/** The executor has too few free slots. */
#define COREPOST_NO_FREE_SLOT 12

/** Nothing has that name or id. */
#define COREPOST_NOT_FOUND 13

/** The operating system refused. */
#define COREPOST_SYSTEM 14

/** The library has a bug, and caught it. */
#define COREPOST_PANICKED 15

/** A stored checkpoint is truncated, corrupt, too new, or from another job. */
#define COREPOST_BAD_CHECKPOINT 16

/** A checkpoint was not taken. The job carries on. */
#define COREPOST_DECLINED 17

/** It has a slot but no thread yet. */
#define COREPOST_TASK_CREATED 1

/** Its thread is being pinned. */
#define COREPOST_TASK_DEPLOYING 2

/** It is restoring state and opening. */
#define COREPOST_TASK_INITIALIZING 3

/** It is at work. */
#define COREPOST_TASK_RUNNING 4

/** It has been cancelled, and has yet to clean up. */
#define COREPOST_TASK_CANCELING 5

/** It ended normally and has cleaned up. */
#define COREPOST_TASK_FINISHED 6

/** It ended after a cancel and has cleaned up. */
#define COREPOST_TASK_CANCELED 7

/** It failed, and may still be cleaning up. */
#define COREPOST_TASK_FAILED 8

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Stops calling the default action until it is resumed, here or by corepost_control_resume().
 * Owner.
 */
corepost_status corepost_context_suspend(corepost_context *context);

/** Undoes corepost_context_suspend(). Owner. */
corepost_status corepost_context_resume(corepost_context *context);

/** Has the loop end for good, with COREPOST_PROGRESS_FINISHED, before it runs anything else. Owner. */
corepost_status corepost_context_finish(corepost_context *context);

/** Has a mailbox's loop return COREPOST_PROGRESS_PAUSED before it runs anything else. Owner. */
corepost_status corepost_context_pause(corepost_context *context);

/** Whether a mailbox's default action is suspended. Owner. */
bool corepost_context_is_suspended(corepost_context *context);

/**
 * Whether a mailbox has mail or a request waiting: a quick look, for a long default action to
 * decide when to return. Owner.
 */
bool corepost_context_has_mail(corepost_context *context);

/** Whether a mailbox's yield or wait may block, which it may not under a step. Owner. */
bool corepost_context_can_wait(corepost_context *context);

/** The time on the mailbox's clock. Owner. */
uint64_t corepost_context_now(corepost_context *context);

/** How long until a mailbox's next timer is due, or COREPOST_FOREVER. Owner. */
uint64_t corepost_context_next_timer(corepost_context *context);

/** The mailbox's control, valid as long as the context is. Owner. */
const corepost_control *corepost_context_control(corepost_context *context);

/** Makes a sender to one class of this mailbox. Owner. */
corepost_status corepost_context_sender(corepost_context *context,
                                        uint32_t class_index,
                                        corepost_sender **sender);

/**
 * Runs the raised signals, or else one due timer or one mail, among those whose floor is at least
 * `floor`. Skipped mail keeps its order and its room. `ran` may be NULL. Owner.
 *
 * Errors: that of what ran; CLOSED; WRONG_STATE if yields nest too deep.
 */
corepost_status corepost_context_try_yield(corepost_context *context,
                                           uint32_t floor,
                                           bool *ran);

/**
 * As corepost_context_try_yield(), but waits until something has run. Skipped mail can fill its
 * class, so what is awaited should come as a signal. Owner.
 *
 * Errors: also WOULD_BLOCK under a step, if there is nothing to run.
 */
corepost_status corepost_context_yield(corepost_context *context, uint32_t floor);

/**
 * Has a mailbox's owner wait, running nothing, until `condition` holds. The thread that makes it
 * hold then calls corepost_control_wake(). Owner.
 *
 * Errors: CLOSED; WOULD_BLOCK under a step.
 */
corepost_status corepost_context_wait_until(corepost_context *context,
                                            bool (*condition)(void *user),
                                            void *user);

/**
 * Registers a callback that any thread can raise, however full the mailbox is. It may run in a yield
 * at `floor` or below. `user` is released when the mailbox closes. Owner.
 *
 * Errors: CLOSED.
 */
corepost_status corepost_context_signal(corepost_context *context,
                                        uint32_t floor,
                                        corepost_callback_fn callback,
                                        void *user,
                                        corepost_release_fn release,
                                        corepost_signal **signal);

/**
 * Calls `callback` when `timer` says, needing no room. `user` is released when the timer is over or
 * cancelled, or the mailbox closes. `id`, which may be NULL, is never 0 and never reused. Owner.
 *
 * Errors: CLOSED.
 */
corepost_status corepost_context_schedule(corepost_context *context,
                                          const corepost_timer *timer,
                                          corepost_callback_fn callback,
                                          void *user,
                                          corepost_release_fn release,
                                          uint64_t *id);

/**
 * Cancels a timer from corepost_context_schedule(), from its own callback too. Owner.
 *
 * Errors: NOT_FOUND if it would not have fired again.
 */
corepost_status corepost_context_cancel_timer(corepost_context *context, uint64_t id);

/** Resumes the default action. If this races with the action suspending itself, it counts. Any thread. */
corepost_status corepost_control_resume(const corepost_control *control);

/** Ends the loop for good, with COREPOST_PROGRESS_FINISHED. Mail stays queued. Any thread. */
corepost_status corepost_control_finish(const corepost_control *control);

/**
 * Refuses posts from now on. A loop with no default action then runs what is queued, closes the
 * mailbox and ends with COREPOST_PROGRESS_DRAINED. Any thread.
 */
corepost_status corepost_control_quiesce(const corepost_control *control);

/**
 * Refuses posts from now on, ends any yield or wait of the owner, and has the owner release queued
 * mail unrun. Any thread.
 */
corepost_status corepost_control_close(const corepost_control *control);

/** Has the owner look again at its clock, or at the condition that it waits for. Any thread. */
corepost_status corepost_control_wake(const corepost_control *control);

/**
 * Waits until every mail posted before this call, in any class, has run. Any thread but the owner.
 *
 * Errors: TIMED_OUT; CLOSED if the mailbox closes first.
 */
corepost_status corepost_control_flush(const corepost_control *control, uint64_t timeout_ns);

/** Open, quiesced or closed. Any thread. */
corepost_lifecycle corepost_control_lifecycle(const corepost_control *control);

/** Whether the calling thread owns the mailbox. Any thread. */
bool corepost_control_is_owner(const corepost_control *control);

/** Reads the counters. `size` is `sizeof *stats`. Any thread. */
corepost_status corepost_control_stats(const corepost_control *control,
                                       corepost_mailbox_stats *stats,
                                       size_t size);

/**
 * Has the owner call the signal's callback, ahead of any mail. Raises coalesce: one call follows
 * any number of them, and sees all that was written before them. Once the mailbox is closed this
 * does nothing. Any thread.
 */
corepost_status corepost_signal_raise(const corepost_signal *signal);

/** Makes another handle to the same signal. Any thread. */
corepost_status corepost_signal_clone(const corepost_signal *signal, corepost_signal **clone);

/** Frees the handle. The callback stays registered until the mailbox closes. Any thread. */
corepost_status corepost_signal_free(corepost_signal *signal);

/** Fills in the defaults. `size` is `sizeof *options`. Any thread. */
corepost_status corepost_mailbox_options_init(corepost_mailbox_options *options, size_t size);

/**
 * Makes a mailbox that this thread owns, with all the memory that it will use. `options` may be
 * NULL. Every callback gets `state`, which is released when the mailbox is freed. Any thread.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_mailbox_new(const corepost_mailbox_options *options,
                                     void *state,
                                     corepost_release_fn release,
                                     corepost_mailbox **mailbox);

/**
 * Closes the mailbox, releases queued mail unrun, and frees it. Its senders stay valid. Owner, or
 * any thread if it has none; not from a callback.
 */
corepost_status corepost_mailbox_free(corepost_mailbox *mailbox);

/**
 * Sets the default action, which the loop calls between batches of mail until it is suspended, or
 * removes it with NULL. `user` is released when the action is replaced or the mailbox is freed.
 * Owner, or any thread if it has none; not from a callback.
 */
corepost_status corepost_mailbox_set_action(corepost_mailbox *mailbox,
                                            corepost_callback_fn action,
                                            void *user,
                                            corepost_release_fn release);

/** Makes a sender to one class, where 0 is the highest, at floor 0. Any thread. */
corepost_status corepost_mailbox_sender(corepost_mailbox *mailbox,
                                        uint32_t class_index,
                                        corepost_sender **sender);

/** The mailbox's control, valid as long as the mailbox is. Any thread. */
const corepost_control *corepost_mailbox_control(corepost_mailbox *mailbox);

/**
 * The context that the mailbox's callbacks get, valid as long as the mailbox is. Its owner may also
 * use it between steps, for instance to register signals and timers. Any thread.
 */
corepost_context *corepost_mailbox_context(corepost_mailbox *mailbox);

/**
 * Gives up ownership, so that another thread can adopt the mailbox. A thread does this, or frees
 * the mailbox, before it ends. Owner; not from a callback.
 */
corepost_status corepost_mailbox_disown(corepost_mailbox *mailbox);

/** Makes this thread the owner of a mailbox that has none. Any thread. */
corepost_status corepost_mailbox_adopt(corepost_mailbox *mailbox);

/**
 * Runs mail, signals, timers and the default action, waiting between them, until the loop is paused
 * or finished or the mailbox is closed. With no default action, a quiesced mailbox closes once it
 * has run dry. `progress` may be NULL. Owner; not from a callback.
 *
 * Errors: a callback's, after which the mailbox is still open and the next call carries on.
 */
corepost_status corepost_mailbox_run(corepost_mailbox *mailbox, corepost_progress *progress);

/**
 * Does what corepost_mailbox_run() would, but never waits, and stops after `count` mails, timers
 * and default actions or `time_ns`; either may be COREPOST_FOREVER. `next_timer_ns` is how long the
 * host may sleep: COREPOST_FOREVER if there is no timer. Both outputs may be NULL. Owner; not from
 * a callback.
 *
 * Errors: as for corepost_mailbox_run().
 */
corepost_status corepost_mailbox_step(corepost_mailbox *mailbox,
                                      uint64_t count,
                                      uint64_t time_ns,
                                      corepost_progress *progress,
                                      uint64_t *next_timer_ns);

/**
 * A descriptor for the host's event loop: when it is readable, step until the progress is not
 * COREPOST_PROGRESS_MORE. Level- and edge-triggered polling both work. Do not read or close it.
 * Owner; not from a callback.
 *
 * Errors: SYSTEM.
 */
corepost_status corepost_mailbox_descriptor(corepost_mailbox *mailbox, int *descriptor);

/**
 * Calls `callback` now, as if it were a mail under a step: inside the lock, and with nothing allowed
 * to wait. Owner; not from a callback.
 *
 * Errors: the callback's.
 */
corepost_status corepost_mailbox_enter(corepost_mailbox *mailbox,
                                       corepost_callback_fn callback,
                                       void *user);

/**
 * Runs the mail that is queued now, highest class first. Owner; not from a callback.
 *
 * Errors: a mail's, which leaves the rest queued; CLOSED.
 */
corepost_status corepost_mailbox_drain(corepost_mailbox *mailbox);

/**
 * Stops gracefully: refuses posts, runs every mail whose post succeeded, and closes. It waits for
 * no producer. Owner; not from a callback.
 *
 * Errors: a mail's, which leaves the rest queued for another call; CLOSED if it is closed meanwhile.
 */
corepost_status corepost_mailbox_shutdown(corepost_mailbox *mailbox);

/**
 * Refuses posts and releases queued mail unrun, with the timers and signals. It waits for no
 * producer. Owner, also from a mail, signal, timer or default action.
 */
corepost_status corepost_mailbox_close(corepost_mailbox *mailbox);

/**
 * Starts a task that runs the mailbox, which is taken over: make senders first. When the task is
 * stopped, every accepted mail still runs. It frees the mailbox as it ends. `executor` and `options`
 * may be NULL. Waits for the thread's pin and start hook. Owner, or any thread if it has none; not
 * from a callback.
 *
 * Errors: as for corepost_task_spawn().
 */
corepost_status corepost_mailbox_spawn(corepost_mailbox *mailbox,
                                       const corepost_executor *executor,
                                       const corepost_task_options *options,
                                       corepost_task **task);

/**
 * Posts `run` with a copy of the payload, waits for it to run, and copies the payload back, all
 * within the timeout. Once the call returns, nothing touches `payload`, though after TIMED_OUT the
 * mail may still run. If the payload owns something, use corepost_sender_ask(). Any thread but the
 * owner.
 *
 * Errors: those of corepost_sender_post(); CLOSED if it is released unrun; the mail's own, which
 * then does not fail the task.
 */
corepost_status corepost_sender_call(const corepost_sender *sender,
                                     corepost_mail_fn run,
                                     void *payload,
                                     size_t size,
                                     uint64_t timeout_ns);

/**
 * Posts `run` with a copy of the payload, which it may rewrite as its reply. Waits up to the timeout
 * for room. `release` gets the payload only if corepost_reply_wait() does not hand it back, on the
 * owner thread or in a call on the reply. Any thread.
 *
 * Errors: as for corepost_sender_post().
 */
corepost_status corepost_sender_ask(const corepost_sender *sender,
                                    corepost_mail_fn run,
                                    corepost_mail_release_fn release,
                                    const void *payload,
                                    size_t size,
                                    uint64_t timeout_ns,
                                    corepost_reply **reply);

/** Whether corepost_reply_wait() would return at once. One caller. */
bool corepost_reply_is_ready(const corepost_reply *reply);

/**
 * Waits for the mail to run, and copies its payload out. `size` is the one that was posted. One
 * caller, and not the owner if it would have to wait.
 *
 * Errors: TIMED_OUT, after which it may be called again; CLOSED if the mail was released unrun or
 * the reply has been taken; the mail's own, which then does not fail the task.
 */
corepost_status corepost_reply_wait(corepost_reply *reply,
                                    uint64_t timeout_ns,
                                    void *payload,
                                    size_t size);

/** Frees the reply. A mail that is still queued runs all the same. Any thread. */
corepost_status corepost_reply_free(corepost_reply *reply);

/**
 * Claims a slot with `size` payload bytes, waiting up to the timeout for room. Commit or abandon
 * it later, on any thread. Any thread.
 *
 * Errors: as for corepost_sender_post(); TOO_LARGE whenever it does not fit the slot.
 */
corepost_status corepost_sender_reserve(const corepost_sender *sender,
                                        size_t size,
                                        uint64_t timeout_ns,
                                        corepost_reservation *reservation);

/**
 * Posts the payload, to be run by `run`. One caller.
 *
 * Errors: CLOSED, which also ends the reservation; its bytes stay readable, and the caller's to
 * release, as long as the sender lives.
 */
corepost_status corepost_reservation_commit(corepost_reservation *reservation,
                                            corepost_mail_fn run,
                                            corepost_mail_release_fn release);

/** Gives the slot back unused. One caller. */
corepost_status corepost_reservation_abandon(corepost_reservation *reservation);

/**
 * Posts `run` with a copy of the payload, waiting up to the timeout for room. A payload that fits
 * the slot costs no allocation. Any thread.
 *
 * Errors: FULL (with COREPOST_NO_WAIT, or on the owner thread, which never waits for itself);
 * TIMED_OUT; CLOSED; TOO_LARGE; OUT_OF_MEMORY.
 */
corepost_status corepost_sender_post(const corepost_sender *sender,
                                     corepost_mail_fn run,
                                     corepost_mail_release_fn release,
                                     const void *payload,
                                     size_t size,
                                     uint64_t timeout_ns);

/**
 * Posts `count` mails in order, many to a claim. Each gets the next `size` bytes of `payloads`.
 * Waits up to the timeout in all. `accepted`, which may be NULL, is how many were posted, and is
 * written on failure too: those are the first, and will be run or released. Any thread.
 *
 * Errors: as for corepost_sender_post().
 */
corepost_status corepost_sender_post_batch(const corepost_sender *sender,
                                           corepost_mail_fn run,
                                           corepost_mail_release_fn release,
                                           const void *payloads,
                                           size_t size,
                                           size_t count,
                                           uint64_t timeout_ns,
                                           size_t *accepted);

/** Makes another sender with the same class and floor. Any thread. */
corepost_status corepost_sender_clone(const corepost_sender *sender, corepost_sender **clone);

/** Makes a sender to another class of the same mailbox, where 0 is the highest. Any thread. */
corepost_status corepost_sender_with_class(const corepost_sender *sender,
                                           uint32_t class_index,
                                           corepost_sender **other);

/**
 * Makes a sender whose mail may run in a yield at `floor` or below; floors go up to 65,535. The
 * floor of a sender to an operator is fixed. Any thread.
 */
corepost_status corepost_sender_with_floor(const corepost_sender *sender,
                                           uint32_t floor,
                                           corepost_sender **other);

/** The class that the sender posts to. Any thread. */
uint32_t corepost_sender_class(const corepost_sender *sender);

/** The floor of the sender's mail. Any thread. */
uint32_t corepost_sender_floor(const corepost_sender *sender);

/** The mailbox's control, valid as long as the sender is. Any thread. */
const corepost_control *corepost_sender_control(const corepost_sender *sender);

/** Frees the sender. Its mail and its mailbox are unaffected. Any thread. */
corepost_status corepost_sender_free(corepost_sender *sender);

/** A status in words, such as "timed out", as a static string. Any thread. */
const char *corepost_status_name(corepost_status status);

/**
 * Why this thread's last failed call failed, as UTF-8; never NULL. The text is valid until the
 * thread's next failed call, or its end. Any thread.
 */
const char *corepost_last_error(void);

/**
 * Gives a callback's failure a message, which is copied: `return corepost_fail("why");`.
 * Returns COREPOST_FAILED. The message reaches whoever runs the mailbox or joins the task, as does
 * that of any failed call whose status the callback returns. Any thread.
 */
corepost_status corepost_fail(const char *message);

/**
 * Makes an executor with `slots` slots. `cores` is NULL, or holds for each slot a core or
 * COREPOST_ANY_CORE. The kernel's word on a core comes when a task is started there. Any thread.
 */
corepost_status corepost_executor_new(const int64_t *cores,
                                      size_t slots,
                                      corepost_executor **executor);

/** Frees the executor. Its tasks carry on. Any thread. */
corepost_status corepost_executor_free(corepost_executor *executor);

/**
 * Registers `invoke` under a name that is not yet taken. All its tasks share `user`, which is
 * released when they and the executor are gone, by the thread that lets go last. Any thread.
 */
corepost_status corepost_executor_register(const corepost_executor *executor,
                                           const char *name,
                                           corepost_invoke_fn invoke,
                                           void *user,
                                           corepost_release_fn release);

/**
 * Starts a task that runs the function registered as `name`, with a copy of the argument. `options`
 * may be NULL. Waits for the thread's pin and start hook. Any thread.
 *
 * Errors: NOT_FOUND; OUT_OF_MEMORY; those of corepost_task_spawn().
 */
corepost_status corepost_executor_submit(const corepost_executor *executor,
                                         const corepost_task_options *options,
                                         const char *name,
                                         const void *argument,
                                         size_t size,
                                         corepost_task **task);

/**
 * Starts all `count` tasks or, if one cannot start, none. Writes a handle for each to `tasks`. Waits
 * for the threads' pins and start hooks. Any thread.
 *
 * Errors: as for corepost_task_spawn().
 */
corepost_status corepost_executor_submit_all(const corepost_executor *executor,
                                             const corepost_submission *submissions,
                                             size_t count,
                                             corepost_task **tasks);

/**
 * Calls `visit` for each task that holds a slot, in the order of the slots. `task` is borrowed. Any
 * thread.
 */
corepost_status corepost_executor_each_task(const corepost_executor *executor,
                                            void (*visit)(void *user, const corepost_task *task),
                                            void *user);

/** How many slots the executor has. Any thread. */
size_t corepost_executor_slots(const corepost_executor *executor);

/** How many slots hold no task. A slot is free as soon as its task has cleaned up. Any thread. */
size_t corepost_executor_free_slots(const corepost_executor *executor);

/**
 * Refuses further tasks, cancels those it has, and waits for them to end. Any thread but theirs.
 *
 * Errors: TIMED_OUT, with a message that names a task that is still alive; the cancel stands.
 */
corepost_status corepost_executor_shutdown(const corepost_executor *executor, uint64_t timeout_ns);

/** Asks for a graceful end: every mail whose post succeeded still runs. Any thread. */
corepost_status corepost_task_stop(const corepost_task *task);

/**
 * Asks for an end at once: the mailbox closes, which ends every wait on it, and queued mail is
 * released unrun. It does nothing to a task whose outcome is decided. Any thread.
 */
corepost_status corepost_task_cancel(const corepost_task *task);

/**
 * Like corepost_task_cancel(), but the task is FAILED at once, with a copy of `message`, which may
 * be NULL. Any thread.
 */
corepost_status corepost_task_fail(const corepost_task *task, const char *message);

/**
 * Waits for the task to end, and gives every caller the same answer. Any thread but the task's.
 *
 * Errors: the task's first failure, with its message; CANCELLED; TIMED_OUT while it is still alive,
 * with a message that says so if it is ignoring a cancel.
 */
corepost_status corepost_task_join(const corepost_task *task, uint64_t timeout_ns);

/** The status and message of the task's first failure so far, or COREPOST_OK. Any thread. */
corepost_status corepost_task_failure(const corepost_task *task);

/** The task's present state. Any thread. */
corepost_task_state corepost_task_get_state(const corepost_task *task);

/** Whether the task has cleaned up and told its listener, so that a join would not wait. Any thread. */
bool corepost_task_has_ended(const corepost_task *task);

/**
 * How long ago the task was cancelled or failed, if it has still not cleaned up; otherwise 0. A
 * thread cannot be killed safely, so the host decides what to do about one that stays. Any thread.
 */
uint64_t corepost_task_ignoring_cancel_ns(const corepost_task *task);

/** The task's name, valid as long as the handle is. Any thread. */
const char *corepost_task_name(const corepost_task *task);

/** The core that the task is pinned to, or COREPOST_ANY_CORE, as for a null handle. Any thread. */
int64_t corepost_task_core(const corepost_task *task);

/** Whether two handles are to the same task. Any thread. */
bool corepost_task_equals(const corepost_task *task, const corepost_task *other);

/** Makes another handle to the same task. Any thread. */
corepost_status corepost_task_clone(const corepost_task *task, corepost_task **clone);

/**
 * Frees the handle. The task carries on. Any thread.
 *
 * Errors: WRONG_STATE for a borrowed handle.
 */
corepost_status corepost_task_free(corepost_task *task);

/**
 * Starts a task that runs `invoke`, and then releases `user` on its thread. With an `executor` it
 * takes a slot there; that and `options` may be NULL. Waits for the thread's pin and start hook.
 * Any thread.
 *
 * Errors: NO_FREE_SLOT; CLOSED if the executor is shut down; INVALID_ARGUMENT if the kernel refuses
 * the core; the start hook's; SYSTEM.
 */
corepost_status corepost_task_spawn(const corepost_executor *executor,
                                    const corepost_task_options *options,
                                    corepost_invoke_fn invoke,
                                    void *user,
                                    corepost_release_fn release,
                                    corepost_task **task);

/** Moves the task from INITIALIZING to RUNNING. Its invoke function only. */
corepost_status corepost_task_running(const corepost_task *task);

/**
 * Has a cancel close this mailbox and a stop finish it, even one that has come already. The task's
 * invoke function only.
 */
corepost_status corepost_task_attach(const corepost_task *task, const corepost_control *control);

/**
 * Whether the task has been cancelled or has failed, and so should end at once. Its invoke function
 * only.
 */
bool corepost_task_is_cancelled(const corepost_task *task);

/** Whether the task has been asked to stop gracefully. Its invoke function only. */
bool corepost_task_is_stop_requested(const corepost_task *task);

/** Fills in the defaults. `size` is `sizeof *options`. Any thread. */
corepost_status corepost_task_options_init(corepost_task_options *options, size_t size);

/**
 * Lists the cores on which an unpinned task started from this thread may run, in rising order. It
 * writes up to `capacity` of them, and sets `count` to how many there are. Any thread.
 */
corepost_status corepost_allowed_cores(int64_t *cores, size_t capacity, size_t *count);

/**
 * Pins the calling thread, for a host that runs a mailbox on a thread of its own. Any thread.
 *
 * Errors: INVALID_ARGUMENT if the kernel knows no such core, or does not allow it; SYSTEM.
 */
corepost_status corepost_pin_current_thread(int64_t core);

/** The loaded library's version, such as "1.2.3", as a static string. Any thread. */
const char *corepost_version(void);

/** The loaded library's COREPOST_VERSION_NUMBER. Any thread. */
uint32_t corepost_version_number(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* COREPOST_H */
