//! Mail whose poster waits for a reply: a closure's value, or bytes that the mail has rewritten.
//!
//! The reply lies in the mailbox's memory and not the caller's, so a caller can give up at any time.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::mail::{Half, PooledBytes, too_large};
use super::{Context, Control, Event, Handler, MAX_MAIL_SIZE, Payload, Sender, State};
use crate::os::{Deadline, uninterrupted};
use crate::sync::{AtomicBool, Mutex, Ordering, lock};
use crate::{Error, ErrorKind, Refused, Result};

impl<S: State + ?Sized> Sender<S> {
    /// Posts `question` and waits for what it returns, for `timeout` in all.
    ///
    /// It allocates nothing if `question` has up to 40 bytes, its value up to 96, and fewer than 32
    /// other replies of this mailbox are outstanding.
    ///
    /// # Errors
    /// Those of [`Sender::post_timeout`] and [`Reply::wait`]. After `TimedOut` or `Cancelled` it may
    /// still run.
    pub fn call<R, F>(&self, question: F, timeout: Duration) -> Result<R>
    where
        R: Send + 'static,
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        let deadline = self.begin_call(timeout)?;
        let asked = self.ask(question, timeout);
        asked
            .map_err(|refused| self.refusal(refused.kind, size_of::<F>()))?
            .wait(deadline.remaining())
    }

    /// Posts `question`, waiting up to `timeout` for room, and returns a handle to its reply.
    pub fn ask<R, F>(&self, question: F, timeout: Duration) -> Result<Reply<R>, Refused<F>>
    where
        R: Send + 'static,
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        let (promise, reply) = match promise(self.control()) {
            Ok(pair) => pair,
            Err(kind) => return Err(Refused { kind, value: question }),
        };
        let posted = self.post_bytes(Question { question, promise }, &[], timeout);
        posted.map(|()| reply).map_err(|refused| refused.map(|mail| mail.question))
    }

    fn begin_call(&self, timeout: Duration) -> Result<Deadline> {
        self.control().0.refuse_owner().map(|()| Deadline::after(timeout))
    }
}

/// Disposes of what the bytes of a question hold.
#[doc(hidden)]
pub trait ReleaseBytes: Send + 'static {
    /// Called once, unless the asker [keeps](Parcel::keep) the bytes.
    fn release(&self, bytes: &mut [u8]);
}

/// A question that rewrites its bytes as its reply, as those of the C interface do.
#[doc(hidden)]
pub trait BytesHandler<S: State + ?Sized>: ReleaseBytes {
    /// Runs on the owner thread.
    fn answer(
        &self,
        state: &mut S::Target<'_>,
        cx: &mut Context<S>,
        payload: Payload<'_>,
    ) -> Result<()>;
}

#[doc(hidden)]
impl<S: State + ?Sized> Sender<S> {
    /// As [`ask`](Self::ask), with `len` bytes that `fill` writes once there is room. Bytes that are
    /// refused are not released.
    pub fn ask_bytes<H: BytesHandler<S>>(
        &self,
        handler: H,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
        timeout: Duration,
    ) -> Result<Reply<Parcel<H>>> {
        self.post_parcel(handler, len, fill, timeout, |mut refused| _ = refused.keep())
    }

    /// As [`call`](Self::call), with such bytes. Once filled, they are released even if refused.
    ///
    /// With no deadline, the bytes may point to the caller's stack. So a call that is cancelled then
    /// withdraws its question or, if that is running already, waits for it.
    pub fn call_bytes<H: BytesHandler<S>>(
        &self,
        handler: H,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
        timeout: Duration,
    ) -> Result<Parcel<H>> {
        let deadline = self.begin_call(timeout)?;
        let mut reply = self.post_parcel(handler, len, fill, timeout, drop)?;
        let may_borrow = deadline.is_never() && len >= size_of::<usize>();
        match reply.wait(deadline.remaining()) {
            Err(error) if error.kind() == ErrorKind::Cancelled && may_borrow => {
                match reply.0.take_question() {
                    Some(_withdrawn) => Err(error),
                    None => uninterrupted(|| reply.wait(Duration::MAX)),
                }
            }
            outcome => outcome,
        }
    }

