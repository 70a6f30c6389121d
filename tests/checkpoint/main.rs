//! The checkpoint's bytes, and how it is shared out at a restore.

mod every_state;
mod format;
mod released;
mod rescale;
mod streaming;
mod watermarks;

use corepost::stream::checkpoint::{Checkpoint, Snapshot};
use corepost::{ErrorKind, Result};

/// The cause of a refusal.
fn cause<T: std::fmt::Debug>(result: Result<T>) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadCheckpoint, "{error}");
    error.cause().unwrap().to_string()
}

fn snapshot(fill: impl FnOnce(&mut Snapshot)) -> Snapshot {
    let mut snapshot = Snapshot::default();
    fill(&mut snapshot);
    snapshot
}

fn checkpoint<const N: usize>(operators: [(&str, Vec<Snapshot>); N]) -> Checkpoint {
    let mut checkpoint = Checkpoint::new(42, 128).unwrap();
    for (name, subtasks) in operators {
        checkpoint.insert(name, subtasks).unwrap();
    }
    checkpoint
}
