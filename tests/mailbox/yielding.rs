//! Yields, floors and waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use corepost::mailbox::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

#[test]
fn skipped_mail_keeps_its_order_and_its_room() {
    let (mut mailbox, mut log) = (mailbox(&[3]), Log::new());
    let (low, high) = (mailbox.sender(), mailbox.sender().with_floor(2));
    low.post_batch([1, 2].map(note), NOW).unwrap();
    for id in 10..40 {
        high.post(note(id)).unwrap();
        assert!(high.post(note(0)).is_err());
        assert!(mailbox.try_yield(&mut log, 2).unwrap());
        assert!(!mailbox.try_yield(&mut log, 1).unwrap());
    }
    assert_eq!((log, run_waiting(&mut mailbox)), ((10..40).collect(), vec![1, 2]));
}

#[test]
fn a_mail_that_yields_keeps_its_slot() {
    struct Lapped;
    impl Handler<Log> for Lapped {
        fn run(self, log: &mut Log, cx: &mut Context<Log>, payload: Payload<'_>) -> Result<()> {
            for _ in 0..20 {
                cx.sender().post_bytes(Note(0), &[0; 32], NOW)?;
                cx.yield_now(&mut Log::new(), 0)?;
            }
            Note(1).run(log, cx, payload)
        }
    }
    let mut mailbox = mailbox(&[2]);
    mailbox.sender().post_bytes(Lapped, &[1; 32], NOW).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [1; 33]);
}

#[test]
fn floors_apply_to_signals_and_timers() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    for floor in [0, 1] {
        mailbox.signal(floor, note(10 + u32::from(floor))).raise();
        mailbox.schedule(Timer::after(NOW).floor(floor), note(20 + u32::from(floor))).unwrap();
    }
    while mailbox.try_yield(&mut log, 1).unwrap() {}
    assert_eq!((log, run_waiting(&mut mailbox)), (vec![11, 21], vec![10, 20]));
}

#[test]
fn a_yield_behind_a_full_class_ends_on_a_signal_or_a_close() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    mailbox.sender().post(note(1)).unwrap();
    let (signal, control) = (mailbox.signal(1, note(2)), mailbox.control().clone());
    thread::scope(|scope| {
        scope.spawn(|| signal.raise());
        mailbox.yield_now(&mut log, 1).unwrap();
        scope.spawn(|| control.close());
        assert_eq!(mailbox.yield_now(&mut log, 1).unwrap_err().kind(), ErrorKind::Closed);
    });
    assert_eq!(log, [2]);
}

#[test]
fn a_wait_runs_nothing_and_ends_on_its_condition_or_a_close() {
    let (mut mailbox, ready) = (mailbox(&[1]), Arc::new(AtomicBool::new(false)));
    let control = mailbox.control().clone();
    mailbox.sender().post(|_, _| boom()).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            ready.store(true, SeqCst);
            control.wake();
        });
        mailbox.wait_until(|| ready.load(SeqCst)).unwrap();
        scope.spawn(|| control.close());
        assert_eq!(mailbox.wait_until(|| false).unwrap_err().kind(), ErrorKind::Closed);
    });
}

#[test]
fn nothing_waits_under_step() {
    let mut mailbox = mailbox(&[1]);
    mailbox.sender().post(|log, cx| cx.yield_now(log, 0)).unwrap();
    let error = mailbox.step(&mut Log::new(), Budget::UNLIMITED).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
    assert_eq!(
        mailbox.enter(|cx| cx.wait_until(|| false)).unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
}

#[test]
fn yields_nest_only_to_the_stated_depth() {
    let (mut mailbox, mut log) = (mailbox(&[1000]), Log::new());
    let nest = |log: &mut Log, cx: &mut Context<Log>| {
        log.push(0);
        cx.yield_now(log, 0)
    };
    mailbox.sender().post_batch([nest; 1000], NOW).unwrap();
    assert_eq!(mailbox.run(&mut log).unwrap_err().kind(), ErrorKind::WrongState);
    assert_eq!(log.len() as u32, 1 + MAX_YIELD_DEPTH);
}

#[test]
fn yields_share_the_thread_among_signals_timers_and_mail() {
    let (mut mailbox, mut log) = (mailbox(&[4]), Log::new());
    let signal = mailbox.signal(0, note(0));
    mailbox.sender().post_batch([2; 4].map(note), NOW).unwrap();
    for _ in 0..6 {
        signal.raise();
        mailbox.schedule(Timer::after(NOW), note(1)).unwrap();
        mailbox.yield_now(&mut log, 0).unwrap();
    }
    assert_eq!(log, [0, 1, 2, 0, 1, 2]);
}
