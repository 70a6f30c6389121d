//! What the kernel says about a task's thread.

use std::cell::Cell;
use std::sync::mpsc::TryRecvError;

use corepost::mailbox::{Context, MAX_YIELD_DEPTH};
use corepost::task::{Executor, allowed_cores, pin_current_thread};

use super::system::{only, own_cores};
use super::*;

pub fn on_task<T: Send + 'static>(
    options: TaskOptions,
    look: impl FnOnce() -> T + Send + 'static,
) -> T {
    let (report, seen) = channel();
    let task = Task::spawn(options, from_fn(move |_| report.send(look()).unwrap())).unwrap();
    task.join(PATIENCE).unwrap();
    seen.recv().unwrap()
}

#[test]
fn the_thread_is_pinned_before_the_start_hook() {
    for core in allowed_cores() {
        let (report, seen) = channel();
        let hook = move || report.send(own_cores()).map_err(Error::failed);
        on_task(TaskOptions::default().core(core).on_start(hook), || ());
        assert_eq!(seen.recv().unwrap(), only(core));
    }
}

#[test]
fn a_core_that_the_kernel_refuses_is_reported() {
    let task = Task::spawn(TaskOptions::default().core(8191), idler());
    assert_error(task, ErrorKind::InvalidArgument, "core 8191: Invalid ");
}

#[test]
fn an_unpinned_task_does_not_inherit_a_pin() {
    let all = own_cores();
    let parent = std::thread::spawn(|| {
        pin_current_thread(allowed_cores()[0]).unwrap();
        on_task(TaskOptions::default(), own_cores)
    });
    assert_eq!(parent.join().unwrap(), all);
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

/// A thread-local value whose destructor reports that it has begun, and then waits to be let go.
struct SlowToDrop(Sender<&'static str>, Receiver<()>);

impl Drop for SlowToDrop {
    fn drop(&mut self) {
        self.0.send("began").unwrap();
        self.1.recv().unwrap_err();
        self.0.send("ended").unwrap();
    }
}

#[test]
fn a_join_waits_for_thread_local_destructors_only_until_its_timeout() {
    thread_local!(static LOCAL: Cell<Option<SlowToDrop>> = const { Cell::new(None) });
    let ((report, heard), (let_go, held)) = (channel(), channel());
    let executor = Executor::unpinned(1).unwrap();
    let body = from_fn(move |_| LOCAL.set(Some(SlowToDrop(report, held))));
    let task = executor.submit(TaskOptions::default(), body).unwrap();
    assert_eq!(heard.recv(), Ok("began"));

    let heard = std::sync::Mutex::new(heard);
    std::thread::scope(|scope| {
        let patient = |timeout| {
            let (task, heard) = (&task, &heard);
            scope.spawn(move || task.join(timeout).map(|()| heard.lock().unwrap().try_recv()))
        };
        let joiners = [Duration::MAX, Duration::MAX, PATIENCE].map(patient);
        task.join(Duration::ZERO).unwrap();
        task.join(Duration::from_millis(20)).unwrap();
        executor.shutdown(Duration::from_millis(20)).unwrap();
        drop(let_go);
        for joiner in joiners {
            assert_ne!(joiner.join().unwrap().unwrap(), Err(TryRecvError::Empty));
        }
    });
}

#[test]
fn yields_that_would_overflow_the_stack_fail() {
    let mailbox = mailbox::<()>();
    for _ in 0..MAX_YIELD_DEPTH {
        let mail = |state: &mut (), cx: &mut Context<()>| {
            // glibc may reuse an ended thread's stack of up to four times the size.
            let locals = std::hint::black_box([0_u8; 200 << 10]);
            cx.try_yield(state, 0).map(|_| assert_eq!(std::hint::black_box(&locals)[0], 0))
        };
        mailbox.sender().try_post(mail).unwrap();
    }
    let options = TaskOptions::default().stack_size(TaskOptions::MIN_STACK_SIZE);
    let task = Task::spawn(options, MailboxTask::new(mailbox, ())).unwrap();
    assert_error(task.join(PATIENCE), ErrorKind::WrongState, "KiB of stack");
}
