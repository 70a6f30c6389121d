//! Watermark alignment: keeps each source of a job from running far ahead of the slowest.

use std::time::Duration;

use crate::mailbox::Signal;
use crate::sync::{self, Arc, Mutex};

/// What the sources know of one of them.
struct Standing {
    /// `None` while it is idle and once it has ended, when it holds nobody back.
    watermark: Option<i64>,
    /// While it is too far ahead, what to raise when it is no longer.
    waiting: Option<Signal>,
}

/// One source's place among all.
pub struct Drift {
    all: Arc<Mutex<Vec<Standing>>>,
    index: usize,
    max: i64,
}

impl Drift {
    /// A place for each of so many sources, none of which has a watermark yet.
    pub fn among(sources: usize, max: Duration) -> impl Iterator<Item = Self> {
        let entries = (0..sources).map(|_| Standing { watermark: Some(i64::MIN), waiting: None });
        let all = Arc::new(Mutex::new(entries.collect()));
        let max = max.as_millis().try_into().unwrap_or(i64::MAX);
        (0..sources).map(move |index| Self { all: all.clone(), index, max })
    }

    /// Tells the others of this source's watermark, and returns whether it is too far ahead. If so,
    /// `caught_up` is raised when that ends. The slowest is never ahead, so some source can go on.
    pub fn report(&self, watermark: Option<i64>, caught_up: &Signal) -> bool {
        let mut all = sync::lock(&self.all);
        all[self.index] = Standing { watermark, waiting: None };
        let lowest = all.iter().filter_map(|entry| entry.watermark).min();
        let allowed = lowest.map(|lowest| lowest.saturating_add(self.max));
        for entry in all.iter_mut().filter(|entry| entry.watermark <= allowed) {
            entry.waiting.take().inspect(|signal| signal.raise());
        }
        let is_ahead = watermark > allowed;
        all[self.index].waiting = is_ahead.then(|| caught_up.clone());
        is_ahead
    }
}
