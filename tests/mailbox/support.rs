//! A mailbox whose state is a log of the mails that ran.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::*;
use corepost::task::{MailboxTask, Task, TaskOptions};

pub type Log = Vec<u32>;

pub const NOW: Duration = Duration::ZERO;
pub const FOREVER: Duration = Duration::MAX;

pub fn options(capacities: &[usize]) -> MailboxOptions {
    MailboxOptions::default().capacities(capacities.iter().copied())
}

pub fn mailbox(capacities: &[usize]) -> Mailbox<Log> {
    Mailbox::new(&options(capacities)).unwrap()
}

pub fn sender(cx: &Context<Log>, class: usize) -> Sender<Log> {
    cx.sender().with_class(class).unwrap()
}

/// A closure that logs `id`.
pub fn note(id: u32) -> impl FnMut(&mut Log, &mut Context<Log>) + Send + 'static {
    move |log, _| log.push(id)
}

/// A handler that logs its number and then each payload byte.
#[derive(Clone, Debug, PartialEq)]
pub struct Note(pub u32);

impl Handler<Log> for Note {
    fn run(self, log: &mut Log, _: &mut Context<Log>, payload: Payload<'_>) -> Result<()> {
        assert!(payload.bytes.as_ptr().addr().is_multiple_of(16));
        log.push(self.0);
        log.extend(payload.bytes.iter().map(|&byte| u32::from(byte)));
        Ok(())
    }
}

/// Steps until nothing is waiting, and returns what ran.
pub fn run_waiting(mailbox: &mut Mailbox<Log>) -> Log {
    let mut log = Log::new();
    assert_ne!(mailbox.step(&mut log, Budget::UNLIMITED).unwrap(), Step::More);
    log
}

/// Hands the mailbox to a task, with an empty log.
pub fn serve(name: &str, mailbox: Mailbox<Log>) -> Task {
    Task::spawn(TaskOptions::named(name), MailboxTask::new(mailbox.disown(), Log::new())).unwrap()
}

pub fn stop(task: &Task) {
    task.stop();
    task.join(FOREVER).unwrap();
}

pub fn boom() {
    std::panic::resume_unwind(Box::new("boom"));
}

/// Counts how many of its tokens have been dropped.
#[derive(Clone, Default)]
pub struct Drops(Arc<AtomicUsize>);

pub struct Token(Drops);

impl Drops {
    pub fn token(&self) -> Token {
        Token(self.clone())
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, SeqCst);
    }
}

/// A clock in whole seconds that moves only when told to.
#[derive(Default)]
pub struct ManualClock(AtomicU64);

impl ManualClock {
    pub fn set(&self, seconds: u64) {
        self.0.store(seconds, SeqCst);
    }

    /// A mailbox that goes by a new manual clock.
    pub fn drive(mut options: MailboxOptions) -> (Arc<Self>, Mailbox<Log>) {
        let clock = Arc::new(Self::default());
        options.clock = Some(clock.clone());
        (clock, Mailbox::new(&options).unwrap())
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        seconds(self.0.load(SeqCst))
    }
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Counts its wake-ups, and unparks the thread that made it.
pub struct Wakes(AtomicUsize, Thread);

impl Wakes {
    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
        self.1.unpark();
    }
}

/// A future that the test polls by hand.
pub struct Polled<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    pub wakes: Arc<Wakes>,
}

impl<'a, T> Polled<'a, T> {
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        Self { future: Box::pin(future), wakes: Arc::new(Wakes(0.into(), thread::current())) }
    }

    /// A future that has been polled once, and has to wait.
    #[track_caller]
    pub fn waiting(future: impl Future<Output = T> + 'a) -> Self {
        let mut polled = Self::new(future);
        assert!(polled.poll().is_pending());
        polled
    }

    pub fn poll(&mut self) -> Poll<T> {
        let waker = Waker::from(self.wakes.clone());
        self.future.as_mut().poll(&mut task::Context::from_waker(&waker))
    }

    /// The output of a future that must have been woken, and must be ready.
    #[track_caller]
    pub fn output(mut self) -> T {
        assert!(self.wakes.count() > 0, "it was not woken");
        let Poll::Ready(output) = self.poll() else { panic!("it is not ready") };
        output
    }

    /// Drops the future, and returns what was its waker.
    pub fn abandon(self) -> Arc<Wakes> {
        self.wakes
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut polled = Polled::new(future);
    loop {
        match polled.poll() {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
