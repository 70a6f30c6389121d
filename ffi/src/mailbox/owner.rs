//! Owning a mailbox, and the ways to drive it.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use corepost::internal::Owner;
use corepost::internal::handles::raw_waitable;
use corepost::mailbox::{Budget, Control, Exit, Step, Unowned};
use corepost::task::{Environment, Invokable, MailboxTask};
use corepost::{Error, ErrorKind, Result};

use super::handle::Holding;
use crate::arguments::{
    Versioned, duration, flag, hand_out, nanoseconds, optional_output, required, wrong_state,
};
use crate::callback::{UserData, corepost_callback_fn, corepost_release_fn};
use crate::context::{Role, corepost_context};
use crate::mailbox::{
    COREPOST_FOREVER, CallbackTarget, MailboxState, corepost_control, corepost_mailbox,
    corepost_mailbox_options, corepost_sender,
};
use crate::status::{corepost_status, create, guard, outcome};
use crate::task::{corepost_executor, corepost_task, corepost_task_options, deploy};

/// Where a run or step left off.
pub type corepost_progress = u32;
/// More is waiting: step again, without waiting for the descriptor.
pub const COREPOST_PROGRESS_MORE: corepost_progress = 0;
/// Nothing is waiting, and the descriptor becomes readable when something is.
pub const COREPOST_PROGRESS_IDLE: corepost_progress = 1;
/// The loop was paused. The next run or step carries on.
pub const COREPOST_PROGRESS_PAUSED: corepost_progress = 2;
/// The loop was finished, for good. A mailbox's mail stays queued, unless its task was stopped.
pub const COREPOST_PROGRESS_FINISHED: corepost_progress = 3;
/// The mailbox is closed, and every accepted mail has run.
pub const COREPOST_PROGRESS_DRAINED: corepost_progress = 4;
/// The mailbox is closed, and any mail that was queued has been released.
pub const COREPOST_PROGRESS_CLOSED: corepost_progress = 5;

/// Makes a mailbox that this thread owns, with all the memory that it will use. `options` may be
/// NULL. Every callback gets `state`, which is released when the mailbox is freed. Any thread.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_mailbox_new(
    options: *const corepost_mailbox_options,
    state: *mut c_void,
    release: corepost_release_fn,
    mailbox: Option<&mut MaybeUninit<*mut corepost_mailbox>>,
) -> corepost_status {
    guard(|| {
        let output = required(mailbox, "the output")?;
        // SAFETY: the caller lends the struct.
        let options = unsafe { corepost_mailbox_options::read(options)? };
        let is_unowned = flag(options.unowned, "unowned")?;
        let (mailbox, owner) = (Unowned::new(&options.to_rust()?)?, Owner::default());
        let sender = mailbox.sender();
        let holding = if is_unowned {
            Holding::Unowned(mailbox)
        } else {
            owner.claim();
            Holding::Owned(mailbox.adopt())
        };
        let handle = NonNull::from(Box::leak(Box::<corepost_mailbox>::new_uninit())).cast();
        let mailbox = corepost_mailbox {
            context: corepost_context::new(Role::Mailbox(handle)),
            sender,
            owner,
            holding: holding.into(),
            lent: Cell::new(None),
            action: None.into(),
            state: UserData::owned(state, release),
        };
        // SAFETY: the memory was allocated just now, for this type.
        unsafe { handle.write(mailbox) };
        output.write(handle.as_ptr());
        Ok(())
    })
}

/// Closes the mailbox, releases queued mail unrun, and frees it. Its senders stay valid. Owner, or
/// any thread if it has none; not from a callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_mailbox_free(mailbox: *mut corepost_mailbox) -> corepost_status {
    guard(|| {
        let Some(handle) = NonNull::new(mailbox) else { return Ok(()) };
        // SAFETY: the caller gives the handle up.
        unsafe {
            drop(handle.as_ref().take(|| Ok(()))?);
            corepost_mailbox::destroy(handle);
        }
        Ok(())
    })
}

/// Sets the default action, which the loop calls between batches of mail until it is suspended, or
/// removes it with NULL. `user` is released when the action is replaced or the mailbox is freed.
/// Owner, or any thread if it has none; not from a callback.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_set_action(
    mailbox: Option<&corepost_mailbox>,
    action: corepost_callback_fn,
    user: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        let mailbox = required(mailbox, "mailbox")?;
        let replace = || mailbox.action.replace(Some((action, UserData::owned(user, release))));
        if !mailbox.owner.claim() {
            return mailbox.drive(|_, _| Ok(replace())).map(drop);
        }
        let _replaced = replace();
        mailbox.owner.release();
        Ok(())
    })
}

