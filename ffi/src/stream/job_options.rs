//! The options of a job.

use corepost::stream::JobOptions;

use crate::arguments::{Versioned, duration, nanoseconds};
use crate::status::{corepost_status, guard};
use crate::task::corepost_watchdog;

/// The options of a job. There is one channel for each pair of connected tasks.
#[repr(C)]
pub struct corepost_job_options {
    /// The size of this struct.
    pub size: usize,
    /// The number of key groups, or 0 for that of the checkpoint restored, or else what Flink picks.
    pub max_parallelism: usize,
    /// How many full buffers a channel holds: 1 to 65,536, by default 8.
    pub buffers: usize,
    /// The bytes at which a buffer is full: up to 1 GiB, by default 32 KiB. A larger record stretches
    /// its buffer, and takes the room of several.
    pub buffer_size: usize,
    /// The bytes that one record's output may add for a full channel before an emit has to wait: up to
    /// 1 GiB, by default 256 KiB.
    pub overdraft: usize,
    /// How long a busy task keeps a part-filled buffer: by default 10 ms. An idle one keeps none.
    pub flush_delay_ns: u64,
    /// The time from one checkpoint's end to the next one's start, if the job has a store or a
    /// listener. By default COREPOST_FOREVER.
    pub checkpoint_every_ns: u64,
    /// How long the tasks, and a store, may take over a checkpoint for either: by default 10 minutes.
    pub checkpoint_timeout_ns: u64,
    /// A channel holds only about what its reader gets through in this time, so that a checkpoint's
    /// barrier does not wait long in it: by default 100 ms. With COREPOST_FOREVER it always holds all
    /// its buffers.
    pub drain_time_ns: u64,
    /// Watermark alignment: a source or inlet is not read while the watermark that its chain sends is
    /// more than this ahead of another's, unless that one is idle or has ended. Watermarks count as
    /// milliseconds. By default COREPOST_FOREVER.
    pub max_watermark_drift_ns: u64,
    /// Looks at each of its tasks whose own options name no other. It is borrowed for the call, and may
    /// be NULL.
    pub watchdog: *const corepost_watchdog,
}

// SAFETY: 64-bit integers and a nullable pointer only.
unsafe impl Versioned for corepost_job_options {}

impl Default for corepost_job_options {
    fn default() -> Self {
        let options = JobOptions::default();
        Self {
            buffers: options.channels.buffers,
            buffer_size: options.channels.buffer_size,
            overdraft: options.channels.overdraft,
            flush_delay_ns: nanoseconds(options.channels.flush_delay),
            checkpoint_every_ns: nanoseconds(options.checkpoint_every),
            checkpoint_timeout_ns: nanoseconds(options.checkpoint_timeout),
            drain_time_ns: nanoseconds(options.channels.drain_time),
            max_watermark_drift_ns: nanoseconds(options.max_watermark_drift),
            ..Self::zeroed()
        }
    }
}

impl corepost_job_options {
    /// # Safety
    /// `watchdog` is null or valid.
    pub(crate) unsafe fn to_rust(&self) -> JobOptions {
        let mut options = JobOptions::default();
        let max_parallelism = self.max_parallelism.try_into().unwrap_or(u32::MAX);
        options.max_parallelism = (max_parallelism != 0).then_some(max_parallelism);
        options.channels.buffers = self.buffers;
        options.channels.buffer_size = self.buffer_size;
        options.channels.overdraft = self.overdraft;
        options.channels.flush_delay = duration(self.flush_delay_ns);
        options.checkpoint_every = duration(self.checkpoint_every_ns);
        options.checkpoint_timeout = duration(self.checkpoint_timeout_ns);
        options.channels.drain_time = duration(self.drain_time_ns);
        options.max_watermark_drift = duration(self.max_watermark_drift_ns);
        // SAFETY: the caller's promise.
        options.watchdog = unsafe { self.watchdog.as_ref() }.map(|it| it.0.clone());
        options
    }
}

/// Fills in the defaults. `size` is `sizeof *options`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_options_init(
    options: *mut corepost_job_options,
    size: usize,
) -> corepost_status {
    // SAFETY: the caller lends that many bytes.
    guard(|| unsafe { corepost_job_options::default().write(options, size) })
}
