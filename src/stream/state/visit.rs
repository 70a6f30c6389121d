//! Going through the keys that have state.

use hashbrown::HashSet;

use super::expiry::{Expiring, ExpiringStore};
use super::{Key, KeyedState};
use crate::{ErrorKind, Result};

/// A copy of each key that has anything in these states at `now`, so that a visit may change them.
pub fn live_keys<K: Key>(
    states: Vec<&mut dyn KeyedState<K>>,
    now: i64,
) -> Result<impl Iterator<Item = K> + use<K>> {
    let mut keys = HashSet::new();
    states.into_iter().try_for_each(|state| state.managed().add_live_keys(now, &mut keys))?;
    Ok(keys.into_iter())
}

impl<K: Key, C: Expiring> ExpiringStore<K, C> {
    pub(super) fn copy_live_keys(&self, now: i64, keys: &mut HashSet<K>) -> Result<()> {
        for (key, _) in self.store.table.iter().filter(|(_, cell)| cell.has_value_at(now)) {
            keys.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory)?;
            keys.insert(key.clone_or_refuse()?);
        }
        Ok(())
    }
}
