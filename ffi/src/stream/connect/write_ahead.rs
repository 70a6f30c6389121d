//! A write-ahead sink for a C host's records.

use std::ffi::{c_char, c_void};

use corepost::internal::stream::{
    Form, Log, Recipient, decode_length, encode_length, out_of_memory, take_bytes,
};
use corepost::stream::Delivery;
use corepost::{Error, ErrorKind, Result};

use super::committer::{add_sink, sink_of};
use crate::arguments::{self, Versioned, bytes, c_string, copy_text, invalid, required};
use crate::callback::{Given, UserData, corepost_release_fn};
use crate::context::corepost_context;
use crate::mailbox::corepost_bytes;
use crate::status::{corepost_status, guard, outcome};
use crate::stream::{corepost_chain, corepost_record, corepost_record_is_object};

const DEFAULT_MAX_BYTES: usize = 256 << 20;
/// The most bytes that a record's length takes.
const LONGEST_LENGTH: usize = 10;

/// Records for a write-ahead sink to send, borrowed for one callback. Only the library makes these, and
/// may append fields.
#[repr(C)]
pub struct corepost_delivery {
    /// The name of the subtask that took them, in that run: digits, letters and a hyphen. No other subtask
    /// or run has it.
    pub writer: *const c_char,
    /// The number of the first. A writer numbers its records from 0, and they are delivered in order.
    pub first: u64,
    /// Their bytes, with no promise of alignment.
    pub records: *const corepost_bytes,
    /// How many there are, which is at least one.
    pub count: usize,
    /// For `send_older`, the format that they were stored in. Otherwise it is NULL.
    pub format: *const c_char,
    /// They come from a checkpoint, so an earlier run may have sent some or all of them.
    pub is_repeat: bool,
}

/// Sends records, and returns once they are safe. It must leave out those of a repeat that the outside
/// system has.
pub type corepost_send_fn =
    Option<extern "C" fn(state: *mut c_void, delivery: &corepost_delivery) -> corepost_status>;

/// Points `*bytes` to what is to be kept of a record, which is copied on return.
pub type corepost_record_bytes_fn = Option<
    extern "C" fn(
        state: *mut c_void,
        record: &corepost_record,
        bytes: &mut corepost_bytes,
    ) -> corepost_status,
>;

/// A sink for a system that cannot resume a transaction. Zero it, and set `size`, `name` and `send`. Every
/// callback runs on the chain's thread, and a failure fails the task.
#[derive(Default)]
#[repr(C)]
pub struct corepost_write_ahead_sink {
    /// The size of this struct.
    pub size: usize,
    /// What checkpoints know it by: UTF-8, copied, and unique in its job.
    pub name: *const c_char,
    /// Passed to every callback.
    pub state: *mut c_void,
    /// Releases `state` with the chain.
    pub release: corepost_release_fn,
    /// The task fails as TOO_LARGE if more bytes than this are waiting. 0 stands for 256 MiB.
    pub max_bytes: usize,
    /// The name and version of the records' bytes, which is copied, or NULL.
    pub format: *const c_char,
    /// With NULL a record's own bytes are kept, and an object fails the task.
    pub encode: corepost_record_bytes_fn,
    /// Takes the records that a checkpoint covers, when it is complete or is restored.
    pub send: corepost_send_fn,
    /// The same for records that were stored in another format. With NULL their checkpoint is refused.
    pub send_older: corepost_send_fn,
}

// SAFETY: sizes and nullable pointers only.
unsafe impl Versioned for corepost_write_ahead_sink {}

/// cbindgen:ignore
struct HostRecipient {
    user: UserData,
    encode: corepost_record_bytes_fn,
    send: Given<corepost_send_fn>,
    send_older: corepost_send_fn,
}

/// A record that the library has lent to the running callback.
/// cbindgen:ignore
struct Lent(*const corepost_record);

// SAFETY: it never leaves the callback.
unsafe impl Send for Lent {}

impl Recipient for HostRecipient {
    type In = Lent;

    #[inline(always)]
    fn encode(&mut self, record: Lent, log: &mut Vec<u8>) -> Result<()> {
        // SAFETY: the record is on loan, and `encode` lends what it has made.
        let kept = unsafe {
            let record = &*record.0;
            let mut kept = corepost_bytes { data: record.data, size: record.size };
            match self.encode {
                Some(encode) => outcome(encode(self.user.get(), record, &mut kept))?,
                None if corepost_record_is_object(Some(record)) => {
                    return Err(invalid("a write-ahead sink needs encode to keep an object"));
                }
                None => {}
            }
            bytes(kept.data, kept.size, "a record's bytes")?
        };
        log.try_reserve(LONGEST_LENGTH + kept.len()).map_err(out_of_memory)?;
        match kept.len() {
            short @ ..128 => log.push(short as u8),
            long => encode_length(long, log)?,
        }
        log.extend_from_slice(kept);
        Ok(())
    }

    fn send(
        &mut self,
        delivery: Delivery,
        (count, mut log): (u64, &[u8]),
        other: Option<&str>,
    ) -> Result<()> {
        let refusal = |text: String| Error::new(ErrorKind::BadCheckpoint, text);
        let send = other.map_or(Ok(self.send), |format| {
            let text = || format!("mismatched: the sink cannot read records stored as {format:?}");
            self.send_older.ok_or_else(|| refusal(text()))
        })?;
        let mut records = Vec::new();
        records.try_reserve_exact(log.len().min(count as usize)).map_err(out_of_memory)?;
        for _ in 0..count {
            let size = decode_length(&mut log)?;
            records
                .push(corepost_bytes { data: take_bytes(&mut log, size)?.as_ptr().cast(), size });
        }
        let (writer, format) = (c_string(delivery.writer), other.map(c_string));
        let delivery = corepost_delivery {
            writer: writer.as_ptr(),
            first: delivery.first,
            records: records.as_ptr(),
            count: records.len(),
            format: format.as_ref().map_or(std::ptr::null(), |it| it.as_ptr()),
            is_repeat: delivery.is_repeat,
        };
        outcome(send(self.user.get(), &delivery))
    }
}

extern "C" fn process(
    _: &corepost_context,
    state: *mut c_void,
    record: &corepost_record,
) -> corepost_status {
    guard(|| sink_of::<Log<HostRecipient>>(state).form.write(Lent(record)))
}

/// Ends the chain in a sink that keeps its records in checkpoints, and sends them when one is complete. With
/// no final checkpoint, it sends the rest when the task ends well. It takes the sink's state over. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_write_ahead_sink(
    chain: Option<&corepost_chain>,
    sink: *const corepost_write_ahead_sink,
) -> corepost_status {
    // SAFETY: the caller lends the struct and its strings.
    guard(|| unsafe {
        let it = corepost_write_ahead_sink::read_required(sink, "the sink")?;
        let recipient = HostRecipient {
            user: UserData::borrowed(it.state),
            encode: it.encode,
            send: required(it.send, "send")?,
            send_older: it.send_older,
        };
        let format = copy_text(arguments::name(it.format)?.unwrap_or_default())?;
        let max_bytes = if it.max_bytes == 0 { DEFAULT_MAX_BYTES } else { it.max_bytes };
        let form = Log::new(recipient, format, max_bytes);
        add_sink(chain, it.name, (form, process), (|form| &form.recipient.user, it.release))
    })
}
