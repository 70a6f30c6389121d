//! A thread that posts in every way there is.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use corepost::mailbox::{Context, Handler, Payload, Records, Sender, State};
use corepost::stream::{Inlet, Meta};
use corepost::{ErrorKind, Result};
use fastrand::Rng;

use crate::awaiting::await_for;
use crate::book::{self, Id, Token};

const LONGEST_BATCH: usize = 40;
const NO_MAIL: Id = Id::MAX;

/// Where mail goes in order: one class of a mailbox, or one key of a job.
pub struct Destination {
    target: Box<dyn Target>,
    /// Some mail that has been accepted. It passes happens-before from one producer to another.
    baton: AtomicU32,
}

impl Destination {
    pub fn new(target: impl Target + 'static) -> Self {
        Self { target: Box::new(target), baton: AtomicU32::new(NO_MAIL) }
    }
}

pub trait Target: Sync {
    /// Posts a mail or a few, in some way.
    fn post(&self, producer: &mut Producer) -> Result<(), ErrorKind>;
}

pub struct Producer {
    pub random: Rng,
    ids: Range<Id>,
    /// For each id used, whether its mail was accepted.
    accepted: Vec<bool>,
    /// In the destination in use: this thread's last accepted mail, and the baton.
    pub after: [Option<Id>; 2],
    /// The ids that went to feeds.
    values: Vec<Id>,
    /// Those of awaited calls that gave no answer, and so may or may not have been posted.
    pub in_doubt: Vec<Id>,
    may_panic: bool,
}

impl Producer {
    pub fn new(seed: u64, ids: Range<Id>, may_panic: bool) -> Self {
        let accepted = Vec::with_capacity(ids.len());
        let random = Rng::with_seed(seed);
        let (values, in_doubt) = Default::default();
        Self { random, ids, accepted, after: [None; 2], values, in_doubt, may_panic }
    }

    /// Posts to random destinations until it has used about `share` of its ids, or one is closed.
    pub fn post_to(&mut self, destinations: &[Destination], share: f64) {
        let end = ((self.ids.len() - LONGEST_BATCH - 1) as f64 * share) as usize;
        let mut previous = vec![None; destinations.len()];
        while self.accepted.len() < end {
            let index = self.random.usize(..destinations.len());
            let Destination { target, baton } = &destinations[index];
            let passed = Some(baton.load(Ordering::Acquire)).filter(|&id| id != NO_MAIL);
            self.after = [previous[index], passed];
            let stop = end.min(self.accepted.len() + self.random.usize(1..64));
            while self.accepted.len() < stop {
                match target.post(self) {
                    Ok(()) | Err(ErrorKind::Full | ErrorKind::TimedOut) => {}
                    Err(ErrorKind::Closed) => return,
                    Err(kind) => panic!("a post was refused as {kind}"),
                }
            }
            previous[index] = self.after[0];
            baton.store(self.after[0].unwrap_or(NO_MAIL), Ordering::Release);
        }
    }

    /// Each mail, and whether it was accepted.
    pub fn posts(mut self) -> impl Iterator<Item = (Id, bool)> {
        for id in self.in_doubt {
            self.accepted[(id - self.ids.start) as usize] = book::has_run(id);
        }
        self.values.into_iter().for_each(book::end_value);
        self.ids.zip(self.accepted)
    }

    pub fn token(&mut self) -> Token {
        let id = self.ids.start + self.accepted.len() as Id;
        self.accepted.push(false);
        Token { id, after: self.after }
    }

    pub fn accept(&mut self, id: Id) {
        self.accepted[(id - self.ids.start) as usize] = true;
        self.after[0] = Some(id);
    }

    pub fn timeout(&mut self) -> Duration {
        match self.random.u8(..32) {
            0 => Duration::ZERO,
            1 => Duration::from_nanos(self.random.u64(1..50_000)),
            _ => Duration::MAX,
        }
    }

