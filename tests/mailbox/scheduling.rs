//! Priority, fairness, budgets and the default action.

use std::sync::{Arc, Mutex, OnceLock};

use corepost::mailbox::*;

use crate::support::*;

const ACTION: u32 = 100;
const TIMER: u32 = 101;

/// Posts a mail that logs its class and posts itself again.
fn flood(sender: Sender<Log>) {
    let again = sender.clone();
    let mail = move |log: &mut Log, _: &mut Context<Log>| {
        log.push(again.class() as u32);
        flood(again);
    };
    sender.post(mail).unwrap();
}

#[test]
fn urgent_mail_posted_in_mid_batch_runs_next_even_behind_a_hole() {
    let mut mailbox = mailbox(&[4, 4]);
    let urgent = sender(&mailbox, URGENT);
    let (poster, normal) = (urgent.clone(), mailbox.sender());
    let _stalled = urgent.reserve::<Note>(0, NOW).unwrap();
    normal.post(move |_, _| poster.post_batch([8, 9].map(note), NOW).unwrap()).unwrap();
    normal.post(note(1)).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [8, 9, 1]);
}

#[test]
fn under_an_urgent_flood_everything_gets_its_turn_whatever_the_budget() {
    for budget in [1, 7, 1000] {
        let (clock, mut mailbox) =
            ManualClock::drive(options(&[8, 8, 8]).priority(Priority::Fair(10)));
        (0..3).for_each(|class| flood(sender(&mailbox, class)));
        let tick = move |log: &mut Log, cx: &mut Context<Log>| {
            log.push(ACTION);
            clock.set(cx.now().as_secs() + 1);
        };
        mailbox.schedule(Timer::after(NOW).every(seconds(1)), note(TIMER)).unwrap();
        let mut log = Log::new();
        while log.len() < 1000 {
            let before = log.len();
            assert_eq!(
                mailbox.step_with(&mut log, Budget::count(budget), &tick).unwrap(),
                Step::More
            );
            assert_eq!(log.len() - before, budget as usize);
        }
        for waiting in [1, 2, TIMER, ACTION] {
            let mails = |gap: &[u32]| gap.iter().filter(|&&id| id < ACTION).count();
            let longest = log.split(|&id| id == waiting).map(mails).max().unwrap();
            assert!((8..=10).contains(&longest), "{waiting} waited for {longest} mails");
        }
    }
}

#[test]
fn strict_priority_lets_only_the_top_class_starve_the_rest() {
    let mut mailbox = Mailbox::new(&options(&[8, 8]).priority(Priority::Strict)).unwrap();
    let mut log = Log::new();
    flood(sender(&mailbox, NORMAL));
    assert_eq!(mailbox.step_with(&mut log, Budget::count(4), note(ACTION)).unwrap(), Step::More);
    assert_eq!(log, [1, ACTION, 1, ACTION]);
    flood(sender(&mailbox, URGENT));
    assert_eq!(mailbox.step_with(&mut log, Budget::count(999), note(ACTION)).unwrap(), Step::More);
    assert_eq!(log[4..], [0; 999]);
}

#[test]
fn a_step_says_whether_more_is_waiting() {
    let (mut mailbox, mut log) = (mailbox(&[4]), Log::new());
    mailbox.sender().post_batch((0..3).map(note), NOW).unwrap();
    assert_eq!(mailbox.step(&mut log, Budget::count(0)).unwrap(), Step::More);
    assert_eq!(mailbox.step(&mut log, Budget::UNLIMITED.within(NOW)).unwrap(), Step::More);
    assert_eq!(log, [0]);
    assert_eq!(mailbox.step(&mut log, Budget::count(2)).unwrap(), Step::Idle { next_timer: None });
    assert_eq!(log, [0, 1, 2]);
}

#[test]
fn control_gets_through_a_full_mailbox() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    let control = mailbox.control().clone();
    let signal = mailbox.signal(0, note(2));
    mailbox.suspend();
    mailbox.sender().post(note(1)).unwrap();
    (0..3).for_each(|_| signal.raise());
    control.resume();
    let finish = |log: &mut Log, _: &mut Context<Log>| {
        log.push(ACTION);
        control.finish();
    };
    assert_eq!(mailbox.run_with(&mut log, finish).unwrap(), Exit::Finished);
    assert_eq!(log, [2, 1, ACTION]);
    assert_eq!(mailbox.run(&mut log).unwrap(), Exit::Finished);
}

