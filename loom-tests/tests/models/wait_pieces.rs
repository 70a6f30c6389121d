//! The line for room, and the wakers of futures, with no mailbox around them.

use std::rc::Rc;
use std::time::Duration;

use corepost::model::Ordering::Relaxed;
use corepost::model::{AtomicBool, ModelBroadcast, ModelRoom, ModelSeats};
use corepost_loom_tests::{Alarm, Model, Secret, Thread, reached, spawn};

/// Something to wait for, and where to do so.
#[derive(Default)]
struct News<T> {
    has_come: AtomicBool,
    place: T,
}

impl<T: Default + 'static> News<T> {
    fn new() -> Rc<Self> {
        Rc::default()
    }

    fn has_come(&self) -> bool {
        self.has_come.load(Relaxed)
    }

    /// Another thread brings it about, and then calls `tell`.
    fn bring<R: 'static>(self: &Rc<Self>, tell: fn(&T) -> R) -> Thread<Rc<Self>, R> {
        spawn(Rc::clone(self), move |news| {
            news.has_come.store(true, Relaxed);
            tell(&news.place)
        })
    }
}

/// Polls `future` while `teller` runs. If it is pending, it must have been woken by the end.
fn poll_against<T>(teller: Thread<T, ()>, future: impl Future) {
    let mut future = Box::pin(future);
    let alarm = Alarm::set_by(&mut future);
    teller.join();
    reached(alarm.map_or("ready", |it| if it.has_rung() { "woken" } else { "stranded" }));
}

#[test]
fn a_future_that_joins_the_line_hears_of_room_and_of_a_close() {
    let tellers = [ModelRoom::offer, ModelRoom::wake_all];
    Model::exhaustive().reaching(["ready", "woken"]).check_each(tellers, |tell| {
        let news = News::new();
        poll_against(news.bring(tell), news.place.until(|| news.has_come()));
    });
}

#[test]
fn the_first_future_to_wait_for_a_broadcast_hears_it() {
    Model::exhaustive().reaching(["ready", "woken"]).check(|| {
        let news = News::new();
        poll_against(news.bring(ModelBroadcast::notify_all), news.place.until(|| news.has_come()));
    });
}

#[test]
fn a_future_that_is_dropped_in_line_leaves_its_room_to_the_next() {
    Model::exhaustive().reaching([true]).check(|| {
        let news = News::<ModelRoom>::new();
        let [mut first, mut second] = [(); 2].map(|()| Box::pin(news.place.until(|| false)));
        let [_, alarm] = [&mut first, &mut second].map(|it| Alarm::set_by(it).unwrap());
        let owner = news.bring(ModelRoom::offer);
        drop(first);
        owner.join();
        reached(alarm.has_rung());
    });
}

#[test]
fn a_waiter_that_gives_up_takes_the_room_that_it_was_called_for() {
    let outcomes = ["true true", "false true", "false false"];
    Model::exhaustive().without_fences().reaching(outcomes).check(|| {
        let news = News::new();
        let owner = news.bring(ModelRoom::call_one);
        let has_room = news.place.wait(Duration::ZERO, || news.has_come());
        reached(format!("{} {has_room}", owner.join()));
    });
}

/// The first wait has left its node in line, and the second takes that.
#[test]
fn a_node_is_linked_again_only_after_the_owner_has_done_with_it() {
    Model::exhaustive().without_fences().reaching([false, true]).check(|| {
        let news = News::<ModelRoom>::new();
        news.place.wait(Duration::ZERO, || false);
        let owner = news.bring(ModelRoom::call_one);
        news.place.wait(Duration::ZERO, || false);
        reached(owner.join());
    });
}

#[test]
fn a_seats_next_user_sees_all_that_the_last_did() {
    Model::exhaustive().without_fences().reaching([0, 1]).check(|| {
        let seats = Rc::new(ModelSeats::<Secret>::default());
        let other = spawn(Rc::clone(&seats), |seats| seats.sit(|secret| secret.set(1)));
        reached(seats.sit(Secret::get));
        other.join();
    });
}
