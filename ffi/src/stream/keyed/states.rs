//! A C operator that has states, and a current key.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::Keying;
use corepost::mailbox::Timer;
use corepost::stream::checkpoint::SnapshotWriter;
use corepost::stream::key_groups::KeyHash;
use corepost::stream::{KeyedState, Output, Raw};

use super::key::{HostKey, KeyOf, corepost_key_of_fn, key_format};
use super::kinds::{Plan, State};
use super::value::{HostType, corepost_type};
use crate::arguments::{self, Versioned, duration, items, required, wrong_state};
use crate::context::{Restore, corepost_context};
use crate::status::{corepost_status, guard, report};
use crate::stream::{
    COperator, OperatorContext, Process, corepost_chain, corepost_meta, corepost_operator,
    corepost_process_fn, corepost_record, with_chain,
};

/// What a state keeps for each key.
pub type corepost_state_kind = usize;
/// One value.
pub const COREPOST_VALUE_STATE: corepost_state_kind = 0;
/// Values in the order in which they were added.
pub const COREPOST_LIST_STATE: corepost_state_kind = 1;
/// Values that are found by some bytes, their *field*.
pub const COREPOST_MAP_STATE: corepost_state_kind = 2;

/// One state of a keyed operator. Zero it, and set `size`, `name`, `kind` and `type`.
#[derive(Default)]
#[repr(C)]
pub struct corepost_state_options {
    /// The size of this struct.
    pub size: usize,
    /// What checkpoints know it by: UTF-8, copied, and unique in its operator.
    pub name: *const c_char,
    /// A value, list or map.
    pub kind: corepost_state_kind,
    /// The type of its values, which is copied.
    pub r#type: *const corepost_type,
    /// For a map, the name and version of its fields' bytes, or NULL.
    pub field_format: *const c_char,
    /// How long a value stays after its last change, in processing time. With 0 it never expires.
    pub time_to_live_ns: u64,
}

// SAFETY: sizes and nullable pointers only.
unsafe impl Versioned for corepost_state_options {}

/// What makes an operator a keyed one. Zero it, and set `size`, `key` and what else you need.
#[derive(Default)]
#[repr(C)]
pub struct corepost_keyed_options {
    /// The size of this struct.
    pub size: usize,
    /// Finds a record's key. It gets the operator's state.
    pub key: corepost_key_of_fn,
    /// The name and version of the keys' bytes, or NULL. A checkpoint with another is refused.
    pub key_format: *const c_char,
    /// Its states, which are copied. The functions that use one take its index here.
    pub states: *const corepost_state_options,
    /// How many there are.
    pub state_count: usize,
    /// If it is set, it takes the place of `key` for records from any input but the first.
    pub second_key: corepost_key_of_fn,
    /// The same for the operator's `process`.
    pub process_second: corepost_process_fn,
}

// SAFETY: sizes and nullable pointers only.
unsafe impl Versioned for corepost_keyed_options {}

