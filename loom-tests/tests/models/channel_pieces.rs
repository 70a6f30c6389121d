//! The rings of a channel and an inlet, and the requests by which their ends wake each other.

use std::rc::Rc;

use corepost::model::{ModelLoad, ModelRing, ModelWakeRequest, model_pipe};
use corepost_loom_tests::{Model, Secret, ahead, reached, spawn};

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

/// The other pusher may learn of the room only from this thread's copy of the count.
#[test]
fn a_push_is_admitted_only_to_room_that_it_sees() {
    Model::exhaustive().without_fences().reaching([false, true]).check(|| {
        let (load, (freed, seen)) = (Rc::new(ModelLoad::default()), Secret::pair());
        assert!(load.admit() && load.admit());
        let other = spawn(Rc::clone(&load), move |load| load.admit() && seen.get() == 1);
        ahead(|| {
            freed.set(1);
            load.set_returned(1);
        });
        let is_admitted = load.admit();
        assert_ne!(is_admitted, other.join());
        reached(is_admitted);
    });
}

#[test]
fn an_inlet_never_shows_more_returned_than_admitted() {
    Model::exhaustive().without_fences().reaching([0, 1]).check(|| {
        let load = Rc::new(ModelLoad::default());
        let watcher = spawn(Rc::clone(&load), |load| load.places());
        assert!(load.admit());
        load.set_returned(1);
        reached(watcher.join());
    });
}

/// The ring has four slots, so the slow pusher's is one that has been used since it was admitted.
#[test]
fn a_slow_pusher_sees_the_room_of_those_that_overtook_it() {
    Model::exhaustive().without_fences().reaching(['a']).check(|| {
        let (ring, mut reader) = ModelRing::new(2);
        let slow = spawn(ring.clone(), |ring| ring.post_granted('a'));
        ahead(|| {
            for name in "uvwx".chars() {
                ring.post_granted(name);
                assert_eq!(reader.take(), Some(name));
            }
        });
        slow.join();
        reached(reader.take().unwrap());
    });
}
