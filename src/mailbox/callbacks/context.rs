//! What runs on the owner thread can do to its mailbox.

use std::sync::Arc;

use super::hooks::Hooks;
use super::mail::{State, open};
use super::signal::Signals;
use super::timer::Timers;
use super::watch::Watches;
use crate::mailbox::inbox::{Inbox, TailSnapshot};
use crate::mailbox::run::Round;
use crate::mailbox::shared::{Flusher, WindingDown, request};
use crate::mailbox::{ActionGuard, Control, Exit, Function, Idle, MailboxOptions, Sender, Work};
use crate::os::{try_box, uninterrupted};
use crate::{Error, Outcome, Result};

pub(crate) type Callback<S> =
    Box<dyn FnMut(&mut <S as State>::Target<'_>, &mut Context<S>) -> Result<()> + Send>;

pub(crate) fn callback<S: State + ?Sized, R: Outcome>(
    mut body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
) -> Result<Callback<S>> {
    Ok(try_box(move |state: &mut S::Target<'_>, cx: &mut Context<S>| {
        body(state, cx).into_result()
    })?)
}

/// Drops user code, whose destructor may panic.
pub(crate) fn dispose<T>(value: T) -> Result<()> {
    Error::catch(|| {
        drop(value);
        Ok(())
    })
}

/// The last field of a borrowed [`Context`].
pub trait OnOwnerThread {}

impl OnOwnerThread for () {}

/// The owner's view of a mailbox, given to every mail, signal, timer and default action.
///
/// It is neither `Send` nor `Sized`: running code cannot pass it to another thread or swap it out.
/// Leave the second parameter at its default.
pub struct Context<S: State + ?Sized, Thread: ?Sized = dyn OnOwnerThread> {
    pub(crate) inbox: Inbox<S>,
    pub(crate) sender: Sender<S>,
    pub(crate) signals: Signals<S>,
    pub(crate) timers: Timers<S>,
    pub(crate) hooks: Hooks<S>,
    pub(crate) watches: Watches,
    pub(crate) winding_down: WindingDown,
    pub(crate) flusher: Flusher,
    pub(crate) round: Round,
    pub(crate) idle: Idle,
    /// Taken out while it is held, so that a yield does not take it again.
    guard: Option<Arc<dyn ActionGuard>>,
    /// It has a guard or a watchdog. One test serves both.
    pub(crate) wraps_work: bool,
    /// Requests received and not yet acted on.
    pub(crate) requests: u32,
    /// Why the loop must return before it runs anything else.
    pub(crate) exit: Option<Exit>,
    pub(crate) suspended: bool,
    pub(crate) quiesced: bool,
    /// The loop is finished, but must run the accepted mail before it says so.
    pub(crate) stopping: bool,
    /// Inside one of the mailbox's methods that call the host's code.
    pub(crate) entered: bool,
    /// Under `step`, where the loop never waits, and callbacks only if the host allows it.
    pub(crate) stepping: bool,
    pub(crate) waiting_allowed: bool,
    pub(crate) yield_depth: u32,
    /// Which of signals, timers and mail the next yield tries first.
    pub(crate) yield_turn: u8,
    /// Mail before this snapshot belongs to a drain in progress, and yields do not see it.
    pub(crate) drained: TailSnapshot,
    _thread: Thread,
}

impl<S: State + ?Sized> Context<S, ()> {
    pub(crate) fn new(options: &MailboxOptions) -> Result<Self> {
        let (outbox, inbox) = open(options)?;
        Ok(Self {
            round: Round::new(options.priority, inbox.classes()),
            inbox,
            sender: Sender(outbox),
            signals: Signals::default(),
            timers: Timers::new(options.clock.clone()),
            hooks: Hooks::default(),
            watches: Watches::default(),
            winding_down: WindingDown::default(),
            flusher: Flusher::default(),
            idle: options.idle,
            guard: options.guard.clone(),
            wraps_work: options.guard.is_some(),
            requests: 0,
            exit: None,
            suspended: false,
            quiesced: false,
            stopping: false,
            entered: false,
            stepping: false,
            waiting_allowed: false,
            yield_depth: 0,
            yield_turn: 0,
            drained: TailSnapshot::default(),
            _thread: (),
        })
    }
}

impl<S: State + ?Sized> Context<S> {
    /// A new sender to the normal class, or to the only one.
    pub fn sender(&self) -> Sender<S> {
        self.sender.clone()
    }

    /// The handle that steers this mailbox from any thread.
    #[inline(always)]
    pub fn control(&self) -> &Control {
        self.sender.control()
    }

    /// Stops calling the default action until it is resumed, here or by [`Control::resume`].
    pub fn suspend(&mut self) {
        self.suspended = true;
    }

    /// Calls the default action again. It does nothing if the action is not suspended.
    pub fn resume(&mut self) {
        self.suspended = false;
    }

    /// Whether the default action is suspended.
    pub fn is_suspended(&self) -> bool {
        self.suspended
    }

    /// Has the loop return [`Exit::Paused`] before it runs anything else.
    pub fn pause(&mut self) {
        self.stop(Exit::Paused);
    }

    /// Has the loop return [`Exit::Finished`] before it runs anything else, now and from now on.
    pub fn finish(&mut self) {
        self.stop(Exit::Finished);
    }

