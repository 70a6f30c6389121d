//! A batch's rows, dealt to the subtasks that own their keys.

use std::any::type_name;
use std::marker::PhantomData;

use super::Batched;
use crate::Result;
use crate::stream::arrow::{ArrowBatch, Cell};
use crate::stream::chain::{Operator, Output};
use crate::stream::memory::try_push;
use crate::stream::operators::{Chain, Prefix};
use crate::stream::record::Item;
use crate::stream::record::key_groups::{KeyGroups, KeyHash};

/// The operator of [`Chain::split_by_column`].
pub struct Split<T: ?Sized, F> {
    parallelism: usize,
    hashes_of: F,
    records: PhantomData<fn(&T)>,
}

impl<T: ?Sized + Batched, F: FnMut(&ArrowBatch) -> Result<Vec<i32>>> Split<T, F> {
    /// `hashes_of` gives the hash of each row's key.
    pub fn new(parallelism: usize, hashes_of: F) -> Self {
        Self { parallelism, hashes_of, records: PhantomData }
    }

    fn groups(&self, out: &Output<T>) -> Result<KeyGroups> {
        KeyGroups::new(out.subtask().key_groups().max_parallelism(), self.parallelism)
    }
}

impl<T: ?Sized + Batched, F> Operator for Split<T, F>
where
    F: FnMut(&ArrowBatch) -> Result<Vec<i32>> + Send + 'static,
{
    type In = T;
    type Out = T;

    fn open(&mut self, out: &mut Output<T>) -> Result<()> {
        self.groups(out).map(drop)
    }

    fn process(&mut self, record: Item<'_, T>, out: &mut Output<T>) -> Result<()> {
        let (batch, groups) = (T::batch(&record)?, self.groups(out)?);
        if self.parallelism == 1 {
            return out.emit(record);
        }
        let (hashes, mut parts) = ((self.hashes_of)(batch)?, vec![Vec::new(); self.parallelism]);
        for (row, &hash) in hashes.iter().enumerate() {
            try_push(&mut parts[groups.subtask_of(hash)], row as u32)?;
        }
        // The hash of any of its rows takes a part to the owner of them all.
        parts.into_iter().filter(|rows| !rows.is_empty()).try_for_each(|rows| {
            let meta = out.meta().keyed(hashes[rows[0] as usize]);
            T::emit(batch.part(rows), meta, out)
        })
    }
}

impl<P: Prefix<Out = ArrowBatch>> Chain<P> {
    /// Replaces each batch with a part for each of `parallelism` subtasks that owns any of its rows,
    /// for an [`Edge::ByKey`](crate::stream::Edge::ByKey) to take there. A row goes where a record
    /// would whose key is the `K` in `column`. No column is copied.
    pub fn split_by_column<K: Cell + KeyHash>(
        self,
        column: &str,
        parallelism: usize,
    ) -> Chain<impl Prefix<Out = ArrowBatch> + use<P, K>> {
        let column = column.to_owned();
        self.then(Split::<ArrowBatch, _>::new(parallelism, move |batch: &ArrowBatch| {
            batch.read(&column, type_name::<K>(), |value| Some(K::of(value)?.key_hash()))
        }))
    }
}
