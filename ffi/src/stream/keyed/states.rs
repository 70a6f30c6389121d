//! A C operator that has states, and a current key.

use std::ffi::{c_char, c_void};

use corepost::Result;
use corepost::internal::stream::Keying;
use corepost::mailbox::Timer;
use corepost::stream::checkpoint::SnapshotWriter;
use corepost::stream::{KeyedState, Output, Raw};

use super::key::{HostKey, KeyOf, RunningKey, corepost_key, corepost_key_of_fn, key_format};
use super::kinds::HostState;
use super::value::corepost_type;
use crate::arguments::{Versioned, items, required, required_name, wrong_state};
use crate::context::{Restore, corepost_context};
use crate::status::{corepost_status, guard, report};
use crate::stream::{
    COperator, Process, corepost_chain, corepost_operator, corepost_process_fn, corepost_record,
    with_chain,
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
    /// 1 if `process` sets the current key by itself, in place of `key`. This is for the C++ header alone.
    pub sets_own_key: u64,
}

// SAFETY: sizes and nullable pointers only.
unsafe impl Versioned for corepost_keyed_options {}

/// The part of an operator's context that only a keyed one has.
pub(crate) struct KeyedPart {
    #[allow(clippy::vec_box)] // The C++ header finds each by its pointer.
    pub states: Vec<Box<HostState>>,
    pub(super) keying: Keying,
    key_format: String,
    /// For the first input, and for the others.
    inputs: Option<[(KeyOf, Process); 2]>,
}

impl KeyedPart {
    pub(super) fn with_states<T>(
        &self,
        body: impl FnOnce(Vec<&mut dyn KeyedState<HostKey>>) -> Result<T>,
    ) -> Result<T> {
        let lent = self.states.iter().map(|it| it.state.try_borrow_mut().map_err(in_use));
        let mut lent = lent.collect::<Result<Vec<_>>>()?;
        body(lent.iter_mut().map(|state| state.erased()).collect())
    }

    /// Restores the states, and starts to remove what expires.
    pub fn open(&self, out: &mut Output<Raw>) -> Result<()> {
        self.with_states(|states| self.keying.open(states, &self.key_format, out))?;
        self.sweep(out)
    }

    fn sweep(&self, out: &mut Output<Raw>) -> Result<()> {
        // A visit that has yielded still holds its state, so that is left for later.
        let is_visited = self.states.iter().any(|it| it.state.try_borrow_mut().is_err());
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
    let (inputs, current) =
        (node.keyed.as_ref().and_then(|it| it.inputs.as_ref()), &node.frame.current);
    let (key_of, process) =
        inputs.expect("it is a keyed one")[usize::from(current.meta.get().input != 0)];
    // A copy, as an operator further down may call the same key function.
    // SAFETY: that lends the bytes until its next call.
    let key =
        corepost_key::of(record, key_of, state).and_then(|it| unsafe { HostKey::copy_of(&it) });
    key.map_or_else(report, |key| {
        let key = key.lend();
        let _outer = Restore(current.key_hash(), current.key_hash().replace(key.hash));
        context.link.with_key(Some(&RunningKey::new(key)), || process(context, state, record))
    })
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
        let name = required_name(operator.name, "a keyed operator's name")?;
        let (own, mut inputs) = (required(operator.process, "process")?, None);
        if options.sets_own_key == 0 {
            let key = required(options.key, "key")?;
            let second = (options.second_key.unwrap_or(key), options.process_second.unwrap_or(own));
            inputs = Some([(key, own), second]);
        }
        // The host's structs are as far apart as the first says that they are long.
        let (mut next, mut states) = (options.states, Vec::new());
        for _ in items(options.states.cast::<usize>(), options.state_count, "states")? {
            let state = corepost_state_options::read(next)?;
            states.push(HostState::new(&state)?.into());
            next = next.byte_add(state.size);
        }
        let key_format = key_format(options.key_format)?;
        let keyed = KeyedPart { states, keying: Keying::default(), key_format, inputs };
        let operator =
            corepost_operator { process: Some(inputs.map_or(own, |_| process)), ..operator };
        with_chain(chain, |inner| inner.add_with(Some(name), operator, Some(keyed)).map(drop))
    })
}
