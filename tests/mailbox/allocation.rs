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

/// Neither on the caller's thread nor on the owner's.
#[test]
fn a_small_call_is_never_allocated() {
    let mut mailbox = mailbox(&[1]);
    let sender = mailbox.sender();
    let caller = std::thread::spawn(move || {
        let counted = measure(|| {
            for lap in 0..100 {
                let capture = [lap; 10];
                let reply = sender.call(move |_, _| [capture[9]; 24], FOREVER).unwrap();
                assert_eq!(reply, [lap; 24]);
            }
        });
        sender.control().quiesce();
        counted
    });
    let counted = measure(|| assert_eq!(mailbox.run(&mut Log::new()).unwrap(), Exit::Drained));
    assert_eq!((counted.count_total, caller.join().unwrap().count_total), (0, 0));
}

#[test]
fn replies_that_are_many_large_or_aligned_come_from_the_heap_and_go_back() {
    #[repr(align(256))]
    struct Aligned(u32);

    let mut mailbox = mailbox(&[128]);
    let sender = mailbox.sender();
    let counted = measure(|| {
        let ask = |id: u32| sender.ask(move |_, _| id, NOW).unwrap();
        let mut large = sender.ask(|_, _| [7_u8; 999], NOW).unwrap();
        let mut aligned = sender.ask(|_, _| Aligned(8), NOW).unwrap();
        let many: Vec<_> = (0..100).map(ask).collect();
        run_waiting(&mut mailbox);
        assert!(many.into_iter().map(|mut reply| reply.wait(NOW).unwrap()).eq(0..100));
        assert_eq!((large.wait(NOW).unwrap(), aligned.wait(NOW).unwrap().0), ([7; 999], 8));
    });
    assert_eq!(counted.count_current, 0);
}

#[test]
fn large_mail_for_a_full_class_is_refused_uncopied() {
    let (mailbox, bytes) = (mailbox(&[1]), [0; 999]);
    let sender = mailbox.sender();
    sender.post(note(0)).unwrap();
    let counted = measure(|| {
        let refused = sender.post_bytes(Note(1), &bytes, NOW).unwrap_err();
        assert_eq!(refused.kind, corepost::ErrorKind::Full);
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
