//! The Rust rivals.

use std::hint::spin_loop;
use std::sync::{Arc, mpsc};

use crossbeam_utils::Backoff;
use disruptor::{
    BusySpin, EventPoller, MultiProducer, MultiProducerBarrier, Producer, SingleConsumerBarrier,
};

use super::{BatchQueue, Consumer, Payload, Queue, Wait};

/// Repeats an attempt on a queue that cannot block, as crossbeam advises unless told to spin.
#[inline]
fn retry<T>(wait: Wait, mut attempt: impl FnMut() -> Option<T>) -> T {
    let backoff = Backoff::new();
    loop {
        match attempt() {
            Some(value) => return value,
            None if wait == Wait::Spin => spin_loop(),
            None => backoff.snooze(),
        }
    }
}

/// Implements [`Queue`] for a channel with `send`, `recv` and `try_recv`.
macro_rules! channel {
    ($queue:ident, $name:literal, $open:path, $sender:ty, $receiver:ty, $wrap:expr, $run:expr) => {
        pub struct $queue;

        impl Queue for $queue {
            const NAME: &str = $name;
            type Sender<C: Consumer> = $sender;
            type Receiver<C: Consumer> = $receiver;

            fn open<C: Consumer>(capacity: usize, _: Wait) -> ($sender, $receiver) {
                $open(capacity)
            }

            #[inline]
            fn send<C: Consumer>(sender: &mut $sender, payload: Payload) {
                assert!(sender.send($wrap(payload)).is_ok(), "the consumer has gone");
            }

            fn serve<C: Consumer>(receiver: $receiver, wait: Wait, consumer: &mut C) {
                if wait == Wait::Spin {
                    while !$run(consumer, retry(wait, || receiver.try_recv().ok())) {}
                } else {
                    while !$run(consumer, receiver.recv().expect("the producers have gone")) {}
                }
            }
        }
    };
    ($queue:ident, $name:literal, $open:path, $sender:ty, $receiver:ty) => {
        channel!($queue, $name, $open, $sender, $receiver, std::convert::identity, C::accept);
    };
}

channel!(
    Crossbeam,
    "crossbeam-channel",
    crossbeam_channel::bounded,
    crossbeam_channel::Sender<Payload>,
    crossbeam_channel::Receiver<Payload>
);

channel!(
    SyncChannel,
    "sync_channel",
    mpsc::sync_channel,
    mpsc::SyncSender<Payload>,
    mpsc::Receiver<Payload>
);

channel!(
    Crossfire,
    "crossfire",
    crossfire::mpsc::bounded_blocking,
    crossfire::MTx<crossfire::mpsc::Array<Payload>>,
    crossfire::Rx<crossfire::mpsc::Array<Payload>>
);

type Closure<C> = Box<dyn FnOnce(&mut C) -> bool + Send>;

channel!(
    BoxedClosures,
    "boxed-closures",
    crossbeam_channel::bounded,
    crossbeam_channel::Sender<Closure<C>>,
    crossbeam_channel::Receiver<Closure<C>>,
    |payload| -> Closure<C> { Box::new(move |consumer| consumer.accept(payload)) },
    |consumer, closure: Closure<C>| closure(consumer)
);

pub struct ArrayQueue;

impl Queue for ArrayQueue {
    const NAME: &str = "ArrayQueue";
    type Sender<C: Consumer> = Arc<crossbeam_queue::ArrayQueue<Payload>>;
    type Receiver<C: Consumer> = Self::Sender<C>;

    fn open<C: Consumer>(capacity: usize, _: Wait) -> (Self::Sender<C>, Self::Receiver<C>) {
        let queue = Arc::new(crossbeam_queue::ArrayQueue::new(capacity));
        (queue.clone(), queue)
    }

    #[inline]
    fn send<C: Consumer>(queue: &mut Self::Sender<C>, payload: Payload) {
        retry(Wait::Default, || queue.push(payload).ok());
    }

    fn serve<C: Consumer>(queue: Self::Receiver<C>, wait: Wait, consumer: &mut C) {
        while !consumer.accept(retry(wait, || queue.pop())) {}
    }
}

/// The multi-producer Disruptor, read through its poller so that the harness owns the thread.
pub struct Disruptor;

impl Queue for Disruptor {
    const NAME: &str = "disruptor";
    type Sender<C: Consumer> = MultiProducer<Payload, SingleConsumerBarrier>;
    type Receiver<C: Consumer> = EventPoller<Payload, MultiProducerBarrier>;

    fn open<C: Consumer>(capacity: usize, _: Wait) -> (Self::Sender<C>, Self::Receiver<C>) {
        let builder = disruptor::build_multi_producer(capacity, Payload::default, BusySpin);
        let (poller, builder) = builder.new_event_poller();
        (builder.build(), poller)
    }

    #[inline]
    fn send<C: Consumer>(producer: &mut Self::Sender<C>, payload: Payload) {
        retry(Wait::Default, || producer.try_publish(|slot| *slot = payload).ok());
    }

    fn serve<C: Consumer>(mut poller: Self::Receiver<C>, wait: Wait, consumer: &mut C) {
        let mut run_batch =
            || Some((&mut poller.poll().ok()?).any(|payload| consumer.accept(*payload)));
        while !retry(wait, &mut run_batch) {}
    }
}

impl BatchQueue for Disruptor {
    #[inline]
    fn send_batch<C: Consumer>(
        producer: &mut Self::Sender<C>,
        mut payloads: impl ExactSizeIterator<Item = Payload>,
    ) {
        retry(Wait::Default, || {
            let published = producer.try_batch_publish(payloads.len(), |slots| {
                slots.zip(&mut payloads).for_each(|(slot, payload)| *slot = payload);
            });
            published.ok()
        });
    }
}
