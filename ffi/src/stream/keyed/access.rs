//! Reading and changing the states of the current key.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use corepost::internal::stream::Keying;
use corepost::stream::CurrentKey;
use corepost::{Error, Result};

use super::key::{COREPOST_MAX_KEY_SIZE, Field, HostKey, RunningKey, corepost_key};
use super::kinds::{HostState, State};
use super::states::{KeyedPart, in_use};
use super::value::HostType;
use crate::arguments::{bytes, invalid, required, wrong_state};
use crate::callback::corepost_callback_fn;
use crate::context::corepost_context;
use crate::status::{COREPOST_OK, corepost_status, guard, outcome, report};
use crate::stream::{OperatorContext, running};

#[inline(always)]
pub(crate) fn keyed(context: Option<&corepost_context>) -> Result<(&OperatorContext, &KeyedPart)> {
    let node = running(context)?.1;
    let unkeyed = || wrong_state("only a keyed operator's context can do that");
    Ok((node, node.keyed.as_deref().ok_or_else(unkeyed)?))
}

/// Why a context has no current key for this thread.
#[cold]
fn no_key(context: Option<&corepost_context>) -> Error {
    let none = || wrong_state("there is no current key: mail uses corepost_context_with_key");
    keyed(context).err().unwrap_or_else(none)
}

#[inline(always)]
fn state_of(
    context: Option<&corepost_context>,
    index: usize,
) -> Result<(&corepost_context, &HostState), corepost_status> {
    #[cold]
    fn no_state(context: Option<&corepost_context>, index: usize) -> corepost_status {
        report(keyed(context).err().unwrap_or_else(|| match index {
            usize::MAX => invalid("the state is not among those that its operator lists"),
            _ => invalid(format_args!("the operator has no state {index}")),
        }))
    }
    context.and_then(|it| Some((it, it.link.state(index)?))).ok_or_else(|| no_state(context, index))
}

#[inline(always)]
fn on_state(
    context: Option<&corepost_context>,
    index: usize,
    body: impl FnOnce(&RefCell<State>, &CurrentKey<HostKey>, &Arc<HostType>) -> Result<()>,
) -> corepost_status {
    state_of(context, index)
        .map_or_else(|status| status, |(context, state)| with_key(context, state, body))
}

#[inline(always)]
fn with_key(
    context: &corepost_context,
    HostState { state, of, .. }: &HostState,
    body: impl FnOnce(&RefCell<State>, &CurrentKey<HostKey>, &Arc<HostType>) -> Result<()>,
) -> corepost_status {
    guard(|| {
        let running = context.link.running_key().ok_or_else(|| no_key(Some(context)))?;
        // SAFETY: the current key's bytes last until its callback returns.
        let (node, key) = (context.node(), unsafe { HostKey::view(&running.key) }?);
        let keying = &node.keyed.as_ref().expect("it has a state").keying;
        let key = keying.current(&*key, || running.now(context));
        body(state, &key, of).and(Keying::check_reads(key))
    })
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
    match (context.and_then(|it| it.link.running_key()), key) {
        (Some(running), Some(key)) => {
            key.write(running.key);
            COREPOST_OK
        }
        (_, key) => guard(|| required(key, "key").and_then(|_| Err(no_key(context)))),
    }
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
        let (node, callback) = (keyed(context)?.0, required(callback, "callback")?);
        // SAFETY: the caller lends the key's bytes.
        let (context, key) =
            (required(context, "context")?, unsafe { HostKey::copy_of(required(key, "key")?) }?);
        let call = || callback(context, node.callbacks.state, user);
        outcome(context.link.with_key(Some(&RunningKey::new(key.lend())), call))
    })
}

/// What a value is lent for. `ffi/inline.h` has the same numbers.
/// cbindgen:ignore
#[derive(Clone, Copy, Eq, PartialEq)]
#[repr(u32)]
pub(crate) enum Access {
    Read,
    Change,
    Create,
}

/// `ffi/inline.h` knows it as `corepost_lent_value`.
/// cbindgen:ignore
#[repr(C)]
pub(crate) struct LentValue {
    pub value: *mut c_void,
    pub status: corepost_status,
}

/// The long way to a value, which has all the rules.
#[inline(never)]
pub(super) extern "C" fn lend_value_slowly(
    context: &corepost_context,
    state: &HostState,
    access: Access,
) -> LentValue {
    let mut value = ptr::null_mut();
    let status = with_key(context, state, |state, key, of| {
        value = if access == Access::Read {
            of_kind!(Value, &*state.try_borrow().map_err(in_use)?).get(key).cast_mut()
        } else {
            let create = (access == Access::Create).then_some(of);
            of_kind!(Value, &mut *state.try_borrow_mut().map_err(in_use)?).change(key, create)?
        };
        Ok(())
    });
    LentValue { value, status }
}

#[inline(always)]
fn lend_value<P>(
    (context, index, access): (Option<&corepost_context>, usize, Access),
    to: Option<&mut MaybeUninit<P>>,
    cast: impl FnOnce(*mut c_void) -> P,
) -> corepost_status {
    match (state_of(context, index), to) {
        (Ok((context, state)), Some(to)) => {
            let LentValue { value, status } = (state.lend_value)(context, state, access);
            if status == COREPOST_OK {
                to.write(cast(value));
            }
            status
        }
        (Ok(_), to) => guard(|| running(context).and(required(to, "value")).map(drop)),
        (Err(status), _) => status,
    }
}

/// Lends the current key's value in a value state, or NULL if it has none. Like every pointer into a
/// state, it is valid until that state is next changed, or the callback yields or returns. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_value_get(
    context: Option<&corepost_context>,
    state: usize,
    value: Option<&mut MaybeUninit<*const c_void>>,
) -> corepost_status {
    lend_value((context, state, Access::Read), value, |it| it.cast_const())
}

/// The same, to change in place. With `create`, a new value is made if there is none. Owner.
///
/// Errors: OUT_OF_MEMORY; INVALID_ARGUMENT if the key belongs to another subtask.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_value_change(
    context: Option<&corepost_context>,
    state: usize,
    create: bool,
    value: Option<&mut MaybeUninit<*mut c_void>>,
) -> corepost_status {
    lend_value(
        (context, state, if create { Access::Create } else { Access::Change }),
        value,
        |it| it,
    )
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
