//! A list that a host's callback fills.

use std::ffi::{c_char, c_void};

use corepost::Result;
use corepost::internal::stream::out_of_memory;

use crate::arguments::{copy_text, required, required_name};
use crate::callback::Given;
use crate::status::{corepost_status, guard, outcome};

/// The names of partitions or transactions, borrowed by the callback that lists them.
pub struct corepost_names(Vec<String>);

/// Gives each name to corepost_names_add().
pub type corepost_names_fn =
    Option<extern "C" fn(state: *mut c_void, names: &mut corepost_names) -> corepost_status>;

pub(super) fn names_from(
    list: Given<corepost_names_fn>,
    state: *mut c_void,
) -> Result<Vec<String>> {
    let mut names = corepost_names(Vec::new());
    outcome(list(state, &mut names)).map(|()| names.0)
}

/// Adds a copy of a name, which is UTF-8. One caller.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_names_add(
    names: Option<&mut corepost_names>,
    name: *const c_char,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the string.
        let name = unsafe { required_name(name, "name")? };
        let names = &mut required(names, "names")?.0;
        names.try_reserve(1).map_err(out_of_memory)?;
        copy_text(name).map(|name| names.push(name))
    })
}
