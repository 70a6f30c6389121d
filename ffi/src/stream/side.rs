//! Records that leave a chain by the side.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use corepost::internal::stream::{OutputExt, SideOutputExt};
use corepost::stream::{Raw, SideOutput};

use super::emit::running;
use super::handle::{corepost_chain, with_chain};
use super::record::{CurrentRecord, corepost_record};
use crate::arguments::{self, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::context::corepost_context;
use crate::status::{corepost_status, guard, outcome};

/// Sends a record to the side output of this name, with the current meta. The later operators do not
/// see it. A side output leads to corepost_chain_add_side_sink(), or by
/// corepost_job_builder_connect_side() to another chain. Owner.
///
/// Errors: as for corepost_context_emit(); NOT_FOUND if it leads nowhere.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_emit_side(
    context: Option<&corepost_context>,
    name: *const c_char,
    data: *const c_void,
    size: usize,
) -> corepost_status {
    guard(|| {
        let node = running(context)?.1;
        let current = &node.frame.current;
        // SAFETY: the caller lends the name and the data.
        let (name, record) =
            unsafe { (required(arguments::name(name)?, "name")?, current.resolve(data, size)?) };
        let meta = current.meta.get().into();
        node.with_output(|out| {
            out.with_meta(meta, |out| SideOutput::<Raw>::emit_by_name(name, record, out))
        })
    })
}

/// Has `consume` take the records that any operator of this chain emits to the side output `name`. It
/// is no stage, and can be added at any time until the chain is built. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_side_sink(
    chain: Option<&corepost_chain>,
    name: *const c_char,
    consume: Option<extern "C" fn(state: *mut c_void, record: &corepost_record) -> corepost_status>,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the name.
        let side =
            SideOutput::<Raw>::named(required(unsafe { arguments::name(name) }?, "name")?.into());
        let (consume, state) = (required(consume, "consume")?, Arc::new(UserData::borrowed(state)));
        let user = Arc::clone(&state);
        with_chain(chain, |inner| {
            inner.unbuilt()?.change(|chain| {
                chain.side_sink(&side, move |record, meta| {
                    outcome(consume(user.get(), &CurrentRecord::new(meta).lend(record)))
                })
            });
            state.accept(release);
            inner.states.push(state);
            Ok(())
        })
    })
}
