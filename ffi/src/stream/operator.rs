//! An operator that is a table of C functions.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::marker::PhantomData;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::{DueTimers, EventClock, OutputExt, Run, lend_bytes};
use corepost::stream::checkpoint::{Snapshot, SnapshotWriter};
use corepost::stream::{Data, Item, Operator, Output, Pull, Raw, Record};

use super::checkpoint::COREPOST_NO_KEY_GROUP;
use super::emit::{corepost_time_domain, domain_code};
use super::keyed::{KeyedPart, RunningKey, corepost_key};
use super::record::{corepost_meta, corepost_record};
use super::snapshot::{corepost_snapshot, corepost_snapshot_writer};
use crate::arguments::Versioned;
use crate::callback::corepost_release_fn;
use crate::context::corepost_context;
use crate::status::{COREPOST_OK, corepost_status, outcome};

/// Handles one record, and emits any number.
pub type corepost_process_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        state: *mut c_void,
        record: &corepost_record,
    ) -> corepost_status,
>;

/// Tells an operator that it has reached a point in its life.
pub type corepost_operator_fn =
    Option<extern "C" fn(context: &corepost_context, state: *mut c_void) -> corepost_status>;

/// Tells an operator about a checkpoint.
pub type corepost_checkpoint_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        state: *mut c_void,
        checkpoint: u64,
    ) -> corepost_status,
>;

/// One stage of a chain. Zero it, and set `size`, `process` and what else you need. Every callback
/// runs on the chain's thread, and any status but COREPOST_OK fails the task.
///
/// The order is Flink's. At the start, tail to head: `initialize` and `open` for each in turn. For a
/// checkpoint: `prepare_snapshot` head to tail, `snapshot` tail to head, and later
/// `checkpoint_complete` tail to head. At the end of input: the watermark INT64_MAX, then head to
/// tail `end_input` and `finish` for each in turn. Last, whatever happened, `close` tail to head.
#[derive(Default)]
#[repr(C)]
pub struct corepost_operator {
    /// The size of this struct.
    pub size: usize,
    /// What mail and checkpoints find it by: UTF-8, copied, and unique in its job. With NULL it has
    /// no share in checkpoints, and declines them if it has state or keyed timers to save.
    pub name: *const c_char,
    /// Passed to every callback, and to the operator's mail.
    pub state: *mut c_void,
    /// Releases `state` when the chain is closed or freed: for a task, on its thread before a join returns.
    pub release: corepost_release_fn,
    /// Handles one record. A source is called with an empty one whenever its task has no mail, and
    /// emits records, pauses the input or ends it.
    pub process: corepost_process_fn,
    /// Takes its share of the checkpoint being restored, which is borrowed, or NULL if there is none.
    pub initialize: Option<
        extern "C" fn(
            context: &corepost_context,
            state: *mut c_void,
            saved: Option<&corepost_snapshot>,
        ) -> corepost_status,
    >,
    /// Gets ready for records. The operators after it are open already.
    pub open: corepost_operator_fn,
    /// The watermark has risen, and its timers up to there have fired. NULL passes it on.
    pub on_watermark: Option<
        extern "C" fn(context: &corepost_context, state: *mut c_void, time: i64) -> corepost_status,
    >,
    /// The input has gone idle, or is active again. NULL passes that on.
    pub on_idle: Option<
        extern "C" fn(
            context: &corepost_context,
            state: *mut c_void,
            idle: bool,
        ) -> corepost_status,
    >,
    /// A timer from corepost_context_register_timer() is due. `key` is borrowed; its meta has the key
    /// hash and, in event time, `time`.
    pub on_timer: Option<
        extern "C" fn(
            context: &corepost_context,
            state: *mut c_void,
            domain: corepost_time_domain,
            time: i64,
            key: &corepost_record,
        ) -> corepost_status,
    >,
    /// Whether it has no work in flight. A checkpoint and the end of input wait for that, while mail,
    /// signals and timers run. NULL means always.
    pub is_settled: Option<extern "C" fn(state: *mut c_void) -> bool>,
    /// The last chance to emit ahead of a checkpoint's barrier.
    pub prepare_snapshot: corepost_checkpoint_fn,
    /// Saves its state. The writer is borrowed, and is finished on return unless it has been deferred
    /// or declined. It can neither emit nor yield.
    pub snapshot: Option<
        extern "C" fn(
            context: &corepost_context,
            state: *mut c_void,
            writer: &mut corepost_snapshot_writer,
        ) -> corepost_status,
    >,
    /// The host has stored this checkpoint, which also stands for all earlier ones.
    pub checkpoint_complete: corepost_checkpoint_fn,
    /// This checkpoint will never complete. Of several in quick succession, only the last is told.
    pub checkpoint_aborted: corepost_checkpoint_fn,
    /// No more records will come.
    pub end_input: corepost_operator_fn,
    /// Emits whatever it still holds. A job restored from a later checkpoint calls this again, so take
    /// what is emitted out of the state.
    pub finish: corepost_operator_fn,
    /// Lets go of its resources: once, if the chain has started, even if `initialize` was never
    /// called. It can neither emit nor yield.
    pub close: corepost_operator_fn,
    /// For a state that is too large to hold twice. Ahead of `initialize`, which then sees neither, it gets
    /// the plain state with COREPOST_NO_KEY_GROUP, cut anywhere into pieces of at most 1 MiB, and then
    /// each key group whole. The memory of each goes back to the system after its call.
    pub restore_piece: Option<
        extern "C" fn(
            context: &corepost_context,
            state: *mut c_void,
            key_group: i32,
            data: *const c_void,
            size: usize,
        ) -> corepost_status,
    >,
    /// If it is set, it takes the place of `process` for the records of the chain's first input, which have
    /// no key even in a keyed operator. Connect that input by a broadcast edge, and save what this changes
    /// in a list with COREPOST_SHARING_BROADCAST. A source has no use for it.
    pub process_broadcast: corepost_process_fn,
}

