//! The merges that neighbouring sliding windows have in common.
//!
//! A window's panes are split in two. Each older pane is kept merged with all the older ones after it,
//! and the newer ones are kept merged as one. A window is then one merge of two values, and each pane
//! is merged twice in its life, however many windows it is in.

use std::ops::Range;

use super::few::Few;
use super::shape::Span;
use crate::Result;
use crate::stream::memory::try_push;

#[derive(Clone)]
pub struct Overlap<A> {
    /// Newest first, each with the end of its last window.
    older: Vec<(i64, A)>,
    newer: Option<A>,
    /// The last pane that those two cover.
    through: Span,
}

impl<A: Clone> Overlap<A> {
    pub fn new() -> Self {
        Self { older: Vec::new(), newer: None, through: (0, 0) }
    }

    /// The merge of the panes in `range`, which make up the window that ends at `end`. That is later
    /// than at the last call, and no pane that was merged then has changed since.
    pub fn merged(
        &mut self,
        panes: &Few<(Span, A)>,
        range: Range<usize>,
        end: i64,
        mut merge: impl FnMut(&mut A, &A) -> Result<()>,
    ) -> Result<A> {
        while self.older.pop_if(|it| it.0 < end).is_some() {}
        if self.older.is_empty() {
            self.newer = None;
            for (span, own) in panes.range(range.clone()).rev() {
                let mut all = own.clone();
                self.older.last().map_or(Ok(()), |later| merge(&mut all, &later.1))?;
                try_push(&mut self.older, (span.1, all))?;
            }
        } else {
            let unseen = panes.partition_point(|pane| pane.0 <= self.through)..range.end;
            for (_, own) in panes.range(unseen) {
                match &mut self.newer {
                    Some(all) => merge(all, own)?,
                    None => self.newer = Some(own.clone()),
                }
            }
        }
        self.through = panes[range.end - 1].0;
        let mut all = self.older.last().expect("a window has a pane").1.clone();
        self.newer.as_ref().map_or(Ok(()), |newer| merge(&mut all, newer)).map(|()| all)
    }
}
