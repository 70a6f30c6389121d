//! A C operator in its chain.
//!
//! C operators call each other without the library, as `link.rs` tells. So only the operator that the
//! library called has an [`Output`] on the stack, and those after it reach theirs through that one. The
//! chain's [`CallFrame`] says which it is.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use corepost::internal::stream::OutputExt;
use corepost::mailbox::Context;
use corepost::stream::{Meta, Operators, Output, Pull, Raw, Scope};
use corepost::{Error, ErrorKind, Result};

use super::keyed::{KeyedPart, WindowFront};
pub(crate) use super::link::{DirectLink, Process};
use super::operator::{COperator, corepost_operator};
use super::record::CurrentRecord;
use crate::arguments::wrong_state;
use crate::callback::UserData;
use crate::context::{Restore, Role, corepost_context};
use crate::mailbox::CallbackTarget;

/// What the C operators of one chain share.
pub(crate) struct CallFrame {
    /// The chain's thread while a C callback has control, and 0 while the library has. It guards
    /// every cell here and in the links.
    // Ordering: any other thread only needs to find that the number is not its own.
    pub thread: AtomicUsize,
    /// The output of the operator that the library called last.
    entered: Cell<*mut Output<'static, Raw>>,
    pub current: CurrentRecord,
}

// SAFETY: see `thread`. Before the chain starts, its handle has one caller at a time.
unsafe impl Send for CallFrame {}
// SAFETY: as above.
unsafe impl Sync for CallFrame {}

impl CallFrame {
    pub fn new() -> Arc<Self> {
        let (thread, entered) = (AtomicUsize::new(0), Cell::new(ptr::null_mut()));
        Arc::new(Self { thread, entered, current: CurrentRecord::new(Meta::NONE) })
    }

    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        match self.thread.load(Ordering::Relaxed) {
            thread if thread == corepost::internal::this_thread() => Ok(()),
            thread => Err(refusal(thread)),
        }
    }

    /// The output of the operator that the library called last.
    ///
    /// # Safety
    /// C has control, so `enter` is further up the stack, and nothing else is using the output.
    #[inline(always)]
    pub unsafe fn output<'a>(&self) -> &'a mut Output<'static, Raw> {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.entered.get() }
    }

    /// Takes control back from C for `body`, and lends it that output.
    ///
    /// # Safety
    /// As for [`output`](Self::output).
    #[inline(always)]
    pub unsafe fn in_library<T>(&self, body: impl FnOnce(&mut Output<'static, Raw>) -> T) -> T {
        let _in_library = self.hand_control(0, corepost::internal::this_thread());
        // SAFETY: the caller's promise.
        body(unsafe { self.output() })
    }

    /// Sets `thread` until the result is dropped, and then sets it to `afterwards`.
    #[inline(always)]
    pub fn hand_control(&self, to: usize, afterwards: usize) -> impl Drop {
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
    /// With a `process_broadcast`: what handles the other records.
    pub process_rest: Cell<Process>,
    /// It finds the keys for the windows that come next, and fails in their name.
    pub windows: Cell<Option<WindowFront>>,
    /// It is the library's own event-time stage.
    pub is_event_time: Cell<bool>,
    /// Its `process` returns what the next operator's has, and has not reported it.
    pub is_relay: Cell<bool>,
    /// How many of its emits the task has been told of, if it is a source or a part of the library's.
    pub counted: Cell<u64>,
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
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            link: DirectLink::new(
                this.as_ptr(),
                frame,
                keyed.as_ref().map_or(&[], |it| &it.states),
            ),
            role: Role::Operator(OperatorContext {
                frame: Arc::clone(frame),
                floor,
                is_source,
                state: UserData::borrowed(callbacks.state),
                callbacks: callbacks.into(),
                keyed: keyed.map(Box::new),
                process_rest: Cell::new(super::link::refuse),
                windows: Cell::new(None),
                is_event_time: Cell::new(false),
                is_relay: Cell::new(false),
                counted: Cell::new(0),
                this: this.clone(),
            }),
        })
    }

    /// The same for the source that starts a new chain.
    pub(crate) fn for_source(callbacks: corepost_operator) -> Arc<Self> {
        Self::for_operator(callbacks, &CallFrame::new(), 1, true, None)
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

    #[inline(always)]
    pub(super) fn processor(&self) -> Process {
        self.node().callbacks.process.unwrap_or(super::link::refuse)
    }

    /// Gives control to C, for a callback of this operator.
    #[inline(always)]
    pub(crate) fn enter<T>(
        &self,
        out: &mut Output<Raw>,
        callback: impl FnOnce(&CurrentRecord) -> T,
    ) -> T {
        let node @ OperatorContext { frame, .. } = self.node();
        let (current, meta) = (&frame.current, out.meta());
        self.update_link(out);
        let result = {
            // An earlier operator's callback may be further up the stack.
            let _meta = Restore(&current.meta, current.meta.get());
            let _object = Restore(&current.object, current.object.take());
            let _entered =
                Restore(&frame.entered, frame.entered.replace(ptr::from_mut(out).cast()));
            current.set_meta(meta.into());
            let _in_c = frame.hand_control(corepost::internal::this_thread(), 0);
            callback(current)
        };
        out.set_meta(meta);
        // The task asks any other operator for its count.
        if node.is_source || node.callbacks.process.is_none() {
            out.count_emits(self.emitted() - node.counted.replace(self.emitted()));
        }
        result
    }

    /// Has the library run `body`, within which [`call_back`](Self::call_back) is cheap.
    #[inline(always)]
    pub(crate) fn expect_calls<T>(
        &self,
        out: &mut Output<Raw>,
        body: impl FnOnce(&mut Output<Raw>) -> T,
    ) -> T {
        // SAFETY: C has control, and no callback is running.
        self.enter(out, |_| unsafe { self.node().frame.in_library(body) })
    }

    /// As [`enter`](Self::enter), for a callback that is lent no object, and whose meta has only a timestamp
    /// and a key hash. It may change the meta of `out`.
    #[inline(always)]
    pub(crate) fn call_back<T>(&self, out: &mut Output<Raw>, callback: impl FnOnce() -> T) -> T {
        #[inline(never)]
        fn afresh<T>(own: &corepost_context, out: &mut Output<Raw>, call: impl FnOnce() -> T) -> T {
            own.enter(out, |_| call())
        }
        let frame = &*self.node().frame;
        if frame.entered.get() != ptr::from_mut(out).cast() {
            return afresh(self, out, callback);
        }
        self.update_link(out);
        frame.current.set_time_and_key(out.meta());
        // The same address, but made from the borrow that is in use.
        frame.entered.set(ptr::from_mut(out).cast());
        let _in_c = frame.hand_control(corepost::internal::this_thread(), 0);
        callback()
    }

    /// For a callback that gets the record on its way through this operator, but no context.
    #[inline(always)]
    pub(crate) fn current_with(&self, meta: Meta) -> CurrentRecord {
        let current = CurrentRecord::new(Meta::NONE);
        current.meta.set(self.node().frame.current.meta.get());
        current.set_meta(meta.into());
        current
    }
}

