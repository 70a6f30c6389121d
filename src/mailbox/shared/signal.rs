//! Callbacks that any thread can raise without room.
//!
//! Each signal has a [`Flag`] in a tree that all threads share. A raise sets the flag and marks the
//! path from it to the root, so the owner follows the marks and never visits a quiet signal.

use super::control::{Control, request};
use crate::Result;
use crate::os::try_box;
use crate::sync::{AtomicU32, AtomicU64, OnceLock, Ordering};

/// Raises a callback that was registered with [`Context::signal`](crate::mailbox::Context::signal).
#[derive(Clone)]
pub struct Signal {
    pub(crate) control: Control,
    /// `None` if it was never registered.
    pub(crate) index: Option<u32>,
    pub(crate) id: u64,
}

impl Signal {
    /// Has the owner call the callback, ahead of waiting mail. This never fails, waits or allocates.
    ///
    /// Raises coalesce: one call follows any number of them, and sees all that was written before
    /// them. Once the mailbox is closed, raising does nothing.
    #[inline]
    pub fn raise(&self) {
        self.send(self.id);
    }

    /// Has the owner drop the callback, after which raising any handle to it does nothing. This
    /// never fails, waits or allocates.
    ///
    /// A raise that has not been answered yet is forgotten. From another thread, this can be too
    /// late for a call that is just starting.
    pub fn unregister(&self) {
        self.send(self.id + UNREGISTER);
    }

    fn send(&self, message: u64) {
        let (Some(index), shared) = (self.index, &self.control.0) else { return };
        shared.signals.mark(index, |flag| {
            // Ordering: pairs with `Signals::start`. Even where it changes nothing it is a write, so
            // the owner acquires from every raise that it answers.
            flag.message.fetch_max(message, Ordering::Release);
        });
        shared.request(request::SIGNAL);
    }
}

impl std::fmt::Debug for Signal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Signal").finish_non_exhaustive()
    }
}

/// Ids are even and grow, so the highest message wins: one to unregister over a raise, and a
/// signal's own over those of any earlier signal that had its flag.
pub(crate) const UNREGISTER: u64 = 1;
pub(crate) const FAN_OUT: u32 = if cfg!(corepost_loom) { 2 } else { 16 };

#[derive(Default)]
pub(crate) struct Flag {
    /// 0, or a signal's id to raise it, or that plus [`UNREGISTER`].
    pub(crate) message: AtomicU64,
    pub(crate) below: Flags,
}

/// The flags below one flag, or at the root. Only the owner adds any.
#[derive(Default)]
pub(crate) struct Flags {
    /// A bit for each child that has, or leads to, a new message.
    pub(crate) marks: AtomicU32,
    pub(crate) children: OnceLock<Box<[Flag; FAN_OUT as usize]>>,
}

/// The parent of a flag, if it is not at the root, and which child it is.
#[inline(always)]
fn place(index: u32) -> (Option<u32>, u32) {
    ((index / FAN_OUT).checked_sub(1), index % FAN_OUT)
}

impl Flags {
    /// Has `change` write to a flag, and then marks the path to it. It takes every step, even if the
    /// flag was raised already: that thread may be stopped half-way.
    #[inline(always)]
    fn mark(&self, index: u32, change: impl FnOnce(&Flag)) {
        change(self.find(index));
        let (mut parent, mut child) = place(index);
        loop {
            // Ordering: pairs with `Signals::collect_below`, so the owner sees the step before.
            self.branch(parent).marks.fetch_or(1 << child, Ordering::Release);
            let Some(above) = parent else { return };
            (parent, child) = place(above);
        }
    }

    #[inline(always)]
    fn branch(&self, parent: Option<u32>) -> &Self {
        parent.map_or(self, |parent| self.below(parent))
    }

    #[cold]
    fn below(&self, index: u32) -> &Self {
        &self.find(index).below
    }

    #[inline(always)]
    pub(crate) fn child(&self, child: u32) -> &Flag {
        &self.children.get().expect("a signal's flag is made first")[child as usize]
    }

    #[inline(always)]
    pub(crate) fn find(&self, index: u32) -> &Flag {
        let (parent, child) = place(index);
        self.branch(parent).child(child)
    }

    /// Makes sure of a flag. Those with lower indices exist.
    pub(crate) fn make(&self, index: u32) -> Result<()> {
        let children = &self.branch(place(index).0).children;
        if children.get().is_none() {
            let flags = try_box(std::array::from_fn(|_| Flag::default()))?;
            children.get_or_init(|| flags);
        }
        Ok(())
    }
}
