//! A request for each record, completed from any thread.

mod completer;
mod pending;

use std::time::Duration;

use completer::Cells;
pub use completer::Completer;
use pending::{Due, Pending};

use crate::error::check_range;
use crate::mailbox::Timer;
use crate::stream::chain::{Operator, Output, WorkSlice};
use crate::stream::record::{Data, Item, Mark};
use crate::sync::Arc;
use crate::{Error, ErrorKind, Outcome, Result};

/// The limits of an [`AsyncOperator`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AsyncOptions {
    /// The most requests whose results have not been emitted: 1 to 65,536, by default 100.
    pub capacity: usize,
    /// Whether results leave in the order of their records, as by default, or as they complete.
    /// They never cross a watermark.
    pub ordered: bool,
    /// How long a request may take: by default for ever.
    pub timeout: Duration,
    /// Whether a request that times out has no results. By default it fails the task.
    pub skip_timed_out: bool,
}

impl Default for AsyncOptions {
    fn default() -> Self {
        Self { capacity: 100, ordered: true, timeout: Duration::MAX, skip_timed_out: false }
    }
}

type Start<T, U> = Box<dyn FnMut(Item<'_, T>, Completer<U>) -> Result<()> + Send>;

/// Starts a request for each record, and emits the results with that record's [`Meta`](crate::stream::Meta).
///
/// At its limit it pauses the input, and yields if another record comes even so. A checkpoint waits
/// for the requests in flight, so it has no state to save. Results wait while an output is full.
///
/// ```
/// use corepost::stream::{AsyncOperator, AsyncOptions, Chain};
///
/// let lookup = AsyncOperator::<u32, u32>::new(&AsyncOptions::default(), |n, completer| {
///     std::thread::spawn(move || completer.complete(n * n));
/// })?;
/// Chain::iter([7]).then(lookup).sink(|n| assert_eq!(n, 49)).build()?.run()?;
/// # Ok::<(), corepost::Error>(())
/// ```
pub struct AsyncOperator<T: ?Sized + Data, U: ?Sized + Data> {
    start: Start<T, U>,
    options: AsyncOptions,
    pending: Pending,
    cells: Option<Arc<Cells<U>>>,
    /// The results being emitted, which are those of the request that is due, and how many are left.
    results: U::Batch,
    results_left: usize,
    /// Whether a timer is set for the earliest deadline.
    watching: bool,
}

/// The most memory that a request's results keep for those of a later one.
const BYTES_TO_KEEP: usize = 64 << 10;
/// The most results that go out before other mail and timers get a turn.
const RESULTS_PER_TURN: usize = 512;

impl<T: ?Sized + Data, U: ?Sized + Data> AsyncOperator<T, U> {
    /// An operator that calls `start` for each record, on the task's thread.
    pub fn new<R: Outcome>(
        options: &AsyncOptions,
        mut start: impl FnMut(Item<'_, T>, Completer<U>) -> R + Send + 'static,
    ) -> Result<Self> {
        check_range("an async operator's capacity", options.capacity, 1, 1 << 16)?;
        let has_deadlines = options.timeout != Duration::MAX;
        Ok(Self {
            start: Box::new(move |record, completer| start(record, completer).into_result()),
            options: options.clone(),
            pending: Pending::new(options.capacity, options.ordered, has_deadlines)?,
            cells: None,
            results: U::Batch::default(),
            results_left: 0,
            watching: false,
        })
    }

    fn cells(&self) -> &Arc<Cells<U>> {
        self.cells.as_ref().expect(OPEN)
    }

    /// Emits whatever is ready, for as long as the rest of the chain can take it.
    fn release(&mut self, out: &mut Output<U>) -> Result<()> {
        self.note_outcomes(out);
        let mut slice = WorkSlice::begin();
        for _ in 0..RESULTS_PER_TURN {
            let Some(due) = self.pending.due() else { return Ok(()) };
            if matches!(due, Due::Results { .. } | Due::Mark(Mark::Idle(false)))
                && out.is_backed_up()
            {
                out.await_room(self.cells().signal.clone());
                return Ok(());
            }
            if self.emit_one(due, out)? && out.ends_slice(&mut slice) {
                break;
            }
        }
        self.cells().signal.raise();
        Ok(())
    }

    /// Takes in the requests that have completed or are late.
    fn note_outcomes(&mut self, out: &Output<U>) {
        let (cells, pending) = (self.cells.as_ref().expect(OPEN), &mut self.pending);
        cells.take_completed(|cell| pending.complete(cell));
        let now = if self.options.timeout == Duration::MAX { return } else { out.now() };
        while let Some((cell, _)) = pending.oldest_in_flight().filter(|oldest| oldest.1 <= now) {
            if cells.time_out(cell) {
                pending.complete(cell);
            } else {
                cells.take_completed(|cell| pending.complete(cell));
            }
        }
    }

    /// Emits a mark or one result, and retires a request that has no more. Says whether it emitted.
    fn emit_one(&mut self, due: Due, out: &mut Output<U>) -> Result<bool> {
        out.begin_piece();
        let emitted = match due {
            Due::Mark(mark) => {
                self.pending.pop();
                match mark {
                    Mark::Watermark(time) => out.emit_watermark(time),
                    mark => out.emit_idle(mark == Mark::Idle(true)),
                }
            }
            Due::Results { cell, meta } => {
                if self.results_left == 0 {
                    self.results_left = self.collect_results(cell)?;
                }
                let Some(result) = U::take(&mut self.results).filter(|_| self.results_left > 0)
                else {
                    self.retire(out);
                    return Ok(false);
                };
                self.results_left -= 1;
                let emitted = out.emit_with(result, meta);
                if self.results_left == 0 {
                    self.retire(out);
                }
                emitted
            }
        };
        // What was taken cannot be put back, so nobody may take this for a call to try again.
        emitted.map(|()| true).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                out.record_failure_at(Error::failed(MUST_WAIT), out.floor() + 1)
            }
            _ => error,
        })
    }

    #[inline(always)]
    fn retire(&mut self, out: &mut Output<U>) {
        U::trim(&mut self.results, BYTES_TO_KEEP);
        U::clear(&mut self.results);
        self.results_left = 0;
        self.pending.pop();
        out.resume_input();
    }

    fn collect_results(&mut self, cell: usize) -> Result<usize> {
        match self.cells.as_ref().expect(OPEN).collect(cell, &mut self.results) {
            Some(outcome) => outcome,
            None if self.options.skip_timed_out => Ok(0),
            None => {
                let text = format!("a request took more than {:?}", self.options.timeout);
                Err(Error::new(ErrorKind::TimedOut, text))
            }
        }
    }

    /// Lets something happen, inside a call that cannot return without it.
    fn make_progress(&mut self, out: &mut Output<U>) -> Result<()> {
        self.note_outcomes(out);
        match self.pending.due() {
            // A step cannot wait for room, so the results go into the outputs' overdraft.
            Some(due) if !out.can_wait() => self.emit_one(due, out).map(drop),
            _ => out.yield_now(self),
        }
    }

    /// Sets a timer for the deadline of the oldest request that has not completed.
    fn watch(&mut self, out: &mut Output<U>) -> Result<()> {
        if self.watching || self.options.timeout == Duration::MAX {
            return Ok(());
        }
        let Some((_, deadline)) = self.pending.oldest_in_flight() else { return Ok(()) };
        self.watching = true;
        let on_time = |this: &mut Self, out: &mut Output<U>| {
            this.watching = false;
            this.release(out)?;
            this.watch(out)
        };
        out.schedule(Timer::at(deadline), on_time).map(drop)
    }

    fn pass_on(&mut self, mark: Mark, out: &mut Output<U>) -> Result<()> {
        let is_first = self.pending.is_empty();
        self.pending.add_mark(mark)?;
        if is_first { self.emit_one(Due::Mark(mark), out).map(drop) } else { Ok(()) }
    }
}

