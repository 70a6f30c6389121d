//! Host threads that push into a chain.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use corepost::ErrorKind;
use corepost::stream::*;

use crate::support::*;

fn limits(capacity: usize, bytes: usize) -> InletOptions {
    let mut options = InletOptions::default();
    (options.capacity, options.bytes) = (capacity, bytes);
    options
}

#[test]
fn it_holds_exactly_its_capacity_and_hands_the_next_record_back() {
    for capacity in [1, 3] {
        let (inlet, _chain) = Chain::inlet::<usize>("in", &limits(capacity, 1000)).unwrap();
        (0..capacity).for_each(|n| inlet.try_push(n).unwrap());
        let full = inlet.try_push(7).unwrap_err();
        assert_eq!((full.kind, full.value), (ErrorKind::Full, 7));
        let late = inlet.push_with(8, Meta::NONE, None, Duration::from_millis(1)).unwrap_err();
        assert_eq!((late.kind, late.value), (ErrorKind::TimedOut, 8));
    }
}

#[test]
fn a_push_of_many_hands_back_the_first_record_that_has_no_room() {
    let log = Log::new();
    let (inlet, chain) = Chain::inlet::<usize>("in", &limits(3, 1000)).unwrap();
    let mut records = (0..6).map(|n| (n, Meta::NONE, None));
    let late = inlet.push_many(&mut records, Duration::from_millis(1)).unwrap_err();
    assert_eq!((late.kind, late.value), (ErrorKind::TimedOut, 3));
    let full = inlet.push_many(&mut records, Duration::ZERO).unwrap_err();
    assert_eq!((full.kind, full.value), (ErrorKind::Full, 4));
    let mut task = chain.sink(log.adder()).build().unwrap().start().unwrap();
    let _ = settle(&mut task);
    inlet.push_many(records, Duration::ZERO).unwrap();
    let _ = settle(&mut task);
    assert_eq!(log.take(), [0, 1, 2, 5]);
}

#[test]
fn a_push_of_more_than_the_capacity_wakes_the_task_and_waits_for_it() {
    let log = Log::new();
    let (inlet, chain) = Chain::inlet::<usize>("in", &limits(4, 1000)).unwrap();
    let task = chain.sink(log.adder()).build().unwrap();
    let records = (0..1000).map(|n| (n, Meta::NONE, None));
    thread::spawn(move || inlet.push_many(records, Duration::MAX).unwrap());
    task.run().unwrap();
    assert_eq!(log.take(), Vec::from_iter(0..1000));
}

#[test]
fn bytes_count_too_and_one_record_may_be_larger_than_the_limit() {
    let log = Log::new();
    let (inlet, chain) = Chain::inlet::<[u8]>("in", &limits(64, 100)).unwrap();
    let mut task = chain.map(<[u8]>::len).sink(log.adder()).build().unwrap().start().unwrap();
    inlet.try_push(&[0; 1000]).unwrap();
    assert_eq!(inlet.try_push(&[]).unwrap_err().kind, ErrorKind::Full);
    assert_eq!(inlet.push(&[]).unwrap_err().kind, ErrorKind::WrongThread);
    let _ = settle(&mut task);
    inlet.try_push(&[]).unwrap();
    let _ = settle(&mut task);
    assert_eq!(log.take(), [1000, 0]);
}

#[test]
fn limits_out_of_range_are_refused() {
    for options in [limits(0, 1), limits(1, 0), limits(usize::MAX, 1), limits(1, usize::MAX)] {
        assert_error(Chain::inlet::<u8>("in", &options), ErrorKind::InvalidArgument, "an inlet's");
    }
}

#[test]
fn each_threads_records_arrive_once_and_in_order() {
    let log = Log::new();
    let (inlet, chain) = Chain::inlet::<(u8, u32)>("in", &limits(4, 1000)).unwrap();
    let task = spawn(chain.sink(log.adder()).build().unwrap());
    for (pusher, inlet) in (0..).zip(vec![inlet; 3]) {
        thread::spawn(move || (0..2000).for_each(|n| inlet.push((pusher, n)).unwrap()));
    }
    task.join(PATIENCE).unwrap();
    let records = log.take();
    for pusher in 0..3 {
        assert!(records.iter().filter(|record| record.0 == pusher).map(|it| it.1).eq(0..2000));
    }
}

#[test]
fn a_stop_processes_every_push_that_was_accepted() {
    let (log, (inlet, chain)) = (Log::new(), inlet("in"));
    let task = spawn(chain.sink(log.adder()).build().unwrap());
    let pusher = thread::spawn(move || (0..).find_map(|n| inlet.push(n).err()).unwrap());
    let mut records = log.next(100);
    task.stop();
    task.join(PATIENCE).unwrap();
    let refused = pusher.join().unwrap();
    records.extend(log.take());
    assert_eq!((refused.kind, records), (ErrorKind::Closed, Vec::from_iter(0..refused.value)));
}