impl OperatorContext {
    /// Where mail by name goes. Only an operator that the host has named takes any, since mail gets the
    /// state, and that of a stage of the library's is not the host's.
    pub fn mail_floor(&self) -> Option<u16> {
        (!self.callbacks.name.is_null()).then_some(self.floor)
    }

    /// Takes control back from a callback, and lends this operator's output.
    #[inline(always)]
    pub fn with_output<T>(&self, body: impl FnOnce(&mut Output<Raw>) -> Result<T>) -> Result<T> {
        self.frame.check()?;
        let _in_library = self.frame.hand_control(0, corepost::internal::this_thread());
        // SAFETY: this is a part of that context.
        let context = unsafe { &*self.this.as_ptr() };
        let body = |out: &mut Output<Raw>| {
            // An emit by the link may have left a later operator behind.
            out.forgo_counted_emit();
            let result = body(out);
            context.update_link(out);
            result
        };
        // SAFETY: C had control.
        unsafe { context.lend_output(body) }
    }

    /// Fails the task with an error of this operator, or of a later one.
    pub fn fail(&self, error: Error) -> Error {
        let floor = self.floor + u16::from(self.windows.get().is_some());
        // SAFETY: C has control once the check has passed.
        let fail = |()| unsafe { self.frame.output() }.record_failure_at(error, floor);
        self.frame.check().map_or_else(|refusal| refusal, fail)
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
    ($node:expr, $input:ident => $body:expr) => {
        if $node.is_source {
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
