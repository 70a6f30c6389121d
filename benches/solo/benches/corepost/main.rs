//! corepost alone, to catch a change in its speed. `make compare` measures it beside its rivals.

mod chain;
mod channel;
mod mailbox;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    mailbox::latency(&mut criterion);
    mailbox::throughput(&mut criterion);
    chain::five_operators(&mut criterion);
    channel::fast_reader(&mut criterion);
    channel::checkpoint_behind_a_slow_sink(&mut criterion);
    criterion.final_summary();
}
