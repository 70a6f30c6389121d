//! Whoever waits for the owner is served soon, however slow or long the work ahead of it is.

use std::sync::mpsc;
use std::thread;

use corepost::ErrorKind;
use corepost::mailbox::*;

use crate::support::*;

#[test]
fn a_mail_gives_its_room_back_before_the_next_starts() {
    for capacity in [2, 5, 1024] {
        let mut mailbox = mailbox(&[capacity]);
        let refill = |log: &mut Log, cx: &mut Context<Log>| {
            let sender = cx.sender();
            log.push((0..).take_while(|_| sender.try_post(|_, _| ()).is_ok()).count() as u32);
        };
        (0..capacity).for_each(|_| mailbox.sender().try_post(refill).unwrap());
        let log = run_waiting(&mut mailbox);
        assert_eq!((log[0], &log[1..]), (0, &vec![1; capacity - 1][..]));
    }
}

#[test]
fn timers_fire_between_slow_mails_and_slices() {
    for feed in [false, true] {
        let (clock, mut mailbox) =
            ManualClock::drive(options(&[100]).priority(Priority::Fair(10_000)));
        let slow = move |log: &mut Log, cx: &mut Context<Log>| {
            clock.set(cx.now().as_secs() + 1);
            log.push(0);
        };
        if feed {
            let handler = move |log: &mut Log, cx: &mut Context<Log>, _: &[u8]| slow(log, cx);
            let mut feed = mailbox.sender().feed(100 * MAX_FEED_SLICE, handler).unwrap();
            feed.push_slice(&[0; 100 * MAX_FEED_SLICE], NOW).unwrap();
        } else {
            (0..100).for_each(|_| mailbox.sender().try_post(slow.clone()).unwrap());
        }
        mailbox.schedule(Timer::after(seconds(10)).every(seconds(10)), note(1)).unwrap();
        let log = run_waiting(&mut mailbox);
        assert!(log.split(|&entry| entry == 1).all(|gap| gap.len() <= 12), "{log:?}");
    }
}

#[test]
fn mail_runs_between_slow_timers() {
    let (clock, mut mailbox) = ManualClock::drive(options(&[1, 1]));
    for first in (0..20).map(|index| index == 0) {
        let clock = clock.clone();
        let slow = move |log: &mut Log, cx: &mut Context<Log>| {
            clock.set(cx.now().as_secs() + 1);
            log.push(0);
            assert!(!first || cx.sender().try_post(note(1)).is_ok());
        };
        mailbox.schedule(Timer::after(NOW), slow).unwrap();
    }
    assert!(run_waiting(&mut mailbox)[..4].contains(&1));
}

/// Each mail gives the producer a millisecond, so the queue ends long before a quarter has run.
#[test]
fn a_blocked_post_does_not_wait_for_a_share_of_the_class() {
    let mut mailbox =
        Mailbox::<mpsc::Receiver<()>>::new(&options(&[1 << 16]).priority(Priority::Fair(u32::MAX)))
            .unwrap();
    let (sender, (posted, mut told)) = (mailbox.sender(), mpsc::channel());
    let slow = |told: &mut mpsc::Receiver<()>, cx: &mut Context<_>| {
        if told.recv_timeout(std::time::Duration::from_millis(1)).is_ok() {
            cx.finish();
        }
    };
    while sender.try_post(slow).is_ok() {}
    let blocked = thread::spawn(move || {
        sender.post(slow).unwrap();
        posted.send(()).unwrap();
    });
    // Makes it likely that the producer is asleep. The test holds either way.
    let _ = told.recv_timeout(std::time::Duration::from_millis(20));
    mailbox.run(&mut told).unwrap();
    blocked.join().unwrap();
    assert!(mailbox.control().stats().classes()[0].run < 1 << 13);
}

