//! An operator whose first input brings rules.

use std::ffi::c_void;

use super::operator::corepost_operator;
use super::record::corepost_record;
use crate::context::corepost_context;
use crate::status::corepost_status;

/// If the operator takes rules, gives it a `process` that tells them from its other records. Its own is
/// then for its node's `process_rest`.
pub(super) fn with_broadcast_apart(operator: corepost_operator) -> corepost_operator {
    match operator.process_broadcast {
        Some(_) => corepost_operator { process: Some(process), ..operator },
        None => operator,
    }
}

extern "C" fn process(
    context: &corepost_context,
    state: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    let node = context.node();
    let is_rule = node.frame.current.meta.get().input == 0;
    let process = node.callbacks.process_broadcast.filter(|_| is_rule);
    process.unwrap_or(node.process_rest.get())(context, state, record)
}
