use corepost::stream::checkpoint::{Checkpoint, SavedTimer, Snapshot};
use corepost::stream::key_groups::KeyGroups;

use crate::{cause, checkpoint, snapshot};

/// What a keyed operator saves when the same 300 keys are spread over `parallelism` subtasks.
fn keyed(parallelism: usize) -> Checkpoint {
    let groups = KeyGroups::new(128, parallelism).unwrap();
    let mut subtasks = vec![Snapshot::default(); parallelism];
    let mut keys: Vec<i32> = (0..300).collect();
    keys.sort_by_key(|&key| groups.group_of(key));
    for key in keys {
        let saved = &mut subtasks[groups.subtask_of(key)];
        saved.key_groups.entry(groups.group_of(key)).or_default().extend(key.to_le_bytes());
        let timer = SavedTimer { time: 1, key_hash: key, key: &key.to_le_bytes() };
        saved.event_timers.push(timer).unwrap();
        saved.processing_timers.push(SavedTimer { time: 2, ..timer }).unwrap();
    }
    checkpoint([("count", subtasks)])
}

#[test]
fn key_groups_and_timers_reach_their_new_owners() {
    for from in [1, 2, 3, 7, 128] {
        for to in [1, 2, 3, 5, 128] {
            assert_eq!(keyed(from).fit(128, [("count", to)]).unwrap(), keyed(to));
        }
    }
}

#[test]
fn what_has_no_owner_returns_only_at_the_same_parallelism() {
    for (saved, what) in [
        (snapshot(|saved| saved.state = vec![1]), "plain state"),
        (snapshot(|saved| saved.position = Some(0)), "an inlet position"),
        (snapshot(|saved| saved.key_groups.extend([(0, vec![1])])), "key group 0"),
    ] {
        let stored = checkpoint([("read", vec![Snapshot::default(), saved])]);
        assert_eq!(stored.clone().fit(128, [("read", 2)]).unwrap(), stored);
        let cause = cause(stored.fit(128, [("read", 3)]));
        let expected = "mismatched: operator \"read\" cannot go from parallelism 2 to 3";
        assert!(cause.starts_with(&format!("{expected}: subtask 1 saved {what}")), "{cause}");
    }
}

#[test]
fn stateless_operators_may_come_and_go() {
    let mut stored = keyed(2);
    stored.insert("old", vec![Snapshot::default()]).unwrap();
    assert_eq!(stored.fit(128, [("new", 4), ("count", 2)]).unwrap(), keyed(2));
}

#[test]
fn another_jobs_checkpoint_is_refused() {
    let other_max = keyed(2).fit(256, [("count", 2)]);
    assert_eq!(cause(other_max), "mismatched: its max parallelism is 128, and the job's is 256");

    let mut stored = keyed(2);
    stored.insert("map", vec![Snapshot::default()]).unwrap();
    let stateless = checkpoint([("count", vec![Snapshot::default()])]);
    for stored in [stored, stateless] {
        let renamed = stored.fit(128, [("map", 1), ("sum", 2)]);
        assert_eq!(cause(renamed), "mismatched: the job has no operator \"count\"");
    }
}

#[test]
fn a_split_checkpoint_merges_back_whole() {
    let mut whole = keyed(3);
    let source = snapshot(|saved| (saved.state, saved.position) = (vec![1], Some(2)));
    whole.insert("read", vec![source.clone()]).unwrap();

    let (parts, mut rest) = whole.clone().try_split().unwrap();
    assert_eq!(rest, checkpoint([("read", vec![source])]));
    let groups = KeyGroups::new(128, 3).unwrap();
    for (group, part) in parts {
        let saved = &part.snapshots("count").unwrap()[groups.owner(group)];
        assert_eq!(Vec::from_iter(saved.key_groups.keys()), [&group]);
        assert!(saved.event_timers.iter().all(|timer| groups.group_of(timer.key_hash) == group));
        rest.merge(part).unwrap();
    }
    assert_eq!(rest, whole);
}

#[test]
fn a_merge_never_overwrites() {
    let one = |fill: fn(&mut Snapshot)| checkpoint([("count", vec![snapshot(fill)])]);
    for (mut stored, other, expected) in [
        (keyed(1), keyed(1), "overlap"),
        (one(|saved| saved.state = vec![1]), one(|saved| saved.state = vec![2]), "overlap"),
        (one(|saved| saved.position = Some(1)), one(|saved| saved.position = Some(2)), "overlap"),
        (keyed(1), keyed(2), "differ in parallelism"),
        (keyed(1), Checkpoint::new(43, 128).unwrap(), "checkpoint 43"),
        (keyed(1), Checkpoint::new(42, 256).unwrap(), "max parallelism 256"),
    ] {
        let before = stored.clone();
        let cause = cause(stored.merge(other));
        assert!(cause.starts_with("mismatched") && cause.contains(expected), "{cause}");
        assert_eq!(stored, before);
    }
}
