//! corepost, through its public interface.

use std::time::Duration;

use corepost::mailbox::{Context, Idle, Mailbox, MailboxOptions, Sender, Unowned};

use super::{BatchQueue, CAPACITY, Consumer, Payload, Queue, Wait};

pub struct Corepost;

/// The defaults, but with sampling on if the environment has `SAMPLE_EVERY` and corepost has metrics.
pub fn base_options() -> MailboxOptions {
    #[cfg(feature = "metrics")]
    if let Ok(every) = std::env::var("SAMPLE_EVERY") {
        return MailboxOptions::default()
            .sample_every(every.parse().expect("SAMPLE_EVERY is a number"));
    }
    MailboxOptions::default()
}

#[inline]
pub fn mail<C: Consumer>(payload: Payload) -> impl FnOnce(&mut C, &mut Context<C>) + Send {
    move |consumer, context| {
        if consumer.accept(payload) {
            context.finish();
        }
    }
}

impl Queue for Corepost {
    const NAME: &str = "corepost";
    type Sender<C: Consumer> = Sender<C>;
    type Receiver<C: Consumer> = Unowned<C>;

    fn open<C: Consumer>(capacity: usize, wait: Wait) -> (Sender<C>, Unowned<C>) {
        let idle = match wait {
            Wait::Default | Wait::Pausing(_) => Idle::default(),
            Wait::Spin => Idle::Spin,
            Wait::Sleep => Idle::Sleep,
        };
        // Three classes, as by default. Only `urgent` posts to any but the middle one.
        let options = base_options().capacities([CAPACITY, capacity, CAPACITY]).idle(idle);
        // Owning it once touches its memory, as the rivals do, before any clock starts.
        let mailbox = Mailbox::new(&options).expect("the options are valid").disown();
        (mailbox.sender(), mailbox)
    }

    #[inline]
    fn send<C: Consumer>(sender: &mut Sender<C>, payload: Payload) {
        assert!(sender.post(mail(payload)).is_ok(), "the consumer has gone");
    }

    fn serve<C: Consumer>(mailbox: Unowned<C>, _: Wait, consumer: &mut C) {
        mailbox.adopt().run(consumer).expect("no mail fails");
    }
}

impl BatchQueue for Corepost {
    #[inline]
    fn send_batch<C: Consumer>(
        sender: &mut Sender<C>,
        payloads: impl ExactSizeIterator<Item = Payload>,
    ) {
        let posted = sender.post_batch(payloads.map(mail), Duration::MAX);
        assert!(posted.is_ok(), "the consumer has gone");
    }
}
