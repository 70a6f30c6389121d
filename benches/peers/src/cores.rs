//! Which thread runs where.

use anyhow::{Context, Result, ensure};
use core_affinity::CoreId;

/// One core for the consumer, and the cores that producers share in turn.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Cores {
    pub consumer: usize,
    pub producers: Vec<usize>,
}

impl Cores {
    /// Every core that this process may use.
    pub fn available() -> Result<Self> {
        let ids = core_affinity::get_core_ids().context("cannot list the cores")?;
        ensure!(ids.len() >= 2, "the comparison needs two cores, and has {}", ids.len());
        Ok(Self { consumer: ids[0].id, producers: ids[1..].iter().map(|core| core.id).collect() })
    }

    /// Everything on the consumer's core.
    pub fn only_one(&self) -> Self {
        Self { consumer: self.consumer, producers: vec![self.consumer] }
    }

    pub fn producer(&self, index: usize) -> usize {
        self.producers[index % self.producers.len()]
    }

    /// Runs the two sides at once, each on its core.
    pub fn pair<C: Send, P: Send>(
        &self,
        consumer: impl FnOnce() -> C + Send,
        producer: impl FnOnce() -> P + Send,
    ) -> (C, P) {
        std::thread::scope(|scope| {
            let consumer = scope.spawn(|| on(self.consumer, consumer));
            let produced = run_on(self.producer(0), producer);
            (consumer.join().expect("the consumer panicked"), produced)
        })
    }
}

/// Pins this thread for good, then does the work.
pub fn on<T>(core: usize, work: impl FnOnce() -> T) -> T {
    assert!(core_affinity::set_for_current(CoreId { id: core }), "cannot pin to core {core}");
    work()
}

/// Does the work on a new pinned thread, and waits for it.
pub fn run_on<T: Send>(core: usize, work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| on(core, work)).join().expect("a thread panicked"))
}
