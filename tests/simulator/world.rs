//! All that lies outside a job and outlives it: the time, the service, and what the sink shows.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use corepost::mailbox::Clock;
use corepost::stream::Completer;
use fastrand::Rng;

use crate::plan::Row;
use crate::reference::answers;

pub struct World(Mutex<Outside>);

pub struct Outside {
    pub random: Rng,
    now: Duration,
    /// It moves only between steps, so that an operator can tell what its state's time is.
    calendar: Duration,
    /// One reading of the clock in this many finds that a millisecond has passed, which ends a slice.
    pub readings_per_leap: u32,
    /// Those in flight, oldest first.
    pub requests: Vec<Request>,
    pub rows: Vec<Row>,
}

pub struct Request {
    /// Which copy of which async stage has made it, and how many it had made before.
    pub origin: (u64, usize),
    pub row: Row,
    pub completer: Completer<Row>,
}

impl World {
    pub fn new(mut random: Rng) -> Arc<Self> {
        let readings_per_leap = [1, 4, 30, u32::MAX][random.usize(..4)];
        let (now, calendar) = (Duration::ZERO, Duration::from_secs(1000));
        let (requests, rows) = (Vec::new(), Vec::new());
        Arc::new(Self(Mutex::new(Outside {
            random,
            now,
            calendar,
            readings_per_leap,
            requests,
            rows,
        })))
    }

    pub fn get(&self) -> MutexGuard<'_, Outside> {
        self.0.lock().unwrap()
    }
}

impl Outside {
    pub fn pass(&mut self, milliseconds: u64) {
        self.now += Duration::from_millis(milliseconds);
        self.calendar += Duration::from_millis(milliseconds);
    }

    /// The machine sleeps, which only the calendar sees.
    pub fn sleep(&mut self, milliseconds: u64) {
        self.calendar += Duration::from_millis(milliseconds);
    }
}

impl Request {
    pub fn complete(mut self) {
        answers(self.row).for_each(|row| self.completer.push(row).unwrap());
        self.completer.finish();
    }
}

impl Clock for World {
    fn now(&self) -> Duration {
        let outside = &mut *self.get();
        if outside.random.u32(..outside.readings_per_leap) == 0 {
            outside.now += Duration::from_millis(1);
        }
        outside.now
    }

    fn calendar(&self) -> Option<Duration> {
        Some(self.get().calendar)
    }
}
