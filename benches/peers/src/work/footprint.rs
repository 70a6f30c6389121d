//! Resident memory: what a unit of capacity costs, and whether it grows with use.

use anyhow::Result;

use super::throughput::{Tally, last, payload};
use crate::cores::Cores;
use crate::queue::{Consumer, Corepost, Payload, Queue, Wait};

/// Memory is read after this many mails, and after ten times as many.
pub const MAILS: u64 = 1_000_000;

fn resident() -> usize {
    memory_stats::memory_stats().expect("the system reports resident memory").physical_mem
}

struct Readings {
    tally: Tally,
    resident: Vec<usize>,
}

impl Consumer for Readings {
    fn accept(&mut self, payload: Payload) -> bool {
        if payload[0] == MAILS || payload[0] == 10 * MAILS {
            self.resident.push(resident());
        }
        self.tally.accept(payload)
    }
}

/// The process's resident bytes after [`MAILS`] mails and after ten times as many.
pub fn in_use(cores: &Cores, capacity: usize) -> Result<[usize; 2]> {
    let (mut sender, receiver) = Corepost::open::<Readings>(capacity, Wait::Default);
    let mut readings = Readings { tally: Tally::new(1), resident: Vec::with_capacity(2) };
    // The producer's thread outlives the second reading, as it cannot get this far ahead.
    let mails = 10 * MAILS + 2 * capacity as u64;
    cores.pair(
        || Corepost::serve(receiver, Wait::Default, &mut readings),
        || {
            (0..mails)
                .map(payload)
                .chain([last(mails)])
                .for_each(|p| Corepost::send(&mut sender, p))
        },
    );
    readings.tally.check([mails])?;
    Ok([readings.resident[0], readings.resident[1]])
}

/// Resident bytes for each unit of capacity, read from a mailbox so large that it is all new
/// pages and its fixed part is lost in the rounding.
pub fn per_unit_of_capacity() -> f64 {
    const CAPACITY: usize = 1 << 20;
    let before = resident();
    let _mailbox = Corepost::open::<Tally>(CAPACITY, Wait::Default);
    (resident() - before) as f64 / CAPACITY as f64
}
