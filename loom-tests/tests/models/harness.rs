//! The harness finds what it should.

use std::rc::Rc;

use corepost::model::{AtomicU32, Ordering::Relaxed};
use corepost_loom_tests::{Model, race, reached, spawn};

/// With loom's own atomics, the reader here never sees the store.
#[test]
fn a_writer_that_loads_first_hides_no_schedule() {
    Model::exhaustive().reaching([0, 1]).check(|| {
        let word = Rc::new(AtomicU32::new(0));
        let writer = spawn(Rc::clone(&word), |word| word.store(word.load(Relaxed) + 1, Relaxed));
        reached(word.load(Relaxed));
        writer.join();
    });
}

/// The reader sees each value, wherever in the race that is written.
#[test]
fn the_stretches_cover_the_whole_race() {
    Model::bounded(2).in_stretches(4).reaching(0..=20).check(|| {
        let word = Rc::new(AtomicU32::new(0));
        race(|| {
            let count = |word: &mut Rc<AtomicU32>| (1..=20).for_each(|n| _ = word.swap(n, Relaxed));
            let writer = spawn(Rc::clone(&word), count);
            reached(word.fetch_add(0, Relaxed));
            writer.join();
        });
    });
}

#[test]
#[should_panic = "the outcomes reached are not those expected"]
fn an_outcome_that_is_not_reached_fails_the_model() {
    Model::exhaustive().reaching(["this", "that"]).check(|| reached("this"));
}

#[test]
#[should_panic = "the library caught a panic"]
fn a_panic_that_the_library_catches_fails_the_model() {
    Model::exhaustive().reaching(["caught"]).check(|| {
        let _ = corepost::Error::catch::<()>(|| panic!("as this test expects"));
        reached("caught");
    });
}
