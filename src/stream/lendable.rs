//! A piece of state that a checkpoint can borrow while the task goes on changing it.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::Result;
use crate::mailbox::Control;
use crate::stream::memory::{HEADROOM, check_available};
use crate::sync::lock_plain;
use crate::sync::observer::{self, Share};
use crate::sync::unreported::AtomicUsize;

/// How much of a loan's weight may be copied before the task holds its input.
fn copy_limit(weight: usize) -> usize {
    if cfg!(corepost_loom) { 0 } else { (weight / 3).max(8) }
}

/// While a loan is out, the first change makes a copy. At other times a change costs one test.
pub enum Lendable<T> {
    Own(T),
    Lent(Share<OnLoan<T>>),
}

/// What a checkpoint holds.
pub struct OnLoan<T> {
    value: T,
    copies: CopyCount,
    weight: usize,
    is_copied: AtomicBool,
}

impl<T> Deref for OnLoan<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// The weight of the pieces of one table or set of timers that are in memory twice, because of a loan.
#[derive(Default)]
pub struct Copies(OnceLock<CopyCount>);

type CopyCount = Arc<AtomicUsize>;

impl Copies {
    /// It is made for the first loan, so that an operator without state pays nothing.
    fn count(&self) -> CopyCount {
        self.0.get_or_init(CopyCount::default).clone()
    }
}

impl<T> Drop for OnLoan<T> {
    fn drop(&mut self) {
        observer::acquire(self);
        if *self.is_copied.get_mut() {
            // Ordering: it carries no data. `Loans::remind` comes after it, and makes it visible.
            self.copies.fetch_sub(self.weight, Ordering::Relaxed);
        }
    }
}

impl<T: Default> Lendable<T> {
    /// The value as it is now, which costs no copy. One that is made later adds `weight` to `copies`.
    pub fn lend(&mut self, copies: &Copies, weight: usize) -> Share<OnLoan<T>> {
        match self {
            Self::Lent(loan) => loan.clone(),
            Self::Own(value) => {
                let (value, is_copied) = (std::mem::take(value), false.into());
                let loan = OnLoan { value, copies: copies.count(), weight, is_copied };
                *self = Self::Lent(Share(Arc::new(loan)));
                self.lend(copies, weight)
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
                std::mem::take(&mut returned.value)
            }
            None => {
                let copy = copy(loan)?;
                // Ordering: both come before this thread's drop of the loan, and so before the last.
                loan.copies.fetch_add(loan.weight, Ordering::Relaxed);
                loan.is_copied.store(true, Ordering::Relaxed);
                copy
            }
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
            Self::Lent(loan) => &loan.0,
        }
    }
}

/// A value inside a lendable one, which the copies of that share until one of them changes it.
pub struct CopyOnWrite<T>(Share<Shared<T>>);

struct Shared<T>(T);

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        observer::acquire(self);
    }
}

impl<T> CopyOnWrite<T> {
    pub fn holding(value: T) -> Result<Self> {
        check_available(HEADROOM).map(|()| Self(Share(Arc::new(Shared(value)))))
    }

    #[inline]
    pub fn get_mut(&mut self, copy: impl FnOnce(&T) -> Result<T>) -> Result<&mut T> {
        if Arc::strong_count(&self.0) > 1 {
            *self = Self::holding(copy(self)?)?;
        }
        let own = Arc::get_mut(&mut self.0.0).expect("nobody else has it to share");
        observer::acquire(own);
        Ok(&mut own.0)
    }
}

impl<T> Clone for CopyOnWrite<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for CopyOnWrite<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0.0.0
    }
}

/// All that one task has lent. A checkpoint holds a count of this for as long as it holds any of that.
pub struct Loans {
    task: Control,
    /// For the latest checkpoint: the copies of each thing lent, and how many it may have.
    limits: Mutex<Vec<(CopyCount, usize)>>,
}

impl Loans {
    pub fn new(task: Control) -> Arc<Self> {
        Arc::new(Self { task, limits: Mutex::default() })
    }

    pub fn begin_checkpoint(&self) {
        lock_plain(&self.limits).clear();
    }

    /// Something has been lent in pieces of this total weight, of which a third may be copied.
    pub fn add(&self, copies: &Copies, weight: usize) {
        lock_plain(&self.limits).push((copies.count(), copy_limit(weight)));
    }

    pub fn has_too_many_copies(&self) -> bool {
        // Ordering: a stale count is too high, and is followed by a reminder.
        lock_plain(&self.limits).iter().any(|(copies, most)| copies.load(Ordering::Relaxed) > *most)
    }

    /// Pieces have gone back. A task that waits for that looks again.
    pub fn remind(&self) {
        self.task.resume();
    }
}
