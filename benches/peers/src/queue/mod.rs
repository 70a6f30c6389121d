//! One interface over corepost and its Rust rivals, so that all do the same work.

mod mailbox;
mod rivals;

pub use mailbox::{CLASSES, Corepost, mail};
pub use rivals::{ArrayQueue, BoxedClosures, Crossbeam, Crossfire, Disruptor, SyncChannel};

/// The capacity of every queue, unless a case says otherwise.
pub const CAPACITY: usize = 1024;

/// The 24 bytes that each mail carries.
pub type Payload = [u64; 3];

/// The state that the consuming thread owns.
pub trait Consumer: 'static {
    /// Runs one mail, and says whether it was the last.
    fn accept(&mut self, payload: Payload) -> bool;
}

/// How a consumer waits for mail.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// As the queue does when left alone. A queue that cannot block backs off, then yields.
    Default,
    /// By polling, without ever leaving the core.
    Spin,
    /// By sleeping as soon as the queue's options allow.
    Sleep,
}

/// A bounded queue with many producers and one consumer.
pub trait Queue: 'static {
    const NAME: &str;
    type Sender<C: Consumer>: Clone + Send;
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