    fn post_parcel<H: BytesHandler<S>>(
        &self,
        handler: H,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
        timeout: Duration,
        on_refusal: fn(Parcel<H>),
    ) -> Result<Reply<Parcel<H>>> {
        if len > MAX_MAIL_SIZE {
            return Err(too_large(len, None));
        }
        let room = self.reserve(0, timeout)?;
        let (promise, reply) = promise(self.control())?;
        let mut bytes = PooledBytes::new(self.control(), len)?;
        fill(bytes.get_mut())?;
        *lock(&promise.0.value) = Some(Ok(Parcel { handler, bytes, is_kept: false }));
        room.commit(BytesQuestion(promise))
            .map_err(|refused| refused.map(|(mail, _)| mail.0.0.take_question().map(on_refusal)))?;
        Ok(reply)
    }
}

/// The bytes of a question, which become its reply. Dropping it releases them.
#[doc(hidden)]
pub struct Parcel<H: ReleaseBytes> {
    handler: H,
    bytes: PooledBytes,
    is_kept: bool,
}

impl<H: ReleaseBytes> Parcel<H> {
    /// The bytes, aligned to 16.
    pub fn bytes(&mut self) -> &mut [u8] {
        self.bytes.get_mut()
    }

    /// The same, and they will not be released.
    pub fn keep(&mut self) -> &mut [u8] {
        self.is_kept = true;
        self.bytes()
    }
}

impl<H: ReleaseBytes> Drop for Parcel<H> {
    fn drop(&mut self) {
        if !self.is_kept {
            self.handler.release(self.bytes.get_mut());
        }
    }
}

struct Answer<R> {
    /// Locked by the asker only once it is settled, so the owner never waits for it. A question of
    /// bytes lies here until it is taken.
    value: Mutex<Option<Result<R>>>,
    settled: AtomicBool,
    /// That question has been taken: to be run, released or withdrawn.
    is_taken: AtomicBool,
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

fn promise<R>(control: &Control) -> Result<(Promise<R>, Reply<R>), ErrorKind> {
    let (settled, is_taken) = Default::default();
    let answer = Answer { value: Mutex::new(None), settled, is_taken, arrival: Event::new() };
    Half::pair(control, answer).map(|[owners, askers]| (Promise(owners), Reply(askers)))
}

/// Settles the answer when dropped, so a mail that is released unrun strands nobody.
struct Promise<R>(Half<Answer<R>>);

impl<R> Promise<R> {
    /// Replies with what `question` returns. Its error is only the asker's to hear, but a panic
    /// fails the mail as well.
    fn fulfil(&self, question: impl FnOnce() -> Result<R>) -> Result<()> {
        let reply = Error::catch(|| Ok(question()));
        let outcome = reply.as_ref().map(drop).map_err(Error::clone);
        *lock(&self.0.value) = Some(reply.and_then(|reply| reply.map_err(Error::for_waiter)));
        outcome
    }
}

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
        self.promise.fulfil(|| Ok((self.question)(state, cx)))
    }
}

struct BytesQuestion<H: ReleaseBytes>(Promise<Parcel<H>>);

impl<H: ReleaseBytes> Drop for BytesQuestion<H> {
    /// A question that never ran is released before the asker hears of it.
    fn drop(&mut self) {
        self.0.0.take_question();
    }
}

impl<S: State + ?Sized, H: BytesHandler<S>> Handler<S> for BytesQuestion<H> {
    fn run(self, state: &mut S::Target<'_>, cx: &mut Context<S>, mail: Payload<'_>) -> Result<()> {
        let Some(mut question) = self.0.0.take_question() else { return Ok(()) };
        self.0.fulfil(|| {
            let payload = Payload { bytes: question.bytes.get_mut(), floor: mail.floor };
            question.handler.answer(state, cx, payload).map(|()| question)
        })
    }
}

/// The reply to [`Sender::ask`]. Dropping it does not withdraw the question.
pub struct Reply<R>(Half<Answer<R>>);

// The value is behind a mutex, and is only ever moved in or out whole.
impl<R> UnwindSafe for Reply<R> {}
impl<R> RefUnwindSafe for Reply<R> {}

impl<R> Reply<R> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        // Ordering: pairs with `Promise::drop`.
        self.0.settled.load(Ordering::Acquire)
    }

    /// Waits for the reply and takes it.
    ///
    /// # Errors
    /// `TimedOut`, after which it may be called again; `Closed` if the mail was released unrun or
    /// the reply has been taken; `Panicked`; `WrongThread` if the owner thread would have to wait;
    /// `Cancelled` as for a [`Sender`].
    pub fn wait(&mut self, timeout: Duration) -> Result<R> {
        if !self.is_ready() {
            self.0.control().0.refuse_owner()?;
            self.0
                .arrival
                .wait_until(Deadline::after(timeout), || self.is_ready().then_some(()))?;
        }
        lock(&self.0.value).take().unwrap_or(Err(ErrorKind::Closed.into()))
    }
}
