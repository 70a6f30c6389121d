//! Sleeping, waking and blocked producers, on real threads.

use std::thread;
use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::*;

use crate::support::*;

/// Polls the descriptor for `timeout` milliseconds, where -1 means for ever.
fn readable(mailbox: &Mailbox<Log>, timeout: i32) -> bool {
    crate::readable::is_readable(mailbox.descriptor().unwrap(), timeout)
}

#[test]
fn a_post_times_out_and_any_timeout_is_allowed() {
    let mailbox = Unowned::<Log>::new(&options(&[1])).unwrap();
    let sender = mailbox.sender();
    sender.post(note(1)).unwrap();
    let kind = |timeout| sender.post_timeout(note(2), timeout).unwrap_err().kind;
    assert_eq!([NOW, Duration::from_micros(50)].map(kind), [ErrorKind::Full, ErrorKind::TimedOut]);
    let batch = sender.post_batch([note(2)], Duration::from_nanos(1)).unwrap_err();
    assert_eq!(batch.kind, ErrorKind::TimedOut);
    thread::scope(|scope| {
        let waiters =
            [FOREVER, seconds(u64::MAX), seconds(1 << 62)].map(|t| scope.spawn(move || kind(t)));
        drop(mailbox);
        assert_eq!(waiters.map(|t| t.join().unwrap()), [ErrorKind::Closed; 3]);
    });
}

#[test]
fn impatient_producers_strand_no_patient_one() {
    let mut mailbox = Mailbox::<Log>::new(&options(&[1]).idle(Idle::Sleep)).unwrap();
    let (sender, mut log) = (mailbox.sender(), Log::new());
    let post = |timeout| (0..500).filter(|_| sender.post_timeout(note(0), timeout).is_ok()).count();
    let accepted = thread::scope(|scope| {
        let all = scope.spawn(|| {
            let timeouts = [FOREVER, FOREVER, Duration::from_micros(1), Duration::from_micros(30)];
            let accepted =
                timeouts.map(|t| scope.spawn(move || post(t))).map(|t| t.join().unwrap());
            sender.control().quiesce();
            accepted
        });
        mailbox.run(&mut log).unwrap();
        all.join().unwrap()
    });
    assert_eq!(accepted[..2], [500, 500]);
    assert_eq!(log.len(), accepted.iter().sum());
}

#[test]
fn an_abandoned_reservation_lets_a_blocked_producer_past_a_sleeping_owner() {
    let mailbox = Unowned::<Log>::new(&options(&[1]).idle(Idle::Sleep)).unwrap();
    let sender = mailbox.sender();
    let reservation = sender.reserve::<Note>(0, NOW).unwrap();
    thread::scope(|scope| {
        let owner = scope.spawn(|| mailbox.adopt().run(&mut Log::new()));
        scope.spawn(|| sender.post(|_, cx| cx.finish()).unwrap());
        sender.flush(FOREVER).unwrap();
        drop(reservation);
        assert_eq!(owner.join().unwrap().unwrap(), Exit::Finished);
    });
}

#[test]
fn the_descriptor_is_readable_only_when_an_idle_owner_has_work() {
    let mut mailbox = mailbox(&[4]);
    assert!(readable(&mailbox, 0), "so that the host takes a first step");
    run_waiting(&mut mailbox);
    assert!(!readable(&mailbox, 0));
    mailbox.sender().post(note(1)).unwrap();
    assert!(readable(&mailbox, 0));
    assert_eq!(run_waiting(&mut mailbox), [1]);

    // A post to a busy owner makes no system call.
    mailbox.schedule(Timer::after(NOW), |_, cx| cx.sender().post(note(2)).unwrap()).unwrap();
    assert_eq!(mailbox.step(&mut Log::new(), Budget::count(1)).unwrap(), Step::More);
    assert!(!readable(&mailbox, 0));
}

#[test]
fn a_polling_host_misses_no_mail() {
    let (mut mailbox, mut log) = (mailbox(&[2]), Log::new());
    let sender = mailbox.sender();
    let producer = thread::spawn(move || {
        (0..3000).for_each(|id| sender.post(note(id)).unwrap());
        sender.control().quiesce();
    });
    let mut step = Step::Idle { next_timer: None };
    while step != Step::Exited(Exit::Drained) {
        assert!(step == Step::More || readable(&mailbox, -1));
        step = mailbox.step(&mut log, Budget::count(3)).unwrap();
    }
    producer.join().unwrap();
    assert!(log.into_iter().eq(0..3000));
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_default_mailbox_goes_to_sleep() {
    let mailbox = Unowned::<Log>::new(&MailboxOptions::default()).unwrap();
    let sender = mailbox.sender();
    let owner = thread::spawn(|| mailbox.adopt().run(&mut Log::new()));
    let task =
        sender.call(|_, _| std::fs::read_link("/proc/thread-self").unwrap(), FOREVER).unwrap();
    let status = std::path::Path::new("/proc").join(task).join("status");
    while !std::fs::read_to_string(&status).unwrap().contains("(sleeping)") {
        thread::yield_now();
    }
    sender.control().finish();
    assert_eq!(owner.join().unwrap().unwrap(), Exit::Finished);
}

#[test]
fn a_step_that_fails_or_pauses_leaves_the_descriptor_readable() {
    let endings: [fn(&mut Log, &mut Context<Log>); 2] = [|_, _| boom(), |_, cx| cx.pause()];
    for ending in endings {
        let mut mailbox = mailbox(&[4]);
        mailbox.descriptor().unwrap();
        run_waiting(&mut mailbox);
        mailbox.schedule(Timer::after(NOW), ending).unwrap();
        let step = mailbox.step(&mut Log::new(), Budget::UNLIMITED);
        assert!(matches!(step, Err(_) | Ok(Step::Exited(Exit::Paused))));
        mailbox.sender().post(note(1)).unwrap();
        assert!(readable(&mailbox, 0));
        assert_eq!(run_waiting(&mut mailbox), [1]);
        assert!(!readable(&mailbox, 0));
    }
}

/// Starts a thread that posts `id`, and returns once it is asleep for want of room.
#[cfg(target_os = "linux")]
fn block(sender: &Sender<Log>, id: u32) -> thread::JoinHandle<()> {
    let (sender, (tell, told)) = (sender.clone(), std::sync::mpsc::channel());
    let poster = thread::spawn(move || {
        tell.send(std::fs::read_link("/proc/thread-self").unwrap()).unwrap();
        sender.post(note(id)).unwrap();
    });
    let status = std::path::Path::new("/proc").join(told.recv().unwrap()).join("status");
    let is_asleep = |_| {
        thread::yield_now();
        std::fs::read_to_string(&status).unwrap().contains("(sleeping)")
    };
    // Several times in a row, as a lock in the allocator or in valgrind also puts it to sleep.
    while !(0..8).all(is_asleep) {}
    poster
}

/// More producers than the first row of the waiting line holds. Each place wakes one, so the join would hang
/// if the room went to any other.
#[cfg(target_os = "linux")]
#[test]
fn blocked_producers_get_room_in_order_of_arrival() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    mailbox.sender().post(note(0)).unwrap();
    let posters: Vec<_> = (1..=40).map(|id| block(&mailbox.sender(), id)).collect();
    for poster in posters {
        assert!(mailbox.try_yield(&mut log, 0).unwrap());
        poster.join().unwrap();
    }
    log.extend(run_waiting(&mut mailbox));
    assert!(log.into_iter().eq(0..=40));
}
