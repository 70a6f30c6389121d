//! Cells of which each thread has its own. So has each of loom's, which all share one of the system's.

use std::cell::Cell;

use super::thread::LocalKey;

/// Declares one.
macro_rules! per_thread {
    (static $name:ident: Cell<$type:ty> = $value:expr) => {
        #[cfg(not(corepost_loom))]
        thread_local!(static $name: std::cell::Cell<$type> = const { std::cell::Cell::new($value) });
        #[cfg(corepost_loom)]
        loom::thread_local!(static $name: std::cell::Cell<$type> = std::cell::Cell::new($value));
    };
}
pub(crate) use per_thread;

/// What a cell held before. It goes back when this is dropped, even by a panic.
pub(crate) struct Earlier<T: Copy + 'static>(pub T, &'static LocalKey<Cell<T>>);

#[inline(always)]
pub(crate) fn set_for_now<T: Copy>(cell: &'static LocalKey<Cell<T>>, value: T) -> Earlier<T> {
    Earlier(cell.with(|it| it.replace(value)), cell)
}

impl<T: Copy> Drop for Earlier<T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.1.with(|it| it.set(self.0));
    }
}
