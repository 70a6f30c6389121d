//! Capacity, sizes, batches and reservations.

use std::thread;
use std::time::Duration;

use corepost::mailbox::*;
use corepost::{Error, ErrorKind};

use crate::support::*;

#[test]
fn a_class_takes_exactly_its_capacity_lap_after_lap() {
    for capacity in [1, 2, 3, 5, 8, 1000] {
        let mut mailbox = mailbox(&[capacity]);
        let (sender, ids) = (mailbox.sender(), 0..capacity as u32);
        for _ in 0..5 {
            ids.clone().for_each(|id| sender.try_post(note(id)).unwrap());
            assert_eq!(sender.try_post(note(0)).unwrap_err().kind, ErrorKind::Full);
            assert_eq!(run_waiting(&mut mailbox), ids.clone().collect::<Log>());
        }
    }
}

#[test]
fn a_busy_producer_that_may_wait_still_takes_the_last_place() {
    let mut mailbox = mailbox(&[16]);
    let sender = mailbox.sender();
    for timeout in [Duration::MAX, Duration::MAX, Duration::from_nanos(1)] {
        let fill = || (0..16).for_each(|id| sender.post_timeout(note(id), timeout).unwrap());
        thread::scope(|scope| drop(scope.spawn(fill)));
        assert_eq!(sender.try_post(note(0)).unwrap_err().kind, ErrorKind::Full);
        assert_eq!(run_waiting(&mut mailbox), (0..16).collect::<Log>());
    }
}

#[test]
fn racing_producers_share_exactly_the_capacity() {
    let mailbox = mailbox(&[1001]);
    let sender = mailbox.sender();
    let fill = || (0..).take_while(|&id| sender.try_post(note(id)).is_ok()).count();
    let accepted: usize =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(fill)).map(|t| t.join().unwrap()))
            .iter()
            .sum();
    assert_eq!(accepted, 1001);
}

#[test]
fn a_flood_in_one_class_takes_no_room_from_another() {
    let mut mailbox = mailbox(&[1, 1]);
    sender(&mailbox, NORMAL).try_post(note(1)).unwrap();
    assert!(sender(&mailbox, NORMAL).try_post(note(2)).is_err());
    sender(&mailbox, URGENT).try_post(note(3)).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [3, 1]);
}

#[test]
fn options_out_of_range_are_named() {
    let slots = |class: ClassOptions| {
        let mut options = options(&[1]);
        options.classes[0] = class;
        options
    };
    for (options, cause) in [
        (options(&[]), "number of classes"),
        (options(&[1; 9]), "number of classes"),
        (options(&[1, 0]), "capacity of class 1"),
        (options(&[usize::MAX]), "capacity of class 0"),
        (slots(ClassOptions::new(1).slot_size(usize::MAX)), "slot size"),
        (slots(ClassOptions::new(MAX_CAPACITY).slot_size(MAX_SLOT_SIZE)), "1 GiB"),
        (options(&[1]).priority(Priority::Fair(0)), "fairness"),
    ] {
        let error = Mailbox::<Log>::new(&options).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(mailbox(&[1, 1]).sender().with_class(2).unwrap_err().to_string().contains("class 2"));
}

#[test]
fn a_refused_mail_comes_back_whole() {
    let mut mailbox = mailbox(&[1]);
    let sender = mailbox.sender();
    sender.post(note(1)).unwrap();
    let (small, large) = (vec![2], [3; 100]);
    let small = sender.post(move |log, _| log.extend(small)).unwrap_err();
    let large = sender.post(move |log, _| log.push(large[99])).unwrap_err();
    assert_eq!(
        (small.kind, large.kind),
        (ErrorKind::Full, ErrorKind::Full),
        "the owner never waits"
    );
    assert_eq!(run_waiting(&mut mailbox), [1]);
    sender.post(small.value).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [2]);
    sender.post(large.value).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [3]);
}

#[test]
fn payloads_of_every_size_arrive_intact() {
    let mut mailbox = mailbox(&[2]);
    for len in 0..200 {
        let bytes: Vec<u8> = (1..=len).collect();
        mailbox.sender().post_bytes(Note(0), &bytes, NOW).unwrap();
        assert_eq!(run_waiting(&mut mailbox), (0..=u32::from(len)).collect::<Log>());
    }
}

