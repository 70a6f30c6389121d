//! Feeds of values and of records.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use corepost::mailbox::*;
use corepost::{Error, ErrorKind, Result};

use crate::support::*;

fn logged(sender: &Sender<Log>, capacity: usize) -> Feed<u32> {
    sender.feed(capacity, |log: &mut Log, _: &mut _, values: &[u32]| log.extend(values)).unwrap()
}

fn kind<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

#[test]
fn a_feed_holds_exactly_its_capacity_and_keeps_its_order() {
    let mut random = fastrand::Rng::with_seed(1);
    for capacity in [1, 2, 3, 7, 600] {
        let mut mailbox = mailbox(&[1]);
        let (mut feed, mut log, mut pushed) = (logged(&mailbox.sender(), capacity), Log::new(), 0);
        for _ in 0..500 {
            let (free, count) =
                (capacity - (pushed as usize - log.len()), random.usize(..=capacity));
            let values: Vec<u32> = (pushed..).take(count).collect();
            pushed += match random.u8(..4) {
                0 => {
                    assert_eq!(feed.try_push(pushed).is_ok(), free > 0);
                    free.min(1)
                }
                1 => {
                    let accepted =
                        feed.push_slice(&values, NOW).map_or_else(|it| it.value, |()| count);
                    assert_eq!(accepted, count.min(free));
                    accepted
                }
                2 if count > free => {
                    assert_eq!(kind(feed.reserve(count, NOW)), Some(ErrorKind::Full));
                    0
                }
                2 => {
                    let (mut room, kept) =
                        (feed.reserve(count, NOW).unwrap(), random.usize(..=count));
                    room.copy_from_slice(&values);
                    room.commit(kept).unwrap();
                    kept
                }
                _ => {
                    let _ = mailbox.step(&mut log, Budget::count(random.u64(1..4))).unwrap();
                    0
                }
            } as u32;
        }
        mailbox.shutdown(&mut log).unwrap();
        assert!(log.into_iter().eq(0..pushed));
    }
}

#[test]
fn records_know_their_number_and_go_whether_or_not_they_are_read() {
    for (read, counts_first) in [(0, false), (3, false), (3, true), (999, false), (999, true)] {
        let mut mailbox = Mailbox::<Vec<usize>>::new(&options(&[1])).unwrap();
        let handler = move |counts: &mut Vec<usize>, _: &mut _, mut records: Records<'_>| {
            assert!(std::panic::catch_unwind(|| records.clone().next().is_some()).unwrap());
            let (first, early) =
                (counts.iter().sum::<usize>(), counts_first.then(|| records.len()));
            let lengths = Vec::from_iter(records.by_ref().map(<[u8]>::len).take(read));
            assert!(lengths.iter().zip(first..).all(|(&len, number)| len == number % 50));
            counts.push(lengths.len() + records.len());
            assert!(early.is_none_or(|early| Some(&early) == counts.last()));
        };
        let (mut feed, mut counts) =
            (mailbox.sender().byte_feed(1 << 20, handler).unwrap(), vec![]);
        (0..600).for_each(|number| feed.push(&[0; 50][..number % 50]).unwrap());
        mailbox.shutdown(&mut counts).unwrap();
        assert_eq!(counts, [MAX_FEED_SLICE, MAX_FEED_SLICE, 600 - 2 * MAX_FEED_SLICE]);
    }

    let mut mailbox = mailbox(&[1]);
    let mut feed =
        mailbox.sender().byte_feed(64, |log: &mut Log, _: &mut _, _| log.push(0)).unwrap();
    let mut log = Log::new();
    for turns in 1..10 {
        feed.try_push(&[0; 56]).unwrap();
        let _ = mailbox.step(&mut log, Budget::count(5)).unwrap();
        assert_eq!(log.len(), turns);
    }
}

