//! A C operator in its chain.
//!
//! Neighbouring C operators call each other without the library: `corepost_emit` in the header
//! follows a [`DirectLink`]. So only the operator that the library called has an [`Output`] on the stack,
//! and those after it reach theirs through that one. The chain's [`CallFrame`] says which it is.
//!
//! The rules stay in the library. It says when a link may be used, and hears of every failure. What
//! is kept here is what C reads and writes in place: its copy of the meta, and a source's count.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use corepost::internal::stream::OutputExt;
use corepost::mailbox::Context;
use corepost::stream::{Meta, Operators, Output, Pull, Raw, Record, Scope};
use corepost::{Error, ErrorKind, Result};

use super::emit::corepost_context_emit;
use super::keyed::KeyedPart;
use super::operator::{COperator, corepost_operator};
use super::record::{CurrentRecord, corepost_meta, corepost_record};
use crate::arguments::wrong_state;
use crate::callback::UserData;
use crate::context::{Restore, Role, corepost_context};
use crate::mailbox::CallbackTarget;
use crate::status::{COREPOST_OK, COREPOST_WRONG_STATE, corepost_status, outcome};

/// The start of every context, which `ffi/inline.h` knows as `corepost_link`. Programs have its
/// layout compiled in, so only `record` can grow.
/// cbindgen:ignore
#[repr(C)]
pub(crate) struct DirectLink {
    /// Points to the thread that may call `next` directly, or to [`NOBODY`].
    gate: AtomicPtr<AtomicUsize>,
    next: Cell<*const corepost_context>,
    /// Copies of the next operator's, so that an emit touches only its own link.
    process: Cell<Process>,
    state: Cell<*mut c_void>,
    /// The records that it has handed on directly. The task does not see them otherwise.
    emitted: Cell<u64>,
    /// The record that it is lending to the next operator.
    record: Cell<corepost_record>,
}

/// cbindgen:ignore
pub(crate) type Process =
    extern "C" fn(&corepost_context, *mut c_void, &corepost_record) -> corepost_status;

static NOBODY: AtomicUsize = AtomicUsize::new(0);

impl DirectLink {
    /// One that sends every emit through the library.
    pub fn closed() -> Self {
        Self {
            gate: AtomicPtr::new(ptr::from_ref(&NOBODY).cast_mut()),
            next: Cell::new(ptr::null()),
            process: Cell::new(refuse),
            emitted: Cell::new(0),
            state: Cell::new(ptr::null_mut()),
            record: Cell::new(corepost_record { data: ptr::null(), size: 0, meta: ptr::null() }),
        }
    }

    // Ordering, here and for `CallFrame::thread`: any other thread only needs to find that the number
    // is not its own.
    fn set_gate(&self, gate: &AtomicUsize) {
        self.gate.store(ptr::from_ref(gate).cast_mut(), Ordering::Relaxed);
    }

    fn is_open(&self) -> bool {
        !ptr::eq(self.gate.load(Ordering::Relaxed), &NOBODY)
    }
}

/// Stands in where there is no `process`.
extern "C" fn refuse(_: &corepost_context, _: *mut c_void, _: &corepost_record) -> corepost_status {
    COREPOST_WRONG_STATE
}

/// What the C operators of one chain share.
pub(crate) struct CallFrame {
    /// The chain's thread while a C callback has control, and 0 while the library has. It guards
    /// every cell here and in the links.
    thread: AtomicUsize,
    /// The output and floor of the operator that the library called last.
    entered: Cell<(*mut Output<'static, Raw>, u16)>,
    pub current: CurrentRecord,
}

// SAFETY: see `thread`. Before the chain starts, its handle has one caller at a time.
unsafe impl Send for CallFrame {}
// SAFETY: as above.
unsafe impl Sync for CallFrame {}

impl CallFrame {
    pub fn new() -> Arc<Self> {
        let (thread, entered) = (AtomicUsize::new(0), Cell::new((ptr::null_mut(), 0)));
        Arc::new(Self { thread, entered, current: CurrentRecord::new(Meta::NONE) })
    }

    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        match self.thread.load(Ordering::Relaxed) {
            thread if thread == corepost::internal::this_thread() => Ok(()),
            thread => Err(refusal(thread)),
        }
    }

    /// Sets `thread` until the result is dropped, and then sets it to `afterwards`.
    #[inline(always)]
    fn hand_control(&self, to: usize, afterwards: usize) -> impl Drop {
        struct Return<'a>(&'a AtomicUsize, usize);
        impl Drop for Return<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.store(self.1, Ordering::Relaxed);
            }
        }
        self.thread.store(to, Ordering::Relaxed);
        Return(&self.thread, afterwards)
    }
}

#[cold]
fn refusal(thread: usize) -> Error {
    match thread {
        0 => wrong_state("an operator's context works only in its callbacks"),
        _ => Error::new(ErrorKind::WrongThread, "another thread runs this operator"),
    }
}

