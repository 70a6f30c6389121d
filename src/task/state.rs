//! A task's life as named steps on one word.
//!
//! The word has a bit for each state that the task has *reached*, and bits are never cleared. States
//! are only reached in the order of their declaration, so the highest bit is the present state and
//! the rest are the history that a listener is told.

use std::fmt;

use crate::sync::{AtomicU32, Ordering};

/// Flink's execution states.
///
/// A task goes through the first four to `Finished`. From any of those four an error leads to
/// `Failed`, and a cancel to `Canceling` and then `Canceled`.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum TaskState {
    /// It has a slot but no thread yet.
    Created,
    /// Its thread is being pinned, or waits for its invokable.
    Deploying,
    /// The invokable is restoring state and opening.
    Initializing,
    /// The invokable is at work.
    Running,
    /// It has been cancelled, and the invokable has yet to return.
    Canceling,
    /// It ended normally and has cleaned up.
    Finished,
    /// It ended after a cancel and has cleaned up.
    Canceled,
    /// It failed, and may still be cleaning up.
    Failed,
}

use TaskState::*;

impl TaskState {
    const ALL: [Self; 8] =
        [Created, Deploying, Initializing, Running, Canceling, Finished, Canceled, Failed];

    /// Whether no other state can follow.
    pub fn is_terminal(self) -> bool {
        matches!(self, Finished | Canceled | Failed)
    }

    const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// Flink's name for the state, such as `RUNNING`.
impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_uppercase())
    }
}

const STATES: u32 = 0xff;
/// The outcome is decided, so a cancel or a failure changes nothing.
const DECIDED: u32 = Canceling.bit() | Finished.bit() | Failed.bit();
const STOP_REQUESTED: u32 = 1 << 8;
const CLEANED_UP: u32 = 1 << 9;
const ENDED: u32 = 1 << 10;

/// Any thread may cancel, fail or request a stop. The other steps belong to the task's thread.
pub struct TaskLifecycle(AtomicU32);

impl Default for TaskLifecycle {
    fn default() -> Self {
        Self(AtomicU32::new(Created.bit()))
    }
}

impl TaskLifecycle {
    pub fn load(&self) -> Steps {
        // Ordering: pairs with the release in `update`, so whoever sees a step sees what led to it.
        Steps(self.0.load(Ordering::Acquire))
    }

    /// Moves on to `state`, unless the outcome is already decided. Says whether it did.
    pub fn advance_to(&self, state: TaskState) -> bool {
        self.update(|word| (word & (DECIDED | state.bit()) == 0).then_some(state.bit()))
    }

    pub fn request_stop(&self) {
        self.update(|_| Some(STOP_REQUESTED));
    }

    /// The invokable is gone: settles the last state and frees the task's slot.
    pub fn clean_up(&self) {
        self.update(|word| match Steps(word).state() {
            Failed => Some(CLEANED_UP),
            Canceling => Some(CLEANED_UP | Canceled.bit()),
            _ => Some(CLEANED_UP | Finished.bit()),
        });
    }

    /// No more user code will run, so a join may return.
    pub fn end(&self) {
        self.update(|_| Some(ENDED));
    }

    /// Sets the bits that `step` asks for, if it asks.
    fn update(&self, step: impl Fn(u32) -> Option<u32>) -> bool {
        let next = |word| step(word).map(|bits| word | bits);
        // Ordering: pairs with the acquire in `load`. No caller reads anything on the strength of
        // the old value alone.
        self.0.fetch_update(Ordering::Release, Ordering::Relaxed, next).is_ok()
    }
}

/// The word at one moment.
#[derive(Clone, Copy)]
pub struct Steps(u32);

impl Steps {
    pub fn state(self) -> TaskState {
        TaskState::ALL[(self.0 & STATES).ilog2() as usize]
    }

    /// The first state that the task reached after `state`.
    pub fn after(self, state: TaskState) -> Option<TaskState> {
        TaskState::ALL[state as usize + 1..].iter().copied().find(|next| self.0 & next.bit() != 0)
    }

    /// Whether the task was cancelled or has failed.
    pub fn is_aborted(self) -> bool {
        self.0 & (Canceling.bit() | Failed.bit()) != 0
    }

    pub fn is_stop_requested(self) -> bool {
        self.0 & STOP_REQUESTED != 0
    }

    pub fn is_cleaned_up(self) -> bool {
        self.0 & CLEANED_UP != 0
    }

    pub fn has_ended(self) -> bool {
        self.0 & ENDED != 0
    }
}
