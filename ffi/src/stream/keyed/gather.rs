//! The two operators of a C host's windows.
//!
//! The first is a C operator, which its neighbour calls directly. It finds a record's key, and adds most
//! records to their accumulators there and then. The rest go on to the second, which has the library's windows.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::WindowOperatorExt;
use corepost::stream::checkpoint::{Snapshot, SnapshotWriter};
use corepost::stream::timer_queue::KeyedTimer;
use corepost::stream::{Operator, Output, Raw, Record, TimeDomain, Window, WindowOperator};

use super::aggregate::{Add, HostAggregate, Input, Lent, Shown, Small};
use super::key::{HostKey, KeyOf, RunningKey, corepost_key};
use super::value::{HostValue, Stored};
use crate::arguments::wrong_state;
use crate::context::corepost_context;
use crate::status::{corepost_status, report};
use crate::stream::corepost_record;

/// cbindgen:ignore
pub(super) type Fire<A> =
    Box<dyn FnMut(&HostKey, Window, &A, &mut Output<Raw>) -> Result<()> + Send>;

/// cbindgen:ignore
pub(super) type HostWindows<A> = WindowOperator<
    HostKey,
    Input,
    A,
    Raw,
    Fire<<A as corepost::stream::Aggregate<Input>>::Accumulator>,
>;

/// What the first operator knows.
/// cbindgen:ignore
#[derive(Clone, Copy)]
pub(crate) struct WindowFront {
    key_of: KeyOf,
    windows: SharedWindows,
}

/// cbindgen:ignore
type Shared<V> = NonNull<RefCell<HostWindows<HostAggregate<V>>>>;

/// The second operator has them for as long as the chain runs.
/// cbindgen:ignore
#[derive(Clone, Copy)]
enum SharedWindows {
    Small(Shared<Small>),
    Other(Shared<HostValue>),
    /// They keep the records' bytes.
    None,
}

impl WindowFront {
    pub(super) fn new(key_of: KeyOf, windows: &dyn Any) -> Self {
        let windows =
            match (windows.downcast_ref::<RefCell<_>>(), windows.downcast_ref::<RefCell<_>>()) {
                (Some(small), _) => SharedWindows::Small(small.into()),
                (_, Some(other)) => SharedWindows::Other(other.into()),
                _ => SharedWindows::None,
            };
        Self { key_of, windows }
    }
}

/// Has `use_it` take the accumulator for a record, if the windows have nothing else to do about that.
#[inline(always)]
fn with_accumulator<T>(
    context: &corepost_context,
    key: &HostKey,
    time: i64,
    use_it: impl FnOnce(*mut c_void, Add) -> T,
) -> Option<T> {
    #[inline(always)]
    fn of<V: Stored, T>(
        windows: Shared<V>,
        key: &HostKey,
        time: i64,
        use_it: impl FnOnce(*mut c_void, Add) -> T,
    ) -> Option<T> {
        // SAFETY: see `SharedWindows`.
        let mut windows = unsafe { windows.as_ref() }.try_borrow_mut().ok()?;
        let (accumulator, aggregate) = windows.accumulator_at_once(key, time)?;
        Some(use_it(accumulator.address_mut(), aggregate.add))
    }
    let use_it = |accumulator, add| {
        context.link.count_emit();
        use_it(accumulator, add)
    };
    match context.node().windows.get().filter(|_| context.link.is_open.get())?.windows {
        SharedWindows::Small(windows) => of(windows, key, time, use_it),
        SharedWindows::Other(windows) => of(windows, key, time, use_it),
        SharedWindows::None => None,
    }
}

/// The accumulator to which the `process` of windows is to add a record, or NULL if it is to emit that with
/// its key set. This is for the C++ header alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_accumulator(
    context: &corepost_context,
    key: &corepost_key,
    time: i64,
) -> *mut c_void {
    #[inline(always)]
    fn find(context: &corepost_context, key: &HostKey, time: i64) -> *mut c_void {
        with_accumulator(context, key, time, |it, _| it).unwrap_or(ptr::null_mut())
    }
    #[inline(never)]
    extern "C" fn of_any_key(
        context: &corepost_context,
        key: &corepost_key,
        time: i64,
    ) -> *mut c_void {
        // SAFETY: the export's caller lends the key.
        unsafe { HostKey::view(key) }.map_or(ptr::null_mut(), |key| find(context, &key, time))
    }
    // SAFETY: the caller lends the key.
    match unsafe { HostKey::view_of_word(key) } {
        Some(key) => find(context, &key, time),
        None => of_any_key(context, key, time),
    }
}

/// The `process` of the first operator, unless the C++ header has brought its own.
pub(super) extern "C" fn process(
    context: &corepost_context,
    state: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    let node = context.node();
    let key_of = node.windows.get().expect("it comes before windows").key_of;
    corepost_key::of(record, key_of, state).map_or_else(report, |key| {
        let add = |all, add: Add| add(state, all, record);
        // SAFETY: a key function lends the bytes until its next call.
        let (view, time) = (unsafe { HostKey::view(&key) }, node.frame.current.timestamp().get());
        view.ok().and_then(|view| with_accumulator(context, &view, time, add)).unwrap_or_else(
            || context.link.with_key(Some(&RunningKey::new(key)), || context.pass_on(record)),
        )
    })
}

/// The second operator.
/// cbindgen:ignore
pub(super) struct Gather<A: Shown> {
    pub windows: Arc<RefCell<HostWindows<A>>>,
    /// Windows over columns have none, as they are given no records.
    pub front: Option<Arc<corepost_context>>,
    /// That which the host emits through.
    pub context: Arc<corepost_context>,
}

// SAFETY: only the first operator shares the windows, and it runs on the same thread.
unsafe impl<A: Shown> Send for Gather<A> {}

impl<A: Shown> Operator for Gather<A> {
    type In = Raw;
    type Out = Raw;

    fn process(&mut self, record: Record<'_>, out: &mut Output<Raw>) -> Result<()> {
        let misused =
            || wrong_state("windows cannot be given a record from within their own callback");
        let key = self.front.as_ref().and_then(|front| front.link.key.get()).ok_or_else(misused)?;
        // SAFETY: the first operator is further up the stack, with the key and its bytes.
        let key = unsafe { HostKey::copy_of(&key.as_ref().key) }?;
        let current = self.context.current_with(out.meta());
        let lent = current.lend(record);
        self.windows
            .try_borrow_mut()
            .map_err(|_| misused())?
            .process((key, (Lent(&lent), record)), out)
    }

    fn emitted(&self) -> Option<u64> {
        Some(self.context.emitted())
    }

    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<Raw>) -> Result<()> {
        self.windows.borrow_mut().initialize(saved, out)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<Raw>) -> Result<()> {
        self.windows.borrow_mut().on_watermark(time, out)
    }

    fn on_timer(
        &mut self,
        domain: TimeDomain,
        timer: &KeyedTimer,
        out: &mut Output<Raw>,
    ) -> Result<()> {
        self.context.expect_calls(out, |out| self.windows.borrow_mut().on_timer(domain, timer, out))
    }

    fn snapshot(&mut self, writer: SnapshotWriter, out: &mut Output<Raw>) -> Result<()> {
        self.windows.borrow_mut().snapshot(writer, out)
    }

    fn end_input(&mut self, out: &mut Output<Raw>) -> Result<()> {
        self.windows.borrow_mut().end_input(out)
    }
}
