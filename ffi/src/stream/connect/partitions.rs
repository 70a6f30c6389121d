//! A source of partitions that a C host lists and reads.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use corepost::Result;
use corepost::stream::{Chain, Output, Partitions, Raw};

use super::names::{corepost_names_fn, names_from};
use crate::arguments::{Versioned, c_string, duration, required, required_name};
use crate::callback::{Given, UserData, corepost_release_fn};
use crate::context::corepost_context;
use crate::mailbox::corepost_mailbox_options;
use crate::status::{corepost_status, create, outcome};
use crate::stream::chain::mailbox_options;
use crate::stream::{corepost_chain, corepost_operator, with_chain};

/// Sets `*reader` to whatever reads this partition from `*offset`. That is 0 for a new partition, and may
/// be moved to where such a one starts.
pub type corepost_open_partition_fn = Option<
    extern "C" fn(
        state: *mut c_void,
        partition: *const c_char,
        offset: &mut u64,
        reader: &mut *mut c_void,
    ) -> corepost_status,
>;

/// Emits a partition's next record, or a few, and moves `*offset` past them. It must not block:
/// corepost_context_pause_input() says that this partition has nothing for now, and
/// corepost_context_end_input() that it never will. The context takes no mail, signals or timers.
pub type corepost_read_partition_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        reader: *mut c_void,
        offset: &mut u64,
    ) -> corepost_status,
>;

/// How to list the partitions of an outside system, and read one from an offset. Zero it, and set `size`,
/// `name`, `list`, `open` and `read`. Every callback runs on the chain's thread, and a failure fails the
/// task.
#[derive(Default)]
#[repr(C)]
pub struct corepost_partitions {
    /// The size of this struct.
    pub size: usize,
    /// What checkpoints keep the offsets under: UTF-8, copied, and unique in its job.
    pub name: *const c_char,
    /// Passed to `list` and `open`.
    pub state: *mut c_void,
    /// Releases `state` with the chain, after every reader.
    pub release: corepost_release_fn,
    /// How often to look for new partitions. With 0 or COREPOST_FOREVER they are listed only at the
    /// start, and the input ends when they all have.
    pub list_every_ns: u64,
    /// Lists all partitions, in any order, also those of other subtasks.
    pub list: corepost_names_fn,
    /// Makes the reader of one of this subtask's.
    pub open: corepost_open_partition_fn,
    /// Reads from one.
    pub read: corepost_read_partition_fn,
    /// Releases a reader, when its partition or the task ends.
    pub release_reader: corepost_release_fn,
}

// SAFETY: sizes, 64-bit integers and nullable pointers only.
unsafe impl Versioned for corepost_partitions {}

/// cbindgen:ignore
struct HostPartitions {
    context: Arc<corepost_context>,
    list: Given<corepost_names_fn>,
    open: Given<corepost_open_partition_fn>,
    read: Given<corepost_read_partition_fn>,
    release_reader: corepost_release_fn,
}

impl Partitions for HostPartitions {
    type Out = Raw;
    type Reader = UserData;

    fn list(&mut self) -> Result<Vec<String>> {
        names_from(self.list, self.context.state())
    }

    fn open(&mut self, partition: &str, offset: &mut u64) -> Result<UserData> {
        let (name, mut reader) = (c_string(partition), ptr::null_mut());
        outcome((self.open)(self.context.state(), name.as_ptr(), offset, &mut reader))?;
        Ok(UserData::owned(reader, self.release_reader))
    }

    fn read(&mut self, reader: &mut UserData, at: &mut u64, out: &mut Output<Raw>) -> Result<()> {
        self.read_many((reader, at), 1, out).map(drop)
    }

    #[inline(never)]
    fn read_many(
        &mut self,
        (reader, offset): (&mut UserData, &mut u64),
        most: usize,
        out: &mut Output<Raw>,
    ) -> Result<usize> {
        let (context, read, reader) = (&*self.context, self.read, reader.get());
        let frame = &*context.node().frame;
        context.enter(out, |_| {
            for left in (0..most).rev() {
                outcome(read(context, reader, offset))?;
                // SAFETY: C has control, and no callback is running.
                if unsafe { frame.output() }.is_interrupted() {
                    return Ok(most - left);
                }
            }
            Ok(most)
        })
    }
}

/// Starts a chain with its subtask's share of some partitions, and takes their state over. Checkpoints keep
/// the offsets for any parallelism, and the chain's first corepost_chain_add_event_time() keeps a watermark
/// and idleness for each partition. `options` may be NULL. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_from_partitions(
    options: *const corepost_mailbox_options,
    partitions: *const corepost_partitions,
    chain: Option<&mut MaybeUninit<*mut corepost_chain>>,
) -> corepost_status {
    create(chain, || {
        // SAFETY: the caller lends both structs and the name.
        let (options, it, name) = unsafe {
            let it = corepost_partitions::read_required(partitions, "partitions")?;
            let name = required_name(it.name, "the source's name")?;
            (mailbox_options(options)?, it, name)
        };
        let callbacks = corepost_operator { state: it.state, ..Default::default() };
        let context = corepost_context::for_source(callbacks);
        let host = HostPartitions {
            context: Arc::clone(&context),
            list: required(it.list, "list")?,
            open: required(it.open, "open")?,
            read: required(it.read, "read")?,
            release_reader: it.release_reader,
        };
        let every = duration(if it.list_every_ns == 0 { u64::MAX } else { it.list_every_ns });
        let head = Chain::partitions(name, host, every);
        let chain = corepost_chain::new(head, options, Some(name), Some(Arc::clone(&context)));
        with_chain(Some(&chain), |inner| {
            inner.has_saver = true;
            Ok(())
        })?;
        context.node().state.accept(it.release);
        Ok(chain)
    })
}
