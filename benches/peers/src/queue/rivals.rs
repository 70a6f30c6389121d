//! The Rust rivals.

use std::convert::identity;
use std::sync::{Arc, mpsc};

use disruptor::{
    BusySpin, EventPoller, MultiProducer, MultiProducerBarrier, Producer, SingleConsumerBarrier,
    SingleProducer, SingleProducerBarrier,
};

use super::waiting::{retry, serve_batches, serve_each};
use super::{BatchQueue, Consumer, Payload, Queue, Wait};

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
                let take = || receiver.recv().expect("the producers have gone");
                serve_each(wait, || receiver.try_recv().ok(), take, |mail| $run(consumer, mail));
            }
        }
    };
    ($queue:ident, $name:literal, $open:path, $sender:ty, $receiver:ty) => {
        channel!($queue, $name, $open, $sender, $receiver, identity, C::accept);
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

channel!(
    CrossfireSpsc,
    "crossfire-spsc",
    crossfire::spsc::bounded_blocking,
    crossfire::Tx<crossfire::spsc::Array<Payload>>,
    crossfire::Rx<crossfire::spsc::Array<Payload>>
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
        let pop = || queue.pop();
        serve_each(wait, pop, || retry(wait, pop), |payload| consumer.accept(payload));
    }
}

/// Implements [`BatchQueue`] for a Disruptor, read through its poller so that the harness owns the
/// thread.
macro_rules! disruptor {
    ($queue:ident, $name:literal, $build:path, $producer:ident, $barrier:ty) => {
        pub struct $queue;

        impl Queue for $queue {
            const NAME: &str = $name;
            type Sender<C: Consumer> = $producer<Payload, SingleConsumerBarrier>;
            type Receiver<C: Consumer> = EventPoller<Payload, $barrier>;

            fn open<C: Consumer>(capacity: usize, _: Wait) -> (Self::Sender<C>, Self::Receiver<C>) {
                let builder = $build(capacity, Payload::default, BusySpin);
                let (poller, builder) = builder.new_event_poller();
                (builder.build(), poller)
            }

            #[inline]
            fn send<C: Consumer>(producer: &mut Self::Sender<C>, payload: Payload) {
                retry(Wait::Default, || producer.try_publish(|slot| *slot = payload).ok());
            }

            fn serve<C: Consumer>(mut poller: Self::Receiver<C>, wait: Wait, consumer: &mut C) {
                serve_batches(wait, || {
                    let mut events = &mut poller.poll().ok()?;
                    Some((events.len(), events.any(|payload| consumer.accept(*payload))))
                });
            }
        }

        impl BatchQueue for $queue {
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
    };
}

disruptor!(
    Disruptor,
    "disruptor",
    disruptor::build_multi_producer,
    MultiProducer,
    MultiProducerBarrier
);

disruptor!(
    DisruptorSpsc,
    "disruptor-spsc",
    disruptor::build_single_producer,
    SingleProducer,
    SingleProducerBarrier
);
