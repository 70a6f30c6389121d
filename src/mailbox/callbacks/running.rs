//! Running a mail in its slot, or a feed's handler on a slice.

#![allow(unsafe_code)]

use super::context::Context;
use super::erased;
use super::mail::State;
use super::streak::Streak;
use crate::mailbox::inbox::{Found, FoundFeed, Handled, Next};
use crate::mailbox::shared::Tag;
use crate::mailbox::{MAX_FEED_SLICE, Work};
use crate::os::Interrupt;
use crate::ring::Slot;
use crate::ring::feed::Slice;
use crate::sync::SPINS;
use crate::{Error, Result};

pub(crate) type SliceHandler<S> =
    Box<dyn FnMut(&mut <S as State>::Target<'_>, &mut Context<S>, &Slice) -> Result<()> + Send>;

impl<S: State + ?Sized> Context<S> {
    /// Runs `body` so that closing this mailbox ends whatever `body` waits for elsewhere. What
    /// starts after the close is clean-up, and may wait.
    #[inline(always)]
    pub(crate) fn interruptibly<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let interrupt = std::ptr::from_ref(&*self.control().0.interrupt);
        // SAFETY: this context keeps it alive, and `body` cannot move the context out or swap it.
        let interrupt = (!self.status.is_closed()).then(|| unsafe { &*interrupt });
        Interrupt::cover(interrupt, || body(self))
    }

    #[inline(always)]
    pub(crate) fn begin_work(&mut self, work: Next) {
        self.inbox.begin_turn(work);
        self.note_work();
    }

    /// Runs one mail, or one slice of a feed, that has just been found.
    pub(crate) fn run_work(&mut self, state: &mut S::Target<'_>, work: Next) -> Result<()> {
        self.begin_work(work);
        match work {
            Next::Mail(mail) => self.run_measured_mail(state, mail),
            Next::Feed(feed) => self.run_feed(state, feed).1,
        }
    }

    /// Runs a mail that has just been found, times it if it is sampled, and looks at its class's depth.
    #[inline(always)]
    pub(crate) fn run_measured_mail(
        &mut self,
        state: &mut S::Target<'_>,
        mail: Found,
    ) -> Result<()> {
        let Found { class, ready } = mail;
        let outcome = match self.inbox.readers[class].is_sampled(ready) {
            true => self.run_sampled_mail(state, mail),
            false => self.run_mails(state, mail, 0).1,
        };
        let high_water = &self.control().meters().classes[class].high_water;
        if SPINS
            && let Some(depth) = self.inbox.readers[class].depth_beyond(high_water.get(), ready)
        {
            high_water.raise_to(depth);
        }
        outcome
    }

    #[cold]
    #[inline(never)]
    fn run_sampled_mail(&mut self, state: &mut S::Target<'_>, mail: Found) -> Result<()> {
        let ticket = mail.ready.ticket;
        let start = self.control().sampler(mail.class).and_then(|it| it.start(ticket..ticket + 1));
        let outcome = self.run_mails(state, mail, 0).1;
        if let Some((sampler, start)) = self.control().sampler(mail.class).zip(start) {
            sampler.finish(start);
        }
        outcome
    }

    /// Runs a mail that has just been found, and up to `more` that plainly follow it. Returns the last.
    #[inline(always)]
    pub(crate) fn run_mails(
        &mut self,
        state: &mut S::Target<'_>,
        first: Found,
        more: u32,
    ) -> (Found, Result<()>) {
        let Found { class, ready } = first;
        self.inbox.readers[class].take(ready);
        let is_wrapped = self.is_wrapped;
        let streak = &Streak::begin(&mut self.inbox, class, if is_wrapped { 0 } else { more });
        let mut mail = (ready.slot, Tag(ready.tag));
        // SAFETY: a sender for `S` published each, and the reader gives it out once and keeps the
        // slot until it finishes. The ring outlives the call: a `Context` is unsized, so the mail
        // cannot move it out or swap it.
        let outcome = unsafe {
            match is_wrapped {
                true => self.run_wrapped_mail(state, class, mail, streak),
                false => Error::catch(|| {
                    loop {
                        erased::run::<S>(mail.0, mail.1, state, self, streak)?;
                        let last = (more > 0).then(|| self.inbox.readers[class].last_taken());
                        let next = last.and_then(|last| streak.go_on(self, last.slot, |_| true));
                        let Some(next) = next else { return Ok(()) };
                        mail = next;
                    }
                }),
            }
        };
        // With nothing to drop if `finish` should unwind, the outcome stays in registers.
        let outcome = std::mem::ManuallyDrop::new(outcome);
        let reader = &mut self.inbox.readers[class];
        let last = if more > 0 { reader.last_taken() } else { ready };
        reader.finish(last);
        (Found { class, ready: last }, std::mem::ManuallyDrop::into_inner(outcome))
    }

    /// Apart from `run_mails`, which would otherwise store these closures for every mail.
    ///
    /// # Safety
    /// As for [`erased::run`].
    #[cold]
    #[inline(never)]
    unsafe fn run_wrapped_mail(
        &mut self,
        state: &mut S::Target<'_>,
        class: usize,
        (slot, tag): (Slot, Tag),
        streak: &Streak,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.perform_as(
                move || (Work::Mail, class, Some(erased::function::<S>(slot))),
                move |cx| erased::run::<S>(slot, tag, state, cx, streak),
            )
        }
    }

    /// Hands a slice of a feed that has just been found to its handler.
    #[inline(never)]
    pub(crate) fn run_feed(
        &mut self,
        state: &mut S::Target<'_>,
        found: FoundFeed,
    ) -> (Handled, Result<()>) {
        let mut feed = match self.inbox.feeds.begin_slice(found) {
            Ok(Some(feed)) => feed,
            ended => return (Handled::default(), ended.map(drop)),
        };
        let slice = feed.reader.slice(MAX_FEED_SLICE);
        let sample = feed.meter.before_slice(feed.reader.waiting(), &slice);
        let describe = || (Work::Feed, found.class, None);
        let outcome = self.perform_as(describe, |cx| (feed.handler)(state, cx, &slice));
        feed.meter.after_slice(sample);
        let is_sealed = self.inbox.is_sealed();
        let (handled, dropped) = self.inbox.feeds.end_slice(found, feed, slice, is_sealed);
        (handled, outcome.and(dropped))
    }
}
