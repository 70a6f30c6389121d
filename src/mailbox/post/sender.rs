//! The handle that posts.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::reservation::Reservation;
use crate::mailbox::callbacks::Closure;
use crate::mailbox::shared::Tag;
use crate::mailbox::{Context, Control, Handler, NORMAL, State};
use crate::ring::Ring;
use crate::{Error, ErrorKind, Outcome, Refused, Result};

/// Posts mail to one class of a mailbox, from any thread: Flink's `MailboxExecutor`.
///
/// Mail is a closure that gets the state and the [`Context`], and returns `()` or `Result<()>`.
/// One of up to 48 bytes lies in a default slot, with no allocation.
///
/// A post that fails hands the mail back, with one of:
/// - `Full`: there is no room, and the timeout is zero or this is the owner thread, which never
///   waits for itself;
/// - `TimedOut`: no room came in time;
/// - `Cancelled`: it had to wait, inside another mailbox that has been [closed](Control::close), as
///   that of a cancelled task is;
/// - `Deadlock`: it had to wait with no deadline, for an owner that is waiting in the same way for this
///   thread, perhaps by way of others;
/// - `Closed`: the mailbox is quiesced or closed;
/// - `TooLarge`: the mail does not fit its slot, and either the mailbox refuses such mail or it has
///   more than [`MAX_MAIL_SIZE`](crate::mailbox::MAX_MAIL_SIZE) bytes;
/// - `OutOfMemory`: it does not fit its slot, and could not be allocated.
pub struct Sender<S: State + ?Sized> {
    pub(super) ring: Arc<Ring>,
    pub(super) body_size: usize,
    pub(super) control: Control,
    pub(super) class: usize,
    pub(super) floor: u16,
    /// That of a mail with no payload.
    pub(super) least_tag: u32,
    /// Invariant in `S`, and `Send` whatever `S` is: only mail crosses threads.
    state: PhantomData<fn(&S) -> &S>,
}

impl<S: State + ?Sized> Sender<S> {
    /// To the normal class, or to the only one.
    pub(crate) fn first<Thread: ?Sized>(cx: &Context<S, Thread>) -> Self {
        Self::new(cx.control.clone(), NORMAL.min(cx.inbox.classes() - 1), 0)
    }

    /// The mailbox is one for `S`, and the class exists.
    fn new(control: Control, class: usize, floor: u16) -> Self {
        let shared = &control.0.classes[class];
        let (ring, body_size) = (Arc::clone(&shared.ring), shared.body_size);
        let least_tag = Tag::least_at(floor);
        Self { ring, body_size, control, class, floor, least_tag, state: PhantomData }
    }

    /// A sender to another class of the same mailbox, where 0 is the highest.
    ///
    /// # Errors
    /// `InvalidArgument` if there is no such class.
    pub fn with_class(&self, class: usize) -> Result<Self> {
        let classes = self.control().0.classes.len();
        if class >= classes {
            return Err(Error::invalid(format!(
                "there is no class {class}: the mailbox has {classes}"
            )));
        }
        Ok(Self::new(self.control.clone(), class, self.floor))
    }

    /// A sender whose mail may run in a yield at `floor` or below. A new sender's floor is 0.
    pub fn with_floor(&self, floor: u16) -> Self {
        Self::new(self.control.clone(), self.class, floor)
    }

    /// The class that this sender posts to.
    pub fn class(&self) -> usize {
        self.class
    }

    /// The floor of this sender's mail.
    pub fn floor(&self) -> u16 {
        self.floor
    }

    /// The mailbox's control handle.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Posts `mail`, waiting for room for as long as it takes.
    #[inline(always)]
    pub fn post<R: Outcome, F>(&self, mail: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        self.post_timeout(mail, Duration::MAX)
    }

    /// Posts `mail` if there is room now.
    #[inline(always)]
    pub fn try_post<R: Outcome, F>(&self, mail: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        self.post_timeout(mail, Duration::ZERO)
    }

