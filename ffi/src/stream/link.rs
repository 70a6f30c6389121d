//! The hop from a C operator to the next stage.
//!
//! Every emit is one call through the operator's [`DirectLink`], which the headers make by themselves.
//! It leads to the next C operator, [`into_channels`], or [`into_library`] for one of its other stages.
//! While an emit has more to do than that call, the link is closed, and leads [`through_output`].

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering};

use corepost::internal::stream::{COPIED_INLINE, OperatorState, OutputExt, Push, Writer};
use corepost::stream::{Output, Raw, Record};
use corepost::{Error, Result};

use super::keyed::{Accumulators, HostState, RunningKey};
use super::node::{CallFrame, OperatorContext};
use super::record::{corepost_meta, corepost_record};
use crate::arguments::wrong_state;
use crate::context::{Restore, corepost_context};
use crate::status::{COREPOST_OK, COREPOST_WRONG_STATE, corepost_status, guard, outcome, report};

/// cbindgen:ignore
pub(crate) type Process =
    extern "C" fn(&corepost_context, *mut c_void, &corepost_record) -> corepost_status;

/// A call that takes a record.
/// cbindgen:ignore
#[derive(Clone, Copy)]
#[repr(C)]
struct Target {
    context: *const corepost_context,
    process: Process,
    state: *mut c_void,
}

/// The start of every context, which `ffi/inline.h` knows as `corepost_link`. Programs have its
/// layout compiled in as far as `state_count`.
/// cbindgen:ignore
#[repr(C)]
pub(crate) struct DirectLink {
    /// Points to the thread that may use the rest.
    gate: *const AtomicUsize,
    target: Cell<Target>,
    emitted: Cell<u64>,
    /// The record that it is lending to the next operator.
    record: Cell<corepost_record>,
    /// The current key of a keyed operator, which is further up the stack.
    pub key: Cell<Option<NonNull<RunningKey>>>,
    /// Its states, which its node keeps.
    states: *const Box<HostState>,
    state_count: usize,
    pub is_open: Cell<bool>,
    /// Those of the windows that come next, if any do.
    pub accumulators: Cell<Accumulators>,
    /// The next operator, if that is written in C. The chain keeps both for as long as it runs.
    neighbour: Cell<Option<NonNull<corepost_context>>>,
    /// The next stage, once the operator has started. Each has a box of its own, and so never moves.
    stage: Cell<Option<NonNull<dyn Push<Raw>>>>,
    /// What the chain keeps for this operator, from the same moment.
    own: Cell<Option<NonNull<OperatorState>>>,
}

impl DirectLink {
    /// One that no thread may use.
    pub fn closed() -> Self {
        static NOBODY: AtomicUsize = AtomicUsize::new(0);
        Self {
            gate: &NOBODY,
            target: Target { context: ptr::null(), process: refuse, state: ptr::null_mut() }.into(),
            emitted: Cell::new(0),
            record: Cell::new(corepost_record { data: ptr::null(), size: 0, meta: ptr::null() }),
            key: Cell::new(None),
            states: ptr::dangling(),
            state_count: 0,
            is_open: Cell::new(false),
            accumulators: Cell::new(Accumulators::NONE),
            neighbour: Cell::new(None),
            stage: Cell::new(None),
            own: Cell::new(None),
        }
    }

    /// That of the operator whose context will be at `context`.
    pub fn new(
        context: *const corepost_context,
        frame: &CallFrame,
        states: &[Box<HostState>],
    ) -> Self {
        Self {
            states: states.as_ptr(),
            state_count: states.len(),
            gate: &frame.thread,
            target: Target { context, process: through_output, state: ptr::null_mut() }.into(),
            record: frame.current.lend(Record::Bytes(&[])).into(),
            ..Self::closed()
        }
    }

    /// Whether this thread may use the link, which it may while a C operator of its chain has control.
    #[inline(always)]
    pub fn is_own(&self) -> bool {
        // SAFETY: the gate is static or the frame's.
        // Ordering: as for the frame's `thread`.
        unsafe { &*self.gate }.load(Ordering::Relaxed) == corepost::internal::this_thread()
    }

    /// The current key, if there is one and this thread may use the link.
    #[inline(always)]
    pub fn running_key(&self) -> Option<&RunningKey> {
        // SAFETY: a key is set only while it is on the stack.
        self.is_own().then(|| self.key.get())?.map(|it| unsafe { it.as_ref() })
    }

    #[inline(always)]
    pub fn state(&self, index: usize) -> Option<&HostState> {
        // SAFETY: see the field.
        unsafe { std::slice::from_raw_parts(self.states, self.state_count) }
            .get(index)
            .map(|it| &**it)
    }

    /// Runs `body` with this as the current key.
    #[inline(always)]
    pub fn with_key<T>(&self, key: Option<&RunningKey>, body: impl FnOnce() -> T) -> T {
        let _outer = Restore(&self.key, self.key.replace(key.map(NonNull::from)));
        body()
    }

