//! Memory for questions and replies: a few blocks that belong to the mailbox, and then the heap.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::ptr::{self, NonNull};

use super::control::Control;
use crate::ErrorKind;
use crate::sync::{AtomicBool, AtomicU32, Ordering, Witness};

const BLOCKS: usize = u32::BITS as usize;
/// loom's atomics are larger than real ones.
const BLOCK_SIZE: usize = if cfg!(corepost_loom) { 512 } else { 256 };

#[repr(align(64))]
struct Block(UnsafeCell<MaybeUninit<[u8; BLOCK_SIZE]>>);

/// Blocks that any thread can take and give back, without waiting. Only `new` makes one that has any.
#[derive(Default)]
pub(crate) struct Pool {
    /// A bit for each block.
    taken: AtomicU32,
    blocks: Vec<Block>,
    contents: Witness,
}

// SAFETY: a block is used only by whoever has taken it.
unsafe impl Sync for Pool {}
// A panic cannot leave a block half taken.
impl std::panic::RefUnwindSafe for Pool {}

impl Pool {
    pub(crate) fn new() -> Result<Self, ErrorKind> {
        let mut blocks = Vec::new();
        blocks.try_reserve_exact(BLOCKS).map_err(|_| ErrorKind::OutOfMemory)?;
        blocks.resize_with(BLOCKS, || Block(UnsafeCell::new(MaybeUninit::uninit())));
        Ok(Self { taken: AtomicU32::new(0), blocks, contents: Witness::default() })
    }

    /// Memory for `layout`, whose size is not 0.
    #[inline(always)]
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        let with_one_more = |taken: u32| taken.checked_add(1).map(|next| taken | next);
        if layout.size() <= BLOCK_SIZE
            && layout.align() <= align_of::<Block>()
            // Ordering: pairs with `free`, so the block's last user has finished with it.
            && let Ok(taken) = self.taken.fetch_update(Ordering::Acquire, Ordering::Relaxed, with_one_more)
        {
            return NonNull::new(self.enter(taken.trailing_ones() as usize).0.get().cast());
        }
        // SAFETY: the size is not 0.
        NonNull::new(unsafe { alloc::alloc(layout) })
    }

    /// # Safety
    /// The memory came from this pool with this layout, and is not used again.
    #[inline(always)]
    unsafe fn free(&self, memory: NonNull<u8>, layout: Layout) {
        let index = memory.addr().get().wrapping_sub(self.blocks.as_ptr().addr()) / BLOCK_SIZE;
        if index < BLOCKS {
            self.enter(index);
            // Ordering: pairs with `allocate`.
            self.taken.fetch_and(!(1 << index), Ordering::Release);
        } else {
            // SAFETY: the caller's promise; it is no block, so it came from the heap.
            unsafe { alloc::dealloc(memory.as_ptr(), layout) };
        }
    }

    /// A block that this thread has taken. The models watch the first.
    fn enter(&self, index: usize) -> &Block {
        if index == 0 {
            self.contents.touch();
        }
        &self.blocks[index]
    }
}

/// A `T` and then `len` bytes, in memory from the pool of the mailbox that it keeps alive.
#[repr(C)]
struct Contents<T> {
    value: T,
    control: Control,
    len: usize,
}

/// Owns a [`Contents`], as a box would.
struct Pooled<T>(NonNull<Contents<T>>);

// SAFETY: it owns its contents.
unsafe impl<T: Send> Send for Pooled<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Pooled<T> {}

impl<T> Pooled<T> {
    fn layout(len: usize) -> Option<Layout> {
        let size = size_of::<Contents<T>>().checked_add(len)?;
        Layout::from_size_align(size, align_of::<Contents<T>>()).ok()
    }

    #[inline(always)]
    fn new(control: &Control, make: impl FnOnce() -> T, len: usize) -> Result<Self, ErrorKind> {
        let memory = Self::layout(len).and_then(|layout| control.0.pool.allocate(layout));
        let contents = memory.ok_or(ErrorKind::OutOfMemory)?.cast::<Contents<T>>();
        // SAFETY: the memory is new, and has the layout of these two.
        unsafe {
            contents.write(Contents { control: control.clone(), len, value: make() });
            contents.add(1).cast::<u8>().write_bytes(0, len);
        }
        Ok(Self(contents))
    }

    fn contents(&self) -> &Contents<T> {
        // SAFETY: `new` wrote them, and they do not change until they are dropped.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Pooled<T> {
    fn drop(&mut self) {
        /// Gives the memory back, even if the value's destructor panics.
        struct Free<T>(NonNull<Contents<T>>);
        impl<T> Drop for Free<T> {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: the handle is moved out once, and the memory is not used after that.
                unsafe {
                    let contents = self.0.as_ptr();
                    let (control, len) = ((&raw const (*contents).control).read(), (*contents).len);
                    let layout = Pooled::<T>::layout(len).expect("it was allocated");
                    control.0.pool.free(self.0.cast(), layout);
                }
            }
        }
        let _free = Free(self.0);
        // SAFETY: it owns the value, and drops it once.
        unsafe { (&raw mut (*self.0.as_ptr()).value).drop_in_place() };
    }
}

#[repr(align(16))]
struct Aligned;

/// Bytes that are aligned to 16, and zero at first.
pub(crate) struct PooledBytes(Pooled<Aligned>);

impl PooledBytes {
    pub(crate) fn new(control: &Control, len: usize) -> Result<Self, ErrorKind> {
        Pooled::new(control, || Aligned, len).map(Self)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut [u8] {
        // SAFETY: that many initialised bytes follow the contents, and `self` is their only owner.
        unsafe {
            &mut *ptr::slice_from_raw_parts_mut(
                self.0.0.add(1).as_ptr().cast(),
                self.0.contents().len,
            )
        }
    }
}

#[repr(C)]
struct Halves<T> {
    one_has_gone: AtomicBool,
    value: T,
}

/// One of the two owners of a `T`, which is dropped with the second.
pub(crate) struct Half<T>(ManuallyDrop<Pooled<Halves<T>>>);

// SAFETY: as for an `Arc`: both owners borrow the value, and either may drop it.
unsafe impl<T: Send + Sync> Send for Half<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Half<T> {}

impl<T> Half<T> {
    #[inline(always)]
    pub(crate) fn pair(
        control: &Control,
        make: impl FnOnce() -> T,
    ) -> Result<[Self; 2], ErrorKind> {
        let shared = || Halves { one_has_gone: AtomicBool::new(false), value: make() };
        let first = ManuallyDrop::new(Pooled::new(control, shared, 0)?);
        Ok([Self(ManuallyDrop::new(Pooled(first.0))), Self(first)])
    }

    pub(crate) fn control(&self) -> &Control {
        &self.0.contents().control
    }
}

impl<T> Deref for Half<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.contents().value.value
    }
}

impl<T> Drop for Half<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Ordering: pairs with itself, so the second owner drops the value after the first's use.
        if self.0.contents().value.one_has_gone.swap(true, Ordering::AcqRel) {
            // SAFETY: the other owner has gone, and left this to do.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