/// Makes a sender to one class, where 0 is the highest, at floor 0. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_sender(
    mailbox: Option<&corepost_mailbox>,
    class_index: u32,
    sender: Option<&mut MaybeUninit<*mut corepost_sender>>,
) -> corepost_status {
    guard(|| {
        let first = &required(mailbox, "mailbox")?.sender;
        hand_out(sender, || Ok(first.with_class(class_index as usize)?.into()))
    })
}

/// The mailbox's control, valid as long as the mailbox is. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_control(
    mailbox: Option<&corepost_mailbox>,
) -> Option<&corepost_control> {
    mailbox.map(|mailbox| corepost_control::of(mailbox.sender.control()))
}

/// The context that the mailbox's callbacks get, valid as long as the mailbox is. Its owner may also
/// use it between steps, for instance to register signals and timers. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_context(
    mailbox: Option<&corepost_mailbox>,
) -> Option<&corepost_context> {
    mailbox.map(|mailbox| &mailbox.context)
}

/// Gives up ownership, so that another thread can adopt the mailbox. A thread does this, or frees
/// the mailbox, before it ends. Owner; not from a callback.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_disown(mailbox: Option<&corepost_mailbox>) -> corepost_status {
    guard(|| {
        let mailbox = required(mailbox, "mailbox")?;
        mailbox.owner.check("mailbox")?;
        let (unowned, ()) = mailbox.take(|| Ok(()))?;
        mailbox.holding.replace(Holding::Unowned(unowned));
        mailbox.owner.release();
        Ok(())
    })
}

/// Makes this thread the owner of a mailbox that has none. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_adopt(mailbox: Option<&corepost_mailbox>) -> corepost_status {
    guard(|| {
        let mailbox = required(mailbox, "mailbox")?;
        if !mailbox.owner.claim() {
            return Err(wrong_state("the mailbox has an owner already"));
        }
        let (unowned, ()) = mailbox.take(|| Ok(()))?;
        mailbox.holding.replace(Holding::Owned(unowned.adopt()));
        Ok(())
    })
}

/// Runs mail, signals, timers and the default action, waiting between them, until the loop is paused
/// or finished or the mailbox is closed. With no default action, a quiesced mailbox closes once it
/// has run dry. `progress` may be NULL. Owner; not from a callback.
///
/// Errors: a callback's, after which the mailbox is still open and the next call carries on.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_run(
    mailbox: Option<&corepost_mailbox>,
    progress: Option<&mut MaybeUninit<corepost_progress>>,
) -> corepost_status {
    guard(|| {
        let exit =
            required(mailbox, "mailbox")?.drive(|mailbox, target| match target.has_action() {
                true => mailbox.run_with(target, MailboxState::act),
                false => mailbox.run(target),
            })?;
        report_step(Step::Exited(exit), progress, None);
        Ok(())
    })
}

/// Does what corepost_mailbox_run() would, but never waits, and stops after `count` mails, timers
/// and default actions or `time_ns`; either may be COREPOST_FOREVER. `next_timer_ns` is how long the
/// host may sleep: COREPOST_FOREVER if there is no timer. Both outputs may be NULL. Owner; not from
/// a callback.
///
/// Errors: as for corepost_mailbox_run().
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_step(
    mailbox: Option<&corepost_mailbox>,
    count: u64,
    time_ns: u64,
    progress: Option<&mut MaybeUninit<corepost_progress>>,
    next_timer_ns: Option<&mut MaybeUninit<u64>>,
) -> corepost_status {
    guard(|| {
        let budget = Budget::count(count).within(duration(time_ns));
        let step =
            required(mailbox, "mailbox")?.drive(|mailbox, target| match target.has_action() {
                true => mailbox.step_with(target, budget, MailboxState::act),
                false => mailbox.step(target, budget),
            })?;
        report_step(step, progress, next_timer_ns);
        Ok(())
    })
}

pub(crate) fn report_step(
    step: Step,
    progress: Option<&mut MaybeUninit<corepost_progress>>,
    next_timer_ns: Option<&mut MaybeUninit<u64>>,
) {
    let (code, sleep) = match step {
        Step::More => (COREPOST_PROGRESS_MORE, 0),
        Step::Idle { next_timer } => {
            (COREPOST_PROGRESS_IDLE, next_timer.map_or(COREPOST_FOREVER, nanoseconds))
        }
        Step::Exited(Exit::Paused) => (COREPOST_PROGRESS_PAUSED, 0),
        Step::Exited(Exit::Finished) => (COREPOST_PROGRESS_FINISHED, COREPOST_FOREVER),
        Step::Exited(Exit::Drained) => (COREPOST_PROGRESS_DRAINED, COREPOST_FOREVER),
        Step::Exited(_) => (COREPOST_PROGRESS_CLOSED, COREPOST_FOREVER),
    };
    optional_output(progress, code);
    optional_output(next_timer_ns, sleep);
}

