//! What a window keeps of its records.

use crate::Result;
use crate::stream::codec::Codec;
use crate::stream::memory::{out_of_memory, try_push};
use crate::stream::record::{Data, Item};

/// Folds records of type `T` into an accumulator, one at a time: Flink's `AggregateFunction`.
pub trait Aggregate<T: ?Sized + Data>: Send + 'static {
    /// What it keeps.
    type Accumulator: Clone + Send + Sync + 'static;

    /// One that has had no records.
    fn create(&mut self) -> Result<Self::Accumulator>;

    /// Adds a record.
    fn add(&mut self, to: &mut Self::Accumulator, record: Item<'_, T>) -> Result<()>;

    /// Adds all that a `later` one has had. Sessions and sliding windows need this.
    fn merge(&mut self, to: &mut Self::Accumulator, later: &Self::Accumulator) -> Result<()>;

    /// Whether an accumulator stays small, however many records it has had. Sliding windows then keep
    /// one more for each slide, and firing one takes a few merges however many slides it spans. By
    /// default this holds for a type that owns no memory.
    fn is_bounded(&self) -> bool {
        !std::mem::needs_drop::<Self::Accumulator>()
    }

    /// Whether an accumulator has grown so long that later records should go into a new one. The two
    /// are merged when a window fires, a tumbling one too, and a checkpoint never copies the full one.
    #[inline(always)]
    fn is_full(&self, _: &Self::Accumulator) -> bool {
        false
    }
}

/// Counts the records.
#[derive(Clone, Copy, Debug)]
pub struct Count;

impl<T: ?Sized + Data> Aggregate<T> for Count {
    type Accumulator = u64;

    fn create(&mut self) -> Result<u64> {
        Ok(0)
    }

    #[inline(always)]
    fn add(&mut self, to: &mut u64, _: Item<'_, T>) -> Result<()> {
        *to += 1;
        Ok(())
    }

    fn merge(&mut self, to: &mut u64, later: &u64) -> Result<()> {
        *to += later;
        Ok(())
    }
}

/// Keeps the records themselves. In a tumbling window they are in the order of their arrival.
#[derive(Clone, Copy, Debug)]
pub struct Collect;

impl<T: Clone + Send + Sync + 'static> Aggregate<T> for Collect
where
    Vec<T>: Codec,
{
    type Accumulator = Vec<T>;

    fn create(&mut self) -> Result<Vec<T>> {
        Ok(Vec::new())
    }

    #[inline]
    fn add(&mut self, to: &mut Vec<T>, record: T) -> Result<()> {
        try_push(to, record)
    }

    fn merge(&mut self, to: &mut Vec<T>, later: &Vec<T>) -> Result<()> {
        to.try_reserve(later.len()).map_err(out_of_memory)?;
        later.clone_or_refuse().map(|copy| to.extend(copy))
    }

    #[inline]
    fn is_full(&self, all: &Vec<T>) -> bool {
        all.len() >= 4096
    }
}

/// The aggregate that starts as `empty`, and has these closures as its `add` and `merge`.
pub fn fold<T: Send + 'static, A: Clone + Send + Sync + 'static>(
    empty: A,
    add: impl FnMut(&mut A, T) + Send + 'static,
    merge: impl FnMut(&mut A, &A) + Send + 'static,
) -> impl Aggregate<T, Accumulator = A> {
    Fold { empty, add, merge }
}

struct Fold<A, F, G> {
    empty: A,
    add: F,
    merge: G,
}

impl<T: Send + 'static, A: Clone + Send + Sync + 'static, F, G> Aggregate<T> for Fold<A, F, G>
where
    F: FnMut(&mut A, T) + Send + 'static,
    G: FnMut(&mut A, &A) + Send + 'static,
{
    type Accumulator = A;

    fn create(&mut self) -> Result<A> {
        Ok(self.empty.clone())
    }

    #[inline(always)]
    fn add(&mut self, to: &mut A, record: T) -> Result<()> {
        (self.add)(to, record);
        Ok(())
    }

    fn merge(&mut self, to: &mut A, later: &A) -> Result<()> {
        (self.merge)(to, later);
        Ok(())
    }
}
