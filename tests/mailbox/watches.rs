//! The host's descriptors, watched by the loop.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread;

use corepost::mailbox::Readiness::{Readable, Writable};
use corepost::mailbox::*;
use corepost::{Error, ErrorKind};

use crate::support::*;

/// The end to watch, which does not block, and the other.
fn sockets() -> (Arc<UnixStream>, UnixStream) {
    let (near, far) = UnixStream::pair().unwrap();
    near.set_nonblocking(true).unwrap();
    (Arc::new(near), far)
}

/// Has the mailbox log the bytes that come from the result, one in each call, and finish at its end.
fn log_bytes(mailbox: &mut Mailbox<Log>) -> UnixStream {
    let (near, far) = sockets();
    let socket = near.clone();
    let read = move |log: &mut Log, cx: &mut Context<Log>| {
        let mut byte = [0];
        match (&*socket).read(&mut byte) {
            Ok(0) => cx.finish(),
            Ok(_) => log.push(byte[0].into()),
            Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::WouldBlock),
        }
    };
    mailbox.watch(near, Readable, read).unwrap();
    far
}

/// Steps until the log has that many entries.
fn step_for(mailbox: &mut Mailbox<Log>, entries: usize) -> Log {
    let mut log = Log::new();
    while log.len() < entries {
        let _ = mailbox.step(&mut log, Budget::count(1)).unwrap();
    }
    log
}

#[test]
fn an_idle_task_is_woken_by_its_socket_its_mail_and_its_timers() {
    for idle in [Idle::Sleep, Idle::default(), Idle::Spin] {
        let mut mailbox = Mailbox::<Log>::new(&options(&[1]).idle(idle)).unwrap();
        let (mut far, (report, reports)) = (log_bytes(&mut mailbox), mpsc::channel());
        mailbox
            .on_idle(move |log, _| log.drain(..).for_each(|id| report.send(id).unwrap()))
            .unwrap();
        let (sender, task) = (mailbox.sender(), serve("reader", mailbox));
        let soon = Timer::after(seconds(1) / 1000);
        for _ in 0..5 {
            far.write_all(&[1]).unwrap();
            assert_eq!(reports.recv().unwrap(), 1);
            sender.post(move |_, cx| cx.schedule(soon, note(2)).map(drop)).unwrap();
            assert_eq!(reports.recv().unwrap(), 2);
        }
        stop(&task);
    }
}

#[test]
fn the_callback_runs_for_as_long_as_there_is_more_and_hears_of_a_hang_up() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    log_bytes(&mut mailbox).write_all(&[1, 2, 3]).unwrap();
    assert_eq!(mailbox.run(&mut log).unwrap(), Exit::Finished);
    assert_eq!(log, [1, 2, 3]);
}

#[test]
fn a_pipe_whose_writer_has_gone_is_readable() {
    let (mut mailbox, (reader, writer)) = (mailbox(&[1]), std::io::pipe().unwrap());
    mailbox.watch(&reader, Readable, note(1)).unwrap();
    assert_eq!(run_waiting(&mut mailbox), []);
    drop(writer);
    assert_eq!(step_for(&mut mailbox, 1), [1]);
}

#[test]
fn a_flood_of_urgent_mail_does_not_hide_a_socket() {
    fn again(_: &mut Log, cx: &mut Context<Log>) {
        sender(cx, URGENT).post(again).unwrap();
    }
    for priority in [Priority::default(), Priority::Strict] {
        let mut mailbox = Mailbox::<Log>::new(&options(&[4, 4]).priority(priority)).unwrap();
        let (mut far, mut log) = (log_bytes(&mut mailbox), Log::new());
        sender(&mailbox, URGENT).post(again).unwrap();
        sender(&mailbox, URGENT).post(move |_, _| far.write_all(&[1, 2]).unwrap()).unwrap();
        mailbox.run(&mut log).unwrap();
        assert_eq!(log, [1, 2]);
    }
}

#[test]
fn an_action_that_is_always_ready_does_not_hide_a_socket() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    let mut far = Some(log_bytes(&mut mailbox));
    let action = |_: &mut Log, _: &mut Context<Log>| {
        far.take().into_iter().for_each(|mut far| far.write_all(&[1, 2]).unwrap());
    };
    mailbox.run_with(&mut log, action).unwrap();
    assert_eq!(log, [1, 2]);
}

#[test]
fn a_socket_that_is_always_ready_does_not_hide_mail() {
    let (mut mailbox, (near, _far)) = (mailbox(&[1]), sockets());
    mailbox.watch(&near, Writable, |log, _| *log = vec![1]).unwrap();
    let (sender, task) = (mailbox.sender(), serve("writer", mailbox));
    while sender.call(|log, _| log.is_empty(), FOREVER).unwrap() {}
    assert_eq!(sender.call(|log, _| log.clone(), FOREVER).unwrap(), [1]);
    stop(&task);
}

#[test]
fn a_socket_ends_a_yield() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    let mut far = log_bytes(&mut mailbox);
    assert!(!mailbox.try_yield(&mut log, 0).unwrap());
    let writer = thread::spawn(move || far.write_all(&[1]).map(|()| far));
    mailbox.yield_now(&mut log, 0).unwrap();
    assert_eq!(log, [1]);
    writer.join().unwrap().unwrap();
}

