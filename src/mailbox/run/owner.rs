//! Owning a mailbox, and the ways to drive it.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::processor::{NoAction, Processor};
use super::round::Round;
use super::step::{Allowance, Budget, Step};
use crate::mailbox::callbacks::{Driving, Hook};
use crate::mailbox::inbox::TailSnapshot;
use crate::mailbox::{Context, Control, Exit, MailboxOptions, Sender, State, Work};
use crate::os::handles::Waitable;
use crate::wait::deadlock;
use crate::{Error, ErrorKind, Outcome, Result};

/// A mailbox that no thread owns. It accepts posts, and can be sent to the thread that will run it.
pub struct Unowned<S: State + ?Sized> {
    context: Box<Context<S, ()>>,
    round: Box<Round>,
    touched: bool,
}

impl<S: State + ?Sized> Unowned<S> {
    /// Allocates all the memory that the mailbox will use.
    ///
    /// # Errors
    /// `InvalidArgument` for an option out of range; `OutOfMemory`.
    pub fn new(options: &MailboxOptions) -> Result<Self> {
        let context = Box::new(Context::new(options)?);
        let round = Box::new(Round::new(options.priority, context.inbox.classes()));
        Ok(Self { context, round, touched: false })
    }

    /// A new sender to the normal class, or to the only one.
    pub fn sender(&self) -> Sender<S> {
        Sender::first(&self.context)
    }

    /// The handle that steers this mailbox from any thread.
    pub fn control(&self) -> &Control {
        &self.context.control
    }

    /// Makes the calling thread the owner. The first owner faults in the rings' memory.
    pub fn adopt(mut self) -> Mailbox<S> {
        if !std::mem::replace(&mut self.touched, true) {
            self.control().0.classes.iter().for_each(|class| class.ring.touch());
        }
        self.control().party().owner.take_over();
        deadlock::on_adopt();
        Mailbox { inner: self, thread: PhantomData }
    }
}

/// A mailbox on the thread that owns it, which alone may run its mail.
///
/// It dereferences to its [`Context`]. Dropping it closes it. It cannot leave its thread except
/// through [`disown`](Self::disown):
///
/// ```compile_fail,E0277
/// # use corepost::mailbox::Mailbox;
/// let mut mailbox = Mailbox::<()>::new(&Default::default()).unwrap();
/// std::thread::spawn(move || mailbox.run(&mut ()));
/// ```
///
/// If a mail, signal, timer or default action fails or panics, the method that ran it returns the
/// error. The mailbox stays open, and the next call carries on.
pub struct Mailbox<S: State + ?Sized> {
    inner: Unowned<S>,
    thread: PhantomData<*const ()>,
}

impl<S: State + ?Sized> Mailbox<S> {
    /// A mailbox owned by the calling thread; see [`Unowned::new`].
    pub fn new(options: &MailboxOptions) -> Result<Self> {
        Unowned::new(options).map(Unowned::adopt)
    }

    /// Gives up ownership, so that another thread can adopt the mailbox.
    pub fn disown(self) -> Unowned<S> {
        self.control().party().owner.release();
        deadlock::on_disown();
        self.inner
    }

    /// Runs mail, signals and timers, idling between them, until the loop is paused or finished or
    /// the mailbox is closed, or is quiesced and has run dry.
    pub fn run(&mut self, state: &mut S::Target<'_>) -> Result<Exit> {
        self.run_loop(state, None::<NoAction<S>>)
    }

    /// Runs mail and calls `action` between batches, unless it is suspended, until the loop is
    /// paused or finished or the mailbox is closed.
    pub fn run_with<R: Outcome>(
        &mut self,
        state: &mut S::Target<'_>,
        action: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R,
    ) -> Result<Exit> {
        self.run_loop(state, Some(action))
    }

    /// Does what [`run`](Self::run) would, within `budget` and without ever waiting.
    pub fn step(&mut self, state: &mut S::Target<'_>, budget: Budget) -> Result<Step> {
        self.step_loop(state, None::<NoAction<S>>, budget)
    }

    /// Does what [`run_with`](Self::run_with) would, within `budget` and without ever waiting.
    pub fn step_with<R: Outcome>(
        &mut self,
        state: &mut S::Target<'_>,
        budget: Budget,
        action: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R,
    ) -> Result<Step> {
        self.step_loop(state, Some(action), budget)
    }

    /// Calls `body` now as if it were a mail under [`step`](Self::step): inside the guard, with a
    /// panic turned into an error, and with nothing allowed to wait.
    pub fn enter<T>(&mut self, body: impl FnOnce(&mut Context<S>) -> Result<T>) -> Result<T> {
        self.enter_as(true, body)
    }

    /// The same, but `body` may wait unless `stepping`.
    pub(crate) fn enter_as<T>(
        &mut self,
        stepping: bool,
        body: impl FnOnce(&mut Context<S>) -> Result<T>,
    ) -> Result<T> {
        self.timed(|cx| cx.enter_untimed(stepping, body))
    }

    /// For a host whose thread may block: lets a yield or wait inside a step or [`enter`](Self::enter)
    /// block, where by default it answers `WouldBlock`. An idle step still returns at once.
    pub fn allow_waiting(&mut self, allowed: bool) {
        self.status.may_wait_in_a_step = allowed;
    }

