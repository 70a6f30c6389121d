//! Reading and changing the states of the current key.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::Keying;
use corepost::stream::CurrentKey;

use super::key::{COREPOST_MAX_KEY_SIZE, Field, HostKey, corepost_key};
use super::kinds::State;
use super::states::{KeyedPart, in_use};
use super::value::HostType;
use crate::arguments::{bytes, invalid, required, wrong_state};
use crate::callback::corepost_callback_fn;
use crate::context::{corepost_context, node};
use crate::status::{COREPOST_OK, corepost_status, guard, outcome, report};
use crate::stream::{OperatorContext, running};

#[inline(always)]
fn keyed(context: Option<&corepost_context>) -> Result<(&OperatorContext, &KeyedPart)> {
    let node = running(context)?.1;
    let unkeyed = || wrong_state("only a keyed operator's context can do that");
    Ok((node, node.keyed.as_deref().ok_or_else(unkeyed)?))
}

/// The current key, and the processing time for its states.
#[inline(always)]
fn current_key(keyed: &KeyedPart) -> Result<(&HostKey, i64)> {
    let none = || wrong_state("there is no current key: mail uses corepost_context_with_key");
    let (key, now) = keyed.key.get().ok_or_else(none)?;
    // SAFETY: the caller of `with_key` keeps it until the callback that has led here returns.
    Ok((unsafe { key.as_ref() }, now))
}

#[inline(always)]
fn on_state(
    context: Option<&corepost_context>,
    index: usize,
    body: impl FnOnce(&RefCell<State>, &CurrentKey<HostKey>, &Arc<HostType>) -> Result<()>,
) -> corepost_status {
    guard(|| {
        let keyed = keyed(context)?.1;
        let unknown = || match index {
            usize::MAX => invalid("the state is not among those that its operator lists"),
            _ => invalid(format_args!("the operator has no state {index}")),
        };
        let ((state, of), keying) =
            (keyed.states.get(index).ok_or_else(unknown)?, keyed.keying.borrow());
        let (key, now) = current_key(keyed)?;
        let key = keying.current(key, || now);
        body(state, &key, of).and(Keying::check_reads(key))
    })
}

/// A state, with the current key and its time, for the usual call that has nothing to report.
#[inline(always)]
fn at_once(
    context: Option<&corepost_context>,
    index: usize,
) -> Option<(&RefCell<State>, &HostKey, i64)> {
    let keyed = node(context).filter(|node| node.frame.check().is_ok())?.keyed.as_deref()?;
    let (key, now) = keyed.key.get()?;
    // SAFETY: as in `current_key`.
    Some((&keyed.states.get(index)?.0, unsafe { key.as_ref() }, now))
}

/// The state, which must be of this kind.
macro_rules! of_kind {
    ($kind:ident, $state:expr) => {
        match $state {
            State::$kind(state) => state,
            _ => return Err(invalid(concat!("the state is no ", stringify!($kind), " state"))),
        }
    };
}

/// Lends the current key, until the callback returns. Its fields are what
/// corepost_context_register_timer() takes. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_key(
    context: Option<&corepost_context>,
    key: Option<&mut MaybeUninit<corepost_key>>,
) -> corepost_status {
    let current = keyed(context).and_then(|it| current_key(it.1));
    let lent = required(key, "key").and_then(|key| current.map(|it| key.write(it.0.lend())));
    lent.map_or_else(report, |_| COREPOST_OK)
}

/// Calls `callback` at once, with `key` as the current key. This is how mail reaches state. Owner.
///
/// Errors: that of `callback`; TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_with_key(
    context: Option<&corepost_context>,
    key: Option<&corepost_key>,
    callback: corepost_callback_fn,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let ((node, keyed), callback) = (keyed(context)?, required(callback, "callback")?);
        // SAFETY: the caller lends the key's bytes.
        let (context, key) =
            (required(context, "context")?, unsafe { HostKey::copy_of(required(key, "key")?) }?);
        outcome(keyed.with_key(node, &key, || callback(context, node.callbacks.state, user)))
    })
}

/// Lends the current key's value in a value state, or NULL if it has none. Like every pointer into a
/// state, it is valid until that state is next changed, or the callback yields or returns. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_value_get(
    context: Option<&corepost_context>,
    state: usize,
    mut value: Option<&mut MaybeUninit<*const c_void>>,
) -> corepost_status {
    if let Some((state, key, now)) = at_once(context, state)
        && let (Some(value), Ok(State::Value(state))) = (&mut value, state.try_borrow().as_deref())
        && !value.write(state.get_at_once(key, now)).is_null()
    {
        return COREPOST_OK;
    }
    get_value(context, state, value)
}

#[inline(never)]
fn get_value(
    context: Option<&corepost_context>,
    state: usize,
    value: Option<&mut MaybeUninit<*const c_void>>,
) -> corepost_status {
    on_state(context, state, |state, key, _| {
        let state = state.try_borrow().map_err(in_use)?;
        required(value, "value")?.write(of_kind!(Value, &*state).get(key));
        Ok(())
    })
}

/// The same, to change in place. With `create`, a new value is made if there is none. Owner.
///
/// Errors: OUT_OF_MEMORY; INVALID_ARGUMENT if the key belongs to another subtask.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_value_change(
    context: Option<&corepost_context>,
    state: usize,
    create: bool,
    mut value: Option<&mut MaybeUninit<*mut c_void>>,
) -> corepost_status {
    if let Some((state, key, now)) = at_once(context, state)
        && let (Some(value), Ok(State::Value(state))) =
            (&mut value, state.try_borrow_mut().as_deref_mut())
        && !value.write(state.change_at_once(key, now)).is_null()
    {
        return COREPOST_OK;
    }
    change_value(context, state, create, value)
}

