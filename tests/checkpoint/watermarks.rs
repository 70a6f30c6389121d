//! The watermark section: in the bytes, at a change of parallelism, and in parts.

use corepost::stream::checkpoint::{Checkpoint, SavedTimer, Snapshot};
use corepost::stream::key_groups::KeyGroups;

use crate::{checkpoint, snapshot};

fn at(watermark: i64) -> Snapshot {
    snapshot(|saved| saved.watermark = Some(watermark))
}

fn watermarks(checkpoint: &Checkpoint, operator: &str) -> Vec<Option<i64>> {
    checkpoint.snapshots(operator).unwrap().iter().map(|saved| saved.watermark).collect()
}

#[test]
fn a_watermark_is_section_6() {
    let stored = checkpoint([("a", vec![at(-2)])]);
    let bytes = stored.to_bytes();
    let section = [&6_u32.to_le_bytes()[..], &8_u64.to_le_bytes(), &(-2_i64).to_le_bytes()];
    assert!(bytes[..bytes.len() - 4].ends_with(&section.concat()));
    assert_eq!(Checkpoint::from_bytes(&bytes).unwrap(), stored);
}

#[test]
fn at_another_parallelism_every_subtask_gets_the_lowest() {
    let stored = checkpoint([("a", vec![at(20), at(10)]), ("gone", vec![at(5)])]);
    let fitted =
        |parallelism| watermarks(&stored.clone().fit(128, [("a", parallelism)]).unwrap(), "a");
    assert_eq!(fitted(2), [Some(20), Some(10)]);
    assert_eq!(fitted(3), [Some(10); 3]);

    let one_has_none = checkpoint([("a", vec![at(20), Snapshot::default()])]);
    assert_eq!(watermarks(&one_has_none.fit(128, [("a", 1)]).unwrap(), "a"), [None]);
}

#[test]
fn watermarks_survive_a_split_and_make_no_part() {
    let mut keyed = at(20);
    keyed.key_groups.extend([(3, vec![1]), (4, vec![2])]);
    let whole = checkpoint([("a", vec![keyed, at(10)]), ("b", vec![at(5)])]);
    let (parts, mut rest) = whole.clone().try_split().unwrap();
    assert_eq!((Vec::from_iter(parts.keys()), rest.operators().len()), (vec![&3, &4], 0));
    assert_eq!(watermarks(&parts[&4], "a"), [Some(20), None]);
    parts.into_values().rev().for_each(|part| rest.merge(part).unwrap());
    assert_eq!(rest, whole);

    let unkeyed = checkpoint([("a", vec![at(5)]), ("b", vec![snapshot(|it| it.state = vec![1])])]);
    assert_eq!(unkeyed.clone().try_split().unwrap().1, unkeyed);
}

#[test]
fn a_timer_that_another_subtask_set_goes_to_the_owner_of_its_key() {
    let timer = SavedTimer { time: 1, key_hash: 97, key: b"a" };
    let setter = snapshot(|saved| saved.event_timers.push(timer).unwrap());
    let fitted = checkpoint([("a", vec![setter; 2])]).fit(128, [("a", 3)]).unwrap();
    let owner = KeyGroups::new(128, 3).unwrap().subtask_of(97);
    for (subtask, saved) in fitted.snapshots("a").unwrap().iter().enumerate() {
        assert_eq!(saved.event_timers.len(), if subtask == owner { 2 } else { 0 });
    }
}
