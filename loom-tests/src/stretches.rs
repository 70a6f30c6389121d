//! Searching a long race one stretch at a time, so that the stretches' executions add up and do
//! not multiply.

use std::cell::{Cell, RefCell};
use std::ops::Range;

thread_local! {
    /// The numbers of the steps that are being searched.
    static STRETCH: RefCell<Range<usize>> = const { RefCell::new(0..0) };
    /// How many steps this execution's race has had.
    static STEPS: Cell<usize> = const { Cell::new(0) };
    /// Whether a race has gone on beyond the stretch.
    static IS_LONGER: Cell<bool> = const { Cell::new(false) };
}

/// Calls `search` for each stretch of `length` steps. Each begins in the middle of the last.
pub(crate) fn for_each(length: usize, mut search: impl FnMut()) {
    for start in (0..).step_by(length / 2) {
        STRETCH.set(start..start + length);
        search();
        if !IS_LONGER.take() {
            return;
        }
    }
}

/// Marks what a model that is [searched in stretches](crate::Model::in_stretches) is about. The
/// threads that have been started first run until they wait.
pub fn race<T>(body: impl FnOnce() -> T) -> T {
    let Range { start, end } = STRETCH.with_borrow(Range::clone);
    let count_step = move || match STEPS.replace(STEPS.get() + 1) {
        step if step == start => loom::explore(),
        step if step == end => {
            IS_LONGER.set(true);
            loom::stop_exploring();
        }
        _ => {}
    };
    loom::thread::yield_now();
    STEPS.set(0);
    let result = corepost::model::before_each_step_of_all(count_step, body);
    if (start + 1..=end).contains(&STEPS.get()) {
        loom::stop_exploring();
    }
    result
}
