//! Mail whose poster waits for a reply.

use std::time::Duration;

use super::{Context, Control, Event, Handler, Payload, Sender, State};
use crate::os::Deadline;
use crate::sync::{Arc, AtomicBool, Mutex, Ordering, lock};
use crate::{Error, ErrorKind, Refused, Result};

impl<S: State + ?Sized> Sender<S> {
    /// Posts `question` and waits for what it returns, for `timeout` in all.
    ///
    /// # Errors
    /// Those of [`Sender::post_timeout`] and [`Reply::wait`]. After `TimedOut` it may still run.
    pub fn call<R, F>(&self, question: F, timeout: Duration) -> Result<R>
    where
        R: Send + 'static,
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        self.control().0.refuse_owner()?;
        let deadline = Deadline::after(timeout);
        self.ask(question, timeout)?.wait(deadline.remaining())
    }

    /// Posts `question`, waiting up to `timeout` for room, and returns a handle to its reply.
    pub fn ask<R, F>(&self, question: F, timeout: Duration) -> Result<Reply<R>, Refused<F>>
    where
        R: Send + 'static,
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        let answer = Arc::new(Answer {
            value: Mutex::new(None),
            settled: AtomicBool::new(false),
            arrival: Event::new(),
        });
        let mail = Question { question, promise: Promise(Arc::clone(&answer)) };
        match self.post_bytes(mail, &[], timeout) {
            Ok(()) => Ok(Reply { answer, control: self.control().clone() }),
            Err(refused) => Err(refused.map(|mail| mail.question)),
        }
    }
}

struct Answer<R> {
    /// Locked by the asker only once it is settled, so the owner never waits for it.
    value: Mutex<Option<Result<R>>>,
    settled: AtomicBool,
    arrival: Event,
}

/// Settles the answer when dropped, so a mail that is released unrun strands nobody.
struct Promise<R>(Arc<Answer<R>>);

impl<R> Drop for Promise<R> {
    fn drop(&mut self) {
        // Ordering: pairs with `Reply::is_ready`, so the asker locks `value` after it is written.
        self.0.settled.store(true, Ordering::Release);
        self.0.arrival.notify_all();
    }
}

struct Question<F, R> {
    question: F,
    promise: Promise<R>,
}

impl<S, F, R> Handler<S> for Question<F, R>
where
    S: State + ?Sized,
    R: Send + 'static,
    F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
{
    fn run(self, state: &mut S::Target<'_>, cx: &mut Context<S>, _: Payload<'_>) -> Result<()> {
        let Self { question, promise } = self;
        let reply = Error::catch(|| Ok(question(state, cx)));
        let outcome = reply.as_ref().map(drop).map_err(Error::clone);
        *lock(&promise.0.value) = Some(reply);
        outcome
    }
}

/// The reply to [`Sender::ask`]. Dropping it does not withdraw the question.
pub struct Reply<R> {
    answer: Arc<Answer<R>>,
    control: Control,
}

impl<R> Reply<R> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        // Ordering: pairs with `Promise::drop`.
        self.answer.settled.load(Ordering::Acquire)
    }

    /// Waits for the reply and takes it.
    ///
    /// # Errors
    /// `TimedOut`, after which it may be called again; `Closed` if the mail was released unrun or
    /// the reply has been taken; `Panicked`; `WrongThread` if the owner thread would have to wait.
    pub fn wait(&mut self, timeout: Duration) -> Result<R> {
        if !self.is_ready() {
            self.control.0.refuse_owner()?;
            let ready = || self.is_ready().then_some(());
            self.answer.arrival.wait_until(Deadline::after(timeout), ready)?;
        }
        lock(&self.answer.value).take().unwrap_or(Err(ErrorKind::Closed.into()))
    }
}
