//! A closure as an operator.

use std::marker::PhantomData;

use super::{Chain, Prefix};
use crate::stream::chain::{Operator, Output};
use crate::stream::record::{Data, Item};
use crate::{Outcome, Result};

impl<P: Prefix> Chain<P> {
    /// Calls `body` for each record, which may emit any number of records, borrowed ones too.
    ///
    /// ```
    /// # use corepost::stream::Chain;
    /// Chain::iter(["to be".to_owned()])
    ///     .process::<str, _>(|line, out| line.split(' ').try_for_each(|word| out.emit(word)))
    ///     .sink(|word| assert_eq!(word.len(), 2))
    ///     .build()?
    ///     .run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn process<U: ?Sized + Data, R: Outcome>(
        self,
        body: impl FnMut(Item<'_, P::Out>, &mut Output<U>) -> R + Send + 'static,
    ) -> Chain<impl Prefix<Out = U>> {
        self.then(Process::<P::Out, U, _>(body, PhantomData))
    }
}

struct Process<T: ?Sized, U: ?Sized, F>(F, PhantomData<fn(&T, &U)>);

impl<T: ?Sized + Data, U: ?Sized + Data, R: Outcome, F> Operator for Process<T, U, F>
where
    F: FnMut(Item<'_, T>, &mut Output<U>) -> R + Send + 'static,
{
    type In = T;
    type Out = U;

    #[inline(always)]
    fn process(&mut self, record: Item<'_, T>, out: &mut Output<U>) -> Result<()> {
        (self.0)(record, out).into_result()
    }
}
