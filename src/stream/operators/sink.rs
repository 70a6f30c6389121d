//! The end of the line for each record.

use super::{Chain, Prefix};
use crate::Outcome;
use crate::stream::record::Item;

impl<P: Prefix> Chain<P> {
    /// Gives each record to `consume`. A sink that commits at checkpoints is a
    /// [`two_phase_sink`](Self::two_phase_sink) or a [`write_ahead_sink`](Self::write_ahead_sink).
    ///
    /// ```
    /// # use corepost::stream::Chain;
    /// let (results, received) = std::sync::mpsc::channel();
    /// Chain::iter(1..3).sink(move |n| results.send(n).unwrap()).build()?.run()?;
    /// assert_eq!(Vec::from_iter(received), [1, 2]);
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn sink<R: Outcome>(
        self,
        mut consume: impl FnMut(Item<'_, P::Out>) -> R + Send + 'static,
    ) -> Chain<impl Prefix<Out = ()>> {
        self.process::<(), _>(
            #[inline(always)]
            move |record, _| consume(record),
        )
    }
}
