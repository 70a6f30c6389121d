//! Records that are made of others.

use std::collections::VecDeque;
use std::marker::PhantomData;

use super::data::{Data, reserve_one};

/// A record from one of a chain's two inputs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Either<A, B> {
    /// From the first input.
    First(A),
    /// From the second.
    Second(B),
}

/// The type of record after [`Chain::keyed`](crate::stream::Chain::keyed): a key, and a `T`.
pub struct WithKey<K, T: ?Sized> {
    _parts: PhantomData<fn(K, &T)>,
    _unsized: [()],
}

impl<K: Send + 'static, T: ?Sized + Data> Data for WithKey<K, T> {
    type Item<'a> = (K, T::Item<'a>);
    type Batch = (VecDeque<K>, T::Batch);

    #[inline]
    fn reserve((keys, records): &mut Self::Batch, (_, record): &Self::Item<'_>) -> bool {
        reserve_one(keys) && T::reserve(records, record)
    }

    #[inline]
    fn store((keys, records): &mut Self::Batch, (key, record): Self::Item<'_>) -> usize {
        K::store(keys, key).saturating_add(T::store(records, record))
    }

    #[inline]
    fn take((keys, records): &mut Self::Batch) -> Option<Self::Item<'_>> {
        keys.pop_front().zip(T::take(records))
    }

    fn clear((keys, records): &mut Self::Batch) {
        keys.clear();
        T::clear(records);
    }

    fn weigh((key, record): &Self::Item<'_>) -> usize {
        K::weigh(key).saturating_add(T::weigh(record))
    }

    fn trim((keys, records): &mut Self::Batch, bytes: usize) {
        K::trim(keys, bytes);
        T::trim(records, bytes);
    }
}
