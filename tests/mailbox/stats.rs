//! The counters, read while the owner changes them.

use std::thread;

use crate::support::*;

#[test]
fn busy_and_idle_time_never_fall() {
    let mut mailbox = mailbox(&[1]);
    let control = mailbox.control().clone();
    let reader = thread::spawn(move || {
        (0..50_000).fold(control.stats(), |before, _| {
            let after = control.stats();
            assert!(after.busy >= before.busy && after.idle >= before.idle);
            after
        })
    });
    while !reader.is_finished() {
        run_waiting(&mut mailbox);
    }
    reader.join().unwrap();
}
