//! Reaching the subtask that owns a key, in a running job.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use corepost::internal::{BytesHandler, Function, ReleaseBytes, SenderExt};
use corepost::mailbox::{Context, Payload, Sender};
use corepost::stream::{Operators, Pull, Raw, Scope};
use corepost::{ErrorKind, Result};

use super::job::corepost_job;
use super::keyed::{HostKey, RunningKey, corepost_key, keyed};
use super::operator::COperator;
use crate::arguments::{bytes, duration, invalid, required, required_name};
use crate::mailbox::{CallbackTarget, Mail, corepost_mail_fn, corepost_sender};
use crate::status::{corepost_status, create, guard};

pub(super) fn takes_no_mail(name: &str) -> String {
    format!("{name:?} is a stage of the library's, which takes no mail")
}

/// # Safety
/// The name is null or a C string.
unsafe fn owner(
    job: Option<&corepost_job>,
    name: *const c_char,
    key_hash: i32,
) -> Result<Sender<Operators>> {
    let job = &required(job, "job")?.0;
    // SAFETY: the caller's promise.
    let name = unsafe { required_name(name, "name")? };
    let operator = job.operator::<COperator<Raw>>(name, &key_hash).map(|it| it.mailbox().clone());
    let source =
        |_| job.operator::<COperator<Pull>>(name, &key_hash).map(|it| it.mailbox().clone());
    operator.or_else(source).map_err(|error| match error.kind() {
        ErrorKind::NotFound => error,
        _ => invalid(takes_no_mail(name)),
    })
}

/// Makes a sender to the operator that has this name, in the subtask that owns a key with this hash. It is
/// in the normal class, or the only one. Any thread.
///
/// Errors: NOT_FOUND; INVALID_ARGUMENT for a stage of the library's, such as an inlet or windows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_sender(
    job: Option<&corepost_job>,
    name: *const c_char,
    key_hash: i32,
    sender: Option<&mut MaybeUninit<*mut corepost_sender>>,
) -> corepost_status {
    // SAFETY: the caller lends the name.
    create(sender, || unsafe { owner(job, name, key_hash) }.map(Into::into))
}

/// A mail that runs with a current key.
struct Query(Mail, HostKey);

impl BytesHandler<Operators> for Query {
    fn answer(
        &self,
        scope: &mut Scope<'_>,
        cx: &mut Context<Operators>,
        payload: Payload<'_>,
    ) -> Result<()> {
        // The failure of a question is only the asker's to hear.
        let (key, mut answer) = (RunningKey::new(self.1.lend()), Ok(()));
        Operators::enter(scope, cx, payload.floor, |context, state| {
            let call = || self.0.call(context, state, payload.bytes);
            answer = keyed(Some(context)).and_then(|_| context.link.with_key(Some(&key), call));
            Ok(())
        })?;
        answer
    }

    fn function(&self) -> Function {
        self.0.address()
    }
}

impl ReleaseBytes for Query {
    fn release(&self, _: &mut [u8]) {}
}

/// As corepost_sender_call() to the keyed operator that has this name, in the subtask that owns `key`. That
/// is the current key in `run`, which reads its state into the payload. It runs between two records, so the
/// answer may be ahead of the last checkpoint. Any thread but that subtask's.
///
/// Errors: those of corepost_job_sender() and corepost_sender_call(), which has CLOSED once the operator has
/// finished or the job has ended; WRONG_STATE if the operator is no keyed one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_query(
    job: Option<&corepost_job>,
    name: *const c_char,
    key: Option<&corepost_key>,
    run: corepost_mail_fn,
    payload: *mut c_void,
    size: usize,
    timeout_ns: u64,
) -> corepost_status {
    // SAFETY: the caller lends the name and the key, and the payload for reading and then for writing.
    guard(|| unsafe {
        let (key, question) = (required(key, "key")?, bytes(payload, size, "payload")?);
        let query = Query(Mail::new(run, None)?, HostKey::copy_of(key)?);
        let fill = |bytes: &mut [u8]| {
            bytes.copy_from_slice(question);
            Ok(())
        };
        let mut reply =
            owner(job, name, key.hash)?.call_bytes(query, size, fill, duration(timeout_ns))?;
        payload.cast::<u8>().copy_from(reply.bytes().as_ptr(), size);
        Ok(())
    })
}
