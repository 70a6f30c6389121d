//! What runs on the owner thread can do to its mailbox.

use std::sync::Arc;

use super::hooks::Hooks;
use super::mail::{State, open};
use super::running::SliceHandler;
use super::signals::Signals;
use super::status::{Exit, Status, WindingDown};
use super::timer::Timers;
use super::watch::Watches;
use crate::mailbox::inbox::{Flusher, Inbox, TailSnapshot};
use crate::mailbox::shared::request;
use crate::mailbox::{ActionGuard, Control, Deferral, Idle, MailboxOptions};
use crate::os::{try_box, uninterrupted};
use crate::{Outcome, Result};

pub(crate) type Callback<S> =
    Box<dyn FnMut(&mut <S as State>::Target<'_>, &mut Context<S>) -> Result<()> + Send>;

pub(crate) fn callback<S: State + ?Sized, R: Outcome>(
    mut body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
) -> Result<Callback<S>> {
    Ok(try_box(move |state: &mut S::Target<'_>, cx: &mut Context<S>| {
        body(state, cx).into_result()
    })?)
}

/// The last field of a borrowed [`Context`].
pub trait OnOwnerThread {}

impl OnOwnerThread for () {}

/// The owner's view of a mailbox, given to every mail, signal, timer and default action.
///
/// It is neither `Send` nor `Sized`: running code cannot pass it to another thread or swap it out.
/// Leave the second parameter at its default.
pub struct Context<S: State + ?Sized, Thread: ?Sized = dyn OnOwnerThread> {
    pub(in crate::mailbox) inbox: Inbox<SliceHandler<S>>,
    pub(in crate::mailbox) control: Control,
    pub(in crate::mailbox) status: Status,
    /// Requests received and not yet acted on.
    pub(in crate::mailbox) requests: u32,
    pub(in crate::mailbox) signals: Signals<S>,
    pub(in crate::mailbox) timers: Timers<S>,
    pub(in crate::mailbox) hooks: Hooks<S>,
    pub(in crate::mailbox) watches: Watches,
    pub(in crate::mailbox) winding_down: WindingDown,
    pub(in crate::mailbox) flusher: Flusher,
    pub(in crate::mailbox) idle: Idle,
    /// Taken out while it is held, so that a yield does not take it again.
    pub(super) guard: Option<Arc<dyn ActionGuard>>,
    /// There is a guard or a watchdog, which goes around each call. One test serves both.
    pub(super) is_wrapped: bool,
    /// Which of signals, timers and mail the next yield tries first.
    pub(in crate::mailbox) yield_turn: u8,
    /// Mail before this snapshot belongs to a drain in progress, and yields do not see it.
    pub(in crate::mailbox) drained: TailSnapshot,
    _thread: Thread,
}

impl<S: State + ?Sized> Context<S, ()> {
    pub(crate) fn new(options: &MailboxOptions) -> Result<Self> {
        let (control, inbox) = open::<S>(options)?;
        Ok(Self {
            inbox,
            control,
            status: Status::default(),
            requests: 0,
            signals: Signals::default(),
            timers: Timers::new(options.clock.clone()),
            hooks: Hooks::default(),
            watches: Watches::default(),
            winding_down: WindingDown::default(),
            flusher: Flusher::default(),
            idle: options.idle,
            guard: options.guard.clone(),
            is_wrapped: options.guard.is_some(),
            yield_turn: 0,
            drained: TailSnapshot::default(),
            _thread: (),
        })
    }
}

impl<S: State + ?Sized> Context<S> {
    /// The handle that steers this mailbox from any thread.
    #[inline(always)]
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Stops calling the default action until it is resumed, here or by [`Control::resume`].
    pub fn suspend(&mut self) {
        self.status.is_suspended = true;
    }

    /// Calls the default action again. It does nothing if the action is not suspended.
    pub fn resume(&mut self) {
        self.status.is_suspended = false;
    }

    /// Whether the default action is suspended.
    pub fn is_suspended(&self) -> bool {
        self.status.is_suspended
    }

    /// Has the loop return [`Exit::Paused`] before it runs anything else.
    pub fn pause(&mut self) {
        self.leave_loop(Exit::Paused);
    }

    /// Has the loop return [`Exit::Finished`] before it runs anything else, now and from now on.
    pub fn finish(&mut self) {
        self.leave_loop(Exit::Finished);
    }

    /// Refuses posts from now on; see [`Control::quiesce`].
    pub fn quiesce(&mut self) {
        self.control().0.refuse_posts();
        self.status.is_quiesced = true;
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
        if self.status.is_closed() {
            return Ok(());
        }
        self.leave_loop(exit);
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

    fn leave_loop(&mut self, exit: Exit) {
        self.status.leave_loop(exit);
        self.requests |= request::EXIT;
    }

    /// Shows a close to other threads, once nothing is running that could still use the state.
    pub(crate) fn report_closed(&self) {
        if self.status.is_closed() && !self.status.is_in_use() {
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

    /// Whether it is plain, with no call, that [`has_mail`](Self::has_mail) would say no.
    #[inline(always)]
    pub(crate) fn is_plainly_idle(&self) -> bool {
        !self.has_requests() && self.inbox.is_quiet()
    }

    /// Whether a yield or wait may block, which under `step` it may only if the host
    /// [allows](crate::mailbox::Mailbox::allow_waiting) it.
    pub fn can_wait(&self) -> bool {
        !self.status.is_stepping() || self.status.may_wait_in_a_step
    }

    #[inline(always)]
    pub(crate) fn has_requests(&self) -> bool {
        self.requests != 0 || self.control().0.has_requests()
    }

    /// Whether the loop must look up before it runs another mail.
    #[inline(always)]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.status.exit().is_some() || self.has_requests()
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
        if requests & !(request::SIGNAL | request::RESUME | request::WAKE) == 0 {
            return Ok(());
        }
        let has = |request| requests & request != 0;
        if has(request::FEEDS) {
            self.inbox.feeds.read_notices();
        }
        if has(request::WATCH) {
            self.is_wrapped = true;
        }
        if has(request::QUIESCE) {
            self.status.is_quiesced = true;
        }
        self.winding_down.has_begun |= has(request::GROUP);
        self.winding_down.is_disturbed |= has(request::WAITING | request::GROUP);
        if has(request::STOP) {
            self.status.begin_stop();
            self.finish();
        } else if has(request::FINISH) {
            self.finish();
        }
        if has(request::CLOSE) { self.close() } else { Ok(()) }
    }

    /// A mail, a feed's handler, a signal or a timer is about to run.
    #[inline(always)]
    pub(crate) fn note_work(&mut self) {
        self.hooks.note_batch();
        self.winding_down.is_disturbed = true;
    }

    /// It lasts until the next call.
    #[inline]
    pub(crate) fn defer(&mut self, deferral: Deferral) {
        if deferral != self.inbox.deferral() {
            self.inbox.defer(deferral);
            self.requests |= request::SIGNAL;
        }
    }
}
