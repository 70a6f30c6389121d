//! The rings on their own, which a model can search with no bound.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::feed::{Duty, FeedReader, FeedWriter, feed_ring};
use super::load::{Load, PLACE};
use super::{Claim, FIRST_TICKET, Need, Reader, Ring, Wanted, spsc};
use crate::os::{barrier, processor};
use crate::sync::{Ordering, fence};

/// The producers' side. Tickets count from 0, and a mail is a letter in its slot's tag.
#[derive(Clone)]
pub struct ModelRing(Arc<Ring>);

/// The other side.
pub struct ModelReader(Reader);

impl ModelRing {
    /// With room for `capacity` claims.
    pub fn new(capacity: usize) -> (Self, ModelReader) {
        let (ring, reader) =
            Ring::new(capacity, 0, barrier::is_available(), 0).expect("it is small");
        (Self(ring), ModelReader(reader))
    }

    /// Draws a ticket as a post does, and fills no slot.
    pub fn claim(&self) -> Option<u64> {
        self.claim_somehow().map(number)
    }

    /// Only the part of that which makes no call: the borrower's, or the last claimant's.
    pub fn claim_plainly(&self) -> Option<u64> {
        self.claim_at_once().map(number)
    }

    /// Only the attempt to borrow the tail, with which a claim begins.
    pub fn borrow(&self) {
        self.0.meet(self.0.tail(), processor::this_thread());
    }

    /// Has this thread take itself for the last claimant, as a stale hint may.
    pub fn mislead(&self) {
        self.0.note_claim(0, processor::this_thread());
    }

    /// If there is room, says whether the post must go on to wake the reader.
    pub fn post(&self, name: char) -> Option<bool> {
        Some(self.0.is_careful(self.claim_somehow()?.publish(name.into())))
    }

    /// Posts as an inlet does. The model has made sure of the room.
    pub fn post_granted(&self, name: char) {
        // SAFETY: nobody touches the slot's contents, and loom reports a use that is out of turn.
        unsafe { self.0.claim_granted(false) }.publish(name.into());
    }

    /// Draws a ticket. The result posts with it, unless it is void.
    pub fn draw(&self) -> impl FnOnce(char) -> bool {
        let mut claims = self.0.claim_many(1, Need::AnyRoom).expect("there is room");
        move |name| claims.next().map(|claim| claim.publish(name.into())).is_some()
    }

    /// If the ring shows as sealed, says whether the mail with this ticket is taken back.
    pub fn takes_back(&self, ticket: u64) -> Option<bool> {
        self.0.is_sealed().then(|| self.0.reclaim(FIRST_TICKET + ticket).is_some())
    }

    /// Refuses later claims.
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether it shows as closed.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// How many tickets have been drawn.
    pub fn drawn(&self) -> u64 {
        self.0.tail() - FIRST_TICKET
    }

    fn claim_at_once(&self) -> Option<Claim<'_>> {
        self.0.claim_plainly().map_or_else(|miss| self.0.after(miss), Some)
    }

    fn claim_somehow(&self) -> Option<Claim<'_>> {
        self.claim_at_once().or_else(|| self.0.claim(Need::AnyRoom).ok())
    }
}

fn number(claim: Claim<'_>) -> u64 {
    ManuallyDrop::new(claim).ticket() - FIRST_TICKET
}

impl ModelReader {
    /// Takes the oldest mail, and gives its room back.
    pub fn take(&mut self) -> Option<char> {
        let mail = self.0.peek(true, Wanted::ANY)?;
        self.0.take(mail);
        self.0.finish(mail);
        char::from_u32(mail.tag)
    }

    /// Takes the oldest mail, and the next by the short way if that is there.
    pub fn take_run(&mut self) -> String {
        let first = self.0.peek(true, Wanted::ANY).expect("there is mail");
        self.0.take(first);
        self.0.begin_run(1);
        let next = self.0.peek_in_run(first.slot).inspect(|&next| self.0.go_on(first.slot, next));
        self.0.finish(self.0.last_taken());
        [first].into_iter().chain(next).filter_map(|mail| char::from_u32(mail.tag)).collect()
    }

    /// Seals the ring, and says whether it has kept a mail.
    pub fn seal(&mut self) -> bool {
        self.0.seal();
        self.0.discard().is_some()
    }

    /// Whether the last look before a sleep finds mail.
    pub fn stays_awake(&mut self) -> bool {
        self.0.require_fences();
        self.0.peek(true, Wanted::ANY).is_some()
    }
}

/// The ring of a channel, with one slot: one function sends if there is room, and the other receives.
pub fn model_pipe() -> (impl FnMut(char) -> bool, impl FnMut() -> Option<char>) {
    let (mut producer, mut consumer) = spsc::ring(1).expect("it is small");
    let send = move |mut name| producer.refresh() == 0 && producer.exchange(&mut name);
    let receive = move || {
        let mut name = ' ';
        consumer.exchange(&mut name).then_some(name)
    };
    (send, receive)
}

/// The writing end of a feed's ring. Its values are bytes that nobody looks at.
pub struct ModelFeed(FeedWriter);

/// The other end.
pub struct ModelFeedReader(FeedReader);

impl ModelFeed {
    /// With room for two values.
    pub fn new() -> (Self, ModelFeedReader) {
        let (writer, mut reader) = feed_ring(2, 1).expect("it is small");
        reader.set_duty(Duty::Fence);
        (Self(writer), ModelFeedReader(reader))
    }

    /// Says whether the push stands.
    pub fn push(&mut self) -> bool {
        assert!(self.0.find_room() > 0);
        // SAFETY: there is room for a value, which is one byte and so never spills.
        unsafe { self.0.publish(1) };
        // Ordering: as in `RawFeed::do_duty`.
        fence(Ordering::SeqCst);
        self.0.pass_pause()
    }

    /// Whether it has to tell the reader of that push.
    pub fn must_announce(&self) -> bool {
        self.0.has_duty(Duty::Announce)
    }

    /// Says whether all its values will be read.
    pub fn close(&self) -> bool {
        self.0.close()
    }
}

impl ModelFeedReader {
    /// Stops at the values that have been pushed so far.
    pub fn pause(&mut self) {
        self.0.begin_pausing();
        self.0.end_pausing();
    }

    /// Goes on after that.
    pub fn resume(&mut self) {
        self.0.resume();
    }

    /// Leaves it to the writer to announce its pushes. One more look must follow.
    pub fn rest(&mut self) {
        self.0.set_duty(Duty::Announce);
        // Ordering: as in `ServedFeed::rest`.
        fence(Ordering::SeqCst);
    }

    /// Stops for good.
    pub fn seal(&mut self) {
        self.0.fix_end();
    }

    /// Takes a value, if there is one.
    pub fn take(&mut self) -> bool {
        if !self.0.has_values() {
            self.0.poll();
        }
        self.0.has_values().then(|| self.0.slice(1)).map(|slice| self.0.consume(slice)).is_some()
    }
}

/// The count that admits an inlet's pushes, with two places.
pub struct ModelLoad(Load);

impl Default for ModelLoad {
    fn default() -> Self {
        Self(Load::new(2, 1, 0))
    }
}

impl ModelLoad {
    /// Takes a place, if there is one.
    pub fn admit(&self) -> bool {
        self.0.admit(0).is_ok()
    }

    /// The task has given so many back, in all.
    pub fn set_returned(&self, places: u64) {
        self.0.set_returned(places * PLACE);
    }

    /// How many are taken.
    pub fn places(&self) -> u64 {
        self.0.fill().places()
    }
}
