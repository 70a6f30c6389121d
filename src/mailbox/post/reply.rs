//! A reply's two ends. It lies in the mailbox's memory and not the asker's, so the asker can give up
//! at any time.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;

use super::sender::Sender;
use crate::mailbox::shared::Half;
use crate::mailbox::{Control, State};
use crate::os::{Deadline, uninterrupted};
use crate::sync::{AtomicBool, Ordering, Witness};
use crate::wait::{Awaited, Event, GiveWay};
use crate::{Error, ErrorKind, Result};

/// In this order, all that the owner touches of a small reply lies in one cache line.
#[repr(C)]
struct Answer<R> {
    settled: AtomicBool,
    /// A question of bytes has been taken: to be run, released or withdrawn.
    is_taken: AtomicBool,
    /// The answerer's until it is settled, and then the asker's. A question of bytes lies here too, and is
    /// theirs who set `is_taken`.
    value: UnsafeCell<Option<Result<R>>>,
    witness: Witness,
    arrival: Event,
    /// The asker's, for a handle of its own.
    spare: UnsafeCell<MaybeUninit<[u64; 3]>>,
}

// SAFETY: the value has one user at a time, and so is sent but never shared.
unsafe impl<R: Send> Sync for Answer<R> {}
// It is only ever moved in or out whole, or left with an error.
impl<R> RefUnwindSafe for Answer<R> {}

impl<R> Answer<R> {
    /// # Safety
    /// It is the caller's, as the field says.
    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "the caller has it to itself")]
    unsafe fn value(&self) -> &mut Option<Result<R>> {
        self.witness.touch();
        // SAFETY: the caller's promise.
        unsafe { &mut *self.value.get() }
    }

    /// Says yes to the first who asks for a question of bytes.
    #[inline(always)]
    fn claim_question(&self) -> bool {
        // Ordering: this only picks a winner.
        !self.is_taken.swap(true, Ordering::Relaxed)
    }
}

#[inline(always)]
fn ends<R>(control: &Control, is_taken: bool) -> Result<(Half<Answer<R>>, Reply<R>), ErrorKind> {
    let make = || Answer {
        settled: AtomicBool::new(false),
        is_taken: AtomicBool::new(is_taken),
        value: None.into(),
        witness: Witness::default(),
        arrival: Event::default(),
        spare: MaybeUninit::uninit().into(),
    };
    Half::pair(control, make).map(|[owners, askers]| (owners, Reply(askers, GiveWay::default())))
}

#[inline(always)]
pub(crate) fn answerer<R>(control: &Control) -> Result<(Answerer<R>, Reply<R>), ErrorKind> {
    // There is no question to withdraw.
    ends(control, true).map(|(owners, reply)| (Answerer(owners), reply))
}

/// The two ends of a question of bytes, which `make` gives.
#[inline(always)]
pub(crate) fn asked<R>(
    control: &Control,
    make: impl FnOnce() -> Result<R>,
) -> Result<(Asked<R>, Reply<R>)> {
    let (owners, reply) = ends(control, false)?;
    // SAFETY: nobody else knows of it yet, and there is nothing in it to drop.
    unsafe { std::ptr::from_mut(owners.value()).write(Some(Ok(make()?))) };
    Ok((Asked { answerer: Answerer(owners), is_over: false }, reply))
}

/// A question that lies where its reply will. One that never runs is released before the asker hears of it.
pub(crate) struct Asked<R> {
    answerer: Answerer<R>,
    is_over: bool,
}

impl<R> Asked<R> {
    /// Where it lies, the first time, unless the asker has withdrawn it.
    #[inline(always)]
    fn claim(&mut self) -> Option<&mut Option<Result<R>>> {
        let answer = &*self.answerer.0;
        let is_won = !std::mem::replace(&mut self.is_over, true) && answer.claim_question();
        // SAFETY: it has set `is_taken`, and is not settled while this is borrowed.
        is_won.then(|| unsafe { answer.value() })
    }

    pub(crate) fn take(&mut self) -> Option<R> {
        self.claim()?.take()?.ok()
    }

