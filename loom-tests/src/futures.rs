//! The least of a runtime: one thread that sleeps until its future is woken.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use loom::sync::{Condvar, Mutex};

#[derive(Default)]
struct Bell {
    has_rung: Mutex<bool>,
    rung: Condvar,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *self.has_rung.lock().unwrap() = true;
        self.rung.notify_one();
    }
}

/// Runs `future` to its end. It is polled again only after a wake-up, so a lost one is a deadlock.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let (mut future, bell) = (pin!(future), Arc::new(Bell::default()));
    let waker = Waker::from(Arc::clone(&bell));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let mut has_rung = bell.has_rung.lock().unwrap();
        while !std::mem::take(&mut *has_rung) {
            has_rung = bell.rung.wait(has_rung).unwrap();
        }
    }
}

/// Polls `future` once, with a waker that does nothing.
pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// A waker that loom does not see, and so orders nothing.
#[derive(Default)]
pub struct Alarm(AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Alarm {
    /// Polls `future` once. Unless it is ready, this returns the waker that it was given.
    pub fn set_by<F: Future + Unpin>(future: &mut F) -> Option<Arc<Self>> {
        let alarm = Arc::new(Self::default());
        let waker = Waker::from(Arc::clone(&alarm));
        Pin::new(future).poll(&mut Context::from_waker(&waker)).is_pending().then_some(alarm)
    }

    /// Whether the future has been woken.
    pub fn has_rung(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
