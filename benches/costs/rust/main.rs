//! The cases of the C++ files, from Rust. Usage: rust-costs CASE OPERATIONS.
//! Prints the nanoseconds for each operation.

mod columns;
mod connect;
mod flows;
mod mailbox;
mod paths;
#[path = "../../../tests/stream/producer.rs"]
mod producer;
mod shapes;
mod streams;

use std::time::{Duration, Instant};

use corepost::Result;
use corepost::stream::Windows;

/// callgrind counts what runs inside this function, which it finds by name.
#[inline(never)]
#[unsafe(no_mangle)]
fn counted(part: &mut dyn FnMut()) -> Duration {
    let start = Instant::now();
    part();
    start.elapsed()
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, case, count] = &arguments[..] else { panic!("usage: rust-costs CASE OPERATIONS") };
    let count: u64 = count.parse().expect("a number of operations");
    let ms = Duration::from_millis;
    let time = match case.as_str() {
        "rust-post" => mailbox::one_side(count, false),
        "rust-run" => mailbox::one_side(count, true),
        "rust-post-release" => paths::release(count),
        "rust-two-types" => paths::two_types(count),
        "rust-eight-classes" => paths::eight_classes(count),
        "rust-reserve" => paths::reserve(count),
        "rust-call" => paths::call(count),
        "rust-signal" => paths::signal(count),
        "rust-schedule" => paths::schedule(count),
        "rust-byte-feed" => paths::byte_feed(count),
        "rust-chain" => streams::five_stages(count),
        "rust-value" => streams::totals(count),
        "rust-timer" => streams::reminders(count),
        "rust-tumbling" => streams::windowed(count, Windows::tumbling(ms(1000)), 1),
        "rust-sliding" => streams::windowed(count, Windows::sliding(ms(5000), ms(1000)), 5),
        "rust-sessions" => streams::windowed(count, Windows::sessions(ms(200)), 1),
        "rust-partitions" => connect::partitions(count),
        "rust-two-phase" => connect::two_phase(count),
        "rust-write-ahead" => connect::write_ahead(count),
        "rust-columns" => columns::sums(count),
        "rust-list" => shapes::lists(count),
        "rust-map" => shapes::maps(count),
        "rust-time-to-live" => shapes::time_to_live(count),
        "rust-value-by-pair" => shapes::totals_by_pair(count),
        "rust-value-by-string" => shapes::totals_by_name(count),
        "rust-join" => shapes::joined(count),
        "rust-async" => shapes::answered_at_once(count),
        "rust-side-output" => shapes::side_output(count),
        "rust-union" => flows::merged(count),
        "rust-two-consumers" => flows::two_consumers(count),
        "rust-broadcast-state" => flows::with_rules(count),
        "rust-counter" => flows::counter(count),
        "rust-wide" => shapes::wide(count),
        "rust-out-of-order" => shapes::out_of_order(count),
        other => panic!("there is no case {other}"),
    }?;
    println!("{:.2}", time.as_nanos() as f64 / count as f64);
    Ok(())
}