// SAFETY: a size and nullable pointers only.
unsafe impl Versioned for corepost_operator {}

impl corepost_operator {
    /// A stage of the library's own, with no callbacks yet. Its state is a box of `value`, which goes when
    /// that is released.
    pub(super) fn owning<T>(value: T) -> Self {
        extern "C" fn free<T>(state: *mut c_void) {
            // SAFETY: this is the box made below, and it is released once.
            drop(unsafe { Box::from_raw(state.cast::<T>()) });
        }
        let state = Box::into_raw(Box::new(value)).cast();
        Self { state, release: Some(free::<T>), ..Self::default() }
    }
}

/// A C operator that takes `I`: records, or pulls if it is a source.
pub(crate) struct COperator<I: ?Sized>(Arc<corepost_context>, PhantomData<fn(&I)>);

pub(crate) trait InputKind: Data {
    fn process(
        context: &corepost_context,
        item: Item<'_, Self>,
        out: &mut Output<Raw>,
    ) -> Result<()>;

    /// Takes all of `run`, or as much as comes before an interruption, for the price of one `enter`.
    fn process_run(
        _: &corepost_context,
        _: &mut dyn Run<Self>,
        _: &mut Output<Raw>,
    ) -> Option<Result<()>> {
        None
    }
}

/// The result of a `process` that the library has called.
#[inline(always)]
fn processed(context: &corepost_context, status: corepost_status) -> Result<()> {
    match status {
        COREPOST_OK => Ok(()),
        failure => outcome(context.process_failed(failure)),
    }
}

impl InputKind for Raw {
    #[inline(always)]
    fn process(
        context: &corepost_context,
        record: Record<'_>,
        out: &mut Output<Raw>,
    ) -> Result<()> {
        let (process, state) = (context.processor(), context.state());
        context.enter(out, |current| {
            processed(context, process(context, state, &current.lend(record)))
        })
    }

