//! Call and flush end with an answer, never a hang.

use std::thread;
use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::*;

use crate::support::*;

fn unowned() -> (Unowned<Log>, Sender<Log>) {
    let mailbox = Unowned::new(&options(&[2, 2, 2])).unwrap();
    let sender = mailbox.sender();
    (mailbox, sender)
}

#[test]
fn a_call_returns_the_reply_and_a_flush_covers_every_class() {
    let (mailbox, sender) = unowned();
    let (background, drops) = (sender.with_class(BACKGROUND).unwrap(), Drops::default());
    let owner = thread::spawn(|| mailbox.adopt().run(&mut vec![7]));
    assert_eq!(sender.call(|log, _| log[0], FOREVER).unwrap(), 7);
    let stalled = background.reserve::<Note>(0, FOREVER).unwrap();
    for posted in 1..200 {
        let token = drops.token();
        background.post(move |_, _| drop(token)).unwrap();
        sender.flush(FOREVER).unwrap();
        assert_eq!(drops.count(), posted);
    }
    drop(stalled);
    sender.control().close();
    assert_eq!(owner.join().unwrap().unwrap(), Exit::Closed);
    assert_eq!(sender.flush(FOREVER).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(sender.call(|_, _| (), FOREVER).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn the_owner_is_refused_until_it_disowns() {
    let mailbox = mailbox(&[2]);
    let sender = mailbox.sender();
    assert_eq!(sender.call(|_, _| (), FOREVER).unwrap_err().kind(), ErrorKind::WrongThread);
    assert_eq!(sender.flush(FOREVER).unwrap_err().kind(), ErrorKind::WrongThread);
    assert_eq!(sender.control().stats().classes()[0].depth, 0);
    let _mailbox = mailbox.disown();
    assert_eq!(sender.flush(NOW).unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn a_reply_can_be_awaited_again_after_a_timeout() {
    let (mailbox, sender) = unowned();
    let mut reply = sender.ask(|_, _| 5, NOW).unwrap();
    assert_eq!(reply.wait(Duration::from_micros(1)).unwrap_err().kind(), ErrorKind::TimedOut);
    let mut mailbox = mailbox.adopt();
    assert_eq!(reply.wait(FOREVER).unwrap_err().kind(), ErrorKind::WrongThread);
    run_waiting(&mut mailbox);
    assert_eq!(reply.wait(FOREVER).unwrap(), 5);
}

#[test]
fn a_caller_hears_of_a_panic_and_of_a_close() {
    let (mailbox, sender) = unowned();
    let mut replies = [(); 2].map(|()| sender.ask(|_, _| boom(), NOW).unwrap());
    let owner = thread::spawn(|| mailbox.adopt().run(&mut Log::new()));
    let kinds = replies.each_mut().map(|reply| reply.wait(FOREVER).unwrap_err().kind());
    assert_eq!(kinds, [ErrorKind::Panicked, ErrorKind::Closed]);
    assert_eq!(owner.join().unwrap().unwrap_err().kind(), ErrorKind::Panicked);
}

#[test]
fn a_flush_fails_if_the_mail_is_released_instead() {
    let (mailbox, sender) = unowned();
    sender.post(note(1)).unwrap();
    let flusher = thread::spawn(move || sender.flush(FOREVER));
    drop(mailbox);
    assert_eq!(flusher.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_flush_is_answered_though_a_timer_that_yields_takes_its_wake_up() {
    let mut mailbox = mailbox(&[1]);
    let (tell, told) = std::sync::mpsc::channel();
    let timer = move |log: &mut Log, cx: &mut Context<Log>| {
        let (control, tell) = (cx.control().clone(), tell.clone());
        thread::spawn(move || {
            tell.send(control.flush(FOREVER)).unwrap();
            control.finish();
        });
        while !cx.has_mail() {
            thread::yield_now();
        }
        cx.try_yield(log, 0).map(drop)
    };
    mailbox.schedule(Timer::after(NOW), timer).unwrap();
    mailbox.run(&mut Log::new()).unwrap();
    told.recv().unwrap().unwrap();
}
