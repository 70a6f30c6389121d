//! The other ways to a mailbox's owner, as in paths.cpp. Each case counts both sides.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::{
    Budget, Context, Handler, Mailbox, MailboxOptions, Payload, Sender, Timer,
};

use crate::counted;
use crate::mailbox::FILL;

type Value = [u64; 3];

fn value(number: u64) -> Value {
    [black_box(number), 2 * number, black_box(1)]
}

fn write(value: Value, bytes: &mut [u8]) {
    for (word, room) in value.into_iter().zip(bytes.chunks_exact_mut(8)) {
        room.copy_from_slice(&word.to_ne_bytes());
    }
}

fn value_in(bytes: &[u8]) -> Value {
    std::array::from_fn(|i| u64::from_ne_bytes(bytes[8 * i..][..8].try_into().unwrap()))
}

#[derive(Default)]
struct Sum {
    sum: u64,
    count: u64,
}

impl Sum {
    fn add(&mut self, [number, twice, one]: Value) {
        self.sum += twice - number;
        self.count += one;
    }

    /// Signals and timers carry nothing, so the owner numbers them.
    fn add_next(&mut self) {
        self.add(value(self.count));
    }
}

/// A mailbox, whose methods send the numbers below `operations` and check what arrives.
struct Trip {
    mailbox: Mailbox<Sum>,
    sum: Sum,
    /// A slice of a feed counts as one mail, so a longer step would go on to spin in the action.
    longest_step: u64,
}

impl Trip {
    fn new(options: &MailboxOptions) -> Result<(Self, Sender<Sum>)> {
        let mailbox = Mailbox::new(options)?;
        let sender = mailbox.sender();
        Ok((Self { mailbox, sum: Sum::default(), longest_step: u64::MAX }, sender))
    }

    fn run_until(&mut self, count: u64) {
        while let left @ 1.. = count - self.sum.count {
            _ = self.mailbox.step(&mut self.sum, Budget::count(left)).unwrap();
        }
    }

    /// Calls `round` with the first of each `batch` numbers, which it must send and run.
    fn in_batches(
        mut self,
        operations: u64,
        batch: u64,
        mut round: impl FnMut(&mut Self, u64),
    ) -> Result<Duration> {
        let time =
            counted(&mut || (0..operations / batch).for_each(|n| round(&mut self, n * batch)));
        assert_eq!((self.sum.sum, self.sum.count), (operations * (operations - 1) / 2, operations));
        Ok(time)
    }

    /// Traffic is steady only if the owner never goes to sleep, which an action prevents.
    fn steadily(self, operations: u64, mut put: impl FnMut(u64) -> bool) -> Result<Duration> {
        self.in_batches(operations, FILL, |Self { mailbox, sum, longest_step }, first| {
            assert!((first..first + FILL).all(&mut put));
            while let left @ 1.. = first + FILL - sum.count {
                _ = mailbox
                    .step_with(sum, Budget::count(left.min(*longest_step)), |_, _| ())
                    .unwrap();
            }
        })
    }
}