#[test]
fn a_host_that_steps_is_told_to_come_back_only_while_something_is_watched() {
    let (mut mailbox, (near, mut far)) = (mailbox(&[1]), sockets());
    let step =
        |mailbox: &mut Mailbox<Log>| mailbox.step(&mut Log::new(), Budget::UNLIMITED).unwrap();
    mailbox.watch(&near, Readable, note(1)).unwrap();
    assert!(matches!(step(&mut mailbox), Step::Idle { next_timer: Some(_) }));
    far.write_all(&[0]).unwrap();
    assert_eq!(step_for(&mut mailbox, 1), [1]);
    assert!(mailbox.unwatch(&near, Readable));
    assert_eq!(step(&mut mailbox), Step::Idle { next_timer: None });
}

#[test]
fn a_full_socket_is_writable_once_it_has_been_read_and_its_other_watch_stays() {
    let (mut mailbox, (near, mut far)) = (mailbox(&[1]), sockets());
    let written: usize = std::iter::from_fn(|| (&*near).write(&[0; 4096]).ok()).sum();
    for (readiness, id) in [(Readable, 1), (Writable, 2)] {
        let socket = near.clone();
        let once = move |log: &mut Log, cx: &mut Context<Log>| {
            log.push(id);
            assert!(cx.unwatch(&socket, readiness));
        };
        mailbox.watch(&near, readiness, once).unwrap();
    }
    assert_eq!(run_waiting(&mut mailbox), []);
    far.read_exact(&mut vec![0; written]).unwrap();
    assert_eq!(step_for(&mut mailbox, 1), [2]);
    far.write_all(&[0]).unwrap();
    assert_eq!(step_for(&mut mailbox, 1), [1]);
    assert!(!mailbox.unwatch(&near, Readable));
}

#[test]
fn a_watch_that_another_ends_is_not_called_though_it_was_found_ready() {
    let (mut mailbox, (near, far)) = (mailbox(&[1]), sockets());
    let ends = Arc::new([near, Arc::new(far)]);
    for end in ends.iter() {
        let ends = ends.clone();
        let end_both = move |log: &mut Log, cx: &mut Context<Log>| {
            log.push(1);
            assert!(ends.iter().all(|end| cx.unwatch(end, Writable)));
        };
        mailbox.watch(end, Writable, end_both).unwrap();
    }
    assert_eq!((step_for(&mut mailbox, 1), run_waiting(&mut mailbox)), (vec![1], vec![]));
}

#[test]
fn a_callback_outlives_its_failure_and_is_dropped_when_replaced_or_closed() {
    let (mut mailbox, (near, _far), drops) = (mailbox(&[1]), sockets(), Drops::default());
    let [replaced, failing] = [(); 2].map(|()| drops.token());
    mailbox.watch(&near, Writable, move |_, _| (&replaced, boom()).1).unwrap();
    mailbox.watch(&near, Writable, move |_, _| (&failing, Err(Error::failed("bad"))).1).unwrap();
    for _ in 0..2 {
        assert_eq!(mailbox.run(&mut Log::new()).unwrap_err().kind(), ErrorKind::Failed);
    }
    assert_eq!(drops.count(), 1);
    mailbox.close().unwrap();
    assert_eq!(drops.count(), 2);
    assert_eq!(mailbox.watch(&near, Writable, note(0)).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
#[cfg(all(target_os = "linux", not(corepost_portable)))]
fn a_regular_file_is_refused_and_leaves_no_watch() {
    let (mut mailbox, drops) = (mailbox(&[1]), Drops::default());
    let (file, token) =
        (std::fs::File::open(std::env::current_exe().unwrap()).unwrap(), drops.token());
    let error = mailbox.watch(&file, Readable, move |_, _| _ = &token).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::System);
    assert!(error.to_string().contains("cannot be watched"), "{error}");
    assert!(!mailbox.unwatch(&file, Readable));
    assert_eq!((run_waiting(&mut mailbox), drops.count()), (vec![], 1));
}

#[test]
#[cfg(all(target_os = "linux", not(corepost_portable)))]
fn a_descriptor_that_was_closed_while_it_had_a_duplicate_wakes_nothing() {
    use std::os::fd::{AsFd, AsRawFd, OwnedFd};

    /// How many epoll sets of this process have the socket.
    fn sets_with(socket: &UnixStream) -> usize {
        let inode = format!(" ino:{:x} ", rustix::fs::fstat(socket).unwrap().st_ino);
        let all = std::fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
        all.flat_map(|it| std::fs::read_to_string(it.path()))
            .filter(|it| it.contains(&inode))
            .count()
    }

    for is_watched_again in [false, true] {
        let (mut mailbox, (old, mut to_old), (new, _to_new)) =
            (mailbox(&[1]), sockets(), sockets());
        let mut to_other = log_bytes(&mut mailbox);
        let number: OwnedFd = old.as_fd().try_clone_to_owned().unwrap();
        mailbox.watch(&number, Readable, note(1)).unwrap();
        // SAFETY: both are open, and stay so. This closes the one, and gives its number to the other.
        assert!(unsafe { libc::dup2(new.as_raw_fd(), number.as_raw_fd()) } >= 0);
        match is_watched_again {
            true => mailbox.watch(&number, Readable, note(2)).unwrap(),
            false => assert!(mailbox.unwatch(&number, Readable)),
        }
        assert_eq!(sets_with(&old), 1);
        to_old.write_all(&[0]).unwrap();
        to_other.write_all(&[7, 8]).unwrap();
        drop(to_other);
        let mut log = Log::new();
        mailbox.run(&mut log).unwrap();
        assert_eq!((log, sets_with(&old)), (vec![7, 8], 0));
    }
}
