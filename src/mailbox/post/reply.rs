//! A reply's two ends. It lies in the mailbox's memory and not the asker's, so the asker can give up
//! at any time.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;

use super::sender::Sender;
use crate::mailbox::shared::Half;
use crate::mailbox::{Control, State};
use crate::os::{Deadline, uninterrupted};
use crate::sync::{AtomicBool, Mutex, Ordering, lock};
use crate::wait::{Awaited, Event, GiveWay};
use crate::{Error, ErrorKind, Result};

/// In this order, all that the owner touches of a small reply lies in one cache line.
#[repr(C)]
struct Answer<R> {
    settled: AtomicBool,
    /// A question of bytes has been taken: to be run, released or withdrawn.
    is_taken: AtomicBool,
    /// Locked by the asker only once it is settled, so the owner never waits for it. A question of
    /// bytes lies here until it is taken.
    value: Mutex<Option<Result<R>>>,
    arrival: Event,
}

impl<R> Answer<R> {
    /// Gives a question of bytes to the first who asks.
    fn take_question(&self) -> Option<R> {
        // Ordering: this only picks a winner.
        let is_first = !self.is_taken.swap(true, Ordering::Relaxed);
        is_first.then(|| lock(&self.value).take()?.ok()).flatten()
    }
}

pub(crate) fn answerer<R>(control: &Control) -> Result<(Answerer<R>, Reply<R>), ErrorKind> {
    let (settled, is_taken) = Default::default();
    let answer = Answer { value: Mutex::new(None), settled, is_taken, arrival: Event::new() };
    Half::pair(control, answer)
        .map(|[owners, askers]| (Answerer(owners), Reply(askers, GiveWay::default())))
}

/// Settles the answer when dropped, so a mail that is released unrun strands nobody.
pub(crate) struct Answerer<R>(Half<Answer<R>>);

impl<R> Answerer<R> {
    pub(crate) fn set(&self, value: Result<R>) {
        *lock(&self.0.value) = Some(value.map_err(Error::for_waiter));
    }

    /// Replies with what `question` returns. Its error is only the asker's to hear, but a panic
    /// fails the mail as well.
    pub(crate) fn fulfil(&self, question: impl FnOnce() -> Result<R>) -> Result<()> {
        let reply = Error::catch(|| Ok(question()));
        let outcome = reply.as_ref().map(drop).map_err(Error::clone);
        self.set(reply.and_then(|reply| reply));
        outcome
    }

    pub(crate) fn take_question(&self) -> Option<R> {
        self.0.take_question()
    }
}

impl<R> Drop for Answerer<R> {
    fn drop(&mut self) {
        // Ordering: pairs with `Reply::is_ready`, so the asker locks `value` after it is written.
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
    pub fn answer(self, answer: Result<R>) {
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

// The value is behind a mutex, and is only ever moved in or out whole.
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
    pub fn wait(&mut self, timeout: Duration) -> Result<R> {
        if !self.is_ready() {
            self.0.control().0.refuse_owner()?;
            self.wait_until_ready(Deadline::after(timeout))?;
        }
        self.take()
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

    /// The reply is ready.
    pub(crate) fn take(&self) -> Result<R> {
        lock(&self.0.value).take().unwrap_or(Err(ErrorKind::Closed.into()))
    }

    /// Drops a question of bytes unless the owner has taken it, and says whether it did.
    pub(crate) fn withdraw_question(&self) -> bool {
        self.0.take_question().is_some()
    }
}

impl<R> Drop for Reply<R> {
    fn drop(&mut self) {
        self.0.arrival.forget_waker();
    }
}

impl<R> Future for Reply<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<R>> {
        task::ready!(self.1.poll(task));
        self.0.arrival.poll(task.waker(), || self.look()).map(|()| self.take())
    }
}