/// What a host's event loop waits on: a file descriptor.
#[cfg(not(windows))]
pub type corepost_descriptor = std::ffi::c_int;
/// On Windows it is the HANDLE of an event, which is signalled where a descriptor is readable.
#[cfg(windows)]
pub type corepost_descriptor = *mut c_void;

/// A descriptor for the host's event loop: when it is readable, step until the progress is not
/// COREPOST_PROGRESS_MORE. Level- and edge-triggered polling both work. Do not read or close it.
/// Owner; not from a callback.
///
/// Errors: SYSTEM.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_descriptor(
    mailbox: Option<&corepost_mailbox>,
    descriptor: Option<&mut MaybeUninit<corepost_descriptor>>,
) -> corepost_status {
    guard(|| {
        let (mailbox, output) =
            (required(mailbox, "mailbox")?, required(descriptor, "the output")?);
        output.write(mailbox.drive(|mailbox, _| Ok(raw_waitable(mailbox.descriptor()?)))?);
        Ok(())
    })
}

/// Calls `callback` now, as if it were a mail under a step: inside the lock, and with nothing allowed
/// to wait. Owner; not from a callback.
///
/// Errors: the callback's.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_enter(
    mailbox: Option<&corepost_mailbox>,
    callback: corepost_callback_fn,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let callback = required(callback, "callback")?;
        let call = |context: &_, state| outcome(callback(context, state, user));
        required(mailbox, "mailbox")?
            .drive(|mailbox, target| mailbox.enter(|cx| MailboxState::enter(target, cx, 0, call)))
    })
}

/// Runs the mail that is queued now, highest class first. Owner; not from a callback.
///
/// Errors: a mail's, which leaves the rest queued; CLOSED.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_drain(mailbox: Option<&corepost_mailbox>) -> corepost_status {
    guard(|| required(mailbox, "mailbox")?.drive(|mailbox, target| mailbox.drain(target)))
}

/// Stops gracefully: refuses posts, runs every mail whose post succeeded, and closes. It waits for
/// no producer. Owner; not from a callback.
///
/// Errors: a mail's, which leaves the rest queued for another call. A close, before or meanwhile,
/// releases the rest and is no error.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_shutdown(mailbox: Option<&corepost_mailbox>) -> corepost_status {
    guard(|| required(mailbox, "mailbox")?.drive(|mailbox, target| mailbox.shutdown(target)))
}

/// Refuses posts and releases queued mail unrun, with the timers and signals. It waits for no
/// producer. Owner, also from a mail, signal, timer or default action.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_mailbox_close(mailbox: Option<&corepost_mailbox>) -> corepost_status {
    guard(|| required(mailbox, "mailbox")?.with_context(|cx, _| cx.close()))
}

/// Starts a task that runs the mailbox, which is taken over: make senders first. When the task is
/// stopped, every accepted mail still runs. It frees the mailbox as it ends. `executor` and `options`
/// may be NULL. Waits for the thread's pin and start hook. Owner, or any thread if it has none; not
/// from a callback.
///
/// Errors: as for corepost_task_spawn().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_mailbox_spawn(
    mailbox: *mut corepost_mailbox,
    executor: Option<&corepost_executor>,
    options: *const corepost_task_options,
    task: Option<&mut MaybeUninit<*mut corepost_task>>,
) -> corepost_status {
    create(task, || {
        let handle = required(NonNull::new(mailbox), "mailbox")?;
        // SAFETY: the caller lends the handle and the options.
        let (mailbox, deployment) = unsafe { handle.as_ref().take(|| deploy(executor, options))? };
        let target = MailboxState { handle, owns_handle: true };
        let has_action = target.has_action();
        target.handle().owner.release();
        let mut serve = MailboxTask::new(mailbox, target);
        if has_action {
            serve = serve.with_action(MailboxState::act);
        }
        Ok(deployment.start(Spawned(serve, MailboxState { handle, owns_handle: false })).into())
    })
}

/// Makes the task's thread the handle's owner, and then serves the mailbox.
struct Spawned(MailboxTask<MailboxState>, MailboxState);

impl Invokable for Spawned {
    fn control(&self) -> Option<Control> {
        self.0.control()
    }

    fn invoke(self: Box<Self>, env: &Environment) -> Result<()> {
        if !self.1.handle().owner.claim() {
            return Err(Error::new(ErrorKind::WrongThread, "the task's mailbox has been adopted"));
        }
        Box::new(self.0).invoke(env)
    }
}
