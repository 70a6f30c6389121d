//! An operator's own counters and gauges.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use corepost::internal::stream::{OutputExt, OwnMeter};

use super::emit::on_operator;
use crate::arguments::{required, required_name};
use crate::context::corepost_context;
use crate::status::{COREPOST_OK, corepost_status, create, free, report};

/// A total of an operator's own, in the metric "corepost_operator_own_total". Checkpoints do not keep it.
pub struct corepost_counter(Arc<OwnMeter>);

/// A level of an operator's own, in the metric "corepost_operator_own_value".
pub struct corepost_gauge(Arc<OwnMeter>);

/// Makes a handle to the operator's counter of this name, which starts at 0. The name is its label
/// "metric", and has 1 to 256 characters. Owner.
///
/// Errors: TOO_LARGE if the operator has 1,024 counters and gauges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_counter(
    context: Option<&corepost_context>,
    name: *const c_char,
    counter: Option<&mut MaybeUninit<*mut corepost_counter>>,
) -> corepost_status {
    create(counter, || {
        // SAFETY: the caller lends the name.
        let name = unsafe { required_name(name, "name")? };
        on_operator(context, |out| out.own_counter(name).cloned()).map(corepost_counter)
    })
}

/// Adds to a counter. One caller, for all its handles.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_counter_add(
    counter: Option<&corepost_counter>,
    count: u64,
) -> corepost_status {
    required(counter, "counter").map(|it| it.0.add(count)).map_or_else(report, |()| COREPOST_OK)
}

/// Frees the handle. The counter stays in the metrics. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_counter_free(counter: Option<Box<corepost_counter>>) -> corepost_status {
    free(counter)
}

/// As corepost_context_counter(), for a gauge. Owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_gauge(
    context: Option<&corepost_context>,
    name: *const c_char,
    gauge: Option<&mut MaybeUninit<*mut corepost_gauge>>,
) -> corepost_status {
    create(gauge, || {
        // SAFETY: the caller lends the name.
        let name = unsafe { required_name(name, "name")? };
        on_operator(context, |out| out.own_gauge(name).cloned()).map(corepost_gauge)
    })
}

/// Sets a gauge. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_gauge_set(
    gauge: Option<&corepost_gauge>,
    value: f64,
) -> corepost_status {
    required(gauge, "gauge").map(|it| it.0.set(value)).map_or_else(report, |()| COREPOST_OK)
}

/// Frees the handle. The gauge stays in the metrics. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_gauge_free(gauge: Option<Box<corepost_gauge>>) -> corepost_status {
    free(gauge)
}