/// The part of a context that makes it an operator's.
pub(crate) struct OperatorContext {
    /// Dropped before `frame`, as its release function may call this context.
    pub state: UserData,
    pub frame: Arc<CallFrame>,
    pub floor: u16,
    pub is_source: bool,
    pub callbacks: Box<corepost_operator>,
    pub keyed: Option<Box<KeyedPart>>,
    /// It is the library's own event-time stage.
    pub is_event_time: Cell<bool>,
    /// The next operator is written in C too.
    has_direct_link: Cell<bool>,
    /// How many of a source's direct emits the task has been told of.
    counted: Cell<u64>,
    this: Weak<corepost_context>,
}

// SAFETY: a context's cells are guarded by its frame or its mailbox's owner, and the rest is constant.
unsafe impl Send for corepost_context {}
// SAFETY: as above.
unsafe impl Sync for corepost_context {}

impl corepost_context {
    /// The context of an operator whose state is still the caller's.
    pub(crate) fn for_operator(
        callbacks: corepost_operator,
        frame: &Arc<CallFrame>,
        floor: u16,
        is_source: bool,
        keyed: Option<KeyedPart>,
    ) -> Arc<Self> {
        let record = Cell::new(frame.current.lend(Record::Bytes(&[])));
        Arc::new_cyclic(|this| Self {
            link: DirectLink { record, ..DirectLink::closed() },
            role: Role::Operator(OperatorContext {
                frame: Arc::clone(frame),
                floor,
                is_source,
                state: UserData::borrowed(callbacks.state),
                callbacks: callbacks.into(),
                keyed: keyed.map(Box::new),
                is_event_time: Cell::new(false),
                has_direct_link: Cell::new(false),
                counted: Cell::new(0),
                this: this.clone(),
            }),
        })
    }

    /// The node of a context that the library knows to be an operator's.
    #[inline(always)]
    pub(crate) fn node(&self) -> &OperatorContext {
        match &self.role {
            Role::Operator(node) => node,
            Role::Mailbox(_) => unreachable!("a chain holds only operators' contexts"),
        }
    }

    /// The host's pointer for an operator's callbacks.
    #[inline(always)]
    pub(crate) fn state(&self) -> *mut c_void {
        self.node().callbacks.state
    }

    /// Lets this operator call the next one directly. The chain keeps both for as long as it runs.
    pub(crate) fn link_to(&self, next: &Self) {
        let (process, state) = next.processor();
        self.link.next.set(next);
        self.link.process.set(process);
        self.link.state.set(state);
        self.link.set_gate(&self.node().frame.thread);
        self.node().has_direct_link.set(true);
    }

    /// Lets the inline emit call the next operator, if `out` says that nothing else needs doing.
    #[inline(always)]
    fn update_link(&self, node: &OperatorContext, out: &Output<Raw>) {
        let is_direct = out.may_be_bypassed() && node.has_direct_link.get();
        self.link.set_gate(if is_direct { &node.frame.thread } else { &NOBODY });
    }

    /// Gives control to C, for a callback of this operator.
    #[inline(always)]
    pub(crate) fn enter<T>(
        &self,
        out: &mut Output<Raw>,
        callback: impl FnOnce(&CurrentRecord) -> T,
    ) -> T {
        let node @ OperatorContext { frame, floor, is_source, .. } = self.node();
        self.update_link(node, out);
        frame.current.set_meta(out.meta().into());
        frame.current.object.set(None);
        frame.entered.set((ptr::from_mut(out).cast(), *floor));
        let result = {
            let _in_c = frame.hand_control(corepost::internal::this_thread(), 0);
            callback(&frame.current)
        };
        if *is_source {
            out.count_input(self.emitted() - node.counted.replace(self.emitted()));
        }
        result
    }

    /// For a callback that gets the record on its way through this operator, but no context.
    #[inline(always)]
    pub(crate) fn current_with(&self, meta: Meta) -> CurrentRecord {
        let current = CurrentRecord::new(Meta::NONE);
        current.meta.set(self.node().frame.current.meta.get());
        current.set_meta(meta.into());
        current
    }

    /// The records that it has handed on directly.
    #[inline(always)]
    pub(crate) fn emitted(&self) -> u64 {
        self.link.emitted.get()
    }

    /// Calls `process` with a record, while C has control.
    #[inline(always)]
    pub(crate) fn process(&self, record: corepost_record) -> corepost_status {
        let (process, state) = self.processor();
        process(self, state, &record)
    }

    /// Calls a source's `process` up to `pulls` times, for the price of one [`enter`](Self::enter).
    #[inline(always)]
    pub(crate) fn pull(&self, pulls: usize, out: &mut Output<Raw>) -> Result<usize> {
        let (process, state) = self.processor();
        self.enter(out, |current| {
            let empty = &current.lend(Record::Bytes(&[]));
            let out = self.node().frame.entered.get().0;
            for left in (0..pulls).rev() {
                outcome(process(self, state, empty))?;
                // SAFETY: `enter` has lent the output, and no callback is using it now.
                if unsafe { &*out }.is_interrupted() {
                    return Ok(pulls - left);
                }
            }
            Ok(pulls)
        })
    }