#[test]
fn a_byte_feed_is_bounded_by_exactly_its_bytes() {
    let (mut random, room_for) =
        (fastrand::Rng::with_seed(2), |len: usize| 8 + len.next_multiple_of(8));
    for capacity in [8, 64, 200, 5000] {
        let mut mailbox = Mailbox::<VecDeque<Vec<u8>>>::new(&options(&[1])).unwrap();
        let expect = |waiting: &mut VecDeque<Vec<u8>>, _: &mut _, records: Records<'_>| {
            records.for_each(|record| assert_eq!(record, waiting.pop_front().unwrap()));
        };
        let (mut feed, mut waiting) =
            (mailbox.sender().byte_feed(capacity, expect).unwrap(), VecDeque::new());
        for _ in 0..2000 {
            let used: usize = waiting.iter().map(|record: &Vec<u8>| room_for(record.len())).sum();
            let longest = (capacity - 8) >> random.u8(..6);
            let mut record: Vec<u8> =
                (0..random.usize(..=longest)).map(|_| random.u8(..)).collect();
            let fits = used + room_for(record.len()) <= capacity;
            let outcome = match random.u8(..5) {
                0 => {
                    let _ = mailbox.step(&mut waiting, Budget::count(1)).unwrap();
                    continue;
                }
                1 => feed.push_all([&record], NOW).map_err(Error::from),
                2 => feed.reserve(record.len(), NOW).and_then(|mut room| {
                    room.copy_from_slice(&record);
                    record.truncate(random.usize(..=record.len()));
                    room.commit(record.len())
                }),
                _ => feed.try_push(&record),
            };
            assert_eq!(kind(outcome), (!fits).then_some(ErrorKind::Full));
            waiting.extend(fits.then_some(record));
        }
        mailbox.shutdown(&mut waiting).unwrap();
        assert!(waiting.is_empty());
    }
}

#[test]
fn sizes_out_of_range_are_refused_by_name() {
    #[derive(Clone, Copy)]
    #[repr(align(128))]
    struct Wide(#[allow(dead_code)] u8);
    fn open<T: Copy + Send + 'static>(capacity: usize) -> String {
        let feed = mailbox(&[1]).sender().feed(capacity, |_: &mut Log, _: &mut _, _: &[T]| ());
        feed.err().unwrap().to_string()
    }
    assert!(open::<u64>(0).contains("capacity"));
    assert!(open::<u64>(MAX_FEED_BYTES / 8 + 1).contains("capacity"));
    assert!(open::<()>(1).contains("size"));
    assert!(open::<Wide>(1).contains("alignment"));

    let mailbox = mailbox(&[1]);
    let mut values = logged(&mailbox.sender(), 4);
    assert!(values.reserve(usize::MAX, FOREVER).unwrap_err().to_string().contains("only 4 values"));
    assert_eq!(kind(values.reserve(2, NOW).unwrap().commit(3)), Some(ErrorKind::InvalidArgument));
    let mut records = mailbox.sender().byte_feed(32, |_: &mut Log, _: &mut _, _| ()).unwrap();
    assert!(records.push(&[0; 25]).unwrap_err().to_string().contains("at most 24 bytes"));
    assert_eq!(kind(records.reserve(usize::MAX, FOREVER)), Some(ErrorKind::TooLarge));
    records.push(&[0; 24]).unwrap();
    assert_eq!(kind(records.push(&[])), Some(ErrorKind::Full), "the owner never waits");
}

/// The ring starts as zeroes, which need not be a value of the feed's type.
#[test]
fn a_reservation_holds_only_default_values_and_old_ones() {
    #[derive(Clone, Copy)]
    struct Marked(u8);
    impl Default for Marked {
        fn default() -> Self {
            Self(1)
        }
    }
    for seed in 0..50 {
        let (mut mailbox, mut random) = (mailbox(&[1]), fastrand::Rng::with_seed(seed));
        let mut feed = mailbox.sender().feed(16, |_, _, _: &[Marked]| ()).unwrap();
        for _ in 0..20 {
            feed.push_slice(&[Marked(2); 16][..random.usize(..8)], NOW).unwrap();
            let room = feed.reserve(random.usize(..8), NOW).unwrap();
            assert!(room.iter().all(|value| value.0 != 0));
            let kept = random.usize(..=room.len());
            room.commit(kept).unwrap();
            let _ = mailbox.step(&mut Log::new(), Budget::UNLIMITED).unwrap();
        }
    }
}

#[test]
fn a_higher_class_waits_for_one_slice() {
    let mut mailbox = mailbox(&[1, 1]);
    let mut urgent = logged(&sender(&mailbox, 0), 1);
    let (mail, mut first) = (sender(&mailbox, 0), true);
    let bulk = move |log: &mut Log, _: &mut _, values: &[u32]| {
        log.push(values.len() as u32);
        if std::mem::take(&mut first) {
            mail.try_post(note(1)).unwrap();
            urgent.push(2).unwrap();
        }
    };
    let mut bulk = mailbox.sender().feed(2000, bulk).unwrap();
    bulk.push_slice(&[0; 600], NOW).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [256, 1, 2, 256, 88]);
}