    fn process_run(
        context: &corepost_context,
        run: &mut dyn Run<Raw>,
        out: &mut Output<Raw>,
    ) -> Option<Result<()>> {
        let (process, state, frame) =
            (context.processor(), context.state(), &*context.node().frame);
        Some(context.enter(out, |current| {
            // SAFETY: C has control, and no callback is running.
            let interruption = unsafe { frame.output() }.interruption();
            // SAFETY: the chain outlives this call, and only its own thread writes the flag.
            let may_go_on = move || !unsafe { interruption.read() };
            while may_go_on() {
                // SAFETY: nothing else uses the meta during this call.
                let corepost_meta { timestamp, key_hash, .. } =
                    unsafe { &mut *current.meta.as_ptr() };
                current.object.set(None);
                // SAFETY: as for the flag. This may release the last record's object.
                let next = unsafe { frame.in_library(|_| run.next(timestamp, key_hash)) };
                let Some(record) = next else { break };
                processed(context, process(context, state, &current.lend(record)))?;
                if !matches!(record, Record::Bytes(_)) || !may_go_on() {
                    continue;
                }
                let (record, status) = (&mut current.lend(record), &Cell::new(COREPOST_OK));
                lend_bytes(
                    run,
                    #[inline(always)]
                    move |bytes, timestamp, key_hash| {
                        current.timestamp().set(timestamp);
                        current.key_hash().set(key_hash);
                        (record.data, record.size) = (bytes.as_ptr().cast(), bytes.len());
                        match process(context, state, record) {
                            COREPOST_OK => may_go_on(),
                            failure => {
                                status.set(failure);
                                false
                            }
                        }
                    },
                );
                processed(context, status.get())?;
            }
            Ok(())
        }))
    }
}

impl InputKind for Pull {
    fn process(context: &corepost_context, _: Pull, out: &mut Output<Raw>) -> Result<()> {
        pull(context, 1, out).map(drop)
    }
}

/// Calls a source's `process` up to `pulls` times, for the price of one `enter`.
#[inline(always)]
fn pull(context: &corepost_context, pulls: usize, out: &mut Output<Raw>) -> Result<usize> {
    let (process, state, frame) = (context.processor(), context.state(), &*context.node().frame);
    context.enter(out, |current| {
        let empty = &current.lend(Record::Bytes(&[]));
        for left in (0..pulls).rev() {
            outcome(process(context, state, empty))?;
            // SAFETY: C has control, and no callback is running.
            if unsafe { frame.output() }.is_interrupted() {
                return Ok(pulls - left);
            }
        }
        Ok(pulls)
    })
}

impl<I: ?Sized> COperator<I> {
    pub fn new(context: Arc<corepost_context>) -> Self {
        Self(context, PhantomData)
    }

    fn callbacks(&self) -> &corepost_operator {
        &self.0.node().callbacks
    }

    pub fn state(&self) -> *mut c_void {
        self.0.state()
    }

    /// Calls `body` with this operator's context and state.
    pub fn enter<T>(
        &self,
        out: &mut Output<Raw>,
        body: impl FnOnce(&corepost_context, *mut c_void) -> T,
    ) -> T {
        // Mail that runs in a yield must not see the key of the record that has yielded.
        self.0.enter(out, |_| self.0.link.with_key(None, || body(&self.0, self.callbacks().state)))
    }

    pub fn keyed(&self) -> Option<&KeyedPart> {
        self.0.node().keyed.as_deref()
    }

    fn tell(&self, callback: corepost_operator_fn, out: &mut Output<Raw>) -> Result<()> {
        callback
            .map_or(Ok(()), |call| outcome(self.enter(out, |context, state| call(context, state))))
    }

    fn tell_with<A>(
        &self,
        callback: Option<extern "C" fn(&corepost_context, *mut c_void, A) -> corepost_status>,
        argument: A,
        out: &mut Output<Raw>,
    ) -> Result<()> {
        let Some(call) = callback else { return Ok(()) };
        outcome(self.enter(out, |context, state| call(context, state, argument)))
    }
}

impl<I: InputKind + ?Sized> Operator for COperator<I> {
    type In = I;
    type Out = Raw;
    const TAKES_RUNS: bool = true;

    #[inline(always)]
    fn process(&mut self, item: Item<'_, I>, out: &mut Output<Raw>) -> Result<()> {
        I::process(&self.0, item, out)
    }

    fn process_run(&mut self, run: &mut dyn Run<I>, out: &mut Output<Raw>) -> Option<Result<()>> {
        I::process_run(&self.0, run, out)
    }

    fn emitted(&self) -> Option<u64> {
        Some(self.0.emitted())
    }

    fn takes_mail(&self) -> bool {
        self.0.node().mail_floor().is_some()
    }