    /// Has `rewrite` turn it into its reply. Failures count as in [`Answerer::fulfil`].
    #[inline(always)]
    pub(crate) fn answer(mut self, rewrite: impl FnOnce(&mut R) -> Result<()>) -> Result<()> {
        let Some(Some(value)) = self.claim() else { return Ok(()) };
        let Ok(question) = value else { return Ok(()) };
        let (error, outcome) = match Error::catch(|| Ok(rewrite(question))) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => (error, Ok(())),
            Err(panic) => (panic.clone(), Err(panic)),
        };
        *value = Err(error.for_waiter());
        outcome
    }
}

impl<R> Drop for Asked<R> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_over {
            self.take();
        }
    }
}

/// Settles the answer when dropped, so a mail that is released unrun strands nobody.
pub(crate) struct Answerer<R>(Half<Answer<R>>);

impl<R> Answerer<R> {
    #[inline(always)]
    fn set(&mut self, value: Result<R>) {
        // SAFETY: it is not settled, and an `Asked` never lends its answerer.
        *unsafe { self.0.value() } = Some(value.map_err(Error::for_waiter));
    }

    /// Replies with what `question` returns. Its error is only the asker's to hear, but a panic
    /// fails the mail as well.
    #[inline(always)]
    pub(crate) fn fulfil(mut self, question: impl FnOnce() -> Result<R>) -> Result<()> {
        let reply = Error::catch(|| Ok(question()));
        let outcome = reply.as_ref().map(drop).map_err(Error::clone);
        self.set(reply.and_then(|reply| reply));
        outcome
    }
}

impl<R> Drop for Answerer<R> {
    #[inline(always)]
    fn drop(&mut self) {
        // Ordering: pairs with `Reply::is_ready`, and hands `value` to the asker.
        self.0.settled.store(true, Ordering::Release);
        self.0.arrival.notify_all();
    }
}

/// The duty to answer a [`Reply`], which a mail can keep for later. Dropping it answers `Closed`.
///
/// Any thread may answer, but the promise counts as its mailbox's: a group stop waits for it, and so
/// does the search for deadlock. If you hand it to another thread, await its reply or give a timeout.
pub struct Promise<R> {
    // Dropped in this order, so that a group sees the asker's wake-up before the count falls.
    answerer: Answerer<R>,
    counted: Counted,
}

struct Counted(Control);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.close_promise();
    }
}

impl<S: State + ?Sized> Sender<S> {
    /// A promise to send along in a mail, and its reply.
    ///
    /// ```
    /// use std::time::Duration;
    /// use corepost::mailbox::{Mailbox, MailboxOptions, Promise};
    ///
    /// let mut mailbox = Mailbox::<Vec<Promise<&str>>>::new(&MailboxOptions::default())?;
    /// mailbox.on_batch_end(|waiting, _| waiting.drain(..).for_each(|it| it.answer(Ok("committed"))))?;
    ///
    /// let (promise, mut reply) = mailbox.sender().promise()?;
    /// mailbox.sender().post(|waiting, _| waiting.push(promise))?;
    /// mailbox.shutdown(&mut Vec::new())?;
    /// assert_eq!(reply.wait(Duration::ZERO)?, "committed");
    /// # Ok::<(), corepost::Error>(())
    /// ```
    ///
    /// # Errors
    /// `OutOfMemory`; `Closed` if a [group stop](crate::task::stop_together) refuses this thread.
    pub fn promise<R: Send + 'static>(&self) -> Result<(Promise<R>, Reply<R>)> {
        let (answerer, reply) = answerer(self.control())?;
        if !self.control().0.open_promise() {
            return Err(ErrorKind::Closed.into());
        }
        Ok((Promise { answerer, counted: Counted(self.control().clone()) }, reply))
    }
}

impl<R> Promise<R> {
    /// Answers, and never waits. An error of the kind `TimedOut` or `Cancelled` arrives as `Failed`.
    pub fn answer(mut self, answer: Result<R>) {
        self.answerer.set(answer);
    }

    /// The control handle of its mailbox.
    pub(crate) fn control(&self) -> &Control {
        &self.counted.0
    }
}

