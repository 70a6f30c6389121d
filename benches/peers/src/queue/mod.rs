//! One interface over corepost and its Rust rivals, so that all do the same work.

#[cfg(feature = "feeds")]
mod feed;
mod mailbox;
mod rivals;
mod rtrb;
mod waiting;

pub use self::rtrb::Rtrb;
#[cfg(feature = "feeds")]
pub use feed::CorepostFeed;
pub use mailbox::{Corepost, base_options, mail};
pub use rivals::{
    ArrayQueue, BoxedClosures, Crossbeam, Crossfire, CrossfireSpsc, Disruptor, DisruptorSpsc,
    SyncChannel,
};

use crate::rounds::Round;

/// The capacity of every queue, unless a case says otherwise.
pub const CAPACITY: usize = 1024;

/// The 24 bytes that each mail carries.
pub type Payload = [u64; 3];

/// The state that the consuming thread owns.
pub trait Consumer: 'static {
    /// Runs one mail, and says whether it was the last.
    fn accept(&mut self, payload: Payload) -> bool;

    /// The same for values that lie end to end.
    #[inline]
    fn accept_all(&mut self, payloads: &[Payload]) -> bool {
        payloads.iter().any(|&payload| self.accept(payload))
    }
}

/// How a consumer waits for mail.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// As the queue does when left alone. A queue that cannot block backs off, then yields.
    Default,
    /// The same, but a rival first pauses so many times when it has caught up.
    Pausing(u32),
    /// By polling, without ever leaving the core.
    Spin,
    /// By sleeping as soon as the queue's options allow.
    Sleep,
}

impl Wait {
    /// How to wait in a case that measures throughput.
    pub fn in_traffic(round: &Round) -> Self {
        if round.pauses > 0 { Self::Pausing(round.pauses) } else { Self::Default }
    }
}

/// A bounded queue with one consumer. If it allows many producers, its sender can be cloned.
pub trait Queue: 'static {
    const NAME: &str;
    type Sender<C: Consumer>: Send;
    type Receiver<C: Consumer>: Send;

    fn open<C: Consumer>(capacity: usize, wait: Wait) -> (Self::Sender<C>, Self::Receiver<C>);

    /// Sends one mail, waiting for room.
    fn send<C: Consumer>(sender: &mut Self::Sender<C>, payload: Payload);

    /// Runs mail until the consumer has had its last. `wait` is what `open` was given.
    fn serve<C: Consumer>(receiver: Self::Receiver<C>, wait: Wait, consumer: &mut C);
}

/// A queue that can claim room for many mails at once.
pub trait BatchQueue: Queue {
    /// Sends all the mails, waiting for room.
    fn send_batch<C: Consumer>(
        sender: &mut Self::Sender<C>,
        payloads: impl ExactSizeIterator<Item = Payload>,
    );
}

/// The most bytes in a record.
pub const LONGEST: usize = 256;

/// As [`Consumer`], for records of any length.
pub trait ByteConsumer: 'static {
    fn accept(&mut self, record: &[u8]) -> bool;
}

/// As [`Queue`], for records of any length from one producer, in a ring of so many bytes.
pub trait ByteQueue: 'static {
    type Sender<C: ByteConsumer>: Send;
    type Receiver<C: ByteConsumer>: Send;

    fn open<C: ByteConsumer>(bytes: usize) -> (Self::Sender<C>, Self::Receiver<C>);

    fn send<C: ByteConsumer>(sender: &mut Self::Sender<C>, record: &[u8]);

    fn serve<C: ByteConsumer>(receiver: Self::Receiver<C>, wait: Wait, consumer: &mut C);
}
