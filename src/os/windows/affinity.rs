//! A thread's cores. They come in groups of at most 64, and a thread is tied to cores of one group.
//! A core's id is 64 times its group, plus its number there.

use std::{io, ptr};

use windows_sys::Win32::System::SystemInformation::GROUP_AFFINITY;
use windows_sys::Win32::System::Threading::{
    GetActiveProcessorCount, GetCurrentProcess, GetCurrentThread, GetProcessAffinityMask,
    GetThreadGroupAffinity, SetThreadGroupAffinity,
};

use super::checked;

pub const CAN_PIN: bool = true;
const BITS: usize = usize::BITS as usize;

/// The cores for a thread that this one starts and does not pin. It inherits only this one's group.
pub fn unpinned() -> Vec<usize> {
    let (group, mut mask) = (own().Group, 0);
    // SAFETY: the handle stands for this process, and each pointer is to a local.
    let known = checked(unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut mask, &mut 0) });
    // A process that has threads in several groups has no mask, and may use every core.
    if known.is_err() || mask == 0 {
        // SAFETY: it takes only a number.
        let count = unsafe { GetActiveProcessorCount(group) };
        mask = !usize::MAX.unbounded_shl(count);
    }
    ids(group, mask)
}

/// The calling thread's cores, or none if the system will not say.
pub fn get() -> Vec<usize> {
    let own = own();
    ids(own.Group, own.Mask)
}

pub fn set(cores: &[usize]) -> io::Result<()> {
    let group = cores.first().map_or(0, |core| core / BITS);
    if cores.iter().any(|core| core / BITS != group) {
        let cause = "they are in more than one processor group";
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
    }
    let mask = cores.iter().fold(0, |mask, core| mask | 1 << (core % BITS));
    let affinity = GROUP_AFFINITY { Mask: mask, Group: group as u16, Reserved: [0; 3] };
    // SAFETY: the handle stands for this thread, and the previous affinity is not asked for.
    checked(unsafe { SetThreadGroupAffinity(GetCurrentThread(), &affinity, ptr::null_mut()) })
}

fn own() -> GROUP_AFFINITY {
    let mut affinity = GROUP_AFFINITY::default();
    // SAFETY: the handle stands for this thread, and the pointer is to a local.
    unsafe { GetThreadGroupAffinity(GetCurrentThread(), &mut affinity) };
    affinity
}

fn ids(group: u16, mask: usize) -> Vec<usize> {
    let numbers = (0..BITS).filter(|number| mask & 1 << number != 0);
    numbers.map(|number| usize::from(group) * BITS + number).collect()
}
