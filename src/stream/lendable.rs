//! A piece of state that a checkpoint can borrow while the task goes on changing it.

use std::ops::Deref;
use std::sync::Arc;

use crate::Result;
use crate::sync::observer::{self, Share};

/// While a loan is out, the first change makes a copy. At other times a change costs one test.
pub enum Lendable<T> {
    Own(T),
    Lent(Share<Loan<T>>),
}

/// What a checkpoint holds.
pub struct Loan<T>(pub T);

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        observer::acquire(self);
    }
}

impl<T: Default> Lendable<T> {
    /// The value as it is now, which costs no copy.
    pub fn lend(&mut self) -> Share<Loan<T>> {
        match self {
            Self::Lent(loan) => loan.clone(),
            Self::Own(value) => {
                *self = Self::Lent(Share(Arc::new(Loan(std::mem::take(value)))));
                self.lend()
            }
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, copy: impl FnOnce(&T) -> Result<T>) -> Result<&mut T> {
        if let Self::Lent(_) = self {
            self.take_back(copy)?;
        }
        let Self::Own(value) = self else { unreachable!("it has been taken back") };
        Ok(value)
    }

    #[cold]
    fn take_back(&mut self, copy: impl FnOnce(&T) -> Result<T>) -> Result<()> {
        let Self::Lent(Share(loan)) = self else { return Ok(()) };
        *self = Self::Own(match Arc::get_mut(loan) {
            Some(returned) => {
                observer::acquire(returned);
                std::mem::take(&mut returned.0)
            }
            None => copy(&loan.0)?,
        });
        Ok(())
    }
}

impl<T> Deref for Lendable<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        match self {
            Self::Own(value) => value,
            Self::Lent(loan) => &loan.0.0,
        }
    }
}
