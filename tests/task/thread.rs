//! What the kernel says about a task's thread.

use corepost::task::{allowed_cores, pin_current_thread};

use super::*;

/// One line of the calling thread's status.
fn status(field: &str) -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.unwrap().trim().to_owned()
}

fn on_task<T: Send + 'static>(
    options: TaskOptions,
    look: impl FnOnce() -> T + Send + 'static,
) -> T {
    let (report, seen) = channel();
    let task = Task::spawn(options, from_fn(move |_| report.send(look()).unwrap())).unwrap();
    task.join(PATIENCE).unwrap();
    seen.recv().unwrap()
}

#[test]
fn the_thread_has_the_tasks_name() {
    let name = on_task(TaskOptions::named("a name that is too long"), || status("Name"));
    assert_eq!(name, "a name that is");
}

#[test]
fn the_thread_is_pinned_before_the_start_hook() {
    for core in allowed_cores() {
        let (report, seen) = channel();
        let hook = move || report.send(status("Cpus_allowed_list")).map_err(Error::failed);
        on_task(TaskOptions::default().core(core).on_start(hook), || ());
        assert_eq!(seen.recv().unwrap(), core.to_string());
    }
}

#[test]
fn a_core_that_the_kernel_refuses_is_reported() {
    let task = Task::spawn(TaskOptions::default().core(8191), idler());
    assert_error(task, ErrorKind::InvalidArgument, "core 8191: Invalid argument");
}

#[test]
fn an_unpinned_task_does_not_inherit_a_pin() {
    let all = status("Cpus_allowed_list");
    let parent = std::thread::spawn(|| {
        pin_current_thread(allowed_cores()[0]).unwrap();
        on_task(TaskOptions::default(), || status("Cpus_allowed_list"))
    });
    assert_eq!(parent.join().unwrap(), all);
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
fn the_thread_gets_the_stack_that_it_asks_for() {
    const MORE_THAN_THE_DEFAULT: usize = 2 * TaskOptions::DEFAULT_STACK_SIZE;
    let options = TaskOptions::default().stack_size(4 * MORE_THAN_THE_DEFAULT);
    let last = on_task(options, || {
        let array = [7u8; MORE_THAN_THE_DEFAULT];
        std::hint::black_box(&array)[MORE_THAN_THE_DEFAULT - 1]
    });
    assert_eq!(last, 7);
}
