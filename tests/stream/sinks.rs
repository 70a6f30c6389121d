//! Exactly-once sinks. The simulator has their kills and rescales.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::*;
use corepost::task::Executor;
use corepost::{Error, ErrorKind};

type Sent = Receiver<(u64, bool, Vec<u32>)>;

fn sink(max_bytes: usize, saved: Option<Checkpoint>) -> (HostedTask, Sent) {
    let (sent, received) = channel();
    let send = move |it: Delivery, all| sent.send((it.first, it.is_repeat, all)).unwrap();
    let mut task = Chain::input::<u32>().write_ahead_sink("out", max_bytes, send).build().unwrap();
    saved.into_iter().for_each(|saved| task.restore(saved).unwrap());
    (task.start().unwrap(), received)
}

fn push_and_save(task: &mut HostedTask, record: u32, id: u64) -> Checkpoint {
    task.push::<u32>(record, Meta::NONE).unwrap();
    task.snapshot(id).unwrap().wait(Duration::MAX).unwrap()
}

#[test]
fn a_notice_stands_for_earlier_checkpoints_and_not_for_later_ones() {
    let (mut task, sent) = sink(100, None);
    let saved = [1, 2, 3].map(|id| push_and_save(&mut task, 10 * id as u32, id));
    task.checkpoint_aborted(1).unwrap();
    task.checkpoint_complete(2).unwrap();
    assert_eq!(task.checkpoint_complete(1).unwrap_err().kind(), ErrorKind::Declined);
    drop(task);
    assert_eq!(Vec::from_iter(sent), [(0, false, vec![10]), (1, false, vec![20])]);

    let (_, sent) = sink(100, Some(saved[1].clone()));
    assert_eq!(Vec::from_iter(sent), [(0, true, vec![10]), (1, true, vec![20])]);
}

#[test]
fn only_a_good_end_with_no_final_checkpoint_commits_the_rest() {
    for (ends, saves, closes) in (0..8).map(|it| (it & 1 > 0, it & 2 > 0, it & 4 > 0)) {
        let (mut task, sent) = sink(100, None);
        push_and_save(&mut task, 1, 1);
        task.push::<u32>(2, Meta::NONE).unwrap();
        ends.then(|| task.end_input().unwrap());
        saves.then(|| task.snapshot(2).unwrap());
        closes.then(move || task.close().unwrap());
        let expected = if ends && closes && !saves { vec![1, 2] } else { vec![] };
        assert_eq!(Vec::from_iter(sent.iter().flat_map(|it| it.2)), expected);
    }
}

#[test]
fn a_job_commits_at_its_end_unless_its_store_fails() {
    for has_bad_store in [false, true] {
        let ((sent, received), mut job) =
            (channel(), JobBuilder::new(&Default::default()).unwrap());
        let send = move |_: Delivery, all: Vec<u32>| sent.send(all).unwrap();
        let numbers = Flow::new("numbers", 1, |_| Chain::iter(1..=3));
        let flow = numbers.then(|chain| chain.write_ahead_sink("out", 100, send.clone()));
        flow.add_to(&mut job).unwrap();
        if has_bad_store {
            job.on_checkpoint(|_, _| Err(Error::failed("the disk is full")));
        }
        let ended = job.submit(&Executor::unpinned(1).unwrap()).unwrap().join(Duration::MAX);
        assert_eq!(ended.is_err(), has_bad_store);
        assert_eq!(received.try_recv().ok(), (!has_bad_store).then(|| vec![1, 2, 3]));
    }
}

#[test]
fn records_that_wait_are_bounded_and_sent_ones_give_their_room_back() {
    let (mut task, _sent) = sink(8, None);
    for id in 1..5 {
        push_and_save(&mut task, 0, id);
        task.checkpoint_complete(id).unwrap();
    }
    (5..7).for_each(|id| drop(push_and_save(&mut task, 0, id)));
    let error = task.push::<u32>(0, Meta::NONE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains("over 8 bytes of records wait"), "{error}");
}

#[test]
fn records_in_a_format_that_cannot_be_read_are_refused() {
    let saved = push_and_save(&mut sink(100, None).0, 1, 1);
    let send = |_: Delivery, _: Vec<i32>| Err(Error::failed("they were sent"));
    let mut task = Chain::input::<i32>().write_ahead_sink("out", 100, send).build().unwrap();
    task.restore(saved).unwrap();
    assert_eq!(task.run().unwrap_err().kind(), ErrorKind::BadCheckpoint);
}
