//! A C host's state of any kind, whose plain values take no more room in it than they need.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::{Coding, ListStateExt, MapStateExt, ValueStateExt};
use corepost::stream::{CurrentKey, KeyedState, ListState, MapState, ValueState};

use super::access::{Access, LentValue, lend_value_slowly};
use super::key::{Field, HostKey, RunningKey, key_format};
use super::states::{
    COREPOST_LIST_STATE, COREPOST_MAP_STATE, COREPOST_VALUE_STATE, corepost_state_options,
};
use super::value::{Flat, HostType, HostValue, Stored};
use crate::arguments::{duration, invalid, required_name};
use crate::context::corepost_context;
use crate::status::COREPOST_OK;

/// cbindgen:ignore
type Key<'a> = CurrentKey<'a, HostKey>;

/// cbindgen:ignore
pub(super) enum State {
    Value(Box<dyn Values>),
    List(Box<dyn Lists>),
    Map(Box<dyn Maps>),
}

/// A state of an operator, which `ffi/inline.h` knows as `corepost_state_link`.
/// cbindgen:ignore
#[repr(C)]
pub(crate) struct HostState {
    /// Lends the current key's value, with code for the size of this state's values.
    pub(super) lend_value: extern "C" fn(&corepost_context, &Self, Access) -> LentValue,
    /// It is borrowed while the host visits it.
    pub(super) state: RefCell<State>,
    pub(super) of: Arc<HostType>,
}

/// The short way, for a key of one word that has a value of type `V` to hand.
extern "C" fn lend_value<V: Stored>(
    context: &corepost_context,
    state: &HostState,
    access: Access,
) -> LentValue {
    #[inline(never)]
    extern "C" fn of_any_key<V: Stored>(
        context: &corepost_context,
        state: &HostState,
        access: Access,
    ) -> LentValue {
        // SAFETY: the current key's bytes last until its callback returns.
        let key = context.link.running_key().and_then(|it| unsafe { HostKey::view(&it.key) }.ok());
        key.and_then(|key| state.value_at_once::<V>(&key, None))
            .unwrap_or_else(|| lend_value_slowly(context, state, access))
    }
    // SAFETY: as above.
    match context.link.running_key().and_then(|it| unsafe { HostKey::view_of_word(&it.key) }) {
        Some(key) => state
            .value_at_once::<V>(&key, None)
            .unwrap_or_else(|| lend_value_slowly(context, state, access)),
        None => of_any_key::<V>(context, state, access),
    }
}

/// The same in a state with a time to live.
extern "C" fn lend_aging_value<V: Stored>(
    context: &corepost_context,
    state: &HostState,
    access: Access,
) -> LentValue {
    let at_once = |running: &RunningKey| {
        let aging = (running.now(context), access != Access::Read);
        // SAFETY: the current key's bytes last until its callback returns.
        state.value_at_once::<V>(&*unsafe { HostKey::view(&running.key) }.ok()?, Some(aging))
    };
    context
        .link
        .running_key()
        .and_then(at_once)
        .unwrap_or_else(|| lend_value_slowly(context, state, access))
}

impl HostState {
    #[inline(always)]
    fn value_at_once<V: Stored>(
        &self,
        key: &HostKey,
        aging: Option<(i64, bool)>,
    ) -> Option<LentValue> {
        let State::Value(values) = &mut *self.state.try_borrow_mut().ok()? else { return None };
        // SAFETY: `holding` has chosen the caller for this very type.
        let values = unsafe { &mut *ptr::from_mut(&mut **values).cast::<ValueState<HostKey, V>>() };
        Some(LentValue {
            value: values.get_at_once(key, aging)?.address_mut(),
            status: COREPOST_OK,
        })
    }

    /// # Safety
    /// The options' pointers are null or valid.
    pub(super) unsafe fn new(options: &corepost_state_options) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (name, of, field_format) = unsafe {
            let name = required_name(options.name, "a state's name")?;
            let of = HostType::read(options.r#type, "a state's type")?;
            (name, of, key_format(options.field_format)?)
        };
        let make = match &of {
            of if Flat::<1, u16>::holds(of) => Self::holding::<Flat<1, u16>>,
            of if Flat::<1>::holds(of) => Self::holding::<Flat<1>>,
            of if Flat::<3>::holds(of) => Self::holding::<Flat<3>>,
            of if Flat::<8>::holds(of) => Self::holding::<Flat<8>>,
            _ => Self::holding::<HostValue>,
        };
        make(options, name, of, field_format)
    }

