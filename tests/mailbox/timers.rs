//! Timers, mostly on a clock that the test moves.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::*;

use crate::support::*;

#[test]
fn timers_fire_by_time_and_then_in_the_order_scheduled() {
    let (clock, mut mailbox) = ManualClock::drive(options(&[1]));
    let ids = [(5, 1), (3, 2), (5, 3), (4, 4), (9, 5)]
        .map(|(due, id)| mailbox.schedule(Timer::at(seconds(due)), note(id)).unwrap());
    let step = mailbox.step(&mut Log::new(), Budget::UNLIMITED).unwrap();
    assert_eq!(step, Step::Idle { next_timer: Some(seconds(3)) });
    assert!(mailbox.cancel_timer(ids[3]));
    clock.set(5);
    assert_eq!(run_waiting(&mut mailbox), [2, 1, 3]);
    assert!(!mailbox.cancel_timer(ids[0]) && !mailbox.cancel_timer(ids[3]));
    assert_eq!(mailbox.next_timer(), Some(seconds(4)));
}

#[test]
fn a_repeating_timer_keeps_its_beat_skips_a_backlog_and_can_cancel_itself() {
    let (clock, mut mailbox) = ManualClock::drive(options(&[1]));
    let tick = |log: &mut Log, cx: &mut Context<Log>| {
        log.push(cx.now().as_secs() as u32);
        if cx.now() > seconds(100) {
            assert!(cx.cancel_timer(TimerId(1)));
        }
    };
    assert_eq!(
        mailbox.schedule(Timer::after(seconds(10)).every(seconds(10)), tick).unwrap(),
        TimerId(1)
    );
    let fired = [9, 13, 19, 20, 95, 99, 100, 109, 130, 999].map(|time| {
        clock.set(time);
        run_waiting(&mut mailbox)
    });
    assert_eq!(fired.concat(), [13, 20, 95, 100, 130]);
}

#[test]
fn bad_timers_are_refused() {
    let mut mailbox = mailbox(&[1]);
    let error = mailbox.schedule(Timer::after(NOW).every(NOW), note(0)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    mailbox.close().unwrap();
    assert_eq!(mailbox.schedule(Timer::after(NOW), note(0)).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_timer_wakes_the_owner_in_every_idle_mode() {
    for idle in [Idle::Spin, Idle::default(), Idle::Sleep] {
        let mut mailbox = Mailbox::<Log>::new(&options(&[1]).idle(idle)).unwrap();
        mailbox.schedule(Timer::after(FOREVER), note(0)).unwrap();
        mailbox.schedule(Timer::after(Duration::from_millis(1)), |_, cx| cx.pause()).unwrap();
        assert_eq!(mailbox.run(&mut Log::new()).unwrap(), Exit::Paused);
    }
}

#[test]
fn moving_the_clock_and_waking_fires_a_distant_timer() {
    let (clock, mut mailbox) = ManualClock::drive(options(&[1]).idle(Idle::Sleep));
    mailbox.schedule(Timer::at(seconds(1_000_000)), |_, cx| cx.finish()).unwrap();
    let control = mailbox.control().clone();
    let mover = thread::spawn(move || {
        clock.set(1_000_000);
        control.wake();
    });
    assert_eq!(mailbox.run(&mut Log::new()).unwrap(), Exit::Finished);
    mover.join().unwrap();
}

/// A clock at 0 whose reading number `n`, counted from 1, panics.
struct FailsAt(AtomicI32);

impl Clock for FailsAt {
    fn now(&self) -> Duration {
        if self.0.fetch_sub(1, SeqCst) == 1 {
            boom();
        }
        NOW
    }
}

#[test]
fn a_panic_of_the_clock_is_an_error_and_loses_no_timer() {
    for reading in 1..=3 {
        let mut options = options(&[1]);
        options.clock = Some(Arc::new(FailsAt(reading.into())));
        let (mut mailbox, mut log) = (Mailbox::<Log>::new(&options).unwrap(), Log::new());
        mailbox.schedule(Timer::at(NOW).every(seconds(1)), note(1)).unwrap();
        let error = mailbox.step(&mut log, Budget::UNLIMITED).unwrap_err();
        assert_eq!((error.kind(), mailbox.can_wait()), (ErrorKind::Panicked, true));
        let step = mailbox.step(&mut log, Budget::UNLIMITED).unwrap();
        assert_eq!((log, step), (vec![1], Step::Idle { next_timer: Some(seconds(1)) }));
    }
}

#[test]
fn a_panic_of_the_clock_in_a_yield_uses_up_no_depth() {
    let (mut options, clock) = (options(&[1]), Arc::new(FailsAt(0.into())));
    options.clock = Some(clock.clone());
    let mut mailbox = Mailbox::<Log>::new(&options).unwrap();
    mailbox.schedule(Timer::at(FOREVER), note(1)).unwrap();
    for _ in 0..=MAX_YIELD_DEPTH {
        clock.0.store(1, SeqCst);
        let error = mailbox.enter(|cx| cx.try_yield(&mut Log::new(), 0)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Panicked);
    }
}
