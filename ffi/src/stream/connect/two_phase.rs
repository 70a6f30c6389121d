//! A two-phase commit into a C host's outside system.

use std::ffi::{c_char, c_void};
use std::ptr;

use corepost::Result;
use corepost::internal::stream::{Transactions, try_copy};
use corepost::stream::TwoPhaseSink;

use super::committer::{add_sink, sink_of};
use super::names::{corepost_names_fn, names_from};
use crate::arguments::{Versioned, bytes, c_string, required};
use crate::callback::{Given, UserData, corepost_release_fn};
use crate::context::corepost_context;
use crate::mailbox::corepost_bytes;
use crate::status::{COREPOST_OK, corepost_status, guard, outcome};
use crate::stream::{corepost_chain, corepost_record};

/// Begins or aborts the transaction of this name.
pub type corepost_transaction_fn =
    Option<extern "C" fn(state: *mut c_void, transaction: *const c_char) -> corepost_status>;

/// Adds a record to the open transaction, where no reader sees it yet.
pub type corepost_transaction_write_fn =
    Option<extern "C" fn(state: *mut c_void, record: &corepost_record) -> corepost_status>;

/// Closes the open transaction, so that another process could commit it after any crash. If that needs more
/// than the name, point `*receipt` to it; it is copied on return.
pub type corepost_prepare_fn = Option<
    extern "C" fn(
        state: *mut c_void,
        transaction: *const c_char,
        receipt: &mut corepost_bytes,
    ) -> corepost_status,
>;

/// Shows a prepared transaction to readers. After a restore it may be one that is committed already, which
/// must succeed and change nothing.
pub type corepost_commit_fn = Option<
    extern "C" fn(
        state: *mut c_void,
        transaction: *const c_char,
        receipt: &corepost_bytes,
    ) -> corepost_status,
>;

/// The calls of a two-phase commit, with at most one open transaction. The library names each with digits,
/// letters and hyphens, and never uses a name twice. Zero it, and set `size`, `name` and the five callbacks
/// from `begin` to `abort`. They run on the chain's thread, and a failure fails the task.
#[derive(Default)]
#[repr(C)]
pub struct corepost_two_phase_sink {
    /// The size of this struct.
    pub size: usize,
    /// What checkpoints know it by: UTF-8, copied, and unique in its job.
    pub name: *const c_char,
    /// Passed to every callback.
    pub state: *mut c_void,
    /// Releases `state` with the chain.
    pub release: corepost_release_fn,
    /// Opens a transaction, ahead of its first record.
    pub begin: corepost_transaction_fn,
    /// Takes each record.
    pub write: corepost_transaction_write_fn,
    /// Comes at a checkpoint.
    pub prepare: corepost_prepare_fn,
    /// Comes when that or a later one is complete, or is restored.
    pub commit: corepost_commit_fn,
    /// Drops a transaction that is open, or prepared, or whose `begin` or `prepare` has failed.
    pub abort: corepost_transaction_fn,
    /// Lists the transactions of all this sink's subtasks and runs that are neither committed nor aborted.
    /// At its start the library aborts those that a crash has left. With NULL, the outside system has to.
    pub unfinished: corepost_names_fn,
}

// SAFETY: a size and nullable pointers only.
unsafe impl Versioned for corepost_two_phase_sink {}

/// cbindgen:ignore
struct HostSink {
    user: UserData,
    begin: Given<corepost_transaction_fn>,
    write: Given<corepost_transaction_write_fn>,
    prepare: Given<corepost_prepare_fn>,
    commit: Given<corepost_commit_fn>,
    abort: Given<corepost_transaction_fn>,
    unfinished: corepost_names_fn,
}

impl TwoPhaseSink for HostSink {
    /// Records go to the host by `process`, which needs no conversions.
    type In = std::convert::Infallible;

    fn begin(&mut self, transaction: &str) -> Result<()> {
        outcome((self.begin)(self.user.get(), c_string(transaction).as_ptr()))
    }

    fn write(&mut self, record: Self::In) -> Result<()> {
        match record {}
    }

    fn prepare(&mut self, transaction: &str) -> Result<Vec<u8>> {
        let (name, mut receipt) =
            (c_string(transaction), corepost_bytes { data: ptr::null(), size: 0 });
        outcome((self.prepare)(self.user.get(), name.as_ptr(), &mut receipt))?;
        // SAFETY: the callback lends it.
        try_copy(unsafe { bytes(receipt.data, receipt.size, "the receipt") }?)
    }

    fn commit(&mut self, transaction: &str, receipt: &[u8]) -> Result<()> {
        let receipt = corepost_bytes { data: receipt.as_ptr().cast(), size: receipt.len() };
        outcome((self.commit)(self.user.get(), c_string(transaction).as_ptr(), &receipt))
    }

    fn abort(&mut self, transaction: &str) -> Result<()> {
        outcome((self.abort)(self.user.get(), c_string(transaction).as_ptr()))
    }

    fn unfinished(&mut self) -> Result<Vec<String>> {
        self.unfinished.map_or(Ok(Vec::new()), |list| names_from(list, self.user.get()))
    }
}

extern "C" fn process(
    _: &corepost_context,
    state: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    #[cold]
    #[inline(never)]
    extern "C" fn first(
        it: &mut Transactions<HostSink>,
        record: &corepost_record,
    ) -> corepost_status {
        match guard(|| it.begin()) {
            COREPOST_OK => (it.sink.write)(it.sink.user.get(), record),
            failure => failure,
        }
    }
    let it = &mut sink_of::<Transactions<HostSink>>(state).form;
    if it.is_open() { (it.sink.write)(it.sink.user.get(), record) } else { first(it, record) }
}

/// Ends the chain in a sink whose transactions are prepared at each checkpoint, and committed when that is
/// complete. With no final checkpoint, the rest is committed when the task ends well. It takes the sink's
/// state over. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_two_phase_sink(
    chain: Option<&corepost_chain>,
    sink: *const corepost_two_phase_sink,
) -> corepost_status {
    // SAFETY: the caller lends the struct and its name.
    guard(|| unsafe {
        let it = corepost_two_phase_sink::read_required(sink, "the sink")?;
        let form = Transactions::new(HostSink {
            user: UserData::borrowed(it.state),
            begin: required(it.begin, "begin")?,
            write: required(it.write, "write")?,
            prepare: required(it.prepare, "prepare")?,
            commit: required(it.commit, "commit")?,
            abort: required(it.abort, "abort")?,
            unfinished: it.unfinished,
        });
        add_sink(chain, it.name, (form, process), (|form| &form.sink.user, it.release))
    })
}
