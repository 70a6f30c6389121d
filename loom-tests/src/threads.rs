//! Starting threads, and holding one still.

use std::cell::Cell;
use std::rc::Rc;

/// A thread that works on a value and hands it back.
#[must_use]
pub struct Thread<T, R>(loom::thread::JoinHandle<(T, R)>);

/// Runs `body` on a new thread. `handle` is dropped by whoever joins it, so that a race between
/// reference counts does not multiply the executions of a model that is about something else.
pub fn spawn<T: 'static, R: 'static>(
    mut handle: T,
    body: impl FnOnce(&mut T) -> R + 'static,
) -> Thread<T, R> {
    Thread(loom::thread::spawn(move || {
        let result = body(&mut handle);
        (handle, result)
    }))
}

impl<T, R> Thread<T, R> {
    /// Waits for the thread, and returns what its body did.
    pub fn join(self) -> R {
        self.finish().1
    }

    /// Waits for the thread, and returns its handle as well.
    pub fn finish(self) -> (T, R) {
        self.0.join().expect("a panic fails the model before this")
    }
}

/// Runs `body` on a thread with four times the stack that loom gives a model.
pub fn on_a_large_stack(body: impl FnOnce() + Send + 'static) {
    let thread = loom::thread::Builder::new().stack_size(1 << 14).spawn(body);
    thread.expect("loom starts every thread").join().expect("a panic fails the model before this");
}

/// Runs `body` in one order only, and lets the threads that it starts run until they wait. The
/// search begins from there.
pub fn set_up<T>(body: impl FnOnce() -> T) -> T {
    loom::stop_exploring();
    let result = body();
    loom::thread::yield_now();
    loom::explore();
    result
}

/// Runs `body` before the threads that have been started take their first step. Nothing orders them
/// after it, so they may still read what it has overwritten.
pub fn ahead<T>(body: impl FnOnce() -> T) -> T {
    loom::stop_exploring();
    let result = body();
    loom::explore();
    result
}

/// Runs `body`, but before its step number `step` holds it still for as long as `meanwhile` takes.
/// If that waits for threads which need `body` to go on, loom reports a deadlock.
///
/// Also says whether `body` had such a step. If not, `meanwhile` runs after it.
pub fn hold_at<T>(
    step: usize,
    body: impl FnOnce() -> T,
    meanwhile: impl FnOnce() + 'static,
) -> (T, bool) {
    let meanwhile = Rc::new(Cell::new(Some(meanwhile)));
    let (pending, mut steps) = (Rc::clone(&meanwhile), 0..);
    let hook = move || {
        if steps.next() == Some(step) {
            pending.take().expect("each step comes once")();
        }
    };
    let result = corepost::model::before_each_step(hook, body);
    (result, meanwhile.take().map(|meanwhile| meanwhile()).is_none())
}