#[test]
fn an_over_aligned_closure_is_aligned() {
    #[repr(align(32))]
    struct Wide(u32);
    let (mut mailbox, wide) = (mailbox(&[1]), Wide(5));
    let mail = move |log: &mut Log, _: &mut Context<Log>| log.push(std::hint::black_box(&wide).0);
    mailbox.sender().post(mail).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [5]);
}

#[test]
fn a_host_can_refuse_what_does_not_fit() {
    let mut options = options(&[4]);
    options.classes[0] = ClassOptions::new(4).slot_size(100);
    options.refuse_large = true;
    let mailbox = Mailbox::<Log>::new(&options).unwrap();
    let sender = mailbox.sender();
    sender.post_bytes(Note(0), &[0; 100], NOW).unwrap();
    assert_eq!(sender.post_bytes(Note(0), &[0; 101], NOW).unwrap_err().kind, ErrorKind::TooLarge);
    assert_eq!(sender.reserve::<Note>(usize::MAX, NOW).err().unwrap().kind(), ErrorKind::TooLarge);
}

#[test]
fn a_batch_is_accepted_as_a_prefix() {
    let mut mailbox = mailbox(&[5]);
    let (sender, mut mails) = (mailbox.sender(), (0..8).map(note));
    let refused = sender.post_batch(&mut mails, NOW).unwrap_err();
    assert_eq!((refused.kind, refused.value.len(), mails.len()), (ErrorKind::Full, 0, 3));
    assert_eq!(run_waiting(&mut mailbox), [0, 1, 2, 3, 4]);
    sender.post_batch(mails, NOW).unwrap();
    assert_eq!(sender.post_bytes_batch(&Note(9), &[1, 2, 3], 3, NOW).unwrap_err().value, 2);
    assert_eq!(run_waiting(&mut mailbox), [5, 6, 7, 9, 1, 9, 2]);
    let uneven = sender.post_bytes_batch(&Note(9), &[1, 2, 3], 2, NOW).unwrap_err();
    assert_eq!(uneven.kind, ErrorKind::InvalidArgument);
    assert_eq!(sender.post_bytes_batch(&Note(9), &[1; 600], 6, NOW).unwrap_err().value, 5);
    assert_eq!(run_waiting(&mut mailbox).len(), 5 * 101);
}

#[test]
fn a_batch_whose_iterator_panics_gives_its_room_back() {
    let mut mailbox = mailbox(&[8]);
    let sender = mailbox.sender();
    let mails = (0..4)
        .inspect(|&id| {
            if id == 2 {
                boom()
            }
        })
        .map(note);
    assert!(Error::catch(|| Ok(sender.post_batch(mails, NOW)?)).is_err());
    assert_eq!(run_waiting(&mut mailbox), [0, 1]);
    sender.post_batch((0..8).map(note), NOW).unwrap();
}

#[test]
fn mail_laps_a_stalled_reservation() {
    let mut mailbox = mailbox(&[2]);
    let sender = mailbox.sender();
    let mut stalled = sender.reserve(2, NOW).unwrap();
    stalled[1] = 7;
    for id in 0..50 {
        sender.try_post(note(id)).unwrap();
        assert!(sender.try_post(note(id)).is_err());
        assert_eq!(run_waiting(&mut mailbox), [id]);
    }
    stalled.commit(Note(99)).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [99, 0, 7]);
}

#[test]
fn counters_follow_each_class() {
    let mut mailbox = mailbox(&[1, 2]);
    let counts = |mailbox: &Mailbox<Log>| -> Vec<_> {
        mailbox.control().stats().classes().iter().map(|c| (c.depth, c.run, c.refused)).collect()
    };
    (0..5).for_each(|id| drop(mailbox.sender().try_post(note(id))));
    assert_eq!(counts(&mailbox), [(0, 0, 0), (2, 0, 3)]);
    assert_eq!(mailbox.control().stats().busy, NOW);
    run_waiting(&mut mailbox);
    assert_eq!(counts(&mailbox), [(0, 0, 0), (0, 2, 3)]);
    mailbox.close().unwrap();
    let (first, second) = (mailbox.control().stats(), mailbox.control().stats());
    assert!(first.busy > NOW && first.idle > NOW);
    assert_eq!((first.busy, first.idle), (second.busy, second.idle), "time stops at close");
}
