//! A key for each record.

use super::{Chain, Prefix};
use crate::stream::record::Item;
use crate::stream::record::key_groups::KeyHash;

impl<P: Prefix> Chain<P> {
    /// Gives each record the hash of its key, which [`Edge::ByKey`](crate::stream::Edge::ByKey) and
    /// keyed timers go by. An `i32` is its own hash, so `key_of` may return a hash in place of a key.
    ///
    /// ```
    /// # use corepost::stream::Chain;
    /// let keyed = Chain::iter(["a"]).key_by(|&word| word);
    /// keyed.process::<(), _>(|_, out| assert_eq!(out.meta().key_hash, 97)).build()?.run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn key_by<K: KeyHash + 'static>(
        self,
        mut key_of: impl FnMut(&Item<'_, P::Out>) -> K + Send + 'static,
    ) -> Chain<impl Prefix<Out = P::Out>> {
        self.process::<P::Out, _>(
            #[inline(always)]
            move |record, out| {
                let hash = key_of(&record).key_hash();
                out.emit_changing(record, |meta| &mut meta.key_hash, hash)
            },
        )
    }
}
