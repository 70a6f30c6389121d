//! Keeping series apart. Prometheus takes no two that have the same name and labels.

use std::collections::BTreeSet;

use super::{Metric, Metrics};
use crate::error::abridged;

/// The label that numbers, from 2, the tasks or jobs that would repeat an earlier one's series.
pub(super) const COPY: &str = "corepost_copy";

/// A task's name as a label. A long one is cut short, and ends in a checksum of the whole.
pub(crate) fn task_label(name: &str) -> String {
    match abridged(name) {
        start if start.len() == name.len() => name.into(),
        start => format!("{start}~{:08x}", crc32fast::hash(name.as_bytes())),
    }
}

impl Metric {
    /// To Prometheus, labels have no order, and an empty one is the same as none.
    fn series(&self) -> (&'static str, Vec<(String, String)>) {
        let mut labels = Vec::from_iter(self.labels.iter().filter(|it| !it.1.is_empty()).cloned());
        labels.sort_unstable();
        (self.name, labels)
    }

    fn has_same_source(&self, other: &Self) -> bool {
        ["task", COPY].iter().all(|name| self.label(name) == other.label(name))
    }

    fn set_copy(&mut self, copy: usize) {
        self.labels.retain(|label| label.0 != COPY);
        self.labels.push((COPY.into(), copy.to_string()));
    }
}

/// If a task or job would repeat a series of an earlier part, all of its own get the label
/// `corepost_copy`, with the lowest number from 2 that sets them apart.
impl FromIterator<Self> for Metrics {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let (mut all, mut taken) = (Vec::new(), BTreeSet::new());
        for Self(mut part) in parts {
            for source in part.chunk_by_mut(Metric::has_same_source) {
                let mut copy = 1;
                while let Some(at) = source.iter().position(|it| taken.contains(&it.series())) {
                    // Trying the numbers on one series first keeps many equal tasks cheap.
                    while taken.contains(&source[at].series()) {
                        copy += 1;
                        source[at].set_copy(copy);
                    }
                    source.iter_mut().for_each(|metric| metric.set_copy(copy));
                }
                taken.extend(source.iter().map(Metric::series));
            }
            all.append(&mut part);
        }
        Self(all)
    }
}
