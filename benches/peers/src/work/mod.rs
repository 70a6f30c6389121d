//! The work that is timed. Each function runs one contender for one round and checks the result.

#[cfg(feature = "futures")]
pub mod async_call;
pub mod bytes;
pub mod chain;
pub mod contend;
pub mod exchange;
pub mod footprint;
pub mod frozen;
pub mod locked;
mod numbers;
pub mod open_loop;
pub mod records;
pub mod round_trip;
pub mod throughput;
pub mod urgent;

use std::hint::spin_loop;
use std::time::Instant;

use hdrhistogram::Histogram;

/// A histogram of nanoseconds that never grows while it is being filled.
fn latencies() -> Histogram<u64> {
    Histogram::new_with_max(10_000_000_000, 3).expect("the bounds are valid")
}

fn nanos_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}

fn spin_until(moment: Instant) {
    while Instant::now() < moment {
        spin_loop();
    }
}
