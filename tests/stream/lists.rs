//! An operator's lists, which are split among its subtasks or given whole to each.

use corepost::stream::checkpoint::{Checkpoint, Sharing, Snapshot, SnapshotWriter};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::codecs::Price;
use crate::scripted::stored;
use crate::support::*;

type Save = dyn FnMut(&mut SnapshotWriter) -> Result<()> + Send;

/// Saves as its function says.
struct Saver(Box<Save>);

impl Operator for Saver {
    type In = ();
    type Out = ();

    fn process(&mut self, (): (), _: &mut Output<()>) -> Result<()> {
        Ok(())
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<()>) -> Result<()> {
        self.0(&mut writer).map(|()| writer.finish())
    }
}

pub fn snapshot_of(
    save: impl FnMut(&mut SnapshotWriter) -> Result<()> + Send + 'static,
) -> Result<Snapshot> {
    let chain = Chain::input::<()>().operator("saver", Saver(Box::new(save)));
    Ok(stored(chain.build()?.start()?.snapshot(1)?).remove("saver").unwrap().remove(0))
}

fn saving(sharing: Sharing, items: &'static [u8]) -> Snapshot {
    snapshot_of(move |writer| writer.list("offsets", sharing, items)).unwrap()
}

/// What each subtask gets at a restore.
fn shares(saved: &[Snapshot], parallelism: usize) -> Result<Vec<Vec<u8>>> {
    let mut checkpoint = Checkpoint::new(1, 128)?;
    checkpoint.insert("saver", saved.to_vec())?;
    let fitted = checkpoint.fit(128, [("saver", parallelism)])?;
    assert_eq!(fitted.clone().fit(128, [("saver", parallelism)])?, fitted);
    fitted.snapshots("saver").unwrap().iter().map(|share| share.list("offsets")).collect()
}

#[test]
fn a_split_list_stays_put_or_is_dealt_out_evenly() {
    let saved = [&[1, 2, 3, 4][..], &[], &[5]].map(|items| saving(Sharing::Split, items));
    assert_eq!(shares(&saved, 3).unwrap(), [&[1, 2, 3, 4][..], &[], &[5]]);
    assert_eq!(shares(&saved, 1).unwrap(), [[1, 2, 3, 4, 5]]);
    assert_eq!(shares(&saved, 2).unwrap(), [&[1, 3, 5][..], &[2, 4]]);
    assert_eq!(shares(&saved, 6).unwrap(), [&[1][..], &[2], &[3], &[4], &[5], &[]]);
}

#[test]
fn a_union_is_given_whole_to_every_subtask() {
    let saved = [&[1, 2][..], &[], &[3]].map(|items| saving(Sharing::Union, items));
    for parallelism in 1..5 {
        assert_eq!(shares(&saved, parallelism).unwrap(), vec![[1, 2, 3]; parallelism]);
    }
}

#[test]
fn a_list_is_appended_to_and_migrated_and_keeps_apart_from_others() {
    let saved = snapshot_of(|writer| {
        writer.list("prices", Sharing::Split, &[Price::<1>(1)])?;
        writer.list("other", Sharing::Union, &[true])?;
        writer.list("prices", Sharing::Split, &[Price::<1>(2)])
    });
    let saved = saved.unwrap();
    assert_eq!(saved.list::<Price<2>>("prices").unwrap(), [Price(100), Price(200)]);
    assert_eq!(saved.list::<bool>("other").unwrap(), [true]);
    assert_eq!(saved.list::<bool>("absent").unwrap(), []);
    let mentions = r#""price/1", which "u32" cannot read, in the state "prices""#;
    assert_error(saved.list::<u32>("prices"), ErrorKind::BadCheckpoint, mentions);
}

#[test]
fn a_list_has_one_format_and_one_sharing() {
    let mixed = snapshot_of(|writer| {
        writer.list("offsets", Sharing::Split, &[1_u8])?;
        writer.list("offsets", Sharing::Union, &[2_u8])
    });
    assert_error(mixed, ErrorKind::InvalidArgument, "\"offsets\" has another format or sharing");

    let wider = snapshot_of(|writer| writer.list("offsets", Sharing::Split, &[1_u16])).unwrap();
    let mixed = shares(&[saving(Sharing::Split, &[1]), wider], 1);
    assert_error(mixed, ErrorKind::BadCheckpoint, "\"offsets\" in different ways");
}

fn of_saver(saved: Vec<Snapshot>) -> Checkpoint {
    let mut checkpoint = Checkpoint::new(1, 128).unwrap();
    checkpoint.insert("saver", saved).unwrap();
    checkpoint
}

#[test]
fn items_split_off_one_by_one_and_merge_back_whole() {
    let whole = of_saver([&[1, 2][..], &[], &[3]].map(|it| saving(Sharing::Union, it)).to_vec());
    let (mut rest, mut parts) = (whole.clone(), Vec::new());
    rest.split_off_items(|operator, list, part| {
        assert_eq!(operator, "saver");
        assert_eq!(list, (!parts.is_empty()).then_some(("offsets", Sharing::Union)));
        Checkpoint::from_bytes(&part.to_bytes()).map(|part| parts.push(part))
    })
    .unwrap();
    assert_eq!(rest, of_saver(vec![Snapshot::default(); 3]));

    let items = |part: &Checkpoint| shares(part.snapshots("saver").unwrap(), 1).unwrap().remove(0);
    assert_eq!(Vec::from_iter(parts.iter().map(items)), [&[][..], &[1], &[2], &[3]]);
    parts.into_iter().try_for_each(|part| rest.merge(part)).unwrap();
    assert_eq!(rest, whole);
}

#[test]
fn a_merge_refuses_items_of_another_format_or_sharing() {
    let before = of_saver(vec![saving(Sharing::Split, &[1])]);
    let wider = snapshot_of(|writer| writer.list("offsets", Sharing::Split, &[1_u16])).unwrap();
    for other in [wider, saving(Sharing::Union, &[2])] {
        let mut stored = before.clone();
        let merged = stored.merge(of_saver(vec![other]));
        assert_error(merged, ErrorKind::BadCheckpoint, "\"offsets\" in different ways");
        assert_eq!(stored, before);
    }
}
