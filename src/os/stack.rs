//! How much stack is left, so that deep nesting gives an error and not an overflow.
//!
//! Code that runs on a stack which the thread does not know of, such as a fiber's, is not checked.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use crate::error::{Error, ErrorKind, Result};

/// What is kept free for the host's callbacks and signal handlers, or a quarter of a small stack.
const MARGIN: usize = 32 << 10;

thread_local! {
    static BOUNDS: OnceCell<Range<usize>> = const { OnceCell::new() };
    /// The most that [`reserve`] has granted.
    static RESERVED: Cell<usize> = const { Cell::new(0) };
    /// Where the innermost [`nest`] began, or 0.
    static INNERMOST: Cell<usize> = const { Cell::new(0) };
}

/// Has [`nest`] leave `bytes` of this thread's stack free, unless that is over half of what is left.
/// Says whether it will.
pub(crate) fn reserve(bytes: usize) -> bool {
    let fits = left_at(position()).is_none_or(|left| bytes <= left / 2);
    if fits {
        RESERVED.set(RESERVED.get().max(bytes));
    }
    fits
}

/// Fails if the stack is nearly used up, so that `what` could overflow it.
pub(crate) fn check_room(what: &str) -> Result<()> {
    check(position(), 0, what)
}

/// Runs `body`, which may come here again. An inner call fails unless there is room for another
/// level as large as the last one.
#[inline]
pub(crate) fn nest<T>(what: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let (outer, here) = (INNERMOST.get(), position());
    if outer != 0 && bounds().contains(&outer) {
        check(here, outer.saturating_sub(here) + RESERVED.get(), what)?;
    }
    INNERMOST.set(here);
    let result = Error::catch(body);
    INNERMOST.set(outer);
    result
}

fn check(here: usize, bytes: usize, what: &str) -> Result<()> {
    let needed = bytes + MARGIN.min(bounds().len() / 4);
    let Some(left) = left_at(here).filter(|&left| left < needed) else { return Ok(()) };
    let (needed, left) = (needed.div_ceil(1024), left / 1024);
    let text = format!("{what} needs {needed} KiB of stack, but this thread has {left} KiB left");
    Err(Error::new(ErrorKind::WrongState, text))
}

fn left_at(here: usize) -> Option<usize> {
    let bounds = bounds();
    bounds.contains(&here).then(|| here - bounds.start)
}

/// The stack pointer. A local's address is second best, as AddressSanitizer may move locals away.
#[inline(always)]
fn position() -> usize {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    {
        let pointer;
        // SAFETY: both instructions only read a register.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, preserves_flags));
        }
        pointer
    }
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
    std::ptr::from_ref(std::hint::black_box(&mut 0_u8)).addr()
}

/// The addresses of this thread's stack, or none if they are not known.
fn bounds() -> Range<usize> {
    let ask = || if cfg!(any(corepost_loom, miri)) { 0..0 } else { super::system::stack_bounds() };
    BOUNDS.with(|bounds| bounds.get_or_init(ask).clone())
}
