//! A ring's tail on its own, which a model can search with no bound.

use std::sync::Arc;

use super::{FIRST_TICKET, Need, Ring};

/// Draws tickets, which count from 0, and fills no slot.
#[derive(Clone)]
pub struct ModelTail(Arc<Ring>);

impl ModelTail {
    /// With room for `capacity` claims.
    pub fn new(capacity: usize) -> Self {
        Self(Ring::new(capacity, 0, true, 0).expect("it is small").0)
    }

    /// As a post does.
    pub fn claim(&self) -> Option<u64> {
        let otherwise = |miss| self.0.after(miss).or_else(|| self.0.claim(Need::AnyRoom).ok());
        let claim = self.0.claim_plainly().map_or_else(otherwise, Some)?;
        Some(std::mem::ManuallyDrop::new(claim).ticket() - FIRST_TICKET)
    }

    /// Only the borrower's own part of that.
    pub fn claim_lent(&self) -> Option<u64> {
        let claim = self.0.claim_plainly().map_or_else(|miss| self.0.after(miss), Some)?;
        Some(std::mem::ManuallyDrop::new(claim).ticket() - FIRST_TICKET)
    }

    /// Refuses later claims.
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether it shows as closed.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// How many tickets have been drawn.
    pub fn drawn(&self) -> u64 {
        self.0.tail() - FIRST_TICKET
    }
}
