//! Makes a future whose awaits all succeed give the thread back to its mailbox.
//!
//! Each wait of the library begins by spending from the turn of the future that a mailbox is polling.
//! Once that is used up, a wait is pending at its first poll. Only then, so that it still ends if
//! something inside the turn blocks on it.

use std::cell::Cell;
use std::task::{self, Poll};

use crate::sync::{per_thread, set_for_now};

/// How many waits may begin in one turn.
const WAITS_PER_TURN: u32 = 32;

// `None` unless a mailbox is polling a future on this thread.
per_thread!(static WAITS_LEFT: Cell<Option<u32>> = None);

/// Lasts for one poll of a future by its mailbox.
pub(crate) fn begin_turn() -> impl Drop {
    set_for_now(&WAITS_LEFT, Some(WAITS_PER_TURN))
}

/// The beginning of one wait.
#[derive(Default)]
pub(crate) struct GiveWay {
    is_over: bool,
}

impl GiveWay {
    #[inline]
    pub(crate) fn poll(&mut self, task: &task::Context<'_>) -> Poll<()> {
        let spend =
            |left: &Cell<Option<u32>>| left.replace(left.get().map(|n| n.saturating_sub(1)));
        if std::mem::replace(&mut self.is_over, true) || WAITS_LEFT.with(spend) != Some(0) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }
}

/// [`GiveWay`] as a future.
#[inline]
pub(crate) fn give_way() -> impl Future<Output = ()> {
    let mut way = GiveWay::default();
    std::future::poll_fn(move |task| way.poll(task))
}
