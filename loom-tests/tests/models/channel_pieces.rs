//! A channel's ring, and the requests by which its ends wake each other, with no task around them.

use std::rc::Rc;

use corepost::model::{ModelWakeRequest, model_pipe};
use corepost_loom_tests::{Model, Secret, reached, spawn};

#[test]
fn a_channel_hands_each_buffer_over_and_back() {
    Model::exhaustive().without_fences().reaching(["", "a", "ab"]).check(|| {
        let (send, mut receive) = model_pipe();
        let writer = spawn(send, |send| "ab".chars().filter(|&name| send(name)).count());
        let early = String::from_iter([receive(), receive()].into_iter().flatten());
        let sent = writer.join();
        assert_eq!(String::from_iter(early.chars().chain(receive())), "ab"[..sent]);
        reached(early);
    });
}

#[test]
fn an_end_that_must_wait_is_woken_by_a_buffer_or_by_room() {
    let outcomes = ["false true", "true false", "true true"];
    Model::exhaustive().reaching(outcomes).check_each([false, true], |is_full| {
        let ((mut send, mut receive), request) =
            (model_pipe(), Rc::new(ModelWakeRequest::default()));
        is_full.then(|| send('a'));
        let mut ends: [Box<dyn FnMut() -> bool>; 2] =
            [Box::new(move || send('b')), Box::new(move || receive().is_some())];
        ends.rotate_left(is_full.into());
        let [mut goes_on, mut waits] = ends;
        let other = spawn(Rc::clone(&request), move |request| goes_on() && request.take());
        let has_gone_on = waits() || {
            request.ask();
            waits()
        };
        reached(format!("{has_gone_on} {}", other.join()));
    });
}

#[test]
fn whoever_takes_a_request_can_find_who_made_it() {
    Model::exhaustive().without_fences().reaching([false, true]).check(|| {
        let (request, (name, read)) = (Rc::new(ModelWakeRequest::default()), Secret::pair());
        let asker = spawn(Rc::clone(&request), move |request| {
            name.set(1);
            request.ask();
        });
        reached(request.take() && read.get() == 1);
        asker.join();
    });
}
