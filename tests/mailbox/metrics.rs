//! The measurements of classes and feeds.

use corepost::ErrorKind;
use corepost::mailbox::{Control, Mailbox};
use corepost::metrics::Metrics;

use crate::readings::{samples, select, value, work_for};
use crate::support::*;

const MAIL: &[(&str, &str)] = &[("class", "0"), ("queue", "mail")];
const FEED: &[(&str, &str)] = &[("class", "0"), ("queue", "feed 0")];

fn sampling(capacity: usize, every: u32) -> Mailbox<Log> {
    Mailbox::new(&options(&[capacity]).sample_every(every)).unwrap()
}

/// Capacity, depth and high-water mark.
fn levels(control: &Control, queue: &[(&str, &str)]) -> [f64; 3] {
    ["queue_capacity", "queue_depth", "queue_high_water"]
        .map(|it| value(&control.metrics(), it, queue))
}

fn blocked(control: &Control, queue: &[(&str, &str)]) -> f64 {
    value(&control.metrics(), "queue_blocked_seconds_total", queue)
}

#[test]
fn a_class_keeps_the_depth_of_a_burst_that_no_reader_saw() {
    let mut mailbox = mailbox(&[8]);
    for (burst, highest) in [(1, 1.0), (5, 5.0), (3, 5.0), (6, 6.0), (9, 8.0)] {
        (0..burst).for_each(|id| drop(mailbox.sender().try_post(note(id))));
        run_waiting(&mut mailbox);
        assert_eq!(levels(mailbox.control(), MAIL), [8.0, 0.0, highest]);
    }
    mailbox.sender().post(note(0)).unwrap();
    let metrics = mailbox.control().metrics();
    let counts = ["queue_depth", "queue_mails_total", "queue_refused_total"];
    assert_eq!(counts.map(|name| value(&metrics, name, MAIL)), [1.0, 23.0, 1.0]);
    assert!(select(&metrics, "queue_delay_seconds", &[]).is_empty());
}

#[test]
fn a_feed_is_measured_in_values_or_bytes_until_it_ends() {
    let mut mailbox = mailbox(&[8]);
    let mut values = mailbox.sender().feed::<u32, _>(10, |_, _, _| ()).unwrap();
    let mut records = mailbox.sender().byte_feed(64, |_, _, _| ()).unwrap();
    values.push_slice(&[0; 7], NOW).unwrap();
    records.push(b"three").unwrap();
    assert_eq!(levels(mailbox.control(), &[("queue", "feed 1")]), [64.0, 16.0, 16.0]);
    values.push(0).unwrap();
    run_waiting(&mut mailbox);
    assert_eq!(levels(mailbox.control(), FEED), [10.0, 0.0, 8.0]);

    drop(values);
    run_waiting(&mut mailbox);
    assert!(select(&mailbox.control().metrics(), "queue_depth", FEED).is_empty());
}

#[test]
fn blocked_time_grows_while_a_producer_waits_and_then_stands() {
    let mut mailbox = mailbox(&[1]);
    let (sender, control) = (mailbox.sender(), mailbox.control().clone());
    let mut feed = sender.feed::<u8, _>(1, |_, _, _| ()).unwrap();
    sender.post(note(0)).unwrap();
    feed.push(0).unwrap();
    assert_eq!([blocked(&control, MAIL), blocked(&control, FEED)], [0.0; 2]);
    std::thread::scope(|scope| {
        scope.spawn(|| sender.post(note(1)).unwrap());
        scope.spawn(|| feed.push(1).unwrap());
        while blocked(&control, MAIL).min(blocked(&control, FEED)) < 0.002 {
            std::thread::yield_now();
        }
        run_waiting(&mut mailbox);
    });
    let totals = [blocked(&control, MAIL), blocked(&control, FEED)];
    work_for(1);
    assert_eq!([blocked(&control, MAIL), blocked(&control, FEED)], totals);
}

#[test]
fn a_future_that_waits_for_room_counts_as_blocked() {
    let mailbox = mailbox(&[1]);
    let sender = mailbox.sender();
    sender.post(note(0)).unwrap();
    let _waiting = Polled::waiting(sender.post_async(note(1)));
    work_for(2);
    assert!(blocked(mailbox.control(), MAIL) >= 0.001);
}

#[test]
fn every_way_of_posting_is_sampled_at_the_stated_rate() {
    let mut mailbox = sampling(64, 4);
    let sender = mailbox.sender();
    // Far enough for posts to skip their fence, and for the table of times to wrap.
    for _ in 0..5 {
        (0..16).for_each(|id| sender.post(note(id)).unwrap());
        sender.post_batch((0..32).map(note), NOW).unwrap();
        for _ in 0..16 {
            let large = [0_u8; 100];
            sender.post(move |_, _| assert_eq!(large[0], 0)).unwrap();
        }
        work_for(2);
        run_waiting(&mut mailbox);
    }
    let metrics = mailbox.control().metrics();
    assert_eq!(samples(&metrics, "queue_run_seconds", MAIL), 80);
    assert_eq!(quick_delays(&metrics, MAIL), (0, 80));
}

/// How many of the sampled delays were at most a millisecond, and how many there were.
fn quick_delays(metrics: &Metrics, queue: &[(&str, &str)]) -> (u64, u64) {
    match &select(metrics, "queue_delay_seconds", queue)[0].value {
        corepost::metrics::Value::Histogram { count, buckets, .. } => {
            (buckets.iter().find(|bucket| bucket.0 == 0.001).unwrap().1, *count)
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_sampled_mail_s_run_time_is_its_own() {
    let mut mailbox = sampling(4, 1);
    mailbox.sender().post(|_, _| work_for(3)).unwrap();
    let start = std::time::Instant::now();
    run_waiting(&mut mailbox);
    let (most, metrics) = (start.elapsed().as_secs_f64(), mailbox.control().metrics());
    assert!((0.003..=most).contains(&value(&metrics, "queue_run_seconds", MAIL)));
}

#[test]
fn a_sampled_feed_loses_nothing_and_times_its_slices() {
    let mut mailbox = sampling(4, 8);
    let keep =
        |log: &mut Log, _: &mut _, values: &[[u32; 3]]| log.extend(values.iter().map(|it| it[2]));
    let mut feed = mailbox.sender().feed(20, keep).unwrap();
    for first in (0..80).step_by(8) {
        let values: [_; 8] = std::array::from_fn(|index| [first + index as u32; 3]);
        feed.push_slice(&values[..3], NOW).unwrap();
        values[3..].iter().for_each(|&value| feed.push(value).unwrap());
        work_for(2);
        assert_eq!(run_waiting(&mut mailbox), Vec::from_iter(first..first + 8));
    }
    let metrics = mailbox.control().metrics();
    assert_eq!(samples(&metrics, "queue_run_seconds", FEED), 10);
    assert_eq!(quick_delays(&metrics, FEED), (0, 10));
}

#[test]
fn a_rate_or_a_label_that_cannot_be_used_is_refused() {
    let refusal = options(&[1]).sample_every(1000).validate().unwrap_err();
    assert!(refusal.to_string().contains("sample_every is 1000"), "{refusal}");
    let metrics = mailbox(&[1]).control().metrics();
    for name in ["", "1st", "a b", "__name__", "le", "task", "é"] {
        let refusal = metrics.clone().with_label(name, "x").unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidArgument, "{name}");
    }
    let both =
        Metrics::from_iter(["a", "b"].map(|it| metrics.clone().with_label("shard", it).unwrap()));
    assert_eq!(value(&both, "queue_capacity", &[("shard", "b")]), 1.0);
}
