//! Keeps the stacks of a model's threads from one execution to the next.
//!
//! loom maps a stack for each thread of each execution, protects its first page, and unmaps it. That
//! would take over a third of a search's time. `build.rs` has the linker bring those calls here.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use libc::{MAP_FAILED, MAP_STACK, PROT_NONE, off_t};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Mapped,
    Protected,
    Free,
}

#[derive(Clone, Copy)]
struct Stack {
    start: *mut c_void,
    size: usize,
    stage: Stage,
}

thread_local! {
    /// They need no destructor, so they can still be looked at while a thread ends.
    static STACKS: [Cell<Option<Stack>>; 16] = const { [const { Cell::new(None) }; 16] };
}

unsafe extern "C" {
    fn __real_mmap(
        at: *mut c_void,
        size: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: off_t,
    ) -> *mut c_void;
    fn __real_mprotect(start: *mut c_void, size: usize, access: c_int) -> c_int;
    fn __real_munmap(start: *mut c_void, size: usize) -> c_int;
}

/// Moves the first such stack from one stage to another, and returns its start.
fn advance(from: Stage, to: Stage, is_it: impl Fn(Stack) -> bool) -> Option<*mut c_void> {
    STACKS.with(|stacks| {
        stacks.iter().find_map(|place| {
            let stack = place.get().filter(|&it| it.stage == from && is_it(it))?;
            place.set(Some(Stack { stage: to, ..stack }));
            Some(stack.start)
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_mmap(
    at: *mut c_void,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: off_t,
) -> *mut c_void {
    let is_stack = flags & MAP_STACK != 0;
    advance(Stage::Free, Stage::Protected, |it| is_stack && it.size == size).unwrap_or_else(|| {
        // SAFETY: these are the caller's arguments.
        let start = unsafe { __real_mmap(at, size, access, flags, file, offset) };
        STACKS.with(|stacks| {
            let vacant =
                stacks.iter().find(|it| is_stack && start != MAP_FAILED && it.get().is_none());
            vacant.inspect(|place| place.set(Some(Stack { start, size, stage: Stage::Mapped })));
        });
        start
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_mprotect(start: *mut c_void, size: usize, access: c_int) -> c_int {
    let is_its_guard = |it: Stack| it.start == start && access == PROT_NONE;
    if advance(Stage::Protected, Stage::Protected, is_its_guard).is_some() {
        return 0;
    }
    advance(Stage::Mapped, Stage::Protected, is_its_guard);
    // SAFETY: these are the caller's arguments.
    unsafe { __real_mprotect(start, size, access) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_munmap(start: *mut c_void, size: usize) -> c_int {
    match advance(Stage::Protected, Stage::Free, |it| it.start == start) {
        Some(_) => 0,
        // SAFETY: these are the caller's arguments.
        None => unsafe { __real_munmap(start, size) },
    }
}
