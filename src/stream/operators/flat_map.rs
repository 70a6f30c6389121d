//! Any number of records for each record.

use super::{Chain, Prefix};
use crate::stream::record::Item;

impl<P: Prefix> Chain<P> {
    /// Replaces each record with the records that `expand` makes of it. For records that borrow,
    /// use [`process`](Self::process).
    ///
    /// ```
    /// # use corepost::stream::Chain;
    /// Chain::iter([3]).flat_map(|n| 0..n).sink(|n| assert!(n < 3)).build()?.run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn flat_map<U: Send + 'static, I: IntoIterator<Item = U>>(
        self,
        mut expand: impl FnMut(Item<'_, P::Out>) -> I + Send + 'static,
    ) -> Chain<impl Prefix<Out = U>> {
        self.process::<U, _>(
            #[inline(always)]
            move |record, out| {
                for record in expand(record) {
                    out.emit(record)?;
                }
                Ok(())
            },
        )
    }
}
