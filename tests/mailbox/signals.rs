//! Signals in numbers, their unregistering, and the last pass before a close.

use std::sync::{Arc, OnceLock};

use corepost::ErrorKind;
use corepost::mailbox::*;

use crate::support::*;

/// A signal that logs `id` and then does `then` with its own handle.
fn with_own_handle(
    mailbox: &mut Mailbox<Log>,
    id: u32,
    then: fn(&Signal, &mut Log, &mut Context<Log>),
) -> Signal {
    let own = Arc::new(OnceLock::new());
    let inner = Arc::clone(&own);
    let signal = mailbox.signal(0, move |log, cx| {
        log.push(id);
        then(inner.get().unwrap(), log, cx);
    });
    own.get_or_init(|| signal).clone()
}

#[test]
fn of_thousands_only_the_raised_run_in_the_order_of_registration() {
    let mut mailbox = mailbox(&[1]);
    let signals: Vec<_> = (0..5000).map(|id| mailbox.signal(id as u16 % 2, note(id))).collect();
    [4999, 16, 271, 0, 272, 15, 4368].into_iter().for_each(|id| signals[id].raise());
    let mut log = Log::new();
    assert!(mailbox.try_yield(&mut log, 1).unwrap());
    assert_eq!(log, [15, 271, 4999]);
    assert_eq!(run_waiting(&mut mailbox), [0, 16, 272, 4368]);
}

#[test]
fn an_unregistered_signal_is_dropped_and_its_handles_reach_no_other() {
    let (mut mailbox, drops) = (mailbox(&[1]), Drops::default());
    let token = drops.token();
    let old = mailbox.signal(0, move |log, _| {
        let _held = &token;
        log.push(1);
    });
    old.raise();
    old.unregister();
    old.raise();
    assert_eq!((run_waiting(&mut mailbox), drops.count()), (vec![], 1));
    let new = mailbox.signal(0, note(2));
    old.raise();
    old.unregister();
    assert_eq!(run_waiting(&mut mailbox), []);
    new.raise();
    old.unregister();
    assert_eq!(run_waiting(&mut mailbox), [2]);
}

#[test]
fn a_signal_can_unregister_itself() {
    let mut mailbox = mailbox(&[1]);
    let signal = with_own_handle(&mut mailbox, 1, |own, _, _| own.unregister());
    for expected in [vec![1], vec![]] {
        signal.raise();
        assert_eq!(run_waiting(&mut mailbox), expected);
    }
}

#[test]
fn registering_and_unregistering_keeps_no_memory() {
    let mut mailbox = mailbox(&[1]);
    let mut churn = || {
        mailbox.signal(0, note(1)).unregister();
        run_waiting(&mut mailbox);
    };
    churn();
    assert_eq!(allocation_counter::measure(|| (0..1000).for_each(|_| churn())).bytes_current, 0);
}

#[test]
fn a_raise_during_the_signals_own_yield_is_kept() {
    let mut mailbox = mailbox(&[1]);
    let signal = with_own_handle(&mut mailbox, 1, |own, log, cx| {
        if log.len() == 1 {
            own.raise();
            assert!(!cx.try_yield(log, 0).unwrap());
        }
    });
    signal.raise();
    assert_eq!(run_waiting(&mut mailbox), [1, 1]);
}

#[test]
fn a_signal_that_raises_itself_lets_a_quiesced_mailbox_close() {
    let mut mailbox = mailbox(&[1]);
    with_own_handle(&mut mailbox, 1, |own, _, _| own.raise()).raise();
    mailbox.sender().post(note(2)).unwrap();
    mailbox.control().quiesce();
    let mut log = Log::new();
    assert_eq!(mailbox.step(&mut log, Budget::count(100)).unwrap(), Step::Exited(Exit::Drained));
    assert_eq!((log[..2].to_vec(), log.last()), (vec![1, 2], Some(&1)));
    assert_eq!(mailbox.try_signal(0, note(3)).unwrap_err().kind(), ErrorKind::Closed);
}
