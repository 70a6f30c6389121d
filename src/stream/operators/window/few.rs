//! A queue that needs no memory of its own for a single item.
//!
//! Most keys only ever have one pane, which then lies beside its key.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};

use crate::Result;
use crate::stream::memory::{out_of_memory, try_with_capacity};

#[derive(Clone)]
pub enum Few<T> {
    One(T),
    Any(VecDeque<T>),
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Self::Any(VecDeque::new())
    }
}

impl<T> From<Vec<T>> for Few<T> {
    fn from(items: Vec<T>) -> Self {
        <[T; 1]>::try_from(items).map_or_else(|any| Self::Any(any.into()), |[only]| Self::One(only))
    }
}

impl<T> Few<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Any(items) => items.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        match self {
            Self::One(only) => (index == 0).then_some(only),
            Self::Any(items) => items.get(index),
        }
    }

    #[inline(always)]
    pub fn last_mut(&mut self) -> Option<&mut T> {
        match self {
            Self::One(only) => Some(only),
            Self::Any(items) => items.back_mut(),
        }
    }

    #[inline(always)]
    pub fn range(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator {
        range.map(|index| &self[index])
    }

    /// How many at the front are `before`.
    #[inline(always)]
    pub fn partition_point(&self, before: impl Fn(&T) -> bool) -> usize {
        match self {
            Self::One(only) => before(only).into(),
            Self::Any(items) => items.partition_point(before),
        }
    }

    /// A failure changes nothing.
    #[inline(always)]
    pub fn insert(&mut self, index: usize, item: T) -> Result<()> {
        match self {
            Self::Any(items) if items.is_empty() => *self = Self::One(item),
            Self::Any(items) => {
                items.try_reserve(1).map_err(out_of_memory)?;
                items.insert(index, item);
            }
            Self::One(_) => {
                let mut items = try_with_capacity(2)?;
                items.extend(self.remove(0));
                items.insert(index, item);
                *self = Self::Any(items.into());
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn remove(&mut self, index: usize) -> Option<T> {
        match self {
            Self::Any(items) => items.remove(index),
            Self::One(_) if index > 0 => None,
            Self::One(_) => {
                let Self::One(only) = std::mem::take(self) else { return None };
                Some(only)
            }
        }
    }
}

impl<T> Index<usize> for Few<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        self.get(index).expect("the index is in range")
    }
}

impl<T> IndexMut<usize> for Few<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        match self {
            Self::One(only) => &mut std::slice::from_mut(only)[index],
            Self::Any(items) => &mut items[index],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_vector() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut few, mut expected) = (Few::default(), Vec::new());
        for item in 0..2000 {
            let index = random.usize(..=expected.len());
            if random.u8(..3) == 0 {
                few.insert(index, item).unwrap();
                expected.insert(index, item);
            } else {
                let removed = (index < expected.len()).then(|| expected.remove(index));
                assert_eq!(few.remove(index), removed);
            }
            if item % 50 == 0 {
                few = expected.clone().into();
            }
            assert!(few.range(0..few.len()).eq(&expected));
            assert_eq!(few.last_mut(), expected.last_mut());
        }
    }
}
