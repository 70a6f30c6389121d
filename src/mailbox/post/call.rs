//! Mail that has a reply: a closure's value, or bytes that the mail has rewritten.

use std::time::Duration;

use super::large::too_large;
use super::reply::{Answerer, Reply, answerer};
use super::sender::Sender;
use crate::mailbox::shared::PooledBytes;
use crate::mailbox::{Context, Control, Function, Handler, MAX_MAIL_SIZE, Payload, State};
use crate::os::Deadline;
use crate::{Refused, Result};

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
        let (answerer, reply) = match answerer(self.control()) {
            Ok(pair) => pair,
            Err(kind) => return Err(Refused { kind, value: question }),
        };
        let posted = self.post_bytes(Question { question, answerer }, &[], timeout);
        posted.map(|()| reply).map_err(|refused| refused.map(|mail| mail.question))
    }

    /// As [`call`](Self::call), as a future for any runtime: it blocks no thread, for room or for the
    /// reply. The owner may await it too.
    ///
    /// If the future is dropped, a question that has been posted still runs.
    pub async fn call_async<R, F>(&self, question: F) -> Result<R>
    where
        R: Send + 'static,
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        let (answerer, reply) = answerer(self.control())?;
        let posted = self.post_handler_async(Question { question, answerer }).await;
        posted.map_err(|refused| self.refusal(refused.kind, size_of::<F>()))?;
        reply.await
    }

    fn begin_call(&self, timeout: Duration) -> Result<Deadline> {
        self.control().0.refuse_owner().map(|()| Deadline::after(timeout))
    }
}

/// Disposes of what the bytes of a question hold.
pub trait ReleaseBytes: Send + 'static {
    /// Called once, unless the asker [keeps](Parcel::keep) the bytes.
    fn release(&self, bytes: &mut [u8]);
}

/// A question that rewrites its bytes as its reply, as those of the C interface do.
pub trait BytesHandler<S: State + ?Sized>: ReleaseBytes {
    /// Runs on the owner thread.
    fn answer(
        &self,
        state: &mut S::Target<'_>,
        cx: &mut Context<S>,
        payload: Payload<'_>,
    ) -> Result<()>;

    /// What a watchdog calls it.
    fn function(&self) -> Function {
        Function::of::<Self>()
    }
}

impl<S: State + ?Sized> Sender<S> {
    /// As [`ask`](Self::ask), with `len` bytes that `fill` writes once there is room. Bytes that are
    /// refused are not released.
    pub(crate) fn ask_bytes<H: BytesHandler<S>>(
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
    /// With no deadline, the bytes may point to the caller's stack. So a call that is cancelled or finds
    /// a deadlock withdraws its question or, if that is running already, waits for it.
    pub(crate) fn call_bytes<H: BytesHandler<S>>(
        &self,
        handler: H,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
        timeout: Duration,
    ) -> Result<Parcel<H>> {
        let deadline = self.begin_call(timeout)?;
        let reply = self.post_parcel(handler, len, fill, timeout, drop)?;
        let may_borrow = deadline.is_never() && len >= size_of::<usize>();
        match reply.wait_until_ready(deadline) {
            Err(ended) if may_borrow => {
                if reply.withdraw_question() {
                    return Err(ended.into());
                }
                reply.wait_regardless();
            }
            waited => waited?,
        }
        reply.take()
    }

    fn post_parcel<H: BytesHandler<S>>(
        &self,
        handler: H,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
        timeout: Duration,
        on_refusal: fn(Parcel<H>),
    ) -> Result<Reply<Parcel<H>>> {
        check_size(len)?;
        let room = self.reserve(0, timeout)?;
        let (answerer, reply) = answerer(self.control())?;
        answerer.set(Ok(Parcel::new(self.control(), handler, len, fill)?));
        room.commit(BytesQuestion(answerer))
            .map_err(|refused| refused.map(|(mail, _)| mail.0.take_question().map(on_refusal)))?;
        Ok(reply)
    }
}

fn check_size(len: usize) -> Result<()> {
    if len > MAX_MAIL_SIZE { Err(too_large(len, None)) } else { Ok(()) }
}

/// The bytes of a question, which become its reply. Dropping it releases them.
pub struct Parcel<H: ReleaseBytes> {
    handler: H,
    bytes: PooledBytes,
    is_kept: bool,
}

impl<H: ReleaseBytes> Parcel<H> {
    /// `len` bytes in the memory of this mailbox, which `fill` writes. If that fails they are not
    /// released.
    pub fn new(
        control: &Control,
        handler: H,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        check_size(len)?;
        let mut bytes = PooledBytes::new(control, len)?;
        fill(bytes.get_mut())?;
        Ok(Self { handler, bytes, is_kept: false })
    }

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

struct Question<F, R> {
    question: F,
    answerer: Answerer<R>,
}

impl<S, F, R> Handler<S> for Question<F, R>
where
    S: State + ?Sized,
    R: Send + 'static,
    F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
{
    fn run(self, state: &mut S::Target<'_>, cx: &mut Context<S>, _: Payload<'_>) -> Result<()> {
        self.answerer.fulfil(|| Ok((self.question)(state, cx)))
    }

    fn function(&self) -> Function {
        Function::of::<F>()
    }
}

struct BytesQuestion<H: ReleaseBytes>(Answerer<Parcel<H>>);

impl<H: ReleaseBytes> Drop for BytesQuestion<H> {
    /// A question that never ran is released before the asker hears of it.
    fn drop(&mut self) {
        self.0.take_question();
    }
}

impl<S: State + ?Sized, H: BytesHandler<S>> Handler<S> for BytesQuestion<H> {
    fn run(self, state: &mut S::Target<'_>, cx: &mut Context<S>, mail: Payload<'_>) -> Result<()> {
        let Some(mut question) = self.0.take_question() else { return Ok(()) };
        if cx.is_watched() {
            cx.control().meters().activity.name_mail(question.handler.function());
        }
        self.0.fulfil(|| {
            let payload = Payload { bytes: question.bytes.get_mut(), floor: mail.floor };
            question.handler.answer(state, cx, payload).map(|()| question)
        })
    }
}
