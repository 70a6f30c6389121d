//! The harness finds what it should.

use std::rc::Rc;

use corepost::model::{AtomicU32, Ordering::Relaxed};
use corepost_loom_tests::{Model, reached, spawn};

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