    fn holding<V: Stored>(
        options: &corepost_state_options,
        name: &str,
        of: Arc<HostType>,
        field_format: String,
    ) -> Result<Self> {
        let life = Some(options.time_to_live_ns).filter(|&it| it > 0).map(duration);
        macro_rules! aging {
            ($state:expr) => {
                Box::new(life.into_iter().fold($state, |state, life| state.time_to_live(life)))
            };
        }
        let (fields, values) = (Coding::<Field>::named(field_format), V::coding(&of));
        let state = match options.kind {
            COREPOST_VALUE_STATE => State::Value(aging!(ValueState::with_coding(name, values))),
            COREPOST_LIST_STATE => State::List(aging!(ListState::with_coding(name, values))),
            COREPOST_MAP_STATE => State::Map(aging!(MapState::with_coding(name, fields, values))),
            other => return Err(invalid(format_args!("{other} is no kind of state"))),
        };
        let lend_value = if life.is_some() { lend_aging_value::<V> } else { lend_value::<V> };
        Ok(Self { lend_value, state: state.into(), of })
    }
}

impl State {
    pub fn erased(&mut self) -> &mut dyn KeyedState<HostKey> {
        match self {
            Self::Value(state) => &mut **state,
            Self::List(state) => &mut **state,
            Self::Map(state) => &mut **state,
        }
    }
}

/// A [`ValueState`]. Null stands for no value.
pub(super) trait Values: KeyedState<HostKey> {
    fn get(&self, key: &Key) -> *const c_void;
    fn change(&mut self, key: &Key, create: Option<&Arc<HostType>>) -> Result<*mut c_void>;
    fn clear(&mut self, key: &Key) -> Result<()>;
}

impl<V: Stored> Values for ValueState<HostKey, V> {
    fn get(&self, key: &Key) -> *const c_void {
        self.get(key).map_or(ptr::null(), V::address)
    }

    fn change(&mut self, key: &Key, create: Option<&Arc<HostType>>) -> Result<*mut c_void> {
        Ok(match create {
            Some(of) => self.renew_or_insert(key, || V::create(of))?.address_mut(),
            None => self.get_mut(key)?.map_or(ptr::null_mut(), V::address_mut),
        })
    }

    fn clear(&mut self, key: &Key) -> Result<()> {
        self.remove(key).map(drop)
    }
}

/// A [`ListState`].
pub(super) trait Lists: KeyedState<HostKey> {
    /// # Safety
    /// `value` is one of that type.
    unsafe fn push(&mut self, key: &Key, of: &Arc<HostType>, value: *const c_void) -> Result<()>;
    fn each(&self, key: &Key, visit: &dyn Fn(*const c_void) -> Result<()>) -> Result<()>;
    fn retain(&mut self, key: &Key, keep: &dyn Fn(*mut c_void) -> bool) -> Result<()>;
    fn clear(&mut self, key: &Key) -> Result<()>;
}

impl<V: Stored> Lists for ListState<HostKey, V> {
    unsafe fn push(&mut self, key: &Key, of: &Arc<HostType>, value: *const c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        self.push(key, unsafe { V::copy(of, value) }?)
    }

    fn each(&self, key: &Key, visit: &dyn Fn(*const c_void) -> Result<()>) -> Result<()> {
        self.iter(key).try_for_each(|value| visit(value.address()))
    }

    fn retain(&mut self, key: &Key, keep: &dyn Fn(*mut c_void) -> bool) -> Result<()> {
        self.retain(key, |value| keep(value.address_mut()))
    }

    fn clear(&mut self, key: &Key) -> Result<()> {
        ListStateExt::clear(self, key)
    }
}

/// A [`MapState`].
pub(super) trait Maps: KeyedState<HostKey> {
    fn get(&self, key: &Key, field: &Field) -> *const c_void;
    fn change(&mut self, key: &Key, field: Field, of: &Arc<HostType>) -> Result<*mut c_void>;
    fn remove(&mut self, key: &Key, field: &Field) -> Result<()>;
    fn each(&self, key: &Key, visit: &dyn Fn(&[u8], *const c_void) -> Result<()>) -> Result<()>;
    fn clear(&mut self, key: &Key) -> Result<()>;
}

impl<V: Stored> Maps for MapState<HostKey, Field, V> {
    fn get(&self, key: &Key, field: &Field) -> *const c_void {
        self.get(key, field).map_or(ptr::null(), V::address)
    }

    fn change(&mut self, key: &Key, field: Field, of: &Arc<HostType>) -> Result<*mut c_void> {
        self.get_or_try_insert_with(key, field, || V::create(of)).map(V::address_mut)
    }

    fn remove(&mut self, key: &Key, field: &Field) -> Result<()> {
        self.remove(key, field).map(drop)
    }

    fn each(&self, key: &Key, visit: &dyn Fn(&[u8], *const c_void) -> Result<()>) -> Result<()> {
        self.iter(key).try_for_each(|(field, value)| visit(field.bytes(), value.address()))
    }

    fn clear(&mut self, key: &Key) -> Result<()> {
        self.clear(key)
    }
}
