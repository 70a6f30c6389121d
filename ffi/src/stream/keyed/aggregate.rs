//! What a C host's windows keep of their records.

use std::any::TypeId;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::{out_of_memory, try_copy};
use corepost::stream::{Aggregate, Collect, Raw, Record, WithKey};

use super::value::{Flat, HostType, Stored};
use crate::arguments::{invalid, required};
use crate::mailbox::corepost_bytes;
use crate::status::{corepost_status, outcome};
use crate::stream::corepost_record;

/// A record as C is shown it. It lasts while the windows process that record.
/// cbindgen:ignore
#[derive(Clone, Copy)]
pub(super) struct Lent(pub *const corepost_record);

// SAFETY: it only passes down a call.
unsafe impl Send for Lent {}

/// cbindgen:ignore
pub(super) type Input = WithKey<Lent, Raw>;

/// An aggregate whose accumulator C can read.
pub(super) trait Shown: Aggregate<Input> {
    fn show<T>(
        all: &Self::Accumulator,
        body: impl FnOnce(*const c_void, &[corepost_bytes]) -> Result<T>,
    ) -> Result<T>;
}

/// How an accumulator is held that is plain, fits and is never full, as counts, sums and averages do.
/// cbindgen:ignore
pub(super) type Small = Flat<2>;

/// cbindgen:ignore
pub(crate) type Add = extern "C" fn(*mut c_void, *mut c_void, &corepost_record) -> corepost_status;

pub(super) struct HostAggregate<V> {
    pub of: Arc<HostType>,
    pub add: Add,
    pub merge: Option<extern "C" fn(*mut c_void, *mut c_void, *const c_void) -> corepost_status>,
    pub is_full: Option<extern "C" fn(*mut c_void, *const c_void) -> bool>,
    pub state: *mut c_void,
    pub values: PhantomData<V>,
}

// SAFETY: the host's state moves with its chain.
unsafe impl<V> Send for HostAggregate<V> {}

impl<V: Stored> Aggregate<Input> for HostAggregate<V> {
    type Accumulator = V;

    #[inline(always)]
    fn create(&mut self) -> Result<V> {
        V::create(&self.of)
    }

    #[inline(always)]
    fn add(&mut self, to: &mut V, (lent, _): (Lent, Record<'_>)) -> Result<()> {
        // SAFETY: the windows add a record only while they process it.
        outcome((self.add)(self.state, to.address_mut(), unsafe { &*lent.0 }))
    }

    #[inline(always)]
    fn merge(&mut self, to: &mut V, later: &V) -> Result<()> {
        outcome(required(self.merge, "merge")?(self.state, to.address_mut(), later.address()))
    }

    fn is_bounded(&self) -> bool {
        self.of.is_plain()
    }

    #[inline(always)]
    fn is_full(&self, all: &V) -> bool {
        TypeId::of::<V>() != TypeId::of::<Small>()
            && self.is_full.is_some_and(|is_full| is_full(self.state, all.address()))
    }
}

impl<V: Stored> Shown for HostAggregate<V> {
    fn show<T>(
        all: &V,
        body: impl FnOnce(*const c_void, &[corepost_bytes]) -> Result<T>,
    ) -> Result<T> {
        body(all.address(), &[])
    }
}

pub(super) struct KeepBytes;

impl Aggregate<Input> for KeepBytes {
    type Accumulator = Vec<Vec<u8>>;

    fn create(&mut self) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    fn add(&mut self, to: &mut Vec<Vec<u8>>, (_, record): (Lent, Record<'_>)) -> Result<()> {
        let Record::Bytes(bytes) = record else {
            return Err(invalid("a window with no accumulator keeps bytes, and not objects"));
        };
        to.try_reserve(1).map_err(out_of_memory)?;
        try_copy(bytes).map(|copy| to.push(copy))
    }

    fn merge(&mut self, to: &mut Vec<Vec<u8>>, later: &Vec<Vec<u8>>) -> Result<()> {
        to.try_reserve(later.len()).map_err(out_of_memory)?;
        later.iter().try_for_each(|bytes| try_copy(bytes).map(|copy| to.push(copy)))
    }

    fn is_full(&self, all: &Vec<Vec<u8>>) -> bool {
        Aggregate::<Vec<u8>>::is_full(&Collect, all)
    }
}

impl Shown for KeepBytes {
    fn show<T>(
        all: &Vec<Vec<u8>>,
        body: impl FnOnce(*const c_void, &[corepost_bytes]) -> Result<T>,
    ) -> Result<T> {
        let mut records = Vec::new();
        records.try_reserve_exact(all.len()).map_err(out_of_memory)?;
        records.extend(
            all.iter().map(|it| corepost_bytes { data: it.as_ptr().cast(), size: it.len() }),
        );
        body(std::ptr::null(), &records)
    }
}
