//! From post until the mail has run.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use corepost::mailbox::{Budget, Context, Idle, Mailbox, MailboxOptions, Sender, Unowned};
use criterion::{Criterion, Throughput};

/// Mails in one iteration of a throughput benchmark.
const MAILS: u32 = 64;

/// A mail with 24 bytes of payload that adds 1 to the state.
fn count() -> impl FnOnce(&mut u64, &mut Context<u64>) + Send {
    let payload = black_box([1_u64, 0, 0]);
    move |sum, _| *sum += payload.iter().sum::<u64>()
}

/// Gives `post` a mailbox that another thread runs, and returns the state at the end.
fn with_consumer(idle: Idle, post: impl FnOnce(&Sender<u64>)) -> u64 {
    let mailbox = Unowned::<u64>::new(&MailboxOptions::default().idle(idle)).unwrap();
    let sender = mailbox.sender();
    let consumer = thread::spawn(move || {
        let mut sum = 0;
        mailbox.adopt().run(&mut sum).map(|_| sum).unwrap()
    });
    post(&sender);
    sender.control().quiesce();
    consumer.join().unwrap()
}

/// One mail at a time. On another thread, the time includes seeing that the mail has run.
pub fn latency(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("post-to-run");
    group.bench_function("same-thread", |bencher| {
        let mut mailbox = Mailbox::<u64>::new(&MailboxOptions::default()).unwrap();
        let (sender, mut sum) = (mailbox.sender(), 0);
        bencher.iter(|| {
            sender.try_post(count()).unwrap();
            mailbox.step(&mut sum, Budget::count(1)).unwrap()
        });
    });
    for (name, idle) in [("spinning", Idle::Spin), ("sleeping", Idle::Sleep)] {
        group.bench_function(name, |bencher| {
            // Ordering: the word carries nothing but its own value.
            static RUN: AtomicU64 = AtomicU64::new(0);
            with_consumer(idle, |sender| {
                bencher.iter(|| {
                    let next = RUN.load(Ordering::Relaxed) + 1;
                    sender.post(move |_, _| RUN.store(next, Ordering::Relaxed)).unwrap();
                    while RUN.load(Ordering::Relaxed) != next {
                        spin_loop();
                    }
                });
            });
        });
    }
}

/// One producer that posts without pause.
pub fn throughput(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("throughput");
    group.throughput(Throughput::Elements(MAILS.into()));
    group.bench_function("single", |bencher| {
        bencher.iter_custom(flood(|sender| (0..MAILS).for_each(|_| sender.post(count()).unwrap())));
    });
    group.bench_function("batch", |bencher| {
        let mails = || (0..MAILS).map(|_| count());
        bencher.iter_custom(flood(|sender| sender.post_batch(mails(), Duration::MAX).unwrap()));
    });
}

/// Times so many calls of `post`, each of which posts [`MAILS`] mails, until all have run.
fn flood(post: impl Fn(&Sender<u64>)) -> impl Fn(u64) -> Duration {
    move |iterations| {
        let mut time = Duration::ZERO;
        let run = with_consumer(Idle::default(), |sender| {
            let start = Instant::now();
            (0..iterations).for_each(|_| post(sender));
            sender.flush(Duration::MAX).unwrap();
            time = start.elapsed();
        });
        assert_eq!(run, iterations * u64::from(MAILS));
        time
    }
}
