//! What the mailbox allocates for its users gives `OutOfMemory`, whichever allocation is refused.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use corepost::mailbox::{Budget, Mailbox, Step, Timer};
use corepost::{ErrorKind, Result};

thread_local!(static ALLOWED: Cell<usize> = const { Cell::new(usize::MAX) });

/// Refuses a thread's allocations once it has had as many as are [`ALLOWED`].
struct Rationed;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

// SAFETY: each method passes its arguments on to `System`, or refuses.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(left) = ALLOWED.get().checked_sub(1) else { return std::ptr::null_mut() };
        ALLOWED.set(left);
        // SAFETY: see above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe { System.dealloc(block, layout) };
    }
}

/// Adds 100 callbacks that each count once, refusing every allocation on the way in turn.
fn survives(add: fn(&mut Mailbox<usize>, [usize; 20]) -> Result<()>) {
    let mut mailbox = Mailbox::new(&Default::default()).unwrap();
    let mut refusals = 0;
    for _ in 0..100 {
        for allowed in 0.. {
            ALLOWED.set(allowed);
            let outcome = add(&mut mailbox, [1; 20]);
            ALLOWED.set(usize::MAX);
            let Err(error) = outcome else { break };
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            refusals += 1;
        }
    }
    let mut count = 0;
    ALLOWED.set(0);
    let step = mailbox.step(&mut count, Budget::UNLIMITED);
    ALLOWED.set(usize::MAX);
    assert!(matches!(step, Ok(Step::Idle { .. })));
    assert_eq!((count, refusals >= 100), (100, true));
}

#[test]
fn timers() {
    survives(|mailbox, ones| {
        let timer = Timer::at(Duration::ZERO).every(Duration::MAX);
        mailbox.schedule(timer, move |count, _| *count += ones[0]).map(drop)
    });
}

#[test]
fn signals() {
    survives(|mailbox, ones| {
        mailbox.try_signal(0, move |count, _| *count += ones[0]).map(|signal| signal.raise())
    });
}

#[test]
fn large_mail() {
    survives(|mailbox, ones| Ok(mailbox.sender().try_post(move |count, _| *count += ones[0])?));
}

#[test]
fn questions() {
    survives(|mailbox, ones| {
        let question = move |count: &mut usize, _: &mut _| *count += ones[0];
        Ok(mailbox.sender().ask(question, Duration::ZERO).map(drop)?)
    });
}