#[test]
fn signals_leave_the_top_class_a_place_in_every_batch() {
    for fair in 1..=4 {
        let mut mailbox =
            Mailbox::new(&options(&[1, 1, 4]).priority(Priority::Fair(fair))).unwrap();
        let signal = mailbox.signal(0, |_, _| ());
        fn again(signal: Signal) -> impl FnOnce(&mut Log, &mut Context<Log>) + Send + 'static {
            move |log, cx| {
                log.push(0);
                signal.raise();
                if log.len() == 5 {
                    sender(cx, 0).try_post(note(1)).unwrap();
                }
                type Boxed = Box<dyn FnOnce(&mut Log, &mut Context<Log>) + Send>;
                let next: Boxed = Box::new(again(signal));
                sender(cx, 2).try_post(next).unwrap();
            }
        }
        sender(&mailbox, 2).try_post(again(signal)).unwrap();
        let mut log = Log::new();
        let _ = mailbox.step(&mut log, Budget::count(100)).unwrap();
        assert!(log[..8].contains(&1), "{fair}: {log:?}");
    }
}

#[test]
fn a_flush_is_answered_while_the_owner_yields_or_waits() {
    type Wait = fn(&mut Log, &mut Context<Log>) -> corepost::Result<()>;
    let waits: [Wait; 3] = [
        |log, cx| cx.yield_now(log, 0),
        |log, cx| cx.try_yield(log, 0).map(drop),
        |_, cx| cx.wait_until(|| false),
    ];
    for (wait, in_timer) in waits.into_iter().flat_map(|wait| [(wait, false), (wait, true)]) {
        let mut mailbox = mailbox(&[1]);
        let (control, (started, start)) = (mailbox.control().clone(), mpsc::channel());
        let flusher = thread::spawn(move || {
            start.recv().unwrap();
            control.flush(FOREVER).unwrap();
            control.close();
        });
        let mut stay = move |log: &mut Log, cx: &mut Context<Log>| {
            started.send(()).unwrap();
            while wait(log, cx).is_ok() {}
        };
        if in_timer {
            mailbox.schedule(Timer::after(NOW), stay).unwrap();
            mailbox.run(&mut Log::new()).unwrap();
        } else {
            mailbox.run_with(&mut Log::new(), &mut stay).unwrap();
        }
        flusher.join().unwrap();
    }
}

#[test]
fn a_flush_waits_for_an_earlier_mail_that_yields() {
    let mut mailbox = mailbox(&[2]);
    let control = mailbox.control().clone();
    let yields = move |log: &mut Log, cx: &mut Context<Log>| {
        let flusher = thread::spawn(move || control.flush(std::time::Duration::from_millis(20)));
        while !flusher.is_finished() {
            cx.try_yield(log, 0).unwrap();
            thread::yield_now();
        }
        assert_eq!(flusher.join().unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
    };
    mailbox.sender().try_post(yields).unwrap();
    mailbox.sender().try_post(note(1)).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [1]);
}

#[test]
fn a_close_shows_only_once_nothing_is_running() {
    let closing = |log: &mut Log, cx: &mut Context<Log>| {
        cx.control().close();
        assert_eq!(cx.yield_now(log, 0).unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(cx.control().lifecycle(), Lifecycle::Quiesced);
        log.push(1);
    };
    for way in 0..4 {
        let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
        match way {
            0 | 1 => mailbox.sender().try_post(closing).unwrap(),
            2 => _ = mailbox.schedule(Timer::after(NOW), closing).unwrap(),
            _ => mailbox.signal(0, closing).raise(),
        }
        match way {
            0 => assert!(mailbox.try_yield(&mut log, 0).unwrap()),
            _ => assert_eq!(mailbox.run(&mut log).unwrap(), Exit::Closed),
        }
        assert_eq!((log, mailbox.control().lifecycle()), (vec![1], Lifecycle::Closed));
    }
}

#[test]
fn mail_passes_much_skipped_mail_and_many_open_reservations() {
    const PENDING: u32 = 20_000;
    let (mut mailbox, mut log) = (mailbox(&[2 * PENDING as usize + 1]), Log::new());
    let (low, high) = (mailbox.sender(), mailbox.sender().with_floor(1));
    (0..PENDING).for_each(|id| low.try_post(note(id)).unwrap());
    let open: Vec<_> = (0..PENDING).map(|_| high.reserve::<Note>(0, NOW).unwrap()).collect();
    for room in open {
        high.try_post(note(0)).unwrap();
        assert!(mailbox.try_yield(&mut log, 1).unwrap());
        room.commit(Note(1)).unwrap();
        assert!(mailbox.try_yield(&mut log, 1).unwrap());
        assert_eq!(std::mem::take(&mut log), [0, 1]);
    }
    assert!(run_waiting(&mut mailbox).into_iter().eq(0..PENDING));
}
