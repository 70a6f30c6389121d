//! Going through the keys that have state.

use std::ffi::c_void;

use corepost::internal::stream::live_keys;
use corepost::stream::key_groups::KeyHash;

use super::access::keyed;
use super::key::RunningKey;
use crate::arguments::required;
use crate::callback::corepost_callback_fn;
use crate::context::{Restore, corepost_context};
use crate::status::{corepost_status, guard, outcome};

/// Calls `callback` once for each key of this subtask that has state now, in no order, with that as the
/// current key. It may emit, and change any state: the keys are copied first, and nothing expires meanwhile.
/// The task does nothing else until this returns. Owner.
///
/// Errors: the first of `callback`, which ends the walk; OUT_OF_MEMORY; WRONG_STATE while a list or a map is
/// being visited.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_each_key(
    context: Option<&corepost_context>,
    callback: corepost_callback_fn,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let ((node, keyed), callback) = (keyed(context)?, required(callback, "callback")?);
        let (context, hash) = (required(context, "context")?, node.frame.current.key_hash());
        let now = node.with_output(|out| Ok(out.processing_time()))?;
        keyed.with_states(|states| live_keys(states, now))?.try_for_each(|key| {
            let _outer = Restore(hash, hash.replace(key.key_hash()));
            let call = || callback(context, node.callbacks.state, user);
            outcome(context.link.with_key(Some(&RunningKey::at(key.lend(), now)), call))
        })
    })
}