#[test]
fn an_urgent_feed_cuts_into_a_run_of_mail() {
    for quiet in [false, true] {
        let mut mailbox = mailbox(&[1, 8]);
        let mut urgent = logged(&sender(&mailbox, 0), 1);
        if quiet {
            run_waiting(&mut mailbox);
        }
        mailbox.sender().try_post(move |_, _| urgent.push(9).unwrap()).unwrap();
        mailbox.sender().try_post(note(1)).unwrap();
        assert_eq!(run_waiting(&mut mailbox), [9, 1]);
    }
}

#[test]
fn feeds_and_mail_that_never_run_dry_all_get_turns() {
    fn again(log: &mut Log, cx: &mut Context<Log>) {
        log.push(0);
        sender(cx, 0).try_post(again).unwrap();
    }
    let mut mailbox = mailbox(&[2, 1]);
    sender(&mailbox, 0).try_post(again).unwrap();
    let mut feeds = [0, 0, 1].map(|class| logged(&sender(&mailbox, class), 1));
    let mut log = Log::new();
    for _ in 0..1000 {
        (1..).zip(&mut feeds).for_each(|(id, feed)| _ = feed.try_push(id));
        let _ = mailbox.step(&mut log, Budget::count(1)).unwrap();
    }
    assert!(log.windows(260).all(|some| (0..4).all(|id| some.contains(&id))));
}

#[test]
fn a_yield_skips_a_feed_below_its_floor_and_one_that_is_running() {
    let mut mailbox = mailbox(&[1]);
    let yielding = |log: &mut Log, cx: &mut Context<Log>, values: &[u32]| {
        while cx.try_yield(log, 1).unwrap() {}
        log.extend(values);
    };
    let mut outer = mailbox.sender().with_floor(1).feed(2, yielding).unwrap();
    outer.push_slice(&[1, 2], NOW).unwrap();
    assert!(mailbox.has_mail());
    let mut log = Log::new();
    assert!(!mailbox.try_yield(&mut log, 2).unwrap());
    let (mut low, mut high) =
        (logged(&mailbox.sender(), 1), logged(&mailbox.sender().with_floor(1), 1));
    low.push(7).and(high.push(8)).unwrap();
    assert!(mailbox.try_yield(&mut log, 1).unwrap());
    assert_eq!(log, [8, 1]);
    assert_eq!(run_waiting(&mut mailbox).iter().sum::<u32>(), 2 + 7);
}

#[test]
fn a_failed_slice_counts_as_handled() {
    let mut mailbox = mailbox(&[1]);
    let handler = |log: &mut Log, _: &mut _, values: &[u32]| {
        if values == [1] { boom() } else { log.extend(values) }
    };
    let mut feed = mailbox.sender().feed(2, handler).unwrap();
    feed.push_slice(&[1, 2], NOW).unwrap();
    assert_eq!(kind(mailbox.step(&mut Log::new(), Budget::UNLIMITED)), Some(ErrorKind::Panicked));
    assert_eq!(run_waiting(&mut mailbox), [2]);
}

#[test]
fn a_handler_is_dropped_once_however_its_feed_ends() {
    let (mut mailbox, drops) = (mailbox(&[1]), Drops::default());
    let open = |sender: Sender<Log>| {
        let token = drops.token();
        sender.feed(4, move |log: &mut Log, cx: &mut Context<Log>, values: &[u32]| {
            let _ = &token;
            log.extend(values);
            if values == [0] { cx.close() } else { Ok(()) }
        })
    };
    open(mailbox.sender()).unwrap().push(1).unwrap();
    assert_eq!((run_waiting(&mut mailbox), drops.count()), (vec![1], 1));

    let [mut closing, mut other] = [(); 2].map(|()| open(mailbox.sender()).unwrap());
    closing.push(0).unwrap();
    assert_eq!((run_waiting(&mut mailbox), drops.count()), (vec![0], 3));
    assert_eq!(other.push(1).unwrap_err().kind, ErrorKind::Closed);
    assert_eq!(kind(open(mailbox.sender())), Some(ErrorKind::Closed));
    assert_eq!(drops.count(), 4);
}

