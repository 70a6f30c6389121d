//! What Windows says about a task's thread, and what it cannot do.

use windows_sys::Win32::System::Threading::{GetCurrentThread, GetThreadGroupAffinity};

use super::*;

pub fn own_cores() -> (usize, usize) {
    let mut cores = Default::default();
    // SAFETY: the handle stands for this thread, and the pointer is to a local.
    assert_ne!(unsafe { GetThreadGroupAffinity(GetCurrentThread(), &mut cores) }, 0);
    (cores.Group.into(), cores.Mask)
}

/// What [`own_cores`] gives on a thread that is pinned.
pub fn only(core: usize) -> (usize, usize) {
    (core / 64, 1 << (core % 64))
}

#[test]
fn blocking_a_signal_is_unsupported() {
    let refused = Task::spawn(TaskOptions::default().blocked_signals([2]), idler());
    assert_error(refused, ErrorKind::Unsupported, "signals");
    super::thread::on_task(TaskOptions::default().blocked_signals([]), || ());
}
