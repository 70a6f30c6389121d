//! One record for each record.

use super::{Chain, Prefix};
use crate::stream::record::Item;

impl<P: Prefix> Chain<P> {
    /// Replaces each record with what `convert` makes of it.
    ///
    /// ```
    /// # use corepost::stream::Chain;
    /// Chain::iter([20]).map(|n| n + 1).sink(|n| assert_eq!(n, 21)).build()?.run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn map<U: Send + 'static>(
        self,
        mut convert: impl FnMut(Item<'_, P::Out>) -> U + Send + 'static,
    ) -> Chain<impl Prefix<Out = U>> {
        self.process::<U, _>(
            #[inline(always)]
            move |record, out| out.emit(convert(record)),
        )
    }
}
