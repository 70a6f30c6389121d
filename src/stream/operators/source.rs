//! Sources that keep nothing in checkpoints.

use super::{Chain, Prefix};
use crate::Outcome;
use crate::stream::chain::Output;
use crate::stream::record::Data;

impl Chain<()> {
    /// Starts with a closure that is called for each [`Pull`](crate::stream::Pull). It has no
    /// share in checkpoints, so it starts afresh after a restore; see [`source`](Self::source).
    ///
    /// ```
    /// # use corepost::stream::Chain;
    /// let once = Chain::pull::<str, _>(|out| out.emit("only").and(out.end_input()));
    /// once.sink(|word| assert_eq!(word, "only")).build()?.run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn pull<T: ?Sized + Data, R: Outcome>(
        mut next: impl FnMut(&mut Output<T>) -> R + Send + 'static,
    ) -> Chain<impl Prefix<Out = T>> {
        Self::pulled().process::<T, _>(
            #[inline(always)]
            move |_, out| next(out),
        )
    }

    /// Starts with the items of an iterator, which has no share in checkpoints either.
    pub fn iter<T: Send + 'static>(
        items: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
    ) -> Chain<impl Prefix<Out = T>> {
        let mut items = items.into_iter();
        Self::pull::<T, _>(
            #[inline(always)]
            move |out| match items.next() {
                Some(item) => out.emit(item),
                None => out.end_input(),
            },
        )
    }
}
