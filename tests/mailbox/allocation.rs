//! Posting and running small mail allocates nothing.

use allocation_counter::measure;
use corepost::mailbox::*;

use crate::support::*;

#[test]
fn small_mail_is_never_allocated() {
    let mut mailbox = mailbox(&[8, 8]);
    let (sender, mut log) = (mailbox.sender(), Log::with_capacity(64));
    let signal = mailbox.signal(0, note(0));
    let counted = measure(|| {
        let stalled = sender.reserve::<Note>(0, NOW).unwrap();
        for lap in 0..100 {
            let capture = [lap; 12];
            sender.post(move |log, _| log.push(capture[11])).unwrap();
            sender.post_bytes(Note(1), &[2; 32], NOW).unwrap();
            sender.post_batch((0..4).map(note), NOW).unwrap();
            sender.post(|log, cx| cx.try_yield(log, 1).map(drop)).unwrap();
            assert!(sender.try_post(note(0)).is_err());
            signal.raise();
            log.clear();
            assert_ne!(mailbox.step(&mut log, Budget::UNLIMITED).unwrap(), Step::More);
            assert_eq!(log.len(), 1 + 1 + 33 + 4);
        }
        stalled.commit(Note(0)).unwrap();
    });
    assert_eq!(counted.count_total, 0);
}

#[test]
fn large_mail_is_allocated_and_freed() {
    let mut mailbox = mailbox(&[1]);
    let (sender, mut log, capture) = (mailbox.sender(), Log::with_capacity(1), [7; 13]);
    let counted = measure(|| {
        sender.post(move |log, _| log.push(capture[12])).unwrap();
        mailbox.drain(&mut log).unwrap();
    });
    assert_eq!((log, counted.count_total, counted.count_current), (vec![7], 1, 0));
}
