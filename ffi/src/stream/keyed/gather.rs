//! The two operators of a C host's windows.
//!
//! The first is a C operator, which its neighbour calls directly. It finds a record's key, and adds most
//! records to their accumulators there and then. The rest go on to the second, which has the library's windows.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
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
use crate::stream::{DirectLink, corepost_record};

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

/// What the first operator knows, if the C++ header has not brought its own `process`.
/// cbindgen:ignore
pub(crate) type WindowFront = (KeyOf, Option<Add>);

/// cbindgen:ignore
type Shared<V> = RefCell<HostWindows<HostAggregate<V>>>;

/// cbindgen:ignore
type Find = extern "C" fn(&corepost_context, &corepost_key, i64) -> *mut c_void;

/// The first operator's way to the accumulators.
/// cbindgen:ignore
#[derive(Clone, Copy)]
pub(crate) struct Accumulators {
    /// As [`corepost_context_accumulator`], for the type of `windows`.
    find: Find,
    /// A [`Shared`], which the second operator has for as long as the chain runs.
    windows: *const c_void,
}

impl Accumulators {
    pub const NONE: Self = {
        extern "C" fn find(_: &corepost_context, _: &corepost_key, _: i64) -> *mut c_void {
            ptr::null_mut()
        }
        Self { find, windows: ptr::null() }
    };

    pub(super) fn of(windows: &dyn Any, are_sessions: bool) -> Self {
        let find = match are_sessions {
            false if windows.is::<Shared<Small>>() => find::<Small, false>,
            true if windows.is::<Shared<Small>>() => find::<Small, true>,
            false if windows.is::<Shared<HostValue>>() => find::<HostValue, false>,
            true if windows.is::<Shared<HostValue>>() => find::<HostValue, true>,
            _ => return Self::NONE,
        };
        Self { find, windows: ptr::from_ref(windows).cast() }
    }
}

/// The accumulator that `find` finds, if the record need not pass the second operator. Only for the functions
/// below, which [`Accumulators::of`] has chosen for the type of the windows.
#[inline(always)]
fn ask_windows<V: Stored>(
    link: &DirectLink,
    find: impl FnOnce(&mut HostWindows<HostAggregate<V>>) -> Option<&mut V>,
) -> Option<*mut c_void> {
    // SAFETY: as above, and see the field.
    let windows = unsafe { &*link.accumulators.get().windows.cast::<Shared<V>>() };
    let mut windows = link.is_open.get().then(|| windows.try_borrow_mut().ok())??;
    let accumulator = find(&mut windows)?.address_mut();
    link.count_emit();
    Some(accumulator)
}

/// The short way, which calls nothing for a key of one word and a small accumulator.
extern "C" fn find<V: Stored, const OF_SESSION: bool>(
    context: &corepost_context,
    key: &corepost_key,
    time: i64,
) -> *mut c_void {
    #[inline(never)]
    extern "C" fn of_any_key<V: Stored, const OF_SESSION: bool>(
        context: &corepost_context,
        key: &corepost_key,
        time: i64,
    ) -> *mut c_void {
        // SAFETY: the export's caller lends the key.
        let Ok(view) = (unsafe { HostKey::view(key) }) else { return ptr::null_mut() };
        ask_windows::<V>(&context.link, |it| it.usual_accumulator(OF_SESSION, &view, time))
            .unwrap_or_else(|| find_elsewhere::<V>(context, key, time))
    }
    // SAFETY: as above.
    let Some(word) = (unsafe { HostKey::view_of_word(key) }) else {
        return of_any_key::<V, OF_SESSION>(context, key, time);
    };
    ask_windows::<V>(&context.link, |it| it.usual_accumulator(OF_SESSION, &word, time))
        .unwrap_or_else(|| find_elsewhere::<V>(context, key, time))
}

#[inline(never)]
extern "C" fn find_elsewhere<V: Stored>(
    context: &corepost_context,
    key: &corepost_key,
    time: i64,
) -> *mut c_void {
    // SAFETY: the export's caller lends the key.
    let Ok(key) = (unsafe { HostKey::view(key) }) else { return ptr::null_mut() };
    ask_windows::<V>(&context.link, |it| Some(it.accumulator_in_any_slice(&key, time)?.0))
        .unwrap_or(ptr::null_mut())
}

/// The accumulator to which the `process` of windows is to add a record, or NULL if it is to emit that with
/// its key set. This is for the C++ header alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_accumulator(
    context: &corepost_context,
    key: &corepost_key,
    time: i64,
) -> *mut c_void {
    (context.link.accumulators.get().find)(context, key, time)
}

/// The `process` of the first operator, unless the C++ header has brought its own.
pub(super) extern "C" fn process(
    context: &corepost_context,
    state: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    let node = context.node();
    let (key_of, add) = node.windows.get().expect("it comes before windows");
    corepost_key::of(record, key_of, state).map_or_else(report, |key| {
        let find = context.link.accumulators.get().find;
        match (add, find(context, &key, node.frame.current.timestamp().get())) {
            (Some(add), all) if !all.is_null() => add(state, all, record),
            _ => context.link.with_key(Some(&RunningKey::new(key)), || context.pass_on(record)),
        }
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