impl<R> std::fmt::Debug for Promise<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Promise").finish_non_exhaustive()
    }
}

/// The reply to [`Sender::ask`] or to a [`Promise`]. Dropping it does not withdraw the question.
///
/// A thread can [`wait`](Self::wait) for it. It is also a future, for any runtime and for
/// [`Context::when`](crate::mailbox::Context::when).
pub struct Reply<R>(Half<Answer<R>>, GiveWay);

// The value is only ever moved in or out whole.
impl<R> UnwindSafe for Reply<R> {}
impl<R> RefUnwindSafe for Reply<R> {}

impl<R> Reply<R> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        // Ordering: pairs with `Answerer::drop`.
        self.0.settled.load(Ordering::Acquire)
    }

    /// Waits for the reply and takes it.
    ///
    /// # Errors
    /// `TimedOut`, after which it may be called again; `Closed` if the mail was released unrun or
    /// the reply has been taken; `Panicked`; `WrongThread` if the owner thread would have to wait;
    /// `Cancelled` and `Deadlock` as for a [`Sender`].
    #[inline]
    pub fn wait(&mut self, timeout: Duration) -> Result<R> {
        self.await_arrival(timeout)?;
        self.take()
    }

    /// As [`wait`](Self::wait), but leaves the reply where it is.
    #[inline(always)]
    pub(crate) fn peek(&mut self, timeout: Duration) -> Result<&mut R> {
        self.await_arrival(timeout)?;
        // SAFETY: it is settled.
        match unsafe { self.0.value() } {
            Some(Ok(reply)) => Ok(reply),
            other => Err(other.take().and_then(Result::err).unwrap_or(ErrorKind::Closed.into())),
        }
    }

    /// Memory that stays where it is for as long as this lives, and that nothing else uses.
    #[inline(always)]
    pub(crate) fn spare(&self) -> *mut MaybeUninit<[u64; 3]> {
        self.0.spare.get()
    }

    /// Drops the reply if it has come, so that it counts as taken.
    #[inline(always)]
    pub(crate) fn discard(&mut self) {
        if self.is_ready() {
            // SAFETY: it is settled.
            *unsafe { self.0.value() } = None;
        }
    }

    #[inline(always)]
    fn await_arrival(&self, timeout: Duration) -> Result<()> {
        #[inline(never)]
        fn wait<R>(reply: &Reply<R>, timeout: Duration) -> Result<()> {
            reply.0.control().0.refuse_owner()?;
            Ok(reply.wait_until_ready(Deadline::after(timeout))?)
        }
        if self.is_ready() { Ok(()) } else { wait(self, timeout) }
    }

    pub(crate) fn wait_until_ready(&self, deadline: Deadline) -> Result<(), ErrorKind> {
        self.0.arrival.wait_for(Some(self.0.control().party().into()), deadline, || self.look())
    }

    /// Waits through a cancel, and leaves it to another wait to end a deadlock.
    pub(crate) fn wait_regardless(&self) {
        let awaited = Awaited { may_fail: false, ..self.0.control().party().into() };
        let wait = || self.0.arrival.wait_for(Some(awaited), Deadline::NEVER, || self.look());
        uninterrupted(wait).expect("nothing but the reply ends this wait");
    }

    fn look(&self) -> Option<()> {
        self.is_ready().then_some(())
    }

    /// For a reply that is ready.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Result<R> {
        // SAFETY: it is settled.
        let value = self.is_ready().then(|| unsafe { self.0.value() }.take()).flatten();
        value.unwrap_or_else(|| Err(ErrorKind::Closed.into()))
    }

    /// Drops a question of bytes unless the owner has taken it, and says whether it did.
    pub(crate) fn withdraw_question(&mut self) -> bool {
        // SAFETY: it has set `is_taken`.
        self.0.claim_question() && unsafe { self.0.value() }.take().is_some()
    }
}

impl<R> Drop for Reply<R> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.arrival.forget_waker();
    }
}

impl<R> Future for Reply<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<R>> {
        task::ready!(self.1.poll(task));
        task::ready!(self.0.arrival.poll(task.waker(), || self.look()));
        Poll::Ready(self.take())
    }
}
