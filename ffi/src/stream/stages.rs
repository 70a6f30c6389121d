//! Adding stages to a chain.

use std::ffi::c_void;
use std::ptr;

use corepost::Result;

use super::emit::corepost_context_emit;
use super::handle::{Ending, corepost_chain, with_chain};
use super::operator::{corepost_operator, corepost_process_fn};
use super::record::corepost_record;
use crate::arguments::{self, Versioned, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::context::{Restore, corepost_context};
use crate::status::{COREPOST_OK, corepost_status, guard};

/// Makes one record of another, by setting `*data` and `*size`. They start as the record's own, and
/// what they point to must last until the function is called again or released.
pub type corepost_map_fn = Option<
    extern "C" fn(
        state: *mut c_void,
        record: &corepost_record,
        data: &mut *const c_void,
        size: &mut usize,
    ) -> corepost_status,
>;

/// Says whether a record goes on.
pub type corepost_filter_fn =
    Option<extern "C" fn(state: *mut c_void, record: &corepost_record) -> bool>;

/// Gives the hash of a record's key.
pub type corepost_key_fn =
    Option<extern "C" fn(state: *mut c_void, record: &corepost_record) -> i32>;

/// Appends a general operator, and takes its state over. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_operator(
    chain: Option<&corepost_chain>,
    stage: *const corepost_operator,
) -> corepost_status {
    // SAFETY: the caller lends the struct and its name.
    guard(|| unsafe {
        let operator = corepost_operator::read_required(stage, "the operator")?;
        let name = arguments::name(operator.name)?;
        with_chain(chain, |inner| inner.add(name, operator).map(drop))
    })
}

fn unnamed(
    process: corepost_process_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_operator {
    corepost_operator { process, state, release, ..Default::default() }
}

/// Appends an operator that has no name and only a `process`. This is the fastest kind of stage, and
/// serves as a map or a filter too. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_add_flat_map(
    chain: Option<&corepost_chain>,
    process: corepost_process_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| with_chain(chain, |inner| inner.add(None, unnamed(process, state, release)).map(drop)))
}

/// The same for a *relay*, whose `process` ends in a jump through its link, and which reports its own
/// failures to corepost_context_relay_failed(). This is for the C++ header alone.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_add_relay(
    chain: Option<&corepost_chain>,
    process: corepost_process_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        with_chain(chain, |inner| {
            inner.add(None, unnamed(process, state, release)).map(|it| it.node().is_relay.set(true))
        })
    })
}

/// As corepost_chain_add_flat_map(), for the last stage. A general operator can be last as well: what
/// the last stage emits is dropped. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_add_sink(
    chain: Option<&corepost_chain>,
    process: corepost_process_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        with_chain(chain, |inner| {
            inner.add(None, unnamed(process, state, release))?;
            inner.end_in(Ending::Sink)
        })
    })
}

/// Ends the chain in the outputs that a job connects to other chains. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_add_outputs(chain: Option<&corepost_chain>) -> corepost_status {
    guard(|| with_chain(chain, |inner| inner.end_in(Ending::Outputs)))
}

/// Appends an operator whose `process` is `step`, which wraps one of the host's simpler functions.
fn add_adapter<F>(
    chain: Option<&corepost_chain>,
    state: *mut c_void,
    release: corepost_release_fn,
    step: F,
) -> Result<()>
where
    F: Fn(&corepost_context, *mut c_void, &corepost_record) -> corepost_status,
{
    extern "C" fn process<F>(
        context: &corepost_context,
        adapter: *mut c_void,
        record: &corepost_record,
    ) -> corepost_status
    where
        F: Fn(&corepost_context, *mut c_void, &corepost_record) -> corepost_status,
    {
        // SAFETY: this is the box made below, which lives until it is released.
        let (step, state) = unsafe { &*adapter.cast::<(F, UserData)>() };
        step(context, state.get(), record)
    }

    with_chain(chain, |inner| {
        // With room for it, an unnamed operator cannot be refused.
        inner.draft(1)?;
        let adapter = corepost_operator::owning((step, UserData::owned(state, release)));
        inner.add(None, corepost_operator { process: Some(process::<F>), ..adapter }).map(drop)
    })
}

/// Appends a map. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_add_map(
    chain: Option<&corepost_chain>,
    map: corepost_map_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        let map = required(map, "map")?;
        add_adapter(chain, state, release, move |context, state, record| {
            let mut mapped = *record;
            match map(state, record, &mut mapped.data, &mut mapped.size) {
                // SAFETY: the map lends what it has made.
                COREPOST_OK if mapped.data.is_null() => unsafe {
                    corepost_context_emit(Some(context), mapped.data, mapped.size, ptr::null())
                },
                COREPOST_OK => context.pass_on(&mapped),
                failure => failure,
            }
        })
    })
}

/// Appends a filter. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_add_filter(
    chain: Option<&corepost_chain>,
    keep: corepost_filter_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        let keep = required(keep, "keep")?;
        add_adapter(chain, state, release, move |context, state, record| {
            if keep(state, record) { context.pass_on(record) } else { COREPOST_OK }
        })
    })
}

/// Appends a stage that sets each record's key hash. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_add_key_by(
    chain: Option<&corepost_chain>,
    hash: corepost_key_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        let hash = required(hash, "hash")?;
        add_adapter(chain, state, release, move |context, state, record| {
            let key_hash = context.node().frame.current.key_hash();
            let _outer = Restore(key_hash, key_hash.replace(hash(state, record)));
            context.pass_on(record)
        })
    })
}
