//! The host's own `malloc`, hidden from a race detector.
//!
//! ThreadSanitizer counts allocating and freeing as writes, and cannot see the reference counts
//! that order them. The host's accesses to these blocks are still watched.

use std::alloc::{GlobalAlloc, Layout, System};

use corepost::internal::observer::unobserved;

struct Unobserved;

#[global_allocator]
static ALLOCATOR: Unobserved = Unobserved;

// SAFETY: each method passes its arguments, and so its caller's promises, on to `System`.
unsafe impl GlobalAlloc for Unobserved {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unobserved(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unobserved(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above.
        unobserved(|| unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unobserved(|| unsafe { System.dealloc(block, layout) });
    }
}
