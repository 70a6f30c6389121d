//! The two structs of Arrow's C Data Interface, and views of them for other consumers.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};

use crate::sync::observer::{self, Share};

/// The type of an array, as Arrow's C Data Interface lays it out.
#[allow(missing_docs, reason = "the fields are those of Arrow's specification")]
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ArrowSchema {
    pub format: *const c_char,
    pub name: *const c_char,
    pub metadata: *const c_char,
    pub flags: i64,
    pub n_children: i64,
    pub children: *mut *mut ArrowSchema,
    pub dictionary: *mut ArrowSchema,
    pub release: Option<unsafe extern "C" fn(*mut ArrowSchema)>,
    pub private_data: *mut c_void,
}

/// The data of an array, as Arrow's C Data Interface lays it out.
#[allow(missing_docs, reason = "the fields are those of Arrow's specification")]
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ArrowArray {
    pub length: i64,
    pub null_count: i64,
    pub offset: i64,
    pub n_buffers: i64,
    pub n_children: i64,
    pub buffers: *mut *const c_void,
    pub children: *mut *mut ArrowArray,
    pub dictionary: *mut ArrowArray,
    pub release: Option<unsafe extern "C" fn(*mut ArrowArray)>,
    pub private_data: *mut c_void,
}

/// An array and its schema, which are released when this is dropped.
pub struct Owned(ArrowArray, ArrowSchema);

// SAFETY: nothing writes to either, and `Owned::take` has the promise that any thread may release them.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Owned {
    /// Moves both structs, which marks the originals as released.
    ///
    /// # Safety
    /// They follow the specification, and any thread may release them.
    pub unsafe fn take(array: &mut ArrowArray, schema: &mut ArrowSchema) -> Self {
        let owned = Self(*array, *schema);
        (array.release, schema.release) = (None, None);
        owned
    }

    /// Structs that show the same data, and keep `this` until they are released.
    pub fn export(this: &Share<Self>) -> (ArrowArray, ArrowSchema) {
        // SAFETY: `take` has the promise that both are valid.
        unsafe { (view(this.0.0, this), view(this.0.1, this)) }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        observer::acquire(self);
        // SAFETY: this is the one live copy of each.
        unsafe { (release(&mut self.0), release(&mut self.1)) };
    }
}

/// The fields that the two structs have in common.
struct Links<'a, T> {
    count: usize,
    children: &'a mut *mut *mut T,
    dictionary: &'a mut *mut T,
    release: &'a mut Option<unsafe extern "C" fn(*mut T)>,
    private_data: &'a mut *mut c_void,
}

trait Tree: Copy {
    fn links(&mut self) -> Links<'_, Self>;
}

macro_rules! trees {
    ($($tree:ty),*) => {$(
        impl Tree for $tree {
            fn links(&mut self) -> Links<'_, Self> {
                let Self { n_children, children, dictionary, release, private_data, .. } = self;
                Links { count: *n_children as usize, children, dictionary, release, private_data }
            }
        }
    )*};
}

trees!(ArrowArray, ArrowSchema);

/// # Safety
/// It is valid, or has been released.
unsafe fn release<T: Tree>(tree: &mut T) {
    if let Some(release) = *tree.links().release {
        // SAFETY: the caller's promise.
        unsafe { release(tree) }
    }
}

/// What a view owns. A consumer may move a child out, so each is a view in its own right.
struct Viewed<T> {
    _owner: Share<Owned>,
    /// The boxes of the children, and then that of any dictionary.
    parts: Vec<*mut T>,
}

/// # Safety
/// `tree` is a valid part of `owner`.
unsafe fn view<T: Tree>(mut tree: T, owner: &Share<Owned>) -> T {
    let Links { count, children, dictionary, release, private_data } = tree.links();
    // SAFETY: the caller's promise covers the children and the dictionary.
    let mut parts: Vec<_> = unsafe {
        let originals = (0..count).map(|child| *children.add(child));
        let originals = originals.chain(Some(*dictionary).filter(|it| !it.is_null()));
        originals.map(|part| Box::into_raw(Box::new(view(*part, owner)))).collect()
    };
    *dictionary = parts.get(count).copied().unwrap_or_default();
    *children = if count == 0 { std::ptr::null_mut() } else { parts.as_mut_ptr() };
    *private_data = Box::into_raw(Box::new(Viewed { _owner: owner.clone(), parts })).cast();
    *release = Some(release_view::<T>);
    tree
}

unsafe extern "C" fn release_view<T: Tree>(tree: *mut T) {
    // SAFETY: `view` has made the struct and all these boxes, and a consumer releases it once.
    unsafe {
        let links = (*tree).links();
        *links.release = None;
        let viewed = Box::from_raw(links.private_data.cast::<Viewed<T>>());
        viewed.parts.iter().for_each(|&part| release(&mut *Box::from_raw(part)));
    }
}
