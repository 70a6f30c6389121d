//! Mail that has a reply: a closure's value, or bytes that the mail has rewritten.

use std::time::Duration;

use super::large::too_large;
use super::reply::{Answerer, Asked, Reply, answerer, asked};
use super::sender::Sender;
use crate::mailbox::shared::PooledBytes;
use crate::mailbox::{
    Context, Control, Function, Handler, MAX_MAIL_SIZE, MIN_SLOT_SIZE, Payload, State,
};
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
        let refusal = |refused: Refused<F>| self.refusal(refused.kind, size_of::<F>());
        self.ask(question, timeout).map_err(refusal)?.wait(deadline.remaining())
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
    /// As [`ask`](Self::ask), with `len` bytes that `fill` writes once there is room. They may be moved,
    /// and are not released if they are refused.
    #[inline(always)]
    pub(crate) fn ask_bytes<H: BytesHandler<S>>(
        &self,
        handler: H,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
        timeout: Duration,
    ) -> Result<Reply<Parcel<H>>> {
        let make = || Parcel::new(self.control(), handler, len, fill);
        self.post_parcel(len, make, timeout, |mut refused| _ = refused.keep())
    }

    /// As [`call`](Self::call), with bytes that never move. Once filled, they are released even if refused.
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
        let pooled = || Ok(ParcelBytes::Pooled(PooledBytes::new(self.control(), len)?));
        let make = || pooled().and_then(|bytes| Parcel::of(handler, bytes, fill));
        let mut reply = self.post_parcel(len, make, timeout, drop)?;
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

    #[inline(always)]
    fn post_parcel<H: BytesHandler<S>>(
        &self,
        len: usize,
        make: impl FnOnce() -> Result<Parcel<H>>,
        timeout: Duration,
        on_refusal: fn(Parcel<H>),
    ) -> Result<Reply<Parcel<H>>> {
        check_size(len)?;
        let room = self.reserve(0, timeout)?;
        let (question, reply) = asked(self.control(), make)?;
        room.commit(BytesQuestion(question))
            .map_err(|refused| refused.map(|(mut mail, _)| mail.0.take().map(on_refusal)))?;
        Ok(reply)
    }
}

#[inline(always)]
fn check_size(len: usize) -> Result<()> {
    if len > MAX_MAIL_SIZE { Err(too_large(len, None)) } else { Ok(()) }
}

/// The bytes of a question, which become its reply. Dropping it releases them.
pub struct Parcel<H: ReleaseBytes> {
    handler: H,
    bytes: ParcelBytes,
    is_kept: bool,
}

enum ParcelBytes {
    /// As many as every slot holds need no memory of their own.
    Few(FewBytes, u8),
    Pooled(PooledBytes),
}

#[repr(align(16))]
struct FewBytes([u8; MIN_SLOT_SIZE]);

impl ParcelBytes {
    #[inline(always)]
    fn get_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Few(bytes, len) => &mut bytes.0[..usize::from(*len)],
            Self::Pooled(bytes) => bytes.get_mut(),
        }
    }
}

impl<H: ReleaseBytes> Parcel<H> {
    /// `len` bytes, which `fill` writes and which may move with it. If that fails they are not released.
    #[inline(always)]
    pub fn new(
        control: &Control,
        handler: H,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        check_size(len)?;
        match len {
            ..=MIN_SLOT_SIZE => {
                Self::of(handler, ParcelBytes::Few(FewBytes([0; MIN_SLOT_SIZE]), len as u8), fill)
            }
            _ => Self::of(handler, ParcelBytes::Pooled(PooledBytes::new(control, len)?), fill),
        }
    }

    #[inline(always)]
    fn of(
        handler: H,
        mut bytes: ParcelBytes,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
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

struct BytesQuestion<H: ReleaseBytes>(Asked<Parcel<H>>);

impl<S: State + ?Sized, H: BytesHandler<S>> Handler<S> for BytesQuestion<H> {
    #[inline(always)]
    fn run(self, state: &mut S::Target<'_>, cx: &mut Context<S>, mail: Payload<'_>) -> Result<()> {
        self.0.answer(|question| {
            if cx.is_watched() {
                cx.control().meters().activity.name_mail(question.handler.function());
            }
            let payload = Payload { bytes: question.bytes.get_mut(), floor: mail.floor };
            question.handler.answer(state, cx, payload)
        })
    }
}
