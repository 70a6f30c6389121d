//! Going through the keys that have state.

use hashbrown::HashSet;

use super::{Key, KeyedState};
use crate::Result;

/// A copy of each key that has anything in these states at `now`, so that a visit may change them.
pub fn live_keys<K: Key>(
    states: Vec<&mut dyn KeyedState<K>>,
    now: i64,
) -> Result<impl Iterator<Item = K> + use<K>> {
    let mut keys = HashSet::new();
    states.into_iter().try_for_each(|state| state.managed().add_live_keys(now, &mut keys))?;
    Ok(keys.into_iter())
}