pub fn release(operations: u64) -> Result<Duration> {
    static RELEASED: AtomicU64 = AtomicU64::new(0);
    struct Owned(&'static AtomicU64);
    impl Drop for Owned {
        fn drop(&mut self) {
            self.0.store(self.0.load(Relaxed) + 1, Relaxed);
        }
    }
    let (trip, sender) = Trip::new(&MailboxOptions::default())?;
    let time = trip.steadily(operations, |n| {
        let (it, owned) = (value(n), Owned(&RELEASED));
        let mail = move |sum: &mut Sum, _: &mut Context<Sum>| {
            sum.add(it);
            drop(owned);
        };
        sender.post(mail).is_ok()
    });
    assert_eq!(RELEASED.load(Relaxed), operations);
    time
}

pub fn two_types(operations: u64) -> Result<Duration> {
    let backwards = |[a, b, c]: Value| [c, b, a];
    let (trip, sender) = Trip::new(&MailboxOptions::default())?;
    trip.steadily(operations, |n| {
        let it = value(n);
        if n % 2 == 0 {
            return sender.post(move |sum, _| sum.add(it)).is_ok();
        }
        let it = backwards(it);
        sender.post(move |sum, _| sum.add(backwards(it))).is_ok()
    })
}

pub fn eight_classes(operations: u64) -> Result<Duration> {
    let (trip, sender) = Trip::new(&MailboxOptions::default().capacities([1024; 8]))?;
    let lowest = sender.with_class(7)?;
    trip.steadily(operations, |n| {
        let it = value(n);
        lowest.post(move |sum, _| sum.add(it)).is_ok()
    })
}

pub fn reserve(operations: u64) -> Result<Duration> {
    struct Add;
    impl Handler<Sum> for Add {
        fn run(self, sum: &mut Sum, _: &mut Context<Sum>, payload: Payload<'_>) -> Result<()> {
            sum.add(value_in(payload.bytes));
            Ok(())
        }
    }
    let (trip, sender) = Trip::new(&MailboxOptions::default())?;
    trip.steadily(operations, |n| {
        let mut room = sender.reserve(size_of::<Value>(), Duration::MAX).unwrap();
        write(value(n), &mut room);
        room.commit(Add).is_ok()
    })
}

pub fn call(operations: u64) -> Result<Duration> {
    let (trip, sender) = Trip::new(&MailboxOptions::default())?;
    let mut replies = VecDeque::with_capacity(FILL as usize);
    trip.in_batches(operations, FILL, |trip, first| {
        for it in (first..first + FILL).map(value) {
            let question = move |sum: &mut Sum, _: &mut Context<Sum>| {
                sum.add(it);
                sum.count
            };
            replies.push_back(sender.ask(question, Duration::MAX).unwrap());
        }
        trip.run_until(first + FILL);
        for n in first..first + FILL {
            assert_eq!(replies.pop_front().unwrap().wait(Duration::MAX).unwrap(), n + 1);
        }
    })
}

pub fn signal(operations: u64) -> Result<Duration> {
    let (mut trip, _sender) = Trip::new(&MailboxOptions::default())?;
    let signal = trip.mailbox.enter(|cx| cx.try_signal(0, |sum, _| sum.add_next()))?;
    // Raises merge until the signal has run, so the action makes one between each two runs.
    let raise = |sum: &mut Sum, _: &mut Context<Sum>| {
        if sum.count < operations {
            signal.raise();
        }
    };
    trip.in_batches(operations, operations, |Trip { mailbox, sum, .. }, _| {
        while let left @ 1.. = operations - sum.count {
            _ = mailbox.step_with(sum, Budget::count(left), raise).unwrap();
        }
    })
}

pub fn schedule(operations: u64) -> Result<Duration> {
    let (trip, _sender) = Trip::new(&MailboxOptions::default())?;
    let at_once = |cx: &mut Context<Sum>| {
        cx.schedule(Timer::after(Duration::ZERO), |sum, _| sum.add_next()).map(drop)
    };
    trip.in_batches(operations, FILL, |trip, first| {
        trip.mailbox.enter(|cx| (0..FILL).try_for_each(|_| at_once(cx))).unwrap();
        trip.run_until(first + FILL);
    })
}

pub fn byte_feed(operations: u64) -> Result<Duration> {
    let (mut trip, sender) = Trip::new(&MailboxOptions::default())?;
    trip.longest_step = 1;
    let mut feed = sender
        .byte_feed(1 << 15, |sum, _, records| records.for_each(|it| sum.add(value_in(it))))?;
    trip.steadily(operations, |n| {
        let mut record = [0; size_of::<Value>()];
        write(value(n), &mut record);
        feed.push(black_box(&record[..])).is_ok()
    })
}
