//! Some of the records.

use super::{Chain, Prefix};
use crate::stream::record::Item;

impl<P: Prefix> Chain<P> {
    /// Passes on the records that `keep` accepts.
    ///
    /// ```
    /// # use corepost::stream::Chain;
    /// Chain::iter(1..4).filter(|n| n % 2 == 0).sink(|n| assert_eq!(n, 2)).build()?.run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn filter(
        self,
        mut keep: impl FnMut(&Item<'_, P::Out>) -> bool + Send + 'static,
    ) -> Chain<impl Prefix<Out = P::Out>> {
        self.process::<P::Out, _>(
            #[inline(always)]
            move |record, out| if keep(&record) { out.emit(record) } else { Ok(()) },
        )
    }
}
