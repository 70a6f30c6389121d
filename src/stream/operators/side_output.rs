//! Records that leave a chain by the side.

use std::borrow::Cow;
use std::marker::PhantomData;

use super::{Chain, Prefix};
use crate::stream::chain::{ChainState, Cx, Output, Outputs};
use crate::stream::channel::emit_to_side;
use crate::stream::record::{Data, Item, Meta};
use crate::{Error, ErrorKind, Outcome, Result};

/// Names a second way out of a chain, for records of type `T`: Flink's `OutputTag`. The operators after
/// the one that emits such a record do not see it.
///
/// It leads to a [`side_sink`](Chain::side_sink), or by
/// [`connect_side`](crate::stream::JobBuilder::connect_side) to another chain.
///
/// ```
/// use corepost::stream::{Chain, SideOutput};
///
/// const REJECTED: SideOutput<str> = SideOutput::new("rejected");
///
/// Chain::iter(["1", "one"])
///     .process::<u32, _>(|text, out| match text.parse() {
///         Ok(number) => out.emit(number),
///         Err(_) => REJECTED.emit(text, out),
///     })
///     .sink(|number| assert_eq!(number, 1))
///     .side_sink(&REJECTED, |text, _| assert_eq!(text, "one"))
///     .build()?
///     .run()?;
/// # Ok::<(), corepost::Error>(())
/// ```
pub struct SideOutput<T: ?Sized> {
    pub(crate) name: Cow<'static, str>,
    records: PhantomData<fn(&T)>,
}

type SideSink<T> = Box<dyn FnMut(Item<'_, T>, Meta) -> Result<()> + Send>;

impl<T: ?Sized + Data> SideOutput<T> {
    /// The side output of this name, which is unique in its chain.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), records: PhantomData }
    }

    pub(crate) fn named(name: String) -> Self {
        Self { name: name.into(), records: PhantomData }
    }
}

impl<T: ?Sized + Data> SideOutput<T>
where
    for<'a> Item<'a, T>: Clone,
{
    /// Sends a record this way, with the current timestamp and key hash.
    ///
    /// The errors are those of [`Output::emit`], and `NotFound` if it leads nowhere.
    pub fn emit<U: ?Sized + Data>(&self, record: Item<'_, T>, out: &mut Output<U>) -> Result<()> {
        Self::emit_by_name(self.name.as_bytes(), record, out)
    }

    #[inline(always)]
    pub(crate) fn emit_by_name<U: ?Sized + Data>(
        name: &[u8],
        record: Item<'_, T>,
        out: &mut Output<U>,
    ) -> Result<()> {
        out.emit_aside(|outputs, chain, cx| {
            match Self::deliver(name, record, outputs, chain, cx)? {
                true => Ok(()),
                false => Err(leads_nowhere(name, std::any::type_name::<T>())),
            }
        })
    }

    /// The same for a later operator, as [`Output::emit_aside_at`] says. It returns whether anything took it.
    #[inline(always)]
    pub(crate) fn emit_at<U: ?Sized + Data>(
        floor: u16,
        name: &[u8],
        record: Item<'_, T>,
        out: &mut Output<U>,
    ) -> Result<bool> {
        out.emit_aside_at(floor, |outputs, chain, cx| {
            Self::deliver(name, record, outputs, chain, cx)
        })
    }

    #[inline(always)]
    fn deliver(
        name: &[u8],
        record: Item<'_, T>,
        outputs: Option<&mut dyn Outputs>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<bool> {
        let mut is_taken = false;
        for (_, sink) in chain.side_sinks.iter_mut().filter(|(own, _)| own.as_bytes() == name) {
            if let Some(sink) = sink.downcast_mut::<SideSink<T>>() {
                sink(record.clone(), chain.meta)?;
                is_taken = true;
            }
        }
        if let Some(outputs) = outputs {
            is_taken |= emit_to_side::<T>(outputs, name, record, chain, cx)?;
        }
        Ok(is_taken)
    }
}

#[cold]
fn leads_nowhere(name: &[u8], kind: &str) -> Error {
    let name = String::from_utf8_lossy(name);
    let cause = format!("the side output {name:?} has no sink or edge that takes {kind}");
    Error::new(ErrorKind::NotFound, cause)
}

impl<P: Prefix> Chain<P> {
    /// Has `consume` take the records that any operator of this chain emits to `side`, with their meta.
    pub fn side_sink<T: ?Sized + Data, R: Outcome>(
        mut self,
        side: &SideOutput<T>,
        mut consume: impl FnMut(Item<'_, T>, Meta) -> R + Send + 'static,
    ) -> Self {
        let sink: SideSink<T> = Box::new(move |record, meta| consume(record, meta).into_result());
        self.side_sinks.push((side.name.to_string(), Box::new(sink)));
        self
    }
}