    /// Posts `mail`, waiting up to `timeout` for room.
    #[inline(always)]
    pub fn post_timeout<R: Outcome, F>(&self, mail: F, timeout: Duration) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        self.post_bytes(Closure(mail), &[], timeout).map_err(|refused| refused.map(|mail| mail.0))
    }

    /// Posts `mail` when there is room, as a future for any runtime. The owner may await it too.
    ///
    /// Dropping the future drops the mail unposted. To keep two posts in order, await the first
    /// before you start the second.
    pub async fn post_async<R: Outcome, F>(&self, mail: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        self.post_handler_async(Closure(mail)).await.map_err(|refused| refused.map(|mail| mail.0))
    }

    pub(crate) async fn post_handler_async<H: Handler<S>>(
        &self,
        mail: H,
    ) -> Result<(), Refused<H>> {
        let mut unposted = Some(mail);
        let attempt = |_| match self.post_bytes(unposted.take()?, &[], Duration::ZERO) {
            Err(Refused { kind: ErrorKind::Full, value }) => {
                unposted = Some(value);
                None
            }
            outcome => Some(outcome),
        };
        let outcome = self.until_room(attempt).await;
        outcome.unwrap_or_else(|kind| unposted.map_or(Ok(()), |value| Err(Refused { kind, value })))
    }

    /// A future that waits in line until this class has room. Another post may take that room first,
    /// so follow it with one that does not wait.
    ///
    /// # Errors
    /// `Closed`; `OutOfMemory`.
    pub fn room(&self) -> impl Future<Output = Result<()>> + Send + use<S> {
        let sender = self.clone();
        async move { Ok(sender.until_room(Some).await??) }
    }

    /// Posts all of `mails` in order, many to a claim, waiting up to `timeout` in all for room.
    ///
    /// # Errors
    /// The accepted mails are always a prefix. The rest are those in the refusal, which is usually
    /// empty, followed by those still in the iterator: pass `&mut iterator` to keep them.
    #[inline]
    pub fn post_batch<R: Outcome, F, I>(
        &self,
        mails: I,
        timeout: Duration,
    ) -> Result<(), Refused<Vec<F>>>
    where
        I: IntoIterator<Item = F, IntoIter: ExactSizeIterator>,
        F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    {
        let mails = mails.into_iter().map(Closure);
        let mut left = mails.len();
        let unwrap = |mails: Vec<Closure<F>>| mails.into_iter().map(|mail| mail.0).collect();
        self.post_many(mails, &mut left, &[], 0, timeout).map_err(|refused| refused.map(unwrap))
    }

    /// Posts `count` mails, each a clone of `handler` with the next `bytes.len() / count` bytes,
    /// as [`post_batch`](Self::post_batch) does.
    ///
    /// # Errors
    /// The refusal holds how many mails were accepted. `InvalidArgument` if `count` does not
    /// divide the bytes evenly.
    #[inline]
    pub fn post_bytes_batch<H: Handler<S> + Clone>(
        &self,
        handler: &H,
        bytes: &[u8],
        count: usize,
        timeout: Duration,
    ) -> Result<(), Refused<usize>> {
        let len = bytes.len().checked_div(count).unwrap_or(0);
        if len * count != bytes.len() {
            return Err(Refused { kind: ErrorKind::InvalidArgument, value: 0 });
        }
        let (mails, mut left) = (std::iter::repeat(handler.clone()), count);
        let outcome = self.post_many(mails, &mut left, bytes, len, timeout);
        outcome.map_err(|refused| refused.map(|late| count - left - late.len()))
    }

    /// Claims a slot with `len` payload bytes to fill in place, waiting up to `timeout` for room.
    ///
    /// # Errors
    /// As for a post. A reservation is never allocated: if it does not fit, it is `TooLarge`.
    #[inline(always)]
    pub fn reserve<H: Handler<S>>(
        &self,
        len: usize,
        timeout: Duration,
    ) -> Result<Reservation<'_, S, H>> {
        self.reserve_slot(len, timeout).map_err(|kind| self.explain(kind, len, true))
    }

    /// The error for a post of `len` bytes that was refused, which names any limit that it is past.
    pub(crate) fn refusal(&self, kind: ErrorKind, len: usize) -> Error {
        self.explain(kind, len, false)
    }

    /// Waits until every mail posted before has run; see [`Control::flush`].
    pub fn flush(&self, timeout: Duration) -> Result<()> {
        self.control().flush(timeout)
    }
}

impl<S: State + ?Sized> Clone for Sender<S> {
    fn clone(&self) -> Self {
        self.with_floor(self.floor)
    }
}

impl<S: State + ?Sized> std::fmt::Debug for Sender<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sender").field("class", &self.class).field("floor", &self.floor).finish()
    }
}

impl<S: State + ?Sized> Context<S> {
    /// A new sender to the normal class, or to the only one.
    pub fn sender(&self) -> Sender<S> {
        Sender::first(self)
    }
}