    /// Makes one mail and has `post` offer it.
    pub fn offer<T>(
        &mut self,
        post: impl FnOnce(Token, Duration) -> Result<T, ErrorKind>,
    ) -> Result<T, ErrorKind> {
        let token = self.token();
        let id = token.id;
        post(token, self.timeout()).inspect(|_| self.accept(id))
    }

    fn closure<S: State + ?Sized>(
        &mut self,
        to: &Sender<S>,
        then: fn(&mut S::Target<'_>, &mut Context<S>) -> Result<()>,
    ) -> Result<(), ErrorKind> {
        self.offer(|token, timeout| {
            let mail = move |state: &mut S::Target<'_>, cx: &mut Context<S>| {
                token.run();
                then(state, cx)
            };
            to.post_timeout(mail, timeout).map_err(|refused| refused.kind)
        })
    }

    fn batch<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        let (count, timeout) = (self.random.usize(1..=LONGEST_BATCH), self.timeout());
        let (first, mut previous) = (self.accepted.len(), self.after[0]);
        let mails = (0..count).map(|_| {
            let mut token = self.token();
            token.after[0] = previous.replace(token.id);
            move |_: &mut S::Target<'_>, _: &mut Context<S>| token.run()
        });
        let outcome = to.post_batch(mails, timeout);
        let handed_back = outcome.as_ref().err().map_or(0, |refused| refused.value.len());
        for index in first..self.accepted.len() - handed_back {
            self.accept(self.ids.start + index as Id);
        }
        outcome.map_err(|refused| refused.kind)
    }

    /// Posts other mail past an open reservation, and then commits or abandons it.
    fn reservation<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        let mut reservation = to.reserve::<Parcel>(8, self.timeout()).map_err(|e| e.kind())?;
        let token = self.token();
        let id = token.id;
        reservation.fill(id as u8);
        for _ in 0..self.random.usize(..LONGEST_BATCH) {
            // It must not wait: reservations may hold all the room.
            let post = |token, _| to.post_bytes(Parcel(token), &[], Duration::ZERO);
            if self.offer(|token, timeout| post(token, timeout).map_err(|r| r.kind)).is_err() {
                break;
            }
        }
        if self.random.u8(..4) > 0 {
            reservation.commit(Parcel(token)).map_err(|refused| refused.kind)?;
            self.accept(id);
        }
        Ok(())
    }

    fn question<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        let mut reply = self.offer(|token, timeout| {
            let id = token.id;
            let question = move |_: &mut S::Target<'_>, _: &mut Context<S>| (token.run(), id).1;
            to.ask(question, timeout).map_err(|refused| refused.kind)
        })?;
        let id = reply.wait(self.timeout()).map_err(|error| error.kind())?;
        assert_eq!(Some(id), self.after[0]);
        Ok(())
    }

    /// Opens a feed of values or of records, pushes a burst through it, and drops it.
    fn feed<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        let (capacity, mut previous) = (self.random.choice([1, 3, 64, 1000]).unwrap(), None);
        let awaits = self.random.u8(..4) == 0;
        let last = if self.random.bool() {
            let handler = move |_: &mut S::Target<'_>, _: &mut Context<S>, ids: &[Id]| {
                ids.iter().for_each(|&id| book::run_value(id, &mut previous));
            };
            let mut feed = to.feed(capacity, handler).map_err(|error| error.kind())?;
            self.burst(|id, timeout| {
                match awaits {
                    true => await_for(timeout, feed.push_async(id))?,
                    false => feed.push_timeout(id, timeout),
                }
                .map_err(|refused| refused.kind)
            })?
        } else {
            let handler = move |_: &mut S::Target<'_>, _: &mut Context<S>, all: Records<'_>| {
                for record in all {
                    let id = Id::from_ne_bytes(*record.first_chunk().unwrap());
                    assert_eq!(record, record_of(id), "a record is corrupt");
                    book::run_value(id, &mut previous);
                }
            };
            let mut feed = to.byte_feed(40 * capacity, handler).map_err(|error| error.kind())?;
            self.burst(|id, timeout| {
                match awaits {
                    true => await_for(timeout, feed.push_async(&record_of(id)))?,
                    false => feed.push_timeout(&record_of(id), timeout),
                }
                .map_err(|error| error.kind())
            })?
        };
        if self.random.bool() {
            self.flush(to)?;
            last.into_iter().for_each(book::expect_run);
        }
        Ok(())
    }

    /// Returns the last id that was accepted. The longest bursts are steady enough to skip fences.
    fn burst(
        &mut self,
        mut push: impl FnMut(Id, Duration) -> Result<(), ErrorKind>,
    ) -> Result<Option<Id>, ErrorKind> {
        let (spare, mut last) = (self.ids.len() - self.accepted.len(), None);
        for _ in 0..spare.min(1 << self.random.u8(..13)) {
            let id = self.ids.start + self.accepted.len() as Id;
            let outcome = push(id, self.timeout());
            self.accepted.push(outcome.is_ok());
            self.values.push(id);
            match outcome {
                Ok(()) => last = Some(id),
                Err(ErrorKind::Full | ErrorKind::TimedOut) => {}
                Err(kind) => return Err(kind),
            }
        }
        Ok(last)
    }

    fn flush<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        to.flush(self.timeout()).map_err(|error| error.kind())?;
        self.after.into_iter().flatten().for_each(book::expect_run);
        Ok(())
    }
}

