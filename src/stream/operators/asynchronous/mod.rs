//! A request for each record, completed from any thread.

mod completer;

use std::collections::VecDeque;
use std::time::Duration;

use completer::Cells;
pub use completer::Completer;

use crate::error::check_range;
use crate::mailbox::Timer;
use crate::stream::chain::{Operator, Output};
use crate::stream::record::{Data, Item, Meta};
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

/// Starts a request for each record, and emits the results with that record's [`Meta`].
///
/// At its limit it pauses the input, and yields if another record comes even so. A checkpoint waits
/// for the requests in flight, so it has no state to save.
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
    /// What has yet to go out, in the order in which it came.
    queue: VecDeque<Entry>,
    cells: Option<Arc<Cells<U>>>,
    free: Vec<usize>,
    /// The results being emitted.
    results: U::Batch,
    /// Whether a timer is set for the earliest deadline.
    watching: bool,
}

#[derive(Clone, Copy)]
enum Entry {
    Request { cell: usize, meta: Meta, deadline: Duration },
    Watermark(i64),
    Idle(bool),
}

impl<T: ?Sized + Data, U: ?Sized + Data> AsyncOperator<T, U> {
    /// An operator that calls `start` for each record, on the task's thread.
    pub fn new<R: Outcome>(
        options: &AsyncOptions,
        mut start: impl FnMut(Item<'_, T>, Completer<U>) -> R + Send + 'static,
    ) -> Result<Self> {
        check_range("an async operator's capacity", options.capacity, 1, 1 << 16)?;
        Ok(Self {
            start: Box::new(move |record, completer| start(record, completer).into_result()),
            options: options.clone(),
            queue: VecDeque::with_capacity(options.capacity),
            cells: None,
            free: (0..options.capacity).collect(),
            results: U::Batch::default(),
            watching: false,
        })
    }

    fn cells(&self) -> &Arc<Cells<U>> {
        self.cells.as_ref().expect("`open` comes first")
    }

    /// Emits whatever is ready and may go.
    fn release(&mut self, out: &mut Output<U>) -> Result<()> {
        let (mut index, now) = (0, out.now());
        while let Some(&entry) = self.queue.get(index) {
            match entry {
                Entry::Request { cell, meta, deadline } => {
                    if !self.emit_results(cell, meta, deadline <= now, out)? {
                        if self.options.ordered {
                            break;
                        }
                        index += 1;
                        continue;
                    }
                }
                _ if index > 0 => break,
                Entry::Watermark(time) => out.emit_watermark(time)?,
                Entry::Idle(idle) => out.emit_idle(idle)?,
            }
            self.queue.remove(index);
        }
        Ok(())
    }

    /// Retires a request if it has completed or `is_late`, and returns whether it did.
    fn emit_results(
        &mut self,
        cell: usize,
        meta: Meta,
        is_late: bool,
        out: &mut Output<U>,
    ) -> Result<bool> {
        let cells = self.cells.as_ref().expect("`open` comes first");
        match cells.retire(cell, is_late, &mut self.results) {
            None => return Ok(false),
            Some(Some(outcome)) => {
                outcome?;
                while let Some(result) = U::take(&mut self.results) {
                    out.emit_with(result, meta)?;
                }
            }
            Some(None) if self.options.skip_timed_out => {}
            Some(None) => {
                let text = format!("a request took more than {:?}", self.options.timeout);
                return Err(Error::new(ErrorKind::TimedOut, text));
            }
        }
        U::clear(&mut self.results);
        self.free.push(cell);
        out.resume_input();
        Ok(true)
    }

    /// Sets a timer for the deadline of the oldest request that has not completed.
    fn watch(&mut self, out: &mut Output<U>) -> Result<()> {
        if self.watching || self.options.timeout == Duration::MAX {
            return Ok(());
        }
        let oldest = self.queue.iter().find_map(|entry| match *entry {
            Entry::Request { cell, deadline, .. } if !self.cells().is_complete(cell) => {
                Some(deadline)
            }
            _ => None,
        });
        let Some(deadline) = oldest else { return Ok(()) };
        self.watching = true;
        let on_time = |this: &mut Self, out: &mut Output<U>| {
            this.watching = false;
            this.release(out)?;
            this.watch(out)
        };
        out.schedule(Timer::at(deadline), on_time).map(drop)
    }

    fn enqueue(&mut self, entry: Entry, out: &mut Output<U>) -> Result<()> {
        match (self.queue.back_mut(), entry) {
            (Some(last @ Entry::Watermark(_)), Entry::Watermark(_)) => *last = entry,
            _ => self.queue.push_back(entry),
        }
        if self.queue.len() == 1 { self.release(out) } else { Ok(()) }
    }
}

impl<T: ?Sized + Data, U: ?Sized + Data> Operator for AsyncOperator<T, U> {
    type In = T;
    type Out = U;

    fn open(&mut self, out: &mut Output<U>) -> Result<()> {
        self.cells = Some(Cells::new(self.options.capacity, out.signal(Self::release)));
        Ok(())
    }

    fn process(&mut self, record: Item<'_, T>, out: &mut Output<U>) -> Result<()> {
        let cell = loop {
            match self.free.pop() {
                Some(cell) => break cell,
                None => out.yield_now(self)?,
            }
        };
        if self.free.is_empty() {
            out.pause_input();
        }
        let deadline = out.now().saturating_add(self.options.timeout);
        self.queue.push_back(Entry::Request { cell, meta: out.meta(), deadline });
        let completer = Completer::new(self.cells().clone(), cell);
        (self.start)(record, completer)?;
        self.watch(out)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<U>) -> Result<()> {
        self.enqueue(Entry::Watermark(time), out)
    }

    fn on_idle(&mut self, idle: bool, out: &mut Output<U>) -> Result<()> {
        self.enqueue(Entry::Idle(idle), out)
    }

    fn is_settled(&self) -> bool {
        self.queue.is_empty()
    }

    /// Waits for what earlier operators have just emitted ahead of the barrier.
    fn prepare_snapshot(&mut self, _: u64, out: &mut Output<U>) -> Result<()> {
        while !self.is_settled() {
            out.yield_now(self)?;
        }
        Ok(())
    }
}