#[test]
fn the_tasks_end_wakes_a_blocked_push_and_releases_the_records() {
    let record = Arc::new(());
    let (inlet, chain) = Chain::inlet::<Arc<()>>("in", &limits(1, 1000)).unwrap();
    let task = chain.build().unwrap().start().unwrap();
    inlet.push(record.clone()).unwrap();
    thread::scope(|scope| {
        let blocked = scope.spawn(|| inlet.push(record.clone()).unwrap_err().kind);
        task.close().unwrap();
        assert_eq!(blocked.join().unwrap(), ErrorKind::Closed);
    });
    assert_eq!(Arc::strong_count(&record), 1);
}

#[test]
fn a_pause_holds_back_watermarks_as_well_as_records() {
    let (log, (inlet, chain)) = (Log::new(), inlet("in"));
    let probe = Probe::new("a", &log).on("1", |_, out| {
        out.pause_input();
        Ok(())
    });
    let mut task = chain.operator("a", probe).build().unwrap();
    let sender = task.operator::<Probe>("a").unwrap();
    let mut task = task.start().unwrap();
    inlet.push(1).unwrap();
    inlet.push_watermark(5, PATIENCE).unwrap();
    inlet.push(2).unwrap();
    let _ = settle(&mut task);
    assert_eq!(log.line(), "a.open a.1");
    sender.post(|_, out| out.resume_input()).unwrap();
    let _ = settle(&mut task);
    assert_eq!(log.line(), "a.w5 a.2");
}

/// Copying it reports to the first log and then waits for the second, if it has them.
struct Stalling(Option<(Log<()>, Log<()>)>);

impl Clone for Stalling {
    fn clone(&self) -> Self {
        if let Some((copying, go)) = &self.0 {
            copying.add(());
            go.next(1);
        }
        Self(None)
    }
}

#[test]
fn a_stalled_push_holds_up_only_the_end() {
    let (lengths, copying, go) = (Log::new(), Log::new(), Log::new());
    let mut options = InletOptions::default();
    options.capacity = 2;
    let (inlet, chain) = Chain::inlet::<[Stalling]>("in", &options).unwrap();
    let mut note = lengths.adder();
    let task = spawn(chain.sink(move |record| note(record.len())).build().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert!(inlet.push(&[Stalling(Some((copying.clone(), go.clone())))]).is_ok())
        });
        copying.next(1);
        for _ in 0..20 {
            assert!(inlet.try_push(&[]).is_ok());
            assert_eq!(lengths.next(1), [0]);
        }
        inlet.end();
        go.add(());
    });
    task.join(PATIENCE).unwrap();
    assert_eq!(lengths.take(), [1]);
}

#[test]
fn many_blocked_pushers_all_get_through_in_their_own_order() {
    let (log, mut options) = (Log::new(), InletOptions::default());
    options.capacity = 2;
    let (inlet, chain) = Chain::inlet::<(u8, u8)>("in", &options).unwrap();
    let task = spawn(chain.sink(log.adder()).build().unwrap());
    for pusher in 0..40 {
        let inlet = inlet.clone();
        std::thread::spawn(move || (0..20).for_each(|n| inlet.push((pusher, n)).unwrap()));
    }
    drop(inlet);
    task.join(PATIENCE).unwrap();
    let mut records = log.take();
    records.sort_by_key(|record| record.0);
    assert!(records.into_iter().eq((0..40).flat_map(|pusher| (0..20).map(move |n| (pusher, n)))));
}

#[test]
fn a_panic_that_drops_the_last_inlet_cancels_unless_the_input_had_ended() {
    for (has_ended, expected) in
        [(false, "a.open a.1 a.close"), (true, "a.open a.1 a.max a.finish a.close")]
    {
        let (log, (inlet, chain)) = (Log::new(), inlet("in"));
        let task = spawn(chain.then(Probe::new("a", &log)).build().unwrap());
        let seen = log.clone();
        let producer = thread::spawn(move || {
            inlet.push(1).unwrap();
            seen.until("a.1").into_iter().for_each(|entry| seen.add(entry));
            if has_ended {
                inlet.end();
            }
            std::panic::resume_unwind(Box::new("halfway"));
        });
        assert!(producer.join().is_err());
        assert_eq!(task.join(PATIENCE).is_ok(), has_ended);
        assert_eq!(log.line(), expected);
    }
}
