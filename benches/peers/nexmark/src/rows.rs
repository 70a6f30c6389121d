//! What a sink keeps of a query's rows.

/// How many there were, and the sum of their integers and of the lengths of their strings.
#[derive(Clone, Copy, Default)]
pub struct Rows {
    pub count: u64,
    pub checksum: u64,
}

impl Rows {
    #[inline]
    pub fn add(&mut self, row: impl Summed) {
        self.merge(Self { count: 1, checksum: row.sum() });
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.checksum = self.checksum.wrapping_add(other.checksum);
    }
}

/// A row, or one of its fields.
pub trait Summed {
    fn sum(&self) -> u64;
}

impl Summed for i64 {
    fn sum(&self) -> u64 {
        *self as u64
    }
}

impl Summed for String {
    fn sum(&self) -> u64 {
        self.len() as u64
    }
}

impl<T: Summed> Summed for &T {
    fn sum(&self) -> u64 {
        T::sum(self)
    }
}

macro_rules! tuples {
    ($(($($field:ident $index:tt),*))*) => {$(
        impl<$($field: Summed),*> Summed for ($($field,)*) {
            fn sum(&self) -> u64 {
                0_u64$(.wrapping_add(self.$index.sum()))*
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
}