/// # Safety
/// The options' pointers are null or valid.
unsafe fn new_state(options: &corepost_state_options) -> Result<(RefCell<State>, Arc<HostType>)> {
    // SAFETY: the caller's promise.
    let (name, of, field_format) = unsafe {
        let name = required(arguments::name(options.name)?, "a state's name")?;
        (name, HostType::read(options.r#type, "a state's type")?, key_format(options.field_format)?)
    };
    let life = Some(options.time_to_live_ns).filter(|&it| it > 0).map(duration);
    Ok((State::new(Plan { name, kind: options.kind, of: &of, field_format, life })?.into(), of))
}

/// The part of an operator's context that only a keyed one has.
pub(crate) struct KeyedPart {
    /// A state is borrowed while the host visits it.
    pub(super) states: Vec<(RefCell<State>, Arc<HostType>)>,
    pub(super) keying: RefCell<Keying>,
    /// Set by `with_key`, further up the stack, with the processing time at which it was called.
    pub(super) key: Cell<Option<(NonNull<HostKey>, i64)>>,
    /// That of the record in `process`.
    record_key: RefCell<HostKey>,
    /// Whether any state has a time to live.
    expires: Cell<bool>,
    key_format: String,
    /// For the first input, and for the others.
    inputs: [(KeyOf, Process); 2],
}

impl KeyedPart {
    /// Runs a callback of `node` with this as the current key. The clock is read once, so nothing
    /// expires in the middle of it.
    #[inline(always)]
    pub fn with_key(
        &self,
        node: &OperatorContext,
        key: &HostKey,
        callback: impl FnOnce() -> corepost_status,
    ) -> corepost_status {
        let now = if self.expires.get() { processing_time(node) } else { Ok(i64::MIN) };
        now.map_or_else(report, |now| {
            let _outer = Restore(&self.key, self.key.replace(Some((key.into(), now))));
            callback()
        })
    }

    /// Runs `body` with no current key.
    pub fn without_key<T>(&self, body: impl FnOnce() -> T) -> T {
        let _outer = Restore(&self.key, self.key.take());
        body()
    }

    fn with_states<T>(
        &self,
        body: impl FnOnce(Vec<&mut dyn KeyedState<HostKey>>) -> Result<T>,
    ) -> Result<T> {
        let lent = self.states.iter().map(|(state, _)| state.try_borrow_mut().map_err(in_use));
        let mut lent = lent.collect::<Result<Vec<_>>>()?;
        body(lent.iter_mut().map(|state| state.erased()).collect())
    }

    /// Restores the states, and starts to remove what expires.
    pub fn open(&self, out: &mut Output<Raw>) -> Result<()> {
        self.with_states(|states| self.keying.borrow_mut().open(states, &self.key_format, out))?;
        self.expires.set(self.keying.borrow().expires());
        self.sweep(out)
    }

    fn sweep(&self, out: &mut Output<Raw>) -> Result<()> {
        // A visit that has yielded still holds its state, so that is left for later.
        let is_visited = self.states.iter().any(|(state, _)| state.try_borrow_mut().is_err());
        let pause = match is_visited {
            true => Some(std::time::Duration::from_millis(1)),
            false => self.with_states(|states| Keying::sweep(states, out.processing_time()))?,
        };
        let again = |operator: &mut COperator<Raw>, out: &mut Output<Raw>| {
            operator.keyed().map_or(Ok(()), |keyed| keyed.sweep(out))
        };
        pause.map(|pause| out.schedule(Timer::after(pause), again)).transpose().map(drop)
    }

    pub fn save(&self, writer: &mut SnapshotWriter) -> Result<()> {
        self.with_states(|states| {
            Keying::save(states, writer);
            Ok(())
        })
    }
}

#[inline(never)]
fn processing_time(node: &OperatorContext) -> Result<i64> {
    node.with_output(|out| Ok(out.processing_time()))
}

#[cold]
pub(super) fn in_use<E>(_: E) -> corepost::Error {
    wrong_state("a state cannot change while it is being visited")
}

/// The `process` of every keyed operator, which calls the host's with the record's key set.
extern "C" fn process(
    context: &corepost_context,
    state: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    let node = context.node();
    let (keyed, meta) = (node.keyed.as_ref().expect("it is a keyed one"), &node.frame.current.meta);
    let (key_of, process) = keyed.inputs[usize::from(meta.get().input != 0)];
    let key = keyed.record_key.try_borrow_mut().map_err(in_use);
    match key.and_then(|mut key| key.find(record, key_of, state).map(|()| key)) {
        Ok(key) => {
            let hashed = corepost_meta { key_hash: key.key_hash(), ..meta.get() };
            let _outer = Restore(meta, meta.replace(hashed));
            keyed.with_key(node, &key, || process(context, state, record))
        }
        Err(error) => report(error),
    }
}

/// Appends an operator whose states belong to the current key: that of the record in `process`, and
/// that of the timer in `on_timer`. It needs a name. Checkpoints save the states without stopping the
/// task, and they move with their keys to any other parallelism. Takes its state over. One caller.
///
/// It moves no record to another subtask: an edge by key does. Every call on the state or timers of a
/// key that belongs to another subtask answers INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_keyed(
    chain: Option<&corepost_chain>,
    stage: *const corepost_operator,
    options: *const corepost_keyed_options,
) -> corepost_status {
    // SAFETY: the caller lends the structs, and all that they point to.
    guard(|| unsafe {
        let operator = corepost_operator::read_required(stage, "the operator")?;
        let options = corepost_keyed_options::read_required(options, "options")?;
        let name = required(arguments::name(operator.name)?, "a keyed operator's name")?;
        let first = (required(options.key, "key")?, required(operator.process, "process")?);
        let second =
            (options.second_key.unwrap_or(first.0), options.process_second.unwrap_or(first.1));
        // The host's structs are as far apart as the first says that they are long.
        let (mut next, mut states) = (options.states, Vec::new());
        for _ in items(options.states.cast::<usize>(), options.state_count, "states")? {
            let state = corepost_state_options::read(next)?;
            states.push(new_state(&state)?);
            next = next.byte_add(state.size);
        }
        let keyed = KeyedPart {
            states,
            keying: RefCell::default(),
            key: Cell::new(None),
            record_key: RefCell::default(),
            expires: Cell::new(false),
            key_format: key_format(options.key_format)?,
            inputs: [first, second],
        };
        let operator = corepost_operator { process: Some(process), ..operator };
        with_chain(chain, |inner| inner.add_with(Some(name), operator, Some(keyed)))
    })
}
