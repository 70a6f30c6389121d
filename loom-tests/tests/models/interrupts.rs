//! A close against a wait that the mailbox's own work makes on another mailbox.

use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Sender, Unowned};
use corepost_loom_tests::{Model, reached, spawn};

use crate::{open, options, owner, take, verdict};

#[test]
fn a_close_ends_a_wait_on_another_mailbox() {
    type Wait = fn(&Sender<()>) -> corepost::Result<()>;
    let waits: [Wait; 3] = [
        |other| other.call(|_, _| (), Duration::MAX),
        |other| other.flush(Duration::MAX),
        |other| (0..2).try_for_each(|_| Ok(other.post(|_, _| ())?)),
    ];
    Model::exhaustive().reaching([ErrorKind::Cancelled]).check_each(waits, |wait| {
        let ((mut own, _), other) = (open([1]), Unowned::<()>::new(&options([1])).unwrap());
        let (sender, closer) = (other.sender(), spawn(own.control().clone(), |own| own.close()));
        reached(own.enter(|_| wait(&sender)).unwrap_err().kind());
        closer.join();
    });
}

/// The reply's event is freed as soon as the wait ends, which the closer may be about to wake.
#[test]
fn a_close_races_with_the_reply() {
    Model::bounded(3).reaching(["accepted", "cancelled"]).check(|| {
        let ((mut own, _), (other, _)) = (open([1]), open([1]));
        let mut reply = other.sender().ask(|_, _| (), Duration::ZERO).unwrap();
        let other = owner(other, |other| assert!(take(other)));
        let closer = spawn(own.control().clone(), |own| own.close());
        let outcome = own.enter(move |_| reply.wait(Duration::MAX));
        closer.join();
        other();
        reached(verdict(outcome.map_err(|error| error.kind())));
    });
}