    /// Counts a record that has reached the next stage by a way of its own.
    #[inline(always)]
    pub fn count_emit(&self) {
        self.emitted.set(self.emitted.get() + 1);
    }
}

/// Stands in where there is no `process`.
pub(super) extern "C" fn refuse(
    _: &corepost_context,
    _: *mut c_void,
    _: &corepost_record,
) -> corepost_status {
    COREPOST_WRONG_STATE
}

/// Emits by the operator's own [`Output`], which has all the rules.
#[cold]
#[inline(never)]
extern "C" fn through_output(
    context: &corepost_context,
    _: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    let (node, emitted) = (context.node(), &context.link.emitted);
    let current = &node.frame.current;
    // An emit that is refused does not count, and the output tells the task of any other.
    emitted.set(emitted.get() - 1);
    guard(|| {
        // SAFETY: the emitter lends the record.
        let record = unsafe { current.resolve(record.data, record.size) }?;
        node.with_output(|out| out.emit_with(record, current.meta.get().into()))?;
        emitted.set(emitted.get() + 1);
        node.counted.set(node.counted.get() + 1);
        Ok(())
    })
}

/// Calls the next stage, which is the library's. `node` is that of `context`.
extern "C" fn into_library(
    context: &corepost_context,
    node: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    #[cold]
    #[inline(never)]
    fn fail(node: &OperatorContext, error: Error) -> corepost_status {
        report(node.fail(error))
    }
    // SAFETY: `set_link` has paired it with this function. C has control, so no one else is using the
    // output of the operator that was entered.
    let (node, out) = unsafe {
        let node = &*node.cast::<OperatorContext>();
        (node, node.frame.output())
    };
    let frame = &*node.frame;
    // SAFETY: the emitter lends the record.
    let plain = unsafe { frame.current.plain_bytes(record) };
    let Some(bytes) =
        plain.filter(|_| out.floor() <= node.floor && !out.is_behind_after(node.floor))
    else {
        return through_output(context, ptr::null_mut(), record);
    };
    // SAFETY: `settle` has set it. The operator that was entered is an earlier one, so it is not in use.
    let stage = unsafe { context.link.stage.get().unwrap_unchecked().as_mut() };
    out.set_meta(frame.current.meta.get().into());
    let pushed = {
        let _in_library = frame.hand_control(0, corepost::internal::this_thread());
        Error::catch(|| out.push_to(stage, Record::Bytes(bytes)))
    };
    pushed.map_or_else(|error| fail(node, error), |()| COREPOST_OK)
}

/// Puts a record in the chain's outputs, which come next. `frame` is that of `context`.
extern "C" fn into_channels(
    context: &corepost_context,
    frame: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    /// Its copy is a call, for which the usual path then need save nothing.
    #[inline(never)]
    extern "C" fn long(
        context: &corepost_context,
        frame: *mut c_void,
        record: &corepost_record,
    ) -> corepost_status {
        if store_plainly(context, frame, record) {
            COREPOST_OK
        } else {
            unusual(context, frame, record)
        }
    }
    #[cold]
    #[inline(never)]
    extern "C" fn unusual(
        context: &corepost_context,
        _: *mut c_void,
        record: &corepost_record,
    ) -> corepost_status {
        into_library(context, ptr::from_ref(context.node()).cast_mut().cast(), record)
    }
    #[inline(always)]
    fn store_plainly(
        context: &corepost_context,
        frame: *mut c_void,
        record: &corepost_record,
    ) -> bool {
        // SAFETY: `set_link` has paired them with `into_channels`. C has control, so neither the output
        // nor the writer, which calls no operator, is in use. The emitter lends the record.
        unsafe {
            let frame = &*frame.cast::<CallFrame>();
            let writer = context.link.stage.get().unwrap_unchecked().cast::<Writer<Raw>>().as_mut();
            let current = &frame.current;
            // No operator comes later, so none has timers that must go first.
            let Some(rows) = writer.usual_rows(&current.meta.get().into()) else { return false };
            let Some(bytes) = current.plain_bytes(record) else { return false };
            let is_stored =
                rows.push_plainly(bytes, current.timestamp().get(), current.key_hash().get());
            if is_stored {
                frame.output().count_record_out();
            }
            is_stored
        }
    }
    if record.size > COPIED_INLINE {
        return long(context, frame, record);
    }
    if store_plainly(context, frame, record) {
        COREPOST_OK
    } else {
        unusual(context, frame, record)
    }
}

impl corepost_context {
    /// Whether this operator's emit need only hand its record on. `entered` is [`CallFrame::output`].
    #[inline(always)]
    pub(super) fn may_bypass(&self, entered: &Output<Raw>) -> bool {
        let floor = self.node().floor;
        self.link.is_open.get() && entered.floor() <= floor && !entered.is_behind_after(floor)
    }