const MUST_WAIT: &str = "an async result would have to wait for a later stage, which a step does \
                         not allow; call allow_waiting, or give that stage more room";
const OPEN: &str = "`open` comes first";

impl<T: ?Sized + Data, U: ?Sized + Data> Operator for AsyncOperator<T, U> {
    type In = T;
    type Out = U;

    fn open(&mut self, out: &mut Output<U>) -> Result<()> {
        self.cells = Some(Cells::new(self.options.capacity, out.try_signal(Self::release)?)?);
        Ok(())
    }

    fn process(&mut self, record: Item<'_, T>, out: &mut Output<U>) -> Result<()> {
        while self.pending.is_full() {
            self.make_progress(out)?;
        }
        let deadline = match self.options.timeout {
            Duration::MAX => Duration::MAX,
            timeout => out.now().saturating_add(timeout),
        };
        let (cell, generation) = self.pending.add_request(out.meta(), deadline)?;
        if self.pending.is_full() {
            out.pause_input();
        }
        let completer = Completer::new(self.cells().clone(), cell, generation, out.meta());
        (self.start)(record, completer)?;
        if deadline == Duration::MAX { Ok(()) } else { self.watch(out) }
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<U>) -> Result<()> {
        self.pass_on(Mark::Watermark(time), out)
    }

    fn on_idle(&mut self, idle: bool, out: &mut Output<U>) -> Result<()> {
        self.pass_on(Mark::Idle(idle), out)
    }

    fn is_settled(&self) -> bool {
        self.pending.is_empty()
    }

    /// Waits for what earlier operators have just emitted ahead of the barrier.
    fn prepare_snapshot(&mut self, _: u64, out: &mut Output<U>) -> Result<()> {
        while !self.is_settled() {
            self.make_progress(out)?;
        }
        Ok(())
    }
}
