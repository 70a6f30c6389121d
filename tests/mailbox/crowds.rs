//! Many futures that wait at once. What they cost is counted in wake-ups.

use corepost::ErrorKind;
use corepost::mailbox::Feed;

use crate::support::*;

const CROWD: usize = 2000;

fn fill(feed: &mut Feed<u8>) {
    while feed.try_push(0).is_ok() {}
}

#[test]
fn a_slice_wakes_only_as_many_as_it_makes_room_for() {
    for (wanted, woken) in [(1, 32), (16, 2), (64, 1)] {
        let mut mailbox = mailbox(&[1]);
        let mut feed = mailbox.sender().feed(64, |_, _, _: &[u8]| ()).unwrap();
        fill(&mut feed);
        let crowd = Vec::from_iter((0..CROWD).map(|_| Polled::waiting(feed.room(wanted))));
        // A slice is half of the feed.
        assert!(mailbox.try_yield(&mut Log::new(), 0).unwrap());
        let first = crowd.iter().take_while(|it| it.wakes.count() == 1).count();
        assert_eq!(first, woken);
        assert!(crowd[first..].iter().all(|it| it.wakes.count() == 0));
    }
}

#[test]
fn room_that_nobody_claims_reaches_every_waiter() {
    let mailbox = mailbox(&[1]);
    let mut feed = mailbox.sender().feed(2, |_, _, _: &[u8]| ()).unwrap();
    fill(&mut feed);
    let never_polled = Vec::from_iter((0..20).map(|_| Polled::waiting(feed.room(1))));
    let last = Polled::waiting(feed.room(2));
    let task = serve("reader", mailbox);
    while last.wakes.count() == 0 {
        std::thread::park();
    }
    last.output().unwrap();
    never_polled.into_iter().for_each(|it| it.output().unwrap());
    stop(&task);
}

#[test]
fn a_slice_wakes_no_waiter_of_another_feed_and_a_close_wakes_all() {
    let mut mailbox = mailbox(&[1]);
    let open = |_| mailbox.sender().feed(1, |_, _, _: &[u8]| ()).unwrap();
    let mut feeds = Vec::from_iter((0..200).map(open));
    feeds.iter_mut().for_each(fill);
    let crowd = Vec::from_iter(feeds.iter().map(|feed| Polled::waiting(feed.room(1))));
    assert!(mailbox.try_yield(&mut Log::new(), 0).unwrap());
    assert_eq!(crowd.iter().map(|it| it.wakes.count()).sum::<usize>(), 1);
    mailbox.control().close();
    crowd.into_iter().for_each(|it| assert_eq!(it.output().unwrap_err().kind(), ErrorKind::Closed));
}

#[test]
fn a_feed_that_ends_wakes_all_its_waiters() {
    let mut mailbox = mailbox(&[1]);
    let mut feed = mailbox.sender().feed(1, |_, _, _: &[u8]| ()).unwrap();
    fill(&mut feed);
    let crowd = Vec::from_iter((0..CROWD).map(|_| Polled::waiting(feed.room(1))));
    drop(feed);
    run_waiting(&mut mailbox);
    crowd.into_iter().for_each(|it| it.output().unwrap());
}

#[test]
fn each_flush_is_woken_once() {
    let mut mailbox = mailbox(&[1]);
    let flush = |_| {
        mailbox.sender().try_post(note(0)).unwrap();
        let flushed = Polled::waiting(mailbox.control().flush_async());
        run_waiting(&mut mailbox);
        flushed
    };
    for flushed in Vec::from_iter((0..CROWD).map(flush)) {
        assert_eq!(flushed.wakes.count(), 1);
        flushed.output().unwrap();
    }
}
