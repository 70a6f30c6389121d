//! Lets a public type be `Sync` although it holds a user's closure that is only `Send`.

use std::sync::{Mutex, PoisonError};

/// A value that only its owner can reach. The mutex is never locked.
#[derive(Default)]
pub struct Exclusive<T>(Mutex<T>);

impl<T> Exclusive<T> {
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