    fn event_clock(&mut self) -> Option<&mut EventClock> {
        super::event_time::clock_of(&mut self.0)
    }

    fn pull_many(&mut self, pulls: usize, out: &mut Output<Raw>) -> Option<Result<usize>> {
        Some(pull(&self.0, pulls, out))
    }

    fn initialize(&mut self, mut saved: Option<Snapshot>, out: &mut Output<Raw>) -> Result<()> {
        self.0.settle(out);
        self.keyed().map_or(Ok(()), |keyed| keyed.open(out))?;
        if let (Some(saved), Some(call)) = (&mut saved, self.callbacks().restore_piece) {
            saved.drain(|group, piece| {
                let group = group.map_or(COREPOST_NO_KEY_GROUP, |group| group as i32);
                let (data, size) = (piece.as_ptr().cast(), piece.len());
                outcome(self.enter(out, |context, state| call(context, state, group, data, size)))
            })?;
        }
        self.tell_with(self.callbacks().initialize, saved.as_ref().map(corepost_snapshot::of), out)
    }

    fn open(&mut self, out: &mut Output<Raw>) -> Result<()> {
        self.tell(self.callbacks().open, out)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<Raw>) -> Result<()> {
        match self.callbacks().on_watermark {
            None => out.emit_watermark(time),
            callback => self.tell_with(callback, time, out),
        }
    }

    fn on_idle(&mut self, idle: bool, out: &mut Output<Raw>) -> Result<()> {
        match self.callbacks().on_idle {
            None => out.emit_idle(idle),
            callback => self.tell_with(callback, idle, out),
        }
    }

    fn on_timers(&mut self, due: &mut DueTimers, out: &mut Output<Raw>) -> Result<()> {
        let (context, corepost_operator { on_timer, state, .. }) = (&*self.0, self.callbacks());
        let (frame, is_keyed) = (&*context.node().frame, self.keyed().is_some());
        context.enter(out, |current| {
            // SAFETY: C has control, and no callback is running.
            while let Some((domain, timer)) = unsafe { frame.in_library(|out| due.next(out)) }? {
                let Some(call) = on_timer else { continue };
                // SAFETY: as above.
                current.set_time_and_key(unsafe { frame.output() }.meta());
                let key @ corepost_record { data, size, .. } =
                    current.lend(Record::Bytes(&timer.key));
                let running = RunningKey::new(corepost_key { data, size, hash: timer.key_hash });
                let fire = || call(context, *state, domain_code(domain), timer.time, &key);
                outcome(context.link.with_key(is_keyed.then_some(&running), fire))?;
            }
            Ok(())
        })
    }

    fn is_settled(&self) -> bool {
        self.callbacks().is_settled.is_none_or(|is_settled| is_settled(self.callbacks().state))
    }

    fn prepare_snapshot(&mut self, checkpoint: u64, out: &mut Output<Raw>) -> Result<()> {
        self.tell_with(self.callbacks().prepare_snapshot, checkpoint, out)
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, out: &mut Output<Raw>) -> Result<()> {
        self.keyed().map_or(Ok(()), |keyed| keyed.save(&mut writer))?;
        let mut writer = corepost_snapshot_writer::borrowed(writer);
        self.tell_with(self.callbacks().snapshot, &mut writer, out)?;
        writer.finish_if_open();
        Ok(())
    }

    fn checkpoint_complete(&mut self, checkpoint: u64, out: &mut Output<Raw>) -> Result<()> {
        self.tell_with(self.callbacks().checkpoint_complete, checkpoint, out)
    }

    fn checkpoint_aborted(&mut self, checkpoint: u64, out: &mut Output<Raw>) -> Result<()> {
        self.tell_with(self.callbacks().checkpoint_aborted, checkpoint, out)
    }

    fn end_input(&mut self, out: &mut Output<Raw>) -> Result<()> {
        self.tell(self.callbacks().end_input, out)
    }

    fn finish(&mut self, out: &mut Output<Raw>) -> Result<()> {
        self.tell(self.callbacks().finish, out)
    }

    fn close(&mut self, out: &mut Output<Raw>) -> Result<()> {
        self.tell(self.callbacks().close, out)
    }
}
