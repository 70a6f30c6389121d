//! A ring with no mailbox around it. A slot is watched by loom, so a use that nothing orders fails.

use corepost::model::{ModelReader, ModelRing};
use corepost_loom_tests::{Model, ahead, reached, spawn};

fn exhaustive() -> Model {
    Model::exhaustive().without_fences()
}

fn take_all(reader: &mut ModelReader) -> String {
    std::iter::from_fn(|| reader.take()).collect()
}

/// Posts each of `names`, and takes a mail after each.
fn pass(ring: &ModelRing, reader: &mut ModelReader, names: &str) -> String {
    names.chars().filter_map(|name| ring.post(name).and(reader.take())).collect()
}

/// Posts by the last claimant's short way, if that works.
fn post_plainly(ring: &ModelRing, name: char) -> Option<bool> {
    ring.mislead();
    ring.post(name)
}

#[test]
fn plain_claims_share_exactly_the_capacity() {
    let model = exhaustive().claiming_plainly();
    model.reaching(["a", "b", "ab", "ba"]).check_each([1, 2], |capacity| {
        let (ring, mut reader) = ModelRing::new(capacity);
        let other = spawn(ring.clone(), |ring| post_plainly(ring, 'a'));
        let posts = [post_plainly(&ring, 'b'), other.join()];
        assert_eq!(posts.iter().flatten().count(), capacity);
        reached(take_all(&mut reader));
    });
}

#[test]
fn a_plain_claim_falls_before_a_close_or_fails() {
    exhaustive().claiming_plainly().reaching([0, 1]).check(|| {
        let (ring, _) = ModelRing::new(1);
        let closer = spawn(ring.clone(), |ring| {
            ring.close();
            ring.drawn()
        });
        ring.mislead();
        let drawn = u64::from(ring.claim_plainly().is_some());
        assert_eq!(closer.join(), drawn);
        reached(drawn);
    });
}

/// The late producer may learn of its room only from this thread's copy of the limit.
#[test]
fn room_that_another_producer_found_is_free() {
    let model = exhaustive().claiming_plainly();
    model.reaching(["y", "ya"]).check_each([ModelRing::post, post_plainly], |post| {
        let (ring, mut reader) = ModelRing::new(2);
        let late = spawn(ring.clone(), move |ring| post(ring, 'a'));
        ahead(|| (pass(&ring, &mut reader, "uvwx"), ring.post('y')));
        late.join();
        reached(take_all(&mut reader));
    });
}

/// The slow producer has drawn its ticket while a later one was void, so it must ask whether its own
/// is. By then the next ticket of its slot may be.
#[test]
fn a_claim_that_is_lapped_keeps_its_slot() {
    exhaustive().reaching([true]).check(|| {
        let (ring, mut reader) = ModelRing::new(3);
        let hole = ring.draw();
        pass(&ring, &mut reader, "123456");
        let slow = ring.draw();
        assert!(hole('h'));
        let others = spawn((ring.clone(), reader), |(ring, reader)| {
            assert_eq!(reader.take(), Some('h'));
            pass(ring, reader, "vwxyz")
        });
        reached(slow('a'));
        let ((_, mut reader), ran) = others.finish();
        let ran = ran + &take_all(&mut reader);
        assert!(ran.len() == 6 && ran.replace('a', "") == "vwxyz", "{ran}");
        assert_eq!("1234".chars().filter_map(|name| ring.post(name)).count(), 3);
    });
}

#[test]
fn a_run_goes_on_to_mail_that_has_just_been_published() {
    exhaustive().reaching(["a", "ab"]).check(|| {
        let (ring, mut reader) = ModelRing::new(2);
        ring.post('a');
        let poster = spawn(ring, |ring| ring.post('b'));
        reached(reader.take_run());
        poster.join();
    });
}

#[test]
fn a_late_mail_that_meets_the_seal_has_one_owner() {
    exhaustive().reaching([false, true]).check(|| {
        let (ring, reader) = ModelRing::new(1);
        let post = ring.draw();
        let reader = spawn(reader, ModelReader::seal);
        post('a');
        let (is_taken_back, is_kept) = (ring.takes_back(0), reader.join());
        assert_ne!(is_taken_back, Some(is_kept));
        reached(is_kept);
    });
}

/// The outcome is whether the post went on to wake the reader, and whether that stayed awake.
fn post_against_sleep(ring: &ModelRing, reader: ModelReader) {
    let reader = spawn(reader, ModelReader::stays_awake);
    reached(format!("{} {}", ring.post('a').unwrap(), reader.join()));
}

const NO_LOST_POST: [&str; 3] = ["true false", "false true", "true true"];

#[test]
fn a_post_that_skips_its_fence_is_found_before_a_sleep() {
    exhaustive().with_barrier().reaching(NO_LOST_POST).check(|| {
        let (ring, reader) = ModelRing::new(1);
        post_against_sleep(&ring, reader);
    });
}

#[test]
fn a_plain_post_is_found_before_a_sleep() {
    exhaustive().lending().reaching(NO_LOST_POST).check(|| {
        let (ring, reader) = ModelRing::new(1);
        ring.mislead();
        post_against_sleep(&ring, reader);
    });
}
