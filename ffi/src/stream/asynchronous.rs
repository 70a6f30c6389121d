//! A request for each record, completed from any thread.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use corepost::Result;
use corepost::stream::{AsyncOperator, AsyncOptions, Completer, Raw, Record};

use super::handle::{corepost_chain, with_chain};
use super::record::{
    CurrentRecord, corepost_object, corepost_record, record_of_bytes, record_of_object,
};
use crate::arguments::{Versioned, duration, flag, nanoseconds, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::status::{corepost_status, failure_with, guard, outcome};

/// Starts the request for a record, on the chain's thread. The completer is handed over, whatever this
/// returns.
pub type corepost_request_fn = Option<
    extern "C" fn(
        state: *mut c_void,
        record: &corepost_record,
        completer: *mut corepost_completer,
    ) -> corepost_status,
>;

/// Completes one request of an async operator, from any thread and without waiting for room. After a
/// timeout or the task's end it has no effect, but must still be finished or failed, which frees it.
pub struct corepost_completer(Completer<Raw>);

/// The limits of an async operator.
#[repr(C)]
pub struct corepost_async_options {
    /// The size of this struct.
    pub size: usize,
    /// The most requests whose results have not been emitted: 1 to 65,536, by default 100.
    pub capacity: usize,
    /// How long a request may take: by default COREPOST_FOREVER.
    pub timeout_ns: u64,
    /// 1, as by default, for results in the order of their records; 0 for results as they complete.
    /// They never cross a watermark.
    pub ordered: u32,
    /// 1 if a request that times out has no results. By default it fails the task.
    pub skip_timed_out: u32,
}

// SAFETY: integers only, with the 32-bit fields in a pair.
unsafe impl Versioned for corepost_async_options {}

impl Default for corepost_async_options {
    fn default() -> Self {
        let options = AsyncOptions::default();
        Self {
            size: size_of::<Self>(),
            capacity: options.capacity,
            timeout_ns: nanoseconds(options.timeout),
            ordered: options.ordered.into(),
            skip_timed_out: options.skip_timed_out.into(),
        }
    }
}

impl corepost_async_options {
    fn to_rust(&self) -> Result<AsyncOptions> {
        let mut options = AsyncOptions::default();
        (options.capacity, options.timeout) = (self.capacity, duration(self.timeout_ns));
        options.ordered = flag(self.ordered, "ordered")?;
        options.skip_timed_out = flag(self.skip_timed_out, "skip_timed_out")?;
        Ok(options)
    }
}

/// Fills in the defaults. `size` is `sizeof *options`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_async_options_init(
    options: *mut corepost_async_options,
    size: usize,
) -> corepost_status {
    // SAFETY: the caller lends that many bytes.
    guard(|| unsafe { corepost_async_options::default().write(options, size) })
}

/// Appends an operator that starts a request for each record, and emits the results with that record's
/// meta. At its limit it pauses the input. A checkpoint waits for the requests in flight. `options`
/// may be NULL. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_async(
    chain: Option<&corepost_chain>,
    options: *const corepost_async_options,
    request: corepost_request_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the struct.
        let options = unsafe { corepost_async_options::read(options)? }.to_rust()?;
        let request = required(request, "request")?;
        let state = Arc::new(UserData::borrowed(state));
        let user = Arc::clone(&state);
        let operator = AsyncOperator::<Raw, Raw>::new(&options, move |record, completer| {
            let current = CurrentRecord::new(completer.meta());
            let completer = Box::into_raw(Box::new(corepost_completer(completer)));
            outcome(request(user.get(), &current.lend(record), completer))
        })?;
        with_chain(chain, |inner| {
            inner.draft(1)?.grow(1, |chain| chain.then(operator));
            state.accept(release);
            inner.states.push(state);
            Ok(())
        })
    })
}

fn push(completer: Option<&mut corepost_completer>, result: Record<'_>) -> Result<()> {
    required(completer, "completer")?.0.push(result)
}

/// Adds a copy of a result, of which a request may have any number. One caller.
///
/// Errors: TOO_LARGE, OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_completer_push(
    completer: Option<&mut corepost_completer>,
    data: *const c_void,
    size: usize,
) -> corepost_status {
    // SAFETY: the caller lends the data.
    guard(|| push(completer, unsafe { record_of_bytes(data, size)? }))
}

/// The same for an object, which is borrowed. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_completer_push_object(
    completer: Option<&mut corepost_completer>,
    object: Option<&corepost_object>,
) -> corepost_status {
    guard(|| push(completer, record_of_object(object)?))
}

/// Completes the request with the results pushed so far, and frees the completer. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_completer_finish(
    completer: Option<Box<corepost_completer>>,
) -> corepost_status {
    guard(|| required(completer, "completer").map(|completer| completer.0.finish()))
}

/// Fails the task with a copy of `message`, which may be NULL, and frees the completer. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_completer_fail(
    completer: Option<Box<corepost_completer>>,
    message: *const c_char,
) -> corepost_status {
    // SAFETY: the caller lends a string, or null.
    guard(|| required(completer, "completer").map(|it| it.0.fail(unsafe { failure_with(message) })))
}
