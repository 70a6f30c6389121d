//! Seeded random operations, checked against a reference model made of plain lists.

use std::collections::BTreeSet;

use corepost::mailbox::*;
use fastrand::Rng;

use crate::support::*;

/// A mail in the model. Posts are intervals on a logical clock; only a reservation's has length.
#[derive(Clone, Copy)]
struct Queued {
    id: u32,
    floor: u16,
    began: u32,
    ended: u32,
}

struct Class {
    capacity: usize,
    queue: Vec<Queued>,
    reserved: usize,
    /// Abandoned reservations, whose room may not be back until the owner next runs dry.
    abandoned: usize,
    run: u64,
}

#[derive(Default)]
struct Model {
    classes: Vec<Class>,
    /// Due time, id and floor.
    timers: BTreeSet<(u64, u32, u16)>,
    now: u64,
}

impl Model {
    /// Checks an attempt to take one place.
    fn admit(&self, class: usize, accepted: bool) {
        let class = &self.classes[class];
        let used = class.queue.len() + class.reserved;
        assert!(if accepted {
            used < class.capacity
        } else {
            used + class.abandoned >= class.capacity
        });
    }

    fn due_timer(&self, floor: u16) -> Option<(u64, u32, u16)> {
        self.timers.iter().copied().find(|timer| timer.0 <= self.now && timer.2 >= floor)
    }

    fn waiting_class(&self, floor: u16) -> Option<usize> {
        self.classes.iter().position(|class| class.queue.iter().any(|mail| mail.floor >= floor))
    }

    fn is_idle(&self, floor: u16) -> bool {
        self.due_timer(floor).is_none() && self.waiting_class(floor).is_none()
    }

    /// Checks that `id` was allowed to run next at `floor`, and removes it.
    fn ran(&mut self, id: u32, floor: u16, strictly: bool) {
        if let Some(timer) = self.due_timer(floor).filter(|timer| timer.1 == id) {
            self.timers.remove(&timer);
            return;
        }
        let holds = |class: &Class| class.queue.iter().any(|mail| mail.id == id);
        let index =
            self.classes.iter().position(holds).expect("it is queued, or the first due timer");
        assert!(
            !strictly || Some(index) == self.waiting_class(floor),
            "a higher class was waiting"
        );
        let class = &mut self.classes[index];
        let mail = class.queue.remove(class.queue.iter().position(|mail| mail.id == id).unwrap());
        assert!(mail.floor >= floor);
        assert!(!class.queue.iter().any(|other| other.floor >= floor && other.ended < mail.began));
        class.run += 1;
    }
}

fn check(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let capacities: Vec<usize> = (0..rng.usize(1..=3)).map(|_| rng.usize(1..=9)).collect();
    let strict = rng.bool();
    let priority = if strict { Priority::Strict } else { Priority::Fair(rng.u32(1..9)) };
    let (clock, mut mailbox) = ManualClock::drive(options(&capacities).priority(priority));
    let senders: Vec<_> = (0..capacities.len())
        .map(|class| [0, 1, 2].map(|floor| sender(&mailbox, class).with_floor(floor)))
        .collect();
    let class =
        |&capacity| Class { capacity, queue: Vec::new(), reserved: 0, abandoned: 0, run: 0 };
    let mut model = Model { classes: capacities.iter().map(class).collect(), ..Model::default() };
    let (mut reservations, mut timers) = (Vec::new(), Vec::new());

    for tick in 0..600 {
        let (class, floor, id) = (rng.usize(..capacities.len()), rng.u16(..3), tick * 8);
        let (sender, mut log) = (&senders[class][usize::from(floor)], Log::new());
        let mail = Queued { id, floor, began: id, ended: id };
        match rng.u8(..20) {
            0..5 => {
                let accepted = sender.try_post(note(id)).is_ok();
                model.admit(class, accepted);
                model.classes[class].queue.extend(accepted.then_some(mail));
            }
            5 => {
                let mut ids = id..id + rng.u32(..8);
                let outcome = sender.post_batch(ids.by_ref().map(note), NOW);
                for id in id..ids.start {
                    model.admit(class, true);
                    model.classes[class].queue.push(Queued { id, floor, began: id, ended: id });
                }
                outcome.unwrap_or_else(|_| model.admit(class, false));
            }
            6 | 7 => {
                let reservation = sender.reserve(0, NOW).ok();
                model.admit(class, reservation.is_some());
                model.classes[class].reserved += usize::from(reservation.is_some());
                reservations.extend(reservation.map(|reservation| (reservation, class, mail)));
            }
            8 | 9 if !reservations.is_empty() => {
                let (reservation, class, mail) =
                    reservations.swap_remove(rng.usize(..reservations.len()));
                model.classes[class].reserved -= 1;
                if rng.u8(..4) == 0 {
                    model.classes[class].abandoned += 1;
                } else {
                    reservation.commit(Note(mail.id)).unwrap();
                    model.classes[class].queue.push(Queued { ended: id, ..mail });
                }
            }
            10 => {
                let timer = (model.now + rng.u64(..4), id, floor);
                timers.push((
                    mailbox.schedule(Timer::at(seconds(timer.0)).floor(floor), note(id)).unwrap(),
                    timer,
                ));
                model.timers.insert(timer);
            }
            11 if !timers.is_empty() => {
                let (handle, timer) = timers.swap_remove(rng.usize(..timers.len()));
                assert_eq!(mailbox.cancel_timer(handle), model.timers.remove(&timer));
            }
            12 => {
                model.now += 1;
                clock.set(model.now);
            }
            13..16 => {
                assert_eq!(mailbox.try_yield(&mut log, floor).unwrap(), !model.is_idle(floor));
                log.iter().for_each(|&id| model.ran(id, floor, true));
            }
            _ => {
                let budget = rng.usize(1..6);
                let step = mailbox.step(&mut log, Budget::count(budget as u64)).unwrap();
                log.iter().for_each(|&id| model.ran(id, 0, strict));
                assert!(log.len() == budget || log.len() < budget && model.is_idle(0));
                if let Step::Idle { next_timer } = step {
                    assert!(model.is_idle(0));
                    assert_eq!(
                        next_timer,
                        model.timers.first().map(|timer| seconds(timer.0 - model.now))
                    );
                    model.classes.iter_mut().for_each(|class| class.abandoned = 0);
                }
            }
        }
        for (stats, class) in mailbox.control().stats().classes().iter().zip(&model.classes) {
            let depth = class.queue.len() + class.reserved;
            assert!((depth..=depth + class.abandoned).contains(&(stats.depth as usize)));
            assert_eq!(stats.run, class.run);
        }
    }

    let mut log = Log::new();
    mailbox.shutdown(&mut log).unwrap();
    model.timers.clear();
    log.iter().for_each(|&id| model.ran(id, 0, true));
    assert!(model.is_idle(0));
    assert!(reservations.into_iter().all(|(reservation, ..)| reservation.commit(Note(0)).is_err()));
}

#[test]
fn the_mailbox_agrees_with_the_model() {
    for seed in 0..300 {
        assert!(std::panic::catch_unwind(|| check(seed)).is_ok(), "seed {seed}");
    }
}