    /// Says that the next operator is written in C too.
    pub(crate) fn link_to(&self, next: &Self) {
        self.link.neighbour.set(Some(next.into()));
    }

    /// Notes where the operator is in its chain. `out` is its own.
    pub(crate) fn settle(&self, out: &mut Output<Raw>) {
        self.link.stage.set(Some(out.next_stage().into()));
        self.link.own.set(Some(out.operator_state().into()));
    }

    /// Runs `body` with this operator's output, if need be by way of that of an earlier one.
    ///
    /// # Safety
    /// As for [`CallFrame::output`].
    #[inline(always)]
    pub(super) unsafe fn lend_output<T>(
        &self,
        body: impl FnOnce(&mut Output<Raw>) -> Result<T>,
    ) -> Result<T> {
        // SAFETY: the caller's promise.
        let (floor, entered) = (self.node().floor, unsafe { self.node().frame.output() });
        match self.link.own.get().zip(self.link.stage.get()) {
            _ if floor == entered.floor() => body(entered),
            _ if floor < entered.floor() => {
                Err(wrong_state("the context is an earlier operator's"))
            }
            // SAFETY: see the fields. No later operator than the one entered is in use.
            Some((mut own, mut next)) => unsafe {
                entered.as_later(own.as_mut(), next.as_mut(), body)
            },
            None => Err(wrong_state("the operator has not started")),
        }
    }

    /// Opens the link if `out` says that an emit need only call the next stage, and else closes it.
    #[inline(always)]
    pub(super) fn update_link(&self, out: &mut Output<Raw>) {
        if out.may_be_bypassed() != self.link.is_open.get() {
            self.set_link(out);
        }
    }

    #[cold]
    #[inline(never)]
    fn set_link(&self, out: &mut Output<Raw>) {
        let (link, node) = (&self.link, ptr::from_ref(self.node()).cast_mut().cast());
        link.is_open.set(out.may_be_bypassed());
        self.settle(out);
        link.target.set(match self.neighbour() {
            _ if !link.is_open.get() => {
                Target { context: self, process: through_output, state: node }
            }
            Some(next) => Target { context: next, process: next.processor(), state: next.state() },
            None if (out.next_stage() as &dyn Any).is::<Writer<Raw>>() => {
                let state = ptr::from_ref(&*self.node().frame).cast_mut().cast();
                Target { context: self, process: into_channels, state }
            }
            None => Target { context: self, process: into_library, state: node },
        });
    }

    fn neighbour(&self) -> Option<&Self> {
        // SAFETY: see the field.
        self.link.neighbour.get().map(|next| unsafe { next.as_ref() })
    }

    /// The C operator that the link leads to now.
    fn callee(&self) -> Option<&Self> {
        self.neighbour().filter(|_| self.link.is_open.get())
    }

    /// How many records it has emitted.
    #[inline(always)]
    pub(crate) fn emitted(&self) -> u64 {
        self.link.emitted.get()
    }

    /// Hands on a record that has the current meta, as `corepost_emit` does, while C has control.
    #[inline(always)]
    pub(crate) fn pass_on(&self, record: &corepost_record) -> corepost_status {
        let Target { context, process, state } = self.link.target.get();
        self.link.emitted.set(self.emitted() + 1);
        // SAFETY: it is this context or its neighbour.
        match process(unsafe { &*context }, state, record) {
            COREPOST_OK => COREPOST_OK,
            failure => self.emit_failed(failure),
        }
    }

    /// The same for any record and meta.
    #[inline(always)]
    pub(crate) fn emit(
        &self,
        node: &OperatorContext,
        record: Record<'_>,
        meta: corepost_meta,
    ) -> corepost_status {
        let current = &node.frame.current;
        let _meta = Restore(&current.meta, current.meta.get());
        let _object = Restore(&current.object, current.object.get());
        current.set_meta(meta);
        self.pass_on(&current.lend(record))
    }

    /// Fails the task with what a C operator has returned through the link. The library's own
    /// answers have been dealt with.
    #[cold]
    #[inline(never)]
    pub(super) fn emit_failed(&self, status: corepost_status) -> corepost_status {
        self.callee().map_or(status, |next| next.process_failed(status))
    }

    /// Fails the task with what this operator's `process` has returned. A relay reports its own
    /// failures, so one that has not been reported is a later operator's.
    #[cold]
    #[inline(never)]
    pub(super) fn process_failed(&self, status: corepost_status) -> corepost_status {
        match self.callee().filter(|_| self.node().is_relay.get()) {
            Some(next) => next.process_failed(status),
            None => guard(|| self.fail(status)),
        }
    }

    /// Fails the task in this operator's name, while C has control.
    pub(super) fn fail(&self, status: corepost_status) -> Result<()> {
        outcome(status).map_err(|error| self.node().fail(error))
    }
}
