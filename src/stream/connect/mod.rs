//! The ways in from an outside system and out to one: partitioned sources and exactly-once sinks.

mod committer;
mod dealing;
mod newcomers;
mod partitions;
mod turns;
mod two_phase;
mod write_ahead;

pub use committer::{Committer, Form};
pub use partitions::Partitions;
pub use two_phase::{Transactions, TwoPhaseSink};
pub use write_ahead::{Delivery, Log, Recipient};

use crate::Result;
use crate::stream::checkpoint::Snapshot;
use crate::stream::codec::mismatched;

/// Refuses what another kind of operator has saved under this one's name. To start afresh in its place
/// would repeat records or lose them.
fn check_only_list(saved: &Snapshot, list: &str) -> Result<()> {
    let has_more = !saved.state.is_empty() || !saved.key_groups.is_empty();
    match has_more || saved.position.is_some() || saved.lists.keys().any(|name| name != list) {
        true => Err(mismatched("another kind of operator has saved state under this name")),
        false => Ok(()),
    }
}
