//! What Linux says about a task's thread.

use super::thread::on_task;
use super::*;

/// One line of the calling thread's status.
fn status(field: &str) -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.unwrap().trim().to_owned()
}

pub fn own_cores() -> String {
    status("Cpus_allowed_list")
}

/// What [`own_cores`] gives on a thread that is pinned.
pub fn only(core: usize) -> String {
    core.to_string()
}

#[test]
fn the_thread_has_the_tasks_name() {
    let name = on_task(TaskOptions::named("a name that is too long"), || status("Name"));
    assert_eq!(name, "a name that is");
}

#[test]
fn the_thread_blocks_the_hosts_signals_but_not_its_own_faults() {
    let before = status("SigBlk");
    let mask = u64::from_str_radix(&on_task(TaskOptions::default(), || status("SigBlk")), 16);
    let blocks = |signal: i32| mask.as_ref().unwrap() & 1 << (signal - 1) != 0;
    assert!([libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGPIPE].into_iter().all(blocks));
    assert!(![libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL].into_iter().any(blocks));
    assert_eq!(status("SigBlk"), before);
}

#[test]
fn the_thread_blocks_the_signals_that_it_is_told_to() {
    let blocked = |signals: &[i32]| {
        let options = TaskOptions::default().blocked_signals(signals.to_vec());
        u64::from_str_radix(&on_task(options, || status("SigBlk")), 16).unwrap()
    };
    assert_eq!(blocked(&[]), 0);
    assert_eq!(blocked(&[libc::SIGPROF]), 1 << (libc::SIGPROF - 1));
    let refused = Task::spawn(TaskOptions::default().blocked_signals([0]), idler());
    assert_error(refused, ErrorKind::InvalidArgument, "signal 0");
}
