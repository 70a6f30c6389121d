//! An exactly-once sink as a C operator, so that the stage before it calls it directly.

use std::ffi::{c_char, c_void};

use corepost::Result;
use corepost::internal::stream::{Committer, Form};

use crate::arguments::required_name;
use crate::callback::{UserData, corepost_release_fn};
use crate::context::corepost_context;
use crate::status::{COREPOST_OK, corepost_status, guard};
use crate::stream::emit::on_operator;
use crate::stream::{
    Ending, Process, corepost_chain, corepost_operator, corepost_snapshot,
    corepost_snapshot_writer, snapshot, with_chain,
};

/// Only for the callbacks of an operator that [`add_sink`] has added with this `F`.
#[inline(always)]
pub(super) fn sink_of<'a, F>(state: *mut c_void) -> &'a mut Committer<F> {
    // SAFETY: the box lives until it is released. The callbacks never nest, as the host's get no context.
    unsafe { &mut *state.cast() }
}

/// Ends the chain in a sink whose records go to `process`. Only then does `user` get its `release`.
///
/// # Safety
/// The name is null or a C string.
pub(super) unsafe fn add_sink<F: Form>(
    chain: Option<&corepost_chain>,
    name: *const c_char,
    (form, process): (F, Process),
    (user, release): (fn(&F) -> &UserData, corepost_release_fn),
) -> Result<()> {
    // SAFETY: the caller's promise.
    let name = unsafe { required_name(name, "the sink's name")? };
    with_chain(chain, |inner| {
        // With a free name and room for it, the operator cannot be refused.
        inner.check_unused(name)?;
        inner.draft(1)?;
        let operator = corepost_operator {
            process: Some(process),
            initialize: Some(initialize::<F>),
            snapshot: Some(save::<F>),
            checkpoint_complete: Some(complete::<F>),
            finish: Some(finish::<F>),
            close: Some(close::<F>),
            ..corepost_operator::owning(Committer::new(form))
        };
        let state = inner.add(Some(name), operator)?.state();
        user(&sink_of::<F>(state).form).accept(release);
        inner.end_in(Ending::Sink)
    })
}

extern "C" fn initialize<F: Form>(
    context: &corepost_context,
    state: *mut c_void,
    saved: Option<&corepost_snapshot>,
) -> corepost_status {
    let (sink, saved) = (sink_of::<F>(state), saved.map(|it| &it.0));
    guard(|| on_operator(Some(context), |out| sink.restore(saved, out.subtask())))
}

extern "C" fn save<F: Form>(
    _: &corepost_context,
    state: *mut c_void,
    writer: &mut corepost_snapshot_writer,
) -> corepost_status {
    guard(|| sink_of::<F>(state).save(snapshot::open(Some(writer))?))
}

extern "C" fn complete<F: Form>(
    _: &corepost_context,
    state: *mut c_void,
    checkpoint: u64,
) -> corepost_status {
    guard(|| sink_of::<F>(state).complete(checkpoint))
}

extern "C" fn finish<F: Form>(_: &corepost_context, state: *mut c_void) -> corepost_status {
    sink_of::<F>(state).note_finish();
    COREPOST_OK
}

extern "C" fn close<F: Form>(context: &corepost_context, state: *mut c_void) -> corepost_status {
    guard(|| on_operator(Some(context), |out| sink_of::<F>(state).end(out)))
}
