//! A key for each record.

use super::{Chain, Prefix};
use crate::stream::record::Item;

impl<P: Prefix> Chain<P> {
    /// Gives each record the hash of its key, which [`Edge::ByKey`](crate::stream::Edge::ByKey) and
    /// keyed timers go by. [`KeyHash`](crate::stream::key_groups::KeyHash) hashes as Flink does.
    ///
    /// ```
    /// # use corepost::stream::{Chain, key_groups::KeyHash};
    /// let keyed = Chain::iter(["a"]).key_by(|word| word.key_hash());
    /// keyed.process::<(), _>(|_, out| assert_eq!(out.meta().key_hash, 97)).build()?.run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn key_by(
        self,
        mut hash: impl FnMut(&Item<'_, P::Out>) -> i32 + Send + 'static,
    ) -> Chain<impl Prefix<Out = P::Out>> {
        self.process::<P::Out, _>(
            #[inline(always)]
            move |record, out| {
                let hash = hash(&record);
                out.emit_changing(record, |meta| &mut meta.key_hash, hash)
            },
        )
    }
}
