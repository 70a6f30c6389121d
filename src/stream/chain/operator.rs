//! The interface that every stage of a chain implements.

use super::{DueTimers, Output};
use crate::Result;
use crate::stream::checkpoint::{Snapshot, SnapshotWriter};
use crate::stream::record::{Data, Item, Run};
use crate::stream::time::progress::EventClock;
use crate::stream::time::timer_queue::KeyedTimer;

/// The input of a source: a request for its next record.
///
/// A source answers by emitting any number of records, by
/// [`pause_input`](Output::pause_input) if it has none for now, or by
/// [`end_input`](Output::end_input).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pull;

/// The clock that a keyed timer follows.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum TimeDomain {
    /// The watermark.
    Event,
    /// [`Output::processing_time`].
    Processing,
}

/// One stage of a chain. Every method runs on the task's thread, and an error fails the task.
///
/// The order of calls is Flink's:
/// - at the start, tail to head, `initialize` and `open` for each operator in turn;
/// - for a checkpoint, `prepare_snapshot` head to tail, then `snapshot` tail to head, and later
///   `checkpoint_complete` tail to head;
/// - at the end of input, the watermark `i64::MAX`, then head to tail `end_input` and `finish` for
///   each operator in turn;
/// - last, whatever happened before, `close` tail to head.
///
/// ```
/// use corepost::stream::{Chain, Operator, Output};
///
/// struct Sum(u64);
///
/// impl Operator for Sum {
///     type In = u64;
///     type Out = u64;
///
///     fn process(&mut self, record: u64, _: &mut Output<u64>) -> corepost::Result<()> {
///         self.0 += record;
///         Ok(())
///     }
///
///     fn finish(&mut self, out: &mut Output<u64>) -> corepost::Result<()> {
///         out.emit(std::mem::take(&mut self.0))
///     }
/// }
///
/// let chain = Chain::iter(1..=4_u64).operator("sum", Sum(0));
/// chain.sink(|sum| assert_eq!(sum, 10)).build()?.run()?;
/// # Ok::<(), corepost::Error>(())
/// ```
#[allow(unused_variables)]
pub trait Operator: Send + 'static {
    /// The type of record that it takes, or [`Pull`] for a source.
    type In: ?Sized + Data;
    /// The type of record that it emits.
    type Out: ?Sized + Data;

    /// Whether it has a `process_run`.
    #[doc(hidden)]
    const TAKES_RUNS: bool = false;

    /// Handles one record.
    fn process(&mut self, record: Item<'_, Self::In>, out: &mut Output<Self::Out>) -> Result<()>;

    /// For a source with a fixed cost for each call, such as one written in C: answers 1 to `pulls`
    /// pulls at once, stopping when [`Output::is_interrupted`], and says how many. By default it
    /// returns `None`, and the task calls `process` for each.
    #[inline(always)]
    fn pull_many(&mut self, pulls: usize, out: &mut Output<Self::Out>) -> Option<Result<usize>> {
        None
    }

    /// The same for an operator's records: takes them from `run` until that ends or
    /// [`Output::is_interrupted`].
    #[doc(hidden)]
    #[inline(always)]
    fn process_run(
        &mut self,
        run: &mut dyn Run<Self::In>,
        out: &mut Output<Self::Out>,
    ) -> Option<Result<()>> {
        None
    }

    /// How many records it has emitted, if it counts them by itself, as one written in C does.
    #[doc(hidden)]
    fn emitted(&self) -> Option<u64> {
        None
    }

    /// For an event-time stage, which has no name: what a checkpoint keeps for it all the same.
    #[doc(hidden)]
    fn event_clock(&mut self) -> Option<&mut EventClock> {
        None
    }

    /// Whether a job may hand out senders to it by its name.
    #[doc(hidden)]
    fn takes_mail(&self) -> bool {
        true
    }

    /// What its mail gets: itself, or an operator with the same output that it wraps.
    #[doc(hidden)]
    fn addressee(&mut self) -> &mut dyn std::any::Any
    where
        Self: Sized,
    {
        self
    }

    /// Takes its share of the checkpoint that the task restores, if there is one. Its timers have
    /// been taken out and are pending again.
    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// Gets ready for records. The operators after it are open already.
    fn open(&mut self, out: &mut Output<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// The watermark has risen, and this operator's timers up to it have fired.
    fn on_watermark(&mut self, time: i64, out: &mut Output<Self::Out>) -> Result<()> {
        out.emit_watermark(time)
    }

    /// The input has gone idle, or is active again.
    fn on_idle(&mut self, idle: bool, out: &mut Output<Self::Out>) -> Result<()> {
        out.emit_idle(idle)
    }

    /// A timer from [`Output::register_timer`] is due.
    fn on_timer(
        &mut self,
        domain: TimeDomain,
        timer: &KeyedTimer,
        out: &mut Output<Self::Out>,
    ) -> Result<()> {
        Ok(())
    }

    /// Fires a run of them. An operator with a fixed cost for each call can pay that once.
    #[doc(hidden)]
    #[inline(always)]
    fn on_timers(&mut self, due: &mut DueTimers, out: &mut Output<Self::Out>) -> Result<()> {
        while let Some((domain, timer)) = due.next(out)? {
            self.on_timer(domain, timer, out)?;
        }
        Ok(())
    }

    /// Whether it has no work in flight. A checkpoint and the end of input wait for that, while
    /// mail, signals and timers run.
    fn is_settled(&self) -> bool {
        true
    }

    /// The last chance to emit ahead of a checkpoint's barrier.
    fn prepare_snapshot(&mut self, checkpoint: u64, out: &mut Output<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// Saves its state and calls [`finish`](SnapshotWriter::finish), here or later on any thread.
    /// It can neither emit nor yield.
    fn snapshot(&mut self, snapshot: SnapshotWriter, out: &mut Output<Self::Out>) -> Result<()> {
        snapshot.finish();
        Ok(())
    }

    /// The host has stored this checkpoint, which also stands for all earlier ones.
    fn checkpoint_complete(&mut self, checkpoint: u64, out: &mut Output<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// This checkpoint will never complete. Of several in quick succession, only the last is told.
    fn checkpoint_aborted(&mut self, checkpoint: u64, out: &mut Output<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// No more records will come.
    fn end_input(&mut self, out: &mut Output<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// Emits whatever it still holds. A job restored from a later checkpoint calls this again, so
    /// take what is emitted out of the state.
    fn finish(&mut self, out: &mut Output<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// Lets go of its resources. It is called once, even if `initialize` never was, and can
    /// neither emit nor yield.
    fn close(&mut self, out: &mut Output<Self::Out>) -> Result<()> {
        Ok(())
    }
}
