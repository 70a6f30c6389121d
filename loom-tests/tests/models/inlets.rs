//! An inlet's load, its pushes of many, and what else brings a stream task records from other threads.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use corepost::mailbox::{Budget, Step};
use corepost::stream::*;
use corepost_loom_tests::{Ledger, Letter, Model, hold_at, reached, spawn};

use crate::stream::still;

fn inlet<T: ?Sized + Data>(capacity: usize) -> (Inlet<T>, Chain<impl Prefix<Out = T>>) {
    let mut options = InletOptions::default();
    options.capacity = capacity;
    let (inlet, chain) = Chain::inlet::<T>("in", &options).unwrap();
    (inlet, still(chain))
}

/// Steps it without counting on a wake-up.
fn read(task: &mut HostedTask) -> Step {
    task.handle().control().resume();
    task.step(Budget::UNLIMITED).unwrap()
}

/// With one place it must wake the task before it waits, and with two, after its last record.
#[test]
fn a_push_of_many_wakes_the_task_before_a_wait_and_at_its_end() {
    Model::bounded(2).reaching(["ab"]).check_each([1, 2], |capacity| {
        let (ledger, (inlet, chain)) = (Ledger::default(), inlet::<Letter>(capacity));
        let (ender, mut left) = (inlet.clone(), 2);
        let open = move |letter: Letter| {
            letter.open();
            left -= 1;
            if left == 0 {
                ender.end();
            }
        };
        let task = chain.sink(open).build().unwrap();
        let pusher = spawn((inlet, ledger.clone()), |(inlet, ledger)| {
            let letters = ['a', 'b'].map(|name| (ledger.letter(name), Meta::NONE, None));
            inlet.push_many(letters, Duration::MAX).unwrap();
        });
        task.run().unwrap();
        pusher.join();
        reached(ledger.ran());
    });
}

/// The task takes the second record within its run, and tells of that room only afterwards.
#[test]
fn room_that_comes_back_within_a_run_wakes_a_pusher() {
    Model::bounded(2).reaching(["abcd"]).check(|| {
        let (ledger, (inlet, chain)) = (Ledger::default(), inlet::<Letter>(2));
        let mut task = chain.sink(Letter::open).build().unwrap().start().unwrap();
        // A task takes one record in its first action, and two in its next.
        inlet.try_push(ledger.letter('_')).unwrap();
        let _ = task.step(Budget::count(1)).unwrap();
        // One lap of its ring ends here.
        inlet.try_push(ledger.letter('-')).unwrap();
        let _ = task.step(Budget::count(1)).unwrap();
        ['a', 'b'].into_iter().for_each(|name| inlet.try_push(ledger.letter(name)).unwrap());
        let pusher = spawn((inlet.clone(), ledger.clone()), |(inlet, ledger)| {
            ['c', 'd'].into_iter().for_each(|name| inlet.push(ledger.letter(name)).unwrap());
        });
        let _ = task.step(Budget::count(1)).unwrap();
        pusher.join();
        let _ = read(&mut task);
        reached(ledger.ran().replace(['_', '-'], ""));
    });
}

/// A ring for one push has four slots, so the fifth push is in the slot that the task has just used.
#[test]
fn a_pusher_gets_a_slot_only_after_the_task_has_done_with_it() {
    Model::bounded(1).without_fences().reaching([5]).check(|| {
        let (inlet, chain) = inlet::<Raw>(1);
        let mut task = chain.sink(|_| ()).build().unwrap().start().unwrap();
        let pusher = spawn(inlet.clone(), |inlet| {
            for _ in 0..5 {
                while inlet.try_push(Record::Bytes(b"short")).is_err() {
                    loom::thread::yield_now();
                }
            }
        });
        while task.handle().counters().records_in < 5 {
            loom::thread::yield_now();
            let _ = read(&mut task);
        }
        pusher.join();
        reached(task.handle().counters().records_in);
    });
}

/// They go round the ring twice, and so draw the tickets that the held one has made void.
#[test]
fn pushes_go_on_past_the_slot_of_a_held_pusher() {
    Model::exhaustive().reaching([17]).check_each(0..32, |step| {
        let (inlet, chain) = inlet::<Raw>(2);
        let mut task = chain.sink(|_| ()).build().unwrap().start().unwrap();
        let (other, (give, back)) = (inlet.clone(), std::sync::mpsc::channel());
        let others = move || {
            for _ in 0..16 {
                assert!(other.try_push(Record::Bytes(b"other")).is_ok());
                let _ = read(&mut task);
            }
            assert!(task.handle().counters().records_in >= 16);
            give.send(task).unwrap();
        };
        let push = || assert!(inlet.try_push(Record::Bytes(b"held")).is_ok());
        let ((), was_held) = hold_at(step, push, others);
        assert!(!was_held || step < 31, "some steps are not tried");
        inlet.end();
        let mut task = back.try_recv().unwrap();
        assert!(matches!(read(&mut task), Step::Exited(_)));
        reached(task.handle().counters().records_in);
    });
}

/// Only the first of two completions that the task has yet to take raises its signal.
#[test]
fn each_completion_of_an_async_stage_reaches_the_task() {
    Model::bounded(2).reaching(["ab"]).check(|| {
        let (ledger, completers) = (Ledger::default(), Arc::new(Mutex::new(Vec::new())));
        let (mut options, kept) = (AsyncOptions::default(), Arc::clone(&completers));
        options.capacity = 2;
        let keep = move |name, completer| kept.lock().unwrap().push((name, completer));
        let stage = AsyncOperator::<char, Letter>::new(&options, keep).unwrap();
        let chain = still(Chain::iter(['a', 'b'])).then(stage).sink(Letter::open);
        let mut task = chain.build().unwrap().start().unwrap();
        let _ = task.step(Budget::UNLIMITED).unwrap();
        let completers = std::mem::take(&mut *completers.lock().unwrap());
        let server = spawn(ledger.clone(), |ledger| {
            completers.into_iter().for_each(|(name, it)| it.complete(ledger.letter(name)));
        });
        let _ = task.step(Budget::count(1)).unwrap();
        server.join();
        assert!(matches!(task.step(Budget::UNLIMITED).unwrap(), Step::Exited(_)));
        reached(ledger.ran());
    });
}