#[inline(never)]
fn change_value(
    context: Option<&corepost_context>,
    state: usize,
    create: bool,
    value: Option<&mut MaybeUninit<*mut c_void>>,
) -> corepost_status {
    on_state(context, state, |state, key, of| {
        let (value, mut state) =
            (required(value, "value")?, state.try_borrow_mut().map_err(in_use)?);
        value.write(of_kind!(Value, &mut *state).change(key, create.then_some(of))?);
        Ok(())
    })
}

/// Removes all that the current key has in a state of any kind. Owner.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_state_clear(
    context: Option<&corepost_context>,
    state: usize,
) -> corepost_status {
    on_state(context, state, |state, key, _| {
        match &mut *state.try_borrow_mut().map_err(in_use)? {
            State::Value(state) => state.clear(key),
            State::List(state) => state.clear(key),
            State::Map(state) => state.clear(key),
        }
    })
}

/// Appends a copy of `value` to the current key's list. Owner.
///
/// Errors: as for corepost_value_change().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_list_push(
    context: Option<&corepost_context>,
    state: usize,
    value: *const c_void,
) -> corepost_status {
    on_state(context, state, |state, key, of| {
        required(ptr::NonNull::new(value.cast_mut()), "value")?;
        let mut state = state.try_borrow_mut().map_err(in_use)?;
        // SAFETY: the caller lends a value of the state's type.
        unsafe { of_kind!(List, &mut *state).push(key, of, value) }
    })
}

/// Calls `visit` with each value of the current key's list, oldest first. That may emit, and may
/// change any other state. Owner.
///
/// Errors: the first of `visit`, which ends the walk.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_list_each(
    context: Option<&corepost_context>,
    state: usize,
    visit: Option<extern "C" fn(user: *mut c_void, value: *const c_void) -> corepost_status>,
    user: *mut c_void,
) -> corepost_status {
    on_state(context, state, |state, key, _| {
        let (visit, state) = (required(visit, "visit")?, state.try_borrow().map_err(in_use)?);
        of_kind!(List, &*state).each(key, &|value| outcome(visit(user, value)))
    })
}

/// Lets `keep` change each value of that list in place, and removes those that it refuses. Owner.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_list_retain(
    context: Option<&corepost_context>,
    state: usize,
    keep: Option<extern "C" fn(user: *mut c_void, value: *mut c_void) -> bool>,
    user: *mut c_void,
) -> corepost_status {
    on_state(context, state, |state, key, _| {
        let (keep, mut state) = (required(keep, "keep")?, state.try_borrow_mut().map_err(in_use)?);
        of_kind!(List, &mut *state).retain(key, &|value| keep(user, value))
    })
}

/// Lends the value of a field of the current key's map, or NULL if it has none. Owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_map_get(
    context: Option<&corepost_context>,
    state: usize,
    field: *const c_void,
    size: usize,
    value: Option<&mut MaybeUninit<*const c_void>>,
) -> corepost_status {
    on_state(context, state, |state, key, _| {
        // SAFETY: the caller lends the field.
        let (field, state) =
            (unsafe { bytes(field, size, "field") }?, state.try_borrow().map_err(in_use)?);
        let (value, state) = (required(value, "value")?, of_kind!(Map, &*state));
        // No map has a field that is too large.
        value.write(match field.len() {
            ..=COREPOST_MAX_KEY_SIZE => state.get(key, &Field::new(field)?),
            _ => ptr::null(),
        });
        Ok(())
    })
}

/// The same, to change in place. A new value is made if there is none. Owner.
///
/// Errors: as for corepost_value_change(); TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_map_change(
    context: Option<&corepost_context>,
    state: usize,
    field: *const c_void,
    size: usize,
    value: Option<&mut MaybeUninit<*mut c_void>>,
) -> corepost_status {
    on_state(context, state, |state, key, of| {
        // SAFETY: the caller lends the field.
        let (field, value) =
            (Field::new(unsafe { bytes(field, size, "field") }?)?, required(value, "value")?);
        let mut state = state.try_borrow_mut().map_err(in_use)?;
        value.write(of_kind!(Map, &mut *state).change(key, field, of)?);
        Ok(())
    })
}

/// Removes a field, if the map has it. Owner.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_map_remove(
    context: Option<&corepost_context>,
    state: usize,
    field: *const c_void,
    size: usize,
) -> corepost_status {
    on_state(context, state, |state, key, _| {
        // SAFETY: the caller lends the field.
        let field = Field::new(unsafe { bytes(field, size, "field") }?)?;
        of_kind!(Map, &mut *state.try_borrow_mut().map_err(in_use)?).remove(key, &field)
    })
}

/// As corepost_list_each(), for the fields of a map, in the order of their bytes. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_map_each(
    context: Option<&corepost_context>,
    state: usize,
    visit: Option<
        extern "C" fn(
            user: *mut c_void,
            field: *const c_void,
            size: usize,
            value: *const c_void,
        ) -> corepost_status,
    >,
    user: *mut c_void,
) -> corepost_status {
    on_state(context, state, |state, key, _| {
        let (visit, state) = (required(visit, "visit")?, state.try_borrow().map_err(in_use)?);
        of_kind!(Map, &*state).each(key, &|field, value| {
            outcome(visit(user, field.as_ptr().cast(), field.len(), value))
        })
    })
}
