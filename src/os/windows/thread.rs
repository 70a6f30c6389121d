//! A thread and its stack.

use std::ffi::c_int;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, ptr, thread};

use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentThreadStackLimits, INFINITE, SetThreadStackGuarantee, WaitForSingleObject,
};

use super::checked;
use crate::{Error, ErrorKind, Result};

/// The lowest page of a stack, and the guard pages above it.
const GUARD_BYTES: usize = 4 * 4096;

/// Dropping it detaches the thread.
pub(crate) struct Joinable(OwnedHandle);

impl Joinable {
    pub fn spawn(
        builder: thread::Builder,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        stay_loaded()?;
        Ok(Self(builder.spawn(body)?.into()))
    }

    /// Says whether the thread is gone.
    pub fn join(&mut self, may_block: bool) -> bool {
        let milliseconds = if may_block { INFINITE } else { 0 };
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), milliseconds) == WAIT_OBJECT_0 }
    }
}

/// Keeps `FreeLibrary` from unmapping this code, as a task's thread may outlive that call.
fn stay_loaded() -> io::Result<()> {
    static IN_THIS_MODULE: u16 = 0;
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with these flags the name is only an address, and the last pointer is to a local.
    checked(unsafe { GetModuleHandleExW(flags, &IN_THIS_MODULE, &mut ptr::null_mut()) })
}

/// The addresses of this thread's stack, less what is kept for handling its overflow.
pub(crate) fn stack_bounds() -> Range<usize> {
    let (mut low, mut high, mut guarantee) = (0, 0, 0);
    // SAFETY: each pointer is to a local. Asking for a guarantee of 0 only reads the present one.
    unsafe {
        GetCurrentThreadStackLimits(&mut low, &mut high);
        SetThreadStackGuarantee(&mut guarantee);
    }
    low + GUARD_BYTES + guarantee as usize..high
}

/// Thread-local variables are on the heap, and take nothing from the stack.
pub(crate) fn thread_local_bytes() -> usize {
    0
}

/// A set of signals to block, which can only be empty.
#[derive(Clone, Copy)]
pub struct SignalMask;

impl SignalMask {
    pub fn of(signals: impl IntoIterator<Item = c_int>) -> Result<Self> {
        match signals.into_iter().next() {
            Some(_) => Err(Error::new(ErrorKind::Unsupported, "Windows cannot block signals")),
            None => Ok(Self),
        }
    }

    pub fn apply(&self) {}
}
