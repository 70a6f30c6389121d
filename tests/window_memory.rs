//! Windows and joins give `OutOfMemory`, wherever the memory ends.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use corepost::ErrorKind;
use corepost::stream::*;

thread_local!(static SPARE: Cell<usize> = const { Cell::new(usize::MAX) });

/// Lets a thread take only so many bytes more than it gives back.
struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: each method passes its arguments on to `System`, or refuses.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(left) = SPARE.get().checked_sub(layout.size()) else {
            return std::ptr::null_mut();
        };
        SPARE.set(left);
        // SAFETY: see above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        SPARE.set(SPARE.get().saturating_add(layout.size()));
        // SAFETY: see above.
        unsafe { System.dealloc(block, layout) };
    }
}

/// Pushes records of one key or of many, in order or in reverse, until the task has no more memory.
fn fill(build: impl Fn() -> StreamTask) {
    for round in 0..120 {
        let (mut task, keys, step) =
            (build().start().unwrap(), [1, i64::MAX][round % 2], [3, -3, 0][round % 3]);
        let mut push = |n: i64| task.push::<i64>(n % keys, Meta::NONE.at(n * step));
        push(0).unwrap();
        SPARE.set(20_000 + round * 1777);
        let error = (1..).find_map(|n| push(n).err());
        SPARE.set(usize::MAX);
        assert_eq!(error.unwrap().kind(), ErrorKind::OutOfMemory);
    }
}

#[test]
fn windows() {
    let [short, long] = [1, 20].map(Duration::from_millis);
    for windows in
        [Windows::tumbling(short), Windows::sliding(long, short), Windows::sessions(short)]
    {
        let emit = |_: &i64, _, _: &Vec<i64>, _: &mut Output<()>| ();
        fill(|| {
            Chain::input::<i64>().keyed(|&n| n).window("w", windows, Collect, emit).build().unwrap()
        });
    }
}

#[test]
fn a_join() {
    fill(|| {
        let sides = Chain::input::<i64>().map(Either::<i64, i64>::First);
        let keyed = sides.keyed(|&(Either::First(n) | Either::Second(n))| n);
        keyed.interval_join("j", 0..=5, |_, _, _: &mut Output<()>| ()).build().unwrap()
    });
}
