//! What needs no room: signals, resume and wake.

use std::sync::Arc;

use corepost::mailbox::Exit;
use corepost::model::{AtomicU32, Ordering::Relaxed};
use corepost_loom_tests::{Model, Secret, reached, spawn};

use crate::{open, take, take_all};

#[test]
fn a_signal_wakes_the_owner_of_a_full_mailbox() {
    Model::exhaustive().reaching([1]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        // The yield is above this mail's floor, so the mailbox stays full.
        ledger.try_post(&mailbox.sender(), 'a').unwrap();
        let (written, read) = Secret::pair();
        let signal = mailbox.signal(1, move |_, _| reached(read.get()));
        let raiser = spawn(signal, move |signal| {
            written.set(1);
            signal.raise();
        });
        mailbox.yield_now(&mut (), 1).unwrap();
        raiser.join();
        assert_eq!(ledger.ran(), "");
    });
}

/// However the raises coalesce, the last call sees what was written before the last raise.
#[test]
fn raises_coalesce_and_none_is_lost() {
    Model::exhaustive().without_fences().reaching(["[2]", "[1, 2]", "[2, 2]"]).check(|| {
        let (mut mailbox, _) = open([1]);
        let value = Arc::new(AtomicU32::new(1));
        let (read, (saw, seen)) = (Arc::clone(&value), std::sync::mpsc::channel());
        let signal = mailbox.signal(0, move |_, _| saw.send(read.load(Relaxed)).unwrap());
        signal.raise();
        let raiser = spawn(signal, move |signal| {
            value.store(2, Relaxed);
            signal.raise();
        });
        take(&mut mailbox);
        raiser.join();
        take_all(&mut mailbox);
        reached(format!("{:?}", seen.try_iter().collect::<Vec<_>>()));
    });
}

/// The action starts a thread that resumes it, and then suspends itself.
#[test]
fn suspend_against_resume() {
    Model::exhaustive().reaching([1]).check(|| {
        let (mut mailbox, _) = open([1]);
        let (secret, mut resumer) = (Secret::default(), None);
        let exit = mailbox.run_with(&mut (), |_, cx| {
            if resumer.is_some() {
                reached(secret.get());
                return cx.finish();
            }
            resumer = Some(spawn((cx.control().clone(), secret.clone()), |(control, secret)| {
                secret.set(1);
                control.resume();
            }));
            cx.has_mail();
            cx.suspend();
        });
        assert_eq!(exit.unwrap(), Exit::Finished);
        resumer.unwrap().join();
    });
}

#[test]
fn wake_ends_a_wait_for_a_condition() {
    Model::exhaustive().reaching(["held"]).check(|| {
        let (mut mailbox, _) = open([1]);
        let flag = Arc::new(AtomicU32::new(0));
        let waker = spawn((mailbox.control().clone(), Arc::clone(&flag)), |(control, flag)| {
            flag.store(1, Relaxed);
            control.wake();
        });
        mailbox.wait_until(|| flag.load(Relaxed) == 1).unwrap();
        waker.join();
        reached("held");
    });
}
