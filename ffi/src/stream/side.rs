//! Records that leave a chain by the side.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::{OutputExt, SideOutputExt};
use corepost::stream::{Raw, Record, SideOutput};

use super::emit::running;
use super::handle::{corepost_chain, with_chain};
use super::node::OperatorContext;
use super::record::{CurrentRecord, corepost_record};
use crate::arguments::{required, required_name};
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
        let (context, node) = running(context)?;
        let frame = &*node.frame;
        // SAFETY: the caller lends the data.
        let record = unsafe { frame.current.resolve(data, size)? };
        // SAFETY: C has control.
        let out = unsafe { frame.output() };
        if !name.is_null() && context.may_bypass(out) {
            // SAFETY: the caller lends the name.
            let name = unsafe { CStr::from_ptr(name) }.to_bytes();
            out.set_meta(frame.current.meta.get().into());
            let _in_library = frame.hand_control(0, corepost::internal::this_thread());
            if SideOutput::<Raw>::emit_at(node.floor, name, record, out)? {
                return Ok(());
            }
        }
        // SAFETY: as above.
        unsafe { through_output(node, name, record) }
    })
}

/// Emits by the operator's own output, which has all the rules.
///
/// # Safety
/// The name is null or a C string.
#[cold]
unsafe fn through_output(
    node: &OperatorContext,
    name: *const c_char,
    record: Record<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let name = unsafe { required_name(name, "name")? }.as_bytes();
    let meta = node.frame.current.meta.get().into();
    node.with_output(|out| {
        out.with_meta(meta, |out| SideOutput::<Raw>::emit_by_name(name, record, out))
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
        let side = SideOutput::<Raw>::named(unsafe { required_name(name, "name")? }.into());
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