    #[inline(always)]
    fn processor(&self) -> (Process, *mut c_void) {
        let callbacks = &self.node().callbacks;
        (callbacks.process.unwrap_or(refuse), callbacks.state)
    }

    /// Hands on the record that this operator's `process` was lent, as `corepost_emit` would.
    #[inline(always)]
    pub(crate) fn pass_on(&self, record: &corepost_record) -> Result<()> {
        let link = &self.link;
        if !link.is_open() {
            // SAFETY: the record is lent for this call.
            return outcome(unsafe {
                corepost_context_emit(Some(self), record.data, record.size, ptr::null())
            });
        }
        link.emitted.set(link.emitted.get() + 1);
        // SAFETY: an open link has a next, which lives as long as the chain runs.
        match link.process.get()(unsafe { &*link.next.get() }, link.state.get(), record) {
            COREPOST_OK => Ok(()),
            failure => self.node().record_failure(failure),
        }
    }

    /// Hands a record on, for a caller that has passed [`CallFrame::check`].
    #[inline(always)]
    pub(crate) fn emit(
        &self,
        node: &OperatorContext,
        record: Record<'_>,
        meta: corepost_meta,
    ) -> Result<()> {
        if !self.link.is_open() {
            return node.with_output(|out| out.emit_with(record, meta.into()));
        }
        let current = &node.frame.current;
        let _meta = Restore(&current.meta, current.meta.get());
        current.set_meta(meta);
        let _object = Restore(&current.object, current.object.get());
        self.link.emitted.set(self.link.emitted.get() + 1);
        // SAFETY: an open link has a next, which lives as long as the chain runs.
        match unsafe { &*self.link.next.get() }.process(current.lend(record)) {
            COREPOST_OK => Ok(()),
            failure => node.record_failure(failure),
        }
    }
}

impl OperatorContext {
    /// Takes control back from a callback, and lends this operator's output.
    #[inline(always)]
    pub fn with_output<T>(&self, body: impl FnOnce(&mut Output<Raw>) -> Result<T>) -> Result<T> {
        let frame = &*self.frame;
        frame.check()?;
        let _in_library = frame.hand_control(0, corepost::internal::this_thread());
        // `body` may call other operators, which overwrite these.
        let _meta = Restore(&frame.current.meta, frame.current.meta.get());
        let _object = Restore(&frame.current.object, frame.current.object.get());
        let entered = Restore(&frame.entered, frame.entered.get());
        let (out, floor) = entered.1;
        // SAFETY: C had control, so `enter` is further up the stack and is not using its output.
        let out = unsafe { NonNull::new_unchecked(out).as_mut() };
        let body = |out: &mut Output<Raw>| {
            let result = body(out);
            // SAFETY: this is a part of that context.
            unsafe { &*self.this.as_ptr() }.update_link(self, out);
            result
        };
        match self.floor.cmp(&floor) {
            std::cmp::Ordering::Equal => body(out),
            std::cmp::Ordering::Greater => {
                out.downstream(self.floor, |_: &mut COperator<Raw>, out| body(out))
            }
            std::cmp::Ordering::Less => Err(wrong_state("the context is an earlier operator's")),
        }
    }

    /// Fails the task with what the next operator has returned from a direct call.
    #[cold]
    pub fn record_failure(&self, status: corepost_status) -> Result<()> {
        outcome(status).or_else(|error| self.with_output(|out| Err(out.record_failure(error))))
    }

    /// As [`with_output`](Self::with_output), for a call that names a floor, in which 0 stands for the operator's own.
    pub fn at_floor<T>(
        &self,
        floor: u16,
        body: impl FnOnce(&mut Output<Raw>) -> Result<T>,
    ) -> Result<T> {
        if floor == 0 || floor == self.floor {
            return self.with_output(body);
        }
        Err(crate::arguments::invalid(format!("this operator's floor is {}", self.floor)))
    }

    /// This operator, as the chain knows it.
    pub fn operator<I: ?Sized>(&self) -> COperator<I> {
        COperator::new(self.this.upgrade().expect("a running operator is alive"))
    }
}

/// Evaluates `$body` with `$input` naming what the node's operator takes, which is part of its type.
macro_rules! with_input_type {
    ($is_source:expr, $input:ident => $body:expr) => {
        if $is_source {
            type $input = corepost::stream::Pull;
            $body
        } else {
            type $input = corepost::stream::Raw;
            $body
        }
    };
}
pub(crate) use with_input_type;

impl CallbackTarget for Operators {
    fn enter(
        scope: &mut Scope<'_>,
        cx: &mut Context<Self>,
        floor: u16,
        body: impl FnOnce(&corepost_context, *mut c_void) -> Result<()>,
    ) -> Result<()> {
        if floor == 1 && scope.has_source() {
            scope.enter(cx, floor, |source: &mut COperator<Pull>, out| source.enter(out, body))
        } else {
            scope.enter(cx, floor, |operator: &mut COperator<Raw>, out| operator.enter(out, body))
        }
    }
}