    /// Refuses posts from now on; see [`Control::quiesce`].
    pub fn quiesce(&mut self) {
        self.control().0.refuse_posts();
        self.quiesced = true;
    }

    /// Refuses posts, releases the queued mail unrun, highest class first, and drops every
    /// callback and future. It waits for no producer.
    ///
    /// # Errors
    /// `Panicked` if a destructor did. Everything is released all the same.
    pub fn close(&mut self) -> Result<()> {
        self.close_as(Exit::Closed)
    }

    pub(crate) fn close_as(&mut self, exit: Exit) -> Result<()> {
        if self.is_closed() {
            return Ok(());
        }
        self.exit = Some(exit);
        self.watches = Watches::default();
        let outcome = uninterrupted(|| {
            self.inbox
                .close()
                .and(self.signals.clear())
                .and(self.timers.clear())
                .and(self.hooks.clear())
        });
        self.report_closed();
        outcome
    }

    /// Shows a close to other threads, once nothing is running that could still use the state.
    pub(crate) fn report_closed(&self) {
        if self.is_closed() && !self.entered && self.yield_depth == 0 {
            self.control().0.set_closed();
        }
    }

    /// Whether mail, a feed's values or a request from another thread is waiting: a quick look, for a long default
    /// action to decide when to return. It may miss mail that is behind an unfinished post.
    #[inline]
    pub fn has_mail(&mut self) -> bool {
        self.requests & !request::INTERRUPTS != 0
            || self.control().0.has_requests()
            || self.inbox.has_mail(false)
    }

    /// Whether a yield or wait may block, which under `step` it may only if the host
    /// [allows](super::Mailbox::allow_waiting) it.
    pub fn can_wait(&self) -> bool {
        !self.stepping || self.waiting_allowed
    }

    fn stop(&mut self, exit: Exit) {
        if matches!(self.exit, None | Some(Exit::Paused)) {
            self.exit = Some(exit);
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.exit, Some(Exit::Drained | Exit::Closed))
    }

    #[inline(always)]
    pub(crate) fn has_requests(&self) -> bool {
        self.requests != 0 || self.control().0.has_requests()
    }

    /// Acts on the requests of other threads. Signals and a resume stay in `self.requests`: the
    /// loop acts on a resume, as in a yield the action may be about to suspend itself.
    #[inline(always)]
    pub(crate) fn receive_requests(&mut self) -> Result<()> {
        if self.control().0.has_requests() { self.take_requests() } else { Ok(()) }
    }

    #[cold]
    fn take_requests(&mut self) -> Result<()> {
        let requests = self.control().0.take_requests();
        self.requests |= requests & (request::SIGNAL | request::RESUME | request::INTERRUPTS);
        if requests & request::FEEDS != 0 {
            self.inbox.feeds.read_notices();
        }
        self.wraps_work |= requests & request::WATCH != 0;
        self.quiesced |= requests & request::QUIESCE != 0;
        self.stopping |= requests & request::STOP != 0;
        self.winding_down.has_begun |= requests & request::GROUP != 0;
        if requests & (request::WAITING | request::GROUP) != 0 {
            self.winding_down.disturb();
        }
        if requests & request::FINISH != 0 {
            self.finish();
        }
        if requests & request::CLOSE != 0 { self.close() } else { Ok(()) }
    }

    /// A mail, a feed's handler, a signal or a timer is about to run.
    #[inline(always)]
    pub(crate) fn note_work(&mut self) {
        self.hooks.note_batch();
        self.winding_down.disturb();
    }

    /// Calls user code once: under the guard, in sight of the watchdog, and with a panic turned into
    /// an error.
    #[inline(always)]
    pub(crate) fn perform(
        &mut self,
        work: Work,
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.perform_as(move || (work, 0, None), action)
    }

    /// The same for work that has a class, and perhaps a function.
    #[inline(always)]
    pub(crate) fn perform_as(
        &mut self,
        describe: impl FnOnce() -> (Work, usize, Option<Function>),
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.wraps_work {
            self.perform_wrapped(describe, action)
        } else {
            Error::catch(|| action(self))
        }
    }

    #[inline(never)]
    fn perform_wrapped(
        &mut self,
        describe: impl FnOnce() -> (Work, usize, Option<Function>),
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer = self.is_watched().then(|| {
            let (work, class, function) = describe();
            self.control().meters().activity.begin(work, class, function)
        });
        let outcome = match self.guard {
            Some(_) => self.perform_guarded(action),
            None => Error::catch(|| action(self)),
        };
        outer.inspect(|&outer| self.control().meters().activity.replace(outer));
        outcome
    }

    #[inline(always)]
    fn perform_guarded(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let guard = self.guard.take();
        let (mut action, mut outcome) = (Some(action), Ok(()));
        let mut once = || {
            if let Some(action) = action.take() {
                outcome = Error::catch(|| action(self));
            }
        };
        let held = Error::catch(|| {
            guard.iter().for_each(|guard| guard.hold(&mut once));
            Ok(())
        });
        // A mail runs exactly once, even if the guard fails to call it.
        once();
        self.guard = guard;
        outcome.and(held)
    }
}
