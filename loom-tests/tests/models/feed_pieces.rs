//! A feed's ring as it rests, pauses or ends. With no fence, only the word `end` orders its bytes.

use corepost::model::ModelFeed;
use corepost_loom_tests::{Model, reached, spawn};

fn exhaustive() -> Model {
    Model::exhaustive().without_fences()
}

#[test]
fn an_end_comes_with_the_values_before_it() {
    exhaustive().reaching(["true true", "false false"]).check(|| {
        let (feed, mut reader) = ModelFeed::new();
        let writer = spawn(feed, |feed| feed.push() && feed.close());
        reader.seal();
        reached(format!("{} {}", reader.take(), writer.join()));
    });
}

#[test]
fn a_pause_comes_with_the_values_before_it() {
    exhaustive().reaching([false, true]).check(|| {
        let (feed, mut reader) = ModelFeed::new();
        let writer = spawn(feed, ModelFeed::push);
        reader.pause();
        let has_value = reader.take();
        assert!(writer.join() || !has_value);
        reached(has_value);
    });
}

#[test]
fn a_push_that_was_taken_back_is_not_read_after_the_resume() {
    exhaustive().reaching([false, true]).check(|| {
        let (feed, mut reader) = ModelFeed::new();
        reader.pause();
        let writer = spawn(feed, |feed| feed.push() || feed.push());
        reader.resume();
        let has_value = reader.take();
        assert!(writer.join() || !has_value);
        reached(has_value);
    });
}

#[test]
fn a_push_is_seen_by_a_reader_that_rests_or_is_announced() {
    let outcomes = ["true false", "false true", "true true"];
    Model::exhaustive().reaching(outcomes).check_each([false, true], |has_paused| {
        let (feed, mut reader) = ModelFeed::new();
        if has_paused {
            reader.pause();
            reader.resume();
        }
        let writer = spawn(feed, |feed| feed.push() && feed.must_announce());
        reader.rest();
        reached(format!("{} {}", reader.take(), writer.join()));
    });
}
