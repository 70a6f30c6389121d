//! What other threads can ask of a stream task, and read from it.

use std::time::Duration;

use crate::mailbox::Control;
use crate::metrics::Level;
use crate::os::Stopwatch;
use crate::sync::{Arc, AtomicU8, Ordering};

/// A request that needs no room in the mailbox. Requests of one kind coalesce.
#[derive(Clone, Copy)]
pub(crate) enum Request {
    ResumeSource = 1,
    Stop = 2,
    /// The coordinator's status has changed.
    Checkpoints = 4,
}

impl Request {
    pub fn is_in(self, requests: u8) -> bool {
        requests & self as u8 != 0
    }
}

/// What a stream task has done so far. It brings the counts up to date between runs of records.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Counters {
    /// The records that its source emitted, or that it took from its inlet or channels.
    pub records_in: u64,
    /// The records that it gave to its outputs, each counted once.
    pub records_out: u64,
    /// How long a full output has held it up.
    pub back_pressured: Duration,
}

/// Steers and watches a stream task from any thread. Nothing here needs room or waits.
#[derive(Clone)]
pub struct TaskHandle(Arc<Shared>);

struct Shared {
    control: Control,
    requests: AtomicU8,
    // Ordering: each of these has one writer and orders nothing.
    records_in: Level,
    records_out: Level,
    back_pressure: std::sync::Arc<Stopwatch>,
}

impl TaskHandle {
    pub(crate) fn new(control: Control) -> Self {
        let (records_in, records_out) = Default::default();
        let (requests, back_pressure) = (AtomicU8::new(0), Stopwatch::default().into());
        Self(Arc::new(Shared { control, requests, records_in, records_out, back_pressure }))
    }

    /// The control of its mailbox, for its counters and to close it.
    pub fn control(&self) -> &Control {
        &self.0.control
    }

    /// Ends its source's pause. If this races with the source pausing, it counts.
    pub fn resume(&self) {
        self.request(Request::ResumeSource);
    }

    /// Ends its input in good order: a source is not pulled again, and an inlet refuses pushes.
    /// A task that reads from other tasks ignores this, and ends when they do.
    pub fn stop(&self) {
        self.request(Request::Stop);
    }

    /// Its counters.
    pub fn counters(&self) -> Counters {
        Counters {
            records_in: self.0.records_in.get(),
            records_out: self.0.records_out.get(),
            back_pressured: self.0.back_pressure.read().0,
        }
    }

    pub(crate) fn request(&self, request: Request) {
        // Ordering: pairs with `take_requests`, so the task sees what the request is about.
        self.0.requests.fetch_or(request as u8, Ordering::Release);
        self.0.control.resume();
    }

    pub(crate) fn take_requests(&self) -> u8 {
        // Ordering: a request that this misses is followed by a resume, which makes it visible.
        match self.0.requests.load(Ordering::Relaxed) {
            0 => 0,
            // Ordering: pairs with `request`.
            _ => self.0.requests.swap(0, Ordering::Acquire),
        }
    }

    pub(crate) fn set_records(&self, records_in: u64, records_out: u64) {
        self.0.records_in.set(records_in);
        self.0.records_out.set(records_out);
    }

    pub(crate) fn back_pressure(&self) -> &std::sync::Arc<Stopwatch> {
        &self.0.back_pressure
    }
}