    /// A descriptor for the host's event loop: when it is readable, step until the result is not
    /// [`Step::More`]. It is readable again after a step that fails or pauses. Level- and
    /// edge-triggered polling both work. Do not read or close it.
    ///
    /// On Windows it is the handle of an event, which is signalled where a descriptor is readable.
    ///
    /// # Errors
    /// `System` if it cannot be opened.
    pub fn descriptor(&self) -> Result<Waitable<'_>> {
        Ok(self.control().0.owner_wakeup.descriptor()?)
    }

    /// Runs the mail that is queued now, highest class first. A yield inside sees none of it.
    ///
    /// # Errors
    /// The first failure, which leaves the rest queued; `Closed` if it was closed already.
    pub fn drain(&mut self, state: &mut S::Target<'_>) -> Result<()> {
        self.busy(Driving::Running, |cx| {
            cx.check_open()?;
            cx.drained = cx.inbox.snapshot();
            let outcome = cx.run_before(state, &{ cx.drained });
            cx.drained = TailSnapshot::default();
            outcome.and_then(|()| cx.run_hook(Hook::BatchEnd, state))
        })
    }

    /// Stops gracefully: refuses posts, runs every mail whose post succeeded, any raised signals
    /// and the hook for the end of a batch, and closes. It waits for no producer, and does nothing to a closed mailbox.
    ///
    /// # Errors
    /// The first failure, which leaves the rest queued for another call. A close in the meantime
    /// releases the rest, and is no error.
    pub fn shutdown(&mut self, state: &mut S::Target<'_>) -> Result<()> {
        if self.status.is_closed() {
            return Ok(());
        }
        self.busy(Driving::Running, |cx| {
            cx.quiesce();
            cx.inbox.seal();
            let end = cx.inbox.snapshot();
            cx.run_before(state, &end)?;
            // Finished already, so that a signal's own pause or finish skips no other.
            cx.finish();
            cx.run_signals(state, 0)?;
            cx.run_hook(Hook::BatchEnd, state)?;
            cx.settle();
            cx.close_as(Exit::Drained)
        })
    }

    fn run_loop<R: Outcome>(
        &mut self,
        state: &mut S::Target<'_>,
        action: Option<impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R>,
    ) -> Result<Exit> {
        match self.drive(Driving::Running, state, action, Budget::UNLIMITED)? {
            Step::Exited(exit) => Ok(exit),
            step => unreachable!("a loop that may wait returned {step:?}"),
        }
    }

    fn step_loop<R: Outcome>(
        &mut self,
        state: &mut S::Target<'_>,
        action: Option<impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R>,
        budget: Budget,
    ) -> Result<Step> {
        self.control().0.owner_wakeup.disarm_descriptor();
        let step = self.drive(Driving::Stepping, state, action, budget);
        if matches!(step, Err(_) | Ok(Step::Exited(Exit::Paused))) {
            // The loop can go on but is not armed, so a host that went back to polling would hang.
            self.control().0.owner_wakeup.notify_descriptor();
        }
        step
    }

    fn drive<R: Outcome>(
        &mut self,
        driving: Driving,
        state: &mut S::Target<'_>,
        action: Option<impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R>,
        budget: Budget,
    ) -> Result<Step> {
        let (cx, round): (&mut Context<S>, _) = (&mut *self.inner.context, &mut *self.inner.round);
        cx.status.end_pause();
        cx.busy(driving, |cx| {
            Processor { cx, state, round, allowance: Allowance::new(budget) }.drive(action)
        })
    }
}

impl<S: State + ?Sized> Context<S> {
    /// As [`Mailbox::enter_as`], not counted as busy time: for a call that takes less time than
    /// reading the clock.
    #[inline(always)]
    pub(crate) fn enter_untimed<T>(
        &mut self,
        stepping: bool,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut value = None;
        self.entering(if stepping { Driving::Stepping } else { Driving::Running }, |cx| {
            cx.perform(Work::Callback, |cx| body(cx).map(|result| value = Some(result)))
        })?;
        value.ok_or_else(|| ErrorKind::WrongState.into())
    }

    fn busy<T>(
        &mut self,
        driving: Driving,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.timed(|this| this.entering(driving, body))
    }

    /// Counts `body` as busy time.
    fn timed<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.control().0.stopwatch.set_running(true);
        let value = body(self);
        self.control().0.stopwatch.set_running(false);
        value
    }

    /// Runs `body`, which calls the host's code, and leaves no room or flush owed after it.
    #[inline(always)]
    fn entering<T>(
        &mut self,
        driving: Driving,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.status.driving = Some(driving);
        // The clock is user code too, and is read outside `perform`.
        let outcome = Error::catch(|| self.interruptibly(body));
        self.status.driving = None;
        self.settle();
        self.report_closed();
        outcome
    }

    /// Runs the mail from before `snapshot`, unless the mailbox is closed first.
    fn run_before(&mut self, state: &mut S::Target<'_>, snapshot: &TailSnapshot) -> Result<()> {
        loop {
            self.receive_requests()?;
            match self.inbox.find_before(0, snapshot) {
                Some(work) => self.run_work(state, work)?,
                None => return Ok(()),
            }
            if self.has_waiters() {
                self.settle();
            }
        }
    }
}

impl<S: State + ?Sized> Deref for Mailbox<S> {
    type Target = Context<S>;

    #[inline(always)]
    fn deref(&self) -> &Context<S> {
        &*self.inner.context
    }
}

impl<S: State + ?Sized> DerefMut for Mailbox<S> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Context<S> {
        &mut *self.inner.context
    }
}
