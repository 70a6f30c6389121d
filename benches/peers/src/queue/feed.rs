//! corepost's feeds, through their public interface.

use std::time::Duration;

use corepost::mailbox::{ByteFeed, Context, Feed, Mailbox, MailboxOptions, Records, Unowned};

use super::{BatchQueue, ByteConsumer, ByteQueue, Consumer, Payload, Queue, Wait};

pub struct CorepostFeed;

fn mailbox<C: 'static>() -> Mailbox<C> {
    Mailbox::new(&MailboxOptions::default()).expect("the options are valid")
}

impl Queue for CorepostFeed {
    const NAME: &str = "corepost";
    type Sender<C: Consumer> = Feed<Payload>;
    type Receiver<C: Consumer> = Unowned<C>;

    fn open<C: Consumer>(capacity: usize, _: Wait) -> (Feed<Payload>, Unowned<C>) {
        let mailbox = mailbox();
        let handler = |consumer: &mut C, context: &mut Context<C>, payloads: &[Payload]| {
            if consumer.accept_all(payloads) {
                context.finish();
            }
        };
        (mailbox.sender().feed(capacity, handler).expect("it is open"), mailbox.disown())
    }

    #[inline]
    fn send<C: Consumer>(feed: &mut Feed<Payload>, payload: Payload) {
        assert!(feed.push(payload).is_ok(), "the consumer has gone");
    }

    fn serve<C: Consumer>(mailbox: Unowned<C>, _: Wait, consumer: &mut C) {
        mailbox.adopt().run(consumer).expect("no handler fails");
    }
}

impl BatchQueue for CorepostFeed {
    /// Fills the ring in place, as the rivals do.
    #[inline]
    fn send_batch<C: Consumer>(
        feed: &mut Feed<Payload>,
        payloads: impl ExactSizeIterator<Item = Payload>,
    ) {
        let count = payloads.len();
        let mut room = feed.reserve(count, Duration::MAX).expect("the consumer is there");
        room.iter_mut().zip(payloads).for_each(|(place, payload)| *place = payload);
        room.commit(count).expect("the consumer is there");
    }
}

impl ByteQueue for CorepostFeed {
    type Sender<C: ByteConsumer> = ByteFeed;
    type Receiver<C: ByteConsumer> = Unowned<C>;

    fn open<C: ByteConsumer>(bytes: usize) -> (ByteFeed, Unowned<C>) {
        let mailbox = mailbox();
        let handler = |consumer: &mut C, context: &mut Context<C>, mut records: Records<'_>| {
            if records.any(|record| consumer.accept(record)) {
                context.finish();
            }
        };
        (mailbox.sender().byte_feed(bytes, handler).expect("it is open"), mailbox.disown())
    }

    #[inline]
    fn send<C: ByteConsumer>(feed: &mut ByteFeed, record: &[u8]) {
        assert!(feed.push(record).is_ok(), "the consumer has gone");
    }

    fn serve<C: ByteConsumer>(mailbox: Unowned<C>, _: Wait, consumer: &mut C) {
        mailbox.adopt().run(consumer).expect("no handler fails");
    }
}