fn record_of(id: Id) -> Vec<u8> {
    id.to_ne_bytes().repeat(1 + id as usize % 8)
}

/// Mail whose payload bytes all repeat its id.
struct Parcel(Token);

impl<S: State + ?Sized> Handler<S> for Parcel {
    fn run(self, _: &mut S::Target<'_>, _: &mut Context<S>, payload: Payload<'_>) -> Result<()> {
        assert!(payload.bytes.iter().all(|&byte| byte == self.0.id as u8), "a payload is corrupt");
        self.0.run();
        Ok(())
    }
}

/// The message of a mail that panics on purpose.
pub const ON_PURPOSE: &str = "on purpose";

pub fn panic_quietly() -> Result<()> {
    std::panic::resume_unwind(Box::new(ON_PURPOSE))
}

impl<S: State + ?Sized> Target for Sender<S> {
    fn post(&self, producer: &mut Producer) -> Result<(), ErrorKind> {
        match producer.random.u16(..1000) {
            0 => producer.question(self),
            1 => producer.flush(self),
            2 if producer.may_panic => producer.closure(self, |_, _| panic_quietly()),
            3..10 => producer.closure(self, |state, cx| match cx.try_yield(state, 0) {
                Err(error) if error.kind() == ErrorKind::Closed => Ok(()),
                outcome => outcome.map(drop),
            }),
            10..30 => producer.reservation(self),
            30..100 => producer.batch(self),
            100..300 => {
                // The longest do not fit a slot.
                let len = producer.random.usize(..40);
                producer.offer(|token, timeout| {
                    let bytes = [token.id as u8; 40];
                    self.post_bytes(Parcel(token), &bytes[..len], timeout).map_err(|r| r.kind)
                })
            }
            300..302 => producer.feed(self),
            302 => producer.flush_async(self),
            303..306 => producer.call_async(self),
            306..309 => producer.promise(self),
            309..400 => producer.post_async(self),
            _ => producer.closure(self, |_, _| Ok(())),
        }
    }
}

/// Records of one key.
impl Target for (Inlet<Token>, Meta) {
    fn post(&self, producer: &mut Producer) -> Result<(), ErrorKind> {
        producer.offer(|token, timeout| {
            self.0.push_with(token, self.1, None, timeout).map_err(|refused| refused.kind)
        })
    }
}