#[test]
fn a_quiesce_refuses_pushes_at_once_and_wakes_a_blocked_writer() {
    let mut mailbox = mailbox(&[1]);
    let (mut full, mut roomy) = (logged(&mailbox.sender(), 1), logged(&mailbox.sender(), 4));
    full.push(1).unwrap();
    let (waited, told) = mpsc::channel();
    let blocked = thread::spawn(move || {
        waited.send(full.push_timeout(2, Duration::from_millis(1)).unwrap_err().kind).unwrap();
        full.push(2).unwrap_err().kind
    });
    assert_eq!(told.recv().unwrap(), ErrorKind::TimedOut);
    let late = roomy.reserve(1, NOW).unwrap();
    mailbox.control().quiesce();
    assert_eq!(kind(late.commit(1)), Some(ErrorKind::Closed));
    assert_eq!(roomy.push(3).unwrap_err().kind, ErrorKind::Closed);
    assert_eq!(blocked.join().unwrap(), ErrorKind::Closed);
    let mut log = Log::new();
    assert_eq!((mailbox.run(&mut log).unwrap(), log), (Exit::Drained, vec![1]));
}

#[test]
fn a_flush_covers_a_feed_and_ends_although_another_never_runs_dry() {
    for (forbid_membarrier, priority) in [(false, Priority::default()), (true, Priority::Strict)] {
        let mut options = options(&[1, 1]).priority(priority);
        options.forbid_membarrier = forbid_membarrier;
        let mailbox = Unowned::<Log>::new(&options).unwrap();
        let (seen, handled) = mpsc::channel();
        let report = move |_: &mut Log, _: &mut _, values: &[u32]| {
            values.iter().for_each(|&it| seen.send(it).unwrap())
        };
        let mut feed = mailbox.sender().feed(500, report).unwrap();
        let mut flood = mailbox.sender().feed(64, |_: &mut Log, _: &mut _, _: &[u8]| ()).unwrap();
        let flood = thread::spawn(move || while flood.push_slice(&[0; 64], FOREVER).is_ok() {});
        let owner = thread::spawn(|| mailbox.adopt().run(&mut Log::new()).unwrap());
        for count in [1, 3000, 1, 10] {
            (0..count).for_each(|value| feed.push(value).unwrap());
            feed.control().flush(FOREVER).unwrap();
            assert!(handled.try_iter().eq(0..count));
        }
        feed.control().quiesce();
        assert_eq!(owner.join().unwrap(), Exit::Drained);
        flood.join().unwrap();
    }
}

#[test]
fn a_push_to_one_of_many_quiet_feeds_allocates_nothing() {
    let mut mailbox = mailbox(&[1]);
    let mut feeds: Vec<_> = (0..1000).map(|_| logged(&mailbox.sender(), 2)).collect();
    let mut log = Log::with_capacity(3000);
    let _ = mailbox.step(&mut log, Budget::UNLIMITED).unwrap();
    let counted = allocation_counter::measure(|| {
        for value in 0..3000 {
            feeds[value as usize * 7 % 1000].push(value).unwrap();
            let _ = mailbox.step(&mut log, Budget::UNLIMITED).unwrap();
        }
    });
    assert_eq!(counted.count_total, 0);
    assert!(log.into_iter().eq(0..3000));
}

#[test]
fn newer_values_do_not_end_a_strict_batch_of_mail() {
    let mut mailbox = Mailbox::<Log>::new(&options(&[8]).priority(Priority::Strict)).unwrap();
    let feed = std::sync::Arc::new(std::sync::Mutex::new(logged(&mailbox.sender(), 8)));
    for id in 1..=5 {
        let feed = feed.clone();
        let mail = move |log: &mut Log, _: &mut _| (log.push(id), feed.lock().unwrap().push(0)).0;
        mailbox.sender().post(mail).unwrap();
    }
    let mut log = Log::new();
    mailbox.run_with(&mut log, |_, cx| cx.finish()).unwrap();
    assert!(log.into_iter().filter(|&id| id != 0).eq(1..=5));
}

#[test]
fn a_yield_inside_a_drain_gets_a_value_that_was_pushed_since() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    let mut feed = logged(&mailbox.sender(), 1);
    let mail = move |log: &mut Log, cx: &mut Context<Log>| {
        feed.push(7).unwrap();
        assert!(cx.try_yield(log, 0).unwrap());
    };
    mailbox.sender().post(mail).unwrap();
    mailbox.drain(&mut log).unwrap();
    assert_eq!(log, [7]);
}