#[test]
fn a_resume_that_overtakes_the_suspend_is_not_lost() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    let exit = mailbox.run_with(&mut log, |log, cx| {
        log.push(ACTION);
        cx.control().resume();
        cx.try_yield(log, 0)?;
        cx.suspend();
        if log.len() == 3 {
            cx.pause();
        }
        Ok(())
    });
    assert_eq!((exit.unwrap(), log.len()), (Exit::Paused, 3));
}

#[test]
fn a_signal_flood_starves_no_mail_and_a_failed_signal_strands_no_other() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    let (failing, endless) = (mailbox.signal(0, |_, _| boom()), mailbox.signal(0, note(2)));
    failing.raise();
    endless.raise();
    assert!(mailbox.step(&mut log, Budget::UNLIMITED).is_err());
    assert_eq!(run_waiting(&mut mailbox), [2]);
    mailbox.sender().post(note(1)).unwrap();
    endless.raise();
    assert_ne!(mailbox.step(&mut log, Budget::count(1)).unwrap(), Step::More);
    assert_eq!(log, [2, 1]);
}

#[test]
fn the_guard_is_held_around_everything_and_not_retaken_by_a_yield() {
    let (lock, mut options) = (Arc::new(Mutex::new(())), options(&[4]));
    options.guard = Some(lock.clone());
    let mut mailbox = Mailbox::<Log>::new(&options).unwrap();
    let check = || {
        let lock = lock.clone();
        move |log: &mut Log, _: &mut Context<Log>| log.push(lock.try_lock().is_err().into())
    };
    mailbox.sender().post(|log, cx| cx.yield_now(log, 1)).unwrap();
    mailbox.sender().with_floor(1).post(check()).unwrap();
    mailbox.signal(0, check()).raise();
    mailbox.schedule(Timer::after(NOW), check()).unwrap();
    let mut log = Log::new();
    assert_eq!(mailbox.step_with(&mut log, Budget::count(4), check()).unwrap(), Step::More);
    assert_eq!(log, [1; 4]);
    assert!(lock.try_lock().is_ok());
}

#[test]
fn a_signal_that_pauses_stops_the_loop_before_the_next_signal() {
    let mut mailbox = mailbox(&[1]);
    mailbox.signal(0, |_, cx| cx.pause()).raise();
    mailbox.signal(0, note(1)).raise();
    assert_eq!(run_waiting(&mut mailbox), []);
    assert_eq!(run_waiting(&mut mailbox), [1]);
}

#[test]
fn a_signal_flood_starves_no_mail_behind_a_hole() {
    let (mut mailbox, mut log) = (mailbox(&[4]), Log::new());
    let itself = Arc::new(OnceLock::<Signal>::new());
    let again = itself.clone();
    let signal = mailbox.signal(0, move |_, _| again.get().unwrap().raise());
    itself.get_or_init(|| signal).raise();
    let sender = mailbox.sender();
    let _hole = sender.reserve::<Note>(0, NOW).unwrap();
    sender.post(note(1)).unwrap();
    assert_eq!(mailbox.step(&mut log, Budget::count(10_000)).unwrap(), Step::More);
    assert_eq!(log, [1]);
}

#[test]
fn pauses_do_not_put_off_the_fairness_turns() {
    let mut mailbox = Mailbox::<Log>::new(&options(&[4, 4]).priority(Priority::Fair(4))).unwrap();
    let (urgent, mut log) = (sender(&mailbox, URGENT), Log::new());
    mailbox.sender().post(note(1)).unwrap();
    for _ in 0..100 {
        let _ = urgent.try_post(|_, cx| cx.pause());
        assert_eq!(mailbox.run(&mut log).unwrap(), Exit::Paused);
    }
    assert_eq!(log, [1]);
}

#[test]
fn a_step_runs_no_default_action_after_a_close() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    for id in 0..2 {
        mailbox.schedule(Timer::after(NOW), note(id)).unwrap();
    }
    assert_eq!(mailbox.step_with(&mut log, Budget::count(1), note(9)).unwrap(), Step::More);
    mailbox.control().close();
    let step = mailbox.step_with(&mut log, Budget::UNLIMITED, note(9)).unwrap();
    assert_eq!((log, step), (vec![0], Step::Exited(Exit::Closed)));
}
