//! Jobs that keep their checkpoints in a directory, or in the host's own storage.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use corepost::stream::checkpoint::{Checkpoint, CheckpointStore, Snapshot, SnapshotWriter};
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;
use corepost::task::Executor;
use corepost::{Error, ErrorKind, Result};

use crate::support::*;

const LOCK: &str = ".corepost-lock";

/// A directory that does not exist yet, and is removed at the end.
struct Scratch(PathBuf);

impl Scratch {
    fn new(test: &str) -> Self {
        Self(std::env::temp_dir().join(format!("corepost-{}-{test}", std::process::id())))
    }

    fn files(&self) -> Vec<String> {
        let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
        sorted(fs::read_dir(&self.0).unwrap().flat_map(name).filter(|it| it != LOCK).collect())
    }

    fn with(self, ids: impl IntoIterator<Item = u64>) -> Self {
        let mut store = CheckpointStore::open(&self.0, 3).unwrap();
        ids.into_iter().for_each(|id| store.save(&Checkpoint::new(id, 128).unwrap()).unwrap());
        self
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn report(job: &mut JobBuilder, log: &Log) {
    let log = log.clone();
    job.on_stored(move |stored| match stored {
        Ok(it) => log.add(format!("stored:{} at {:?}", it.id(), it.position("in", 0))),
        Err(error) => log.add(error.to_string()),
    });
}

#[test]
fn a_job_keeps_its_last_checkpoints_and_starts_from_the_newest() {
    let (scratch, log, stored) = (Scratch::new("keeps"), Log::new(), Log::new());
    let ([inlet], mut job) = funnel(Probe::new("a", &log));
    job.store_in(&scratch.0, 2).unwrap();
    assert!(job.restored().is_none());
    report(&mut job, &stored);
    let job = submit(job);
    for id in 1..=9 {
        inlet.push_with(id, Meta::NONE, Some(10 * id), PATIENCE).unwrap();
        log.until(&format!("a.{id}"));
        job.checkpoints().trigger().unwrap();
        log.until(&format!("a.complete:{id}"));
        assert!(scratch.files().contains(&format!("checkpoint-{id}")));
        assert_eq!(stored.next(1), [format!("stored:{id} at Some({})", 10 * id)]);
    }
    assert_error(CheckpointStore::open(&scratch.0, 1), ErrorKind::WouldBlock, "keeps");
    inlet.end();
    job.join(PATIENCE).unwrap();
    assert_eq!(scratch.files(), ["checkpoint-10", "checkpoint-9"]);

    let ([_inlet], mut again) = funnel(Probe::new("a", &log));
    again.store_in(&scratch.0, 2).unwrap();
    let restored = again.restored().unwrap();
    assert_eq!((restored.id(), restored.snapshots("in").unwrap()[0].position), (10, Some(90)));
}

#[test]
fn ids_go_on_from_the_directory_even_if_the_job_starts_afresh() {
    let scratch = Scratch::new("afresh").with([7]);
    let ([inlet], mut job) = funnel(Probe::new("a", &Log::new()));
    job.store_in(&scratch.0, 1).unwrap();
    job.restore(None);
    inlet.end();
    submit(job).join(PATIENCE).unwrap();
    assert_eq!(scratch.files(), ["checkpoint-8"]);
}

#[test]
fn a_damaged_newest_file_is_named_with_the_older_ones() {
    let scratch = Scratch::new("damaged").with([8, 9, 10]);
    let (newest, older) = (scratch.0.join("checkpoint-10"), scratch.0.join("checkpoint-9"));
    let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
    for (bytes, verdict) in [(Vec::new(), "truncated"), (fs::read(older).unwrap(), "mismatched")] {
        fs::write(&newest, bytes).unwrap();
        let names = "checkpoint-10\"; older ones: checkpoint-9, checkpoint-8";
        assert_error(job.store_in(&scratch.0, 1), ErrorKind::BadCheckpoint, verdict);
        assert_error(job.store_in(&scratch.0, 1), ErrorKind::BadCheckpoint, names);
    }
    fs::rename(newest, scratch.0.join("checkpoint-10.damaged")).unwrap();
    job.store_in(&scratch.0, 1).unwrap();
    assert_eq!(job.restored().unwrap().id(), 9);
}

#[test]
fn a_store_removes_only_its_own_files() {
    let scratch = Scratch::new("own").with([]);
    for name in ["checkpoint", "checkpoint-07", "checkpoint-+7", "next", "notes"] {
        fs::write(scratch.0.join(name), Checkpoint::new(5, 128).unwrap().to_bytes()).unwrap();
    }
    let mut store = CheckpointStore::open(&scratch.0, 1).unwrap();
    assert_eq!(store.load().unwrap().unwrap().id(), 5);
    let sixth = Checkpoint::new(6, 128).unwrap();
    store.save(&sixth).unwrap();
    assert_error(store.save(&sixth), ErrorKind::Declined, "no newer");
    assert_eq!(scratch.files(), ["checkpoint-+7", "checkpoint-07", "checkpoint-6", "notes"]);

    assert_error(CheckpointStore::open(&scratch.0, 0), ErrorKind::InvalidArgument, "at least 1");
    assert_error(CheckpointStore::open(scratch.0.join("notes"), 1), ErrorKind::System, "notes");
}

#[cfg(unix)]
#[test]
fn a_store_follows_its_directory_and_leaves_a_new_one_of_that_name_alone() {
    let (scratch, moved) = (Scratch::new("moves").with([1]), Scratch::new("moved"));
    let mut store = CheckpointStore::open(&scratch.0, 1).unwrap();
    fs::rename(&scratch.0, &moved.0).unwrap();
    let scratch = scratch.with([1, 7]);
    assert_eq!(store.load().unwrap().unwrap().id(), 1);
    store.save(&Checkpoint::new(2, 128).unwrap()).unwrap();
    assert_eq!(moved.files(), ["checkpoint-2"]);
    assert_error(CheckpointStore::open(&moved.0, 1), ErrorKind::WouldBlock, "moved");

    fs::remove_dir_all(&moved.0).unwrap();
    assert_error(store.save(&Checkpoint::new(8, 128).unwrap()), ErrorKind::System, "checkpoint-8");
    assert_eq!(scratch.files(), ["checkpoint-1", "checkpoint-7"]);
}

#[cfg(windows)]
#[test]
fn a_store_holds_its_directory_and_its_lock_in_place() {
    let (scratch, moved) = (Scratch::new("stays-λ").with([1]), Scratch::new("moved"));
    let store = CheckpointStore::open(&scratch.0, 1).unwrap();
    fs::rename(&scratch.0, &moved.0).unwrap_err();
    fs::remove_file(scratch.0.join(LOCK)).unwrap_err();
    assert_eq!(fs::read(scratch.0.join(LOCK)).unwrap(), b"");
    assert_error(CheckpointStore::open(&scratch.0, 1), ErrorKind::WouldBlock, "stays-λ");
    drop(store);
    fs::rename(&scratch.0, &moved.0).unwrap();
    assert_eq!(moved.files(), ["checkpoint-1"]);
}

/// Another machine sees only the file's lock, and the first releases take only the directory's.
#[cfg(unix)]
#[test]
fn a_store_excludes_and_respects_a_lock_on_its_file_or_on_its_directory() {
    use rustix::fs::{FlockOperation, flock};
    let scratch = Scratch::new("locks").with([1]);
    for path in [scratch.0.join(LOCK), scratch.0.clone()] {
        let other = fs::File::open(path).unwrap();
        let store = CheckpointStore::open(&scratch.0, 1).unwrap();
        flock(&other, FlockOperation::NonBlockingLockExclusive).unwrap_err();
        drop(store);
        flock(&other, FlockOperation::NonBlockingLockExclusive).unwrap();
        fs::write(scratch.0.join("next"), "being written").unwrap();
        assert_error(CheckpointStore::open(&scratch.0, 1), ErrorKind::WouldBlock, "locks");
        assert_eq!(scratch.files(), ["checkpoint-1", "next"]);
        flock(&other, FlockOperation::Unlock).unwrap();
    }
}

#[test]
fn a_store_that_fails_aborts_the_checkpoint_and_at_last_fails_the_job() {
    let (log, stored) = (Log::new(), Log::new());
    let ([inlet], mut job) = funnel(Probe::new("a", &log));
    job.store_with(|pending| match pending.id() {
        1 => Ok(()),
        2 => pending.wait(PATIENCE).map(drop),
        _ => Err(Error::failed("no room")),
    });
    report(&mut job, &stored);
    let job = submit(job);
    for (notice, expected) in [
        ("a.aborted:1", "wrong state: the store did not take all of it"),
        ("a.complete:2", "stored:2 at None"),
        ("a.aborted:3", "failed: no room"),
    ] {
        job.checkpoints().trigger().unwrap();
        log.until(notice);
        assert_eq!(stored.next(1), [expected]);
    }
    inlet.end();
    assert_error(job.join(PATIENCE), ErrorKind::Failed, "no room");
    assert_eq!(stored.take().len(), 10);
}

#[test]
fn a_job_has_a_store_or_a_listener() {
    let executor = Executor::unpinned(2).unwrap();
    let ([_inlet], mut job) = funnel(Probe::new("a", &Log::new()));
    report(&mut job, &Log::new());
    assert_error(job.submit(&executor), ErrorKind::InvalidArgument, "needs a store");
    job.store_with(|_| Ok(()));
    assert_error(job.take_tasks(), ErrorKind::WrongState, "executor");
    job.on_checkpoint(|_, _| ());
    assert_error(job.submit(&executor), ErrorKind::InvalidArgument, "both");
}

/// A source with more state than may wait for the store. It notes when it has saved all of that.
struct Large(Log);

/// Twice this is more than may wait for a slow store.
const SIZE: usize = 12 << 20;

fn pattern(seed: usize) -> Vec<u8> {
    Vec::from_iter((0..251).map(|byte| (byte + seed) as u8)).repeat(SIZE / 251)
}

impl Operator for Large {
    type In = Pull;
    type Out = ();

    fn initialize(&mut self, saved: Option<Snapshot>, _: &mut Output<()>) -> Result<()> {
        let Some(mut saved) = saved else { return Ok(()) };
        let mut restored = [Vec::new(), Vec::new()];
        saved.drain(|group, piece| {
            assert!(group == Some(3) || piece.len() <= 1 << 20);
            restored[usize::from(group.is_some())].extend_from_slice(piece);
            Ok(())
        })?;
        assert!(saved.is_empty());
        self.0.add(format!("restored:{}", restored == [pattern(0), pattern(1)]));
        Ok(())
    }

    fn process(&mut self, _: Pull, out: &mut Output<()>) -> Result<()> {
        out.pause_input();
        Ok(())
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<()>) -> Result<()> {
        self.0.add("saving".into());
        writer.append(&pattern(0))?;
        pattern(1).chunks(1000).try_for_each(|chunk| writer.append_keyed(3, chunk))?;
        self.0.add("saved".into());
        writer.finish();
        Ok(())
    }
}

fn large_job(options: &JobOptions, log: &Log) -> JobBuilder {
    let mut job = JobBuilder::new(options).unwrap();
    job.chain("large", vec![Chain::source("large", Large(log.clone())).build().unwrap()]).unwrap();
    job
}

#[test]
fn a_large_state_reaches_the_writer_while_it_is_still_being_saved() {
    struct Noting(Vec<u8>, Log);

    impl std::io::Write for Noting {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.is_empty().then(|| self.1.add("writing".into()));
            self.0.write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let (log, stored) = (Log::new(), Log::new());
    let mut job = large_job(&JobOptions::default(), &log);
    let (notes, mut keep) = (log.clone(), stored.adder());
    job.store_with(move |pending| {
        let mut writer = Noting(Vec::new(), notes.clone());
        pending.write_to(&mut writer, PATIENCE).map(|()| keep(writer.0))
    });
    submit(job).suspend(PATIENCE).unwrap();
    assert_eq!(log.line(), "saving writing saved");

    let mut again = large_job(&JobOptions::default(), &log);
    again.restore(Checkpoint::read_from(&stored.take()[0][..]).unwrap());
    let again = submit(again);
    assert_eq!(log.next(1), ["restored:true"]);
    again.cancel();
}

#[test]
fn an_operator_that_waits_for_the_store_goes_on_after_a_failure_a_timeout_or_a_cancel() {
    let attempt = |ending, timeout| {
        let (log, go, mut options) = (Log::new(), Log::new(), JobOptions::default());
        options.checkpoint_timeout = timeout;
        let (mut job, told) = (large_job(&options, &log), go.clone());
        job.store_with(move |_| told.next(1).remove(0));
        let job = submit(job);
        let is_saving = saves_in_time(&job, &log);
        match ending {
            "failure" => go.add(Err(Error::failed("no room"))),
            "cancel" => job.cancel(),
            _ => {}
        }
        is_saving.then(|| log.until("saved"));
        job.cancel();
        go.add(Ok(()));
        assert_error(job.join(PATIENCE), ErrorKind::Cancelled, "");
        is_saving
    };
    assert!(attempt("failure", Duration::MAX) && attempt("cancel", Duration::MAX));
    with_enough_time(|timeout| attempt("timeout", timeout));
}

/// A value that counts its clones.
struct Counted(u64, &'static AtomicUsize);

static UNWATCHED: AtomicUsize = AtomicUsize::new(0);
const PADDING: usize = 32 << 10;

impl Clone for Counted {
    fn clone(&self) -> Self {
        self.1.fetch_add(1, Ordering::Relaxed);
        Self(self.0, self.1)
    }
}

impl Codec for Counted {
    fn format() -> String {
        "counted".into()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        // The values that tell of their clones make a large state, which nothing reads back.
        let padding = if std::ptr::eq(self.1, &UNWATCHED) { 0 } else { PADDING };
        self.0.encode(bytes).map(|()| bytes.resize(bytes.len() + padding, 0))
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        Ok(Self(u64::decode(bytes)?, &UNWATCHED))
    }
}

/// Counts each key's records, and tells the count when the key's timer fires.
struct Count(ValueState<u64, Counted>, &'static AtomicUsize);

impl KeyedOperator for Count {
    type Key = u64;
    type In = u64;
    type Out = (u64, u64);

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u64>> {
        vec![&mut self.0]
    }

    fn process(
        &mut self,
        n: u64,
        key: &CurrentKey<u64>,
        out: &mut Output<Self::Out>,
    ) -> Result<()> {
        self.0.get_or_insert_with(key, || Counted(0, self.1))?.0 += 1;
        key.register_timer(TimeDomain::Event, n as i64, out).map(drop)
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        _: i64,
        key: &CurrentKey<u64>,
        out: &mut Output<Self::Out>,
    ) -> Result<()> {
        out.emit((**key, self.0.get(key).expect("it has been counted").0))
    }
}

const KEYS: u64 = 3000;

fn roomy_inlet() -> (Inlet<u64>, Chain<impl Prefix<Out = u64>>) {
    let mut options = InletOptions::default();
    options.capacity = KEYS as usize;
    Chain::inlet::<u64>("in", &options).unwrap()
}

fn counting_job(parallelism: usize, fired: &Log<(u64, u64)>) -> (Inlet<u64>, JobBuilder) {
    let (inlet, keys) = roomy_inlet();
    let counter = |_| {
        let count = Count(ValueState::new("count"), &UNWATCHED);
        let keyed = Chain::input::<u64>().keyed(|&key| key).keyed_operator("count", count);
        keyed.sink(fired.adder()).build().unwrap()
    };
    let from = vec![keys.key_by(KeyHash::key_hash).build_with_outputs().unwrap()];
    (
        inlet,
        pair(&JobOptions::default(), from, Edge::ByKey, (0..parallelism).map(counter).collect()),
    )
}

#[test]
fn keyed_state_and_timers_go_through_suspensions_at_any_parallelism() {
    let (scratch, fired) = (Scratch::new("keyed"), Log::new());
    for parallelism in [2, 2, 3] {
        let (inlet, mut job) = counting_job(parallelism, &fired);
        job.store_in(&scratch.0, 1).unwrap();
        let job = submit(job);
        (0..KEYS).for_each(|key| inlet.push(key).unwrap());
        job.suspend(PATIENCE).unwrap();
        assert_eq!(fired.take(), []);
    }
    let stored = fs::read(scratch.0.join("checkpoint-3")).unwrap();
    let (inlet, mut job) = counting_job(1, &fired);
    job.restore_from(&stored[..]).unwrap();

    // Its timers are in its copies, its parts and its bytes.
    let (parts, mut merged) = job.restored().unwrap().try_clone().unwrap().try_split().unwrap();
    parts.into_values().for_each(|part| merged.merge(part).unwrap());
    let timers = |bytes: &[u8]| {
        let saved = Checkpoint::from_bytes(bytes).unwrap().remove("count").unwrap();
        let timers = saved.iter().flat_map(|it| it.event_timers.iter());
        sorted(timers.map(|it| (it.time, it.key_hash, it.key.to_vec())).collect())
    };
    assert_eq!(timers(&merged.to_bytes()), timers(&stored));

    inlet.end();
    submit(job).join(PATIENCE).unwrap();
    assert_eq!(fired.take(), Vec::from_iter((0..KEYS).map(|key| (key, 3))));
}

#[test]
fn input_waits_rather_than_copy_most_of_a_large_state() {
    static CLONES: AtomicUsize = AtomicUsize::new(0);
    let (log, go, (inlet, keys)) = (Log::new(), Log::new(), roomy_inlet());
    let counting = keys.operator("a", Probe::new("a", &log)).keyed(|&key| key);
    let count = Count(ValueState::new("count"), &CLONES);
    let mut task = counting.keyed_operator("count", count).build().unwrap();
    let (mail, handle) = (task.operator::<Probe>("a").unwrap(), task.handle());
    let (mut job, told) = (JobBuilder::new(&JobOptions::default()).unwrap(), go.clone());
    job.chain("count", vec![task]).unwrap();
    job.store_with(move |pending| {
        told.next(1);
        pending.write_to(std::io::sink(), PATIENCE)
    });
    let job = submit(job);
    let push_all = || (0..KEYS).for_each(|key| inlet.push(key).unwrap());
    let has_read = |rounds| handle.counters().records_in == rounds * KEYS;
    push_all();
    eventually(|| has_read(1));

    job.checkpoints().trigger().unwrap();
    log.until("a.snapshot:1");
    push_all();
    // Each round of mail gives the task a chance to read.
    (0..KEYS).for_each(|_| mail.call(|_, _| (), PATIENCE).unwrap());
    let clones = CLONES.load(Ordering::Relaxed) as u64;
    // A third is copied at once, but those that wait for a slow store have gone back by then.
    let waiting = (16 << 20) / PADDING as u64;
    assert!((KEYS / 5..KEYS / 2 + waiting).contains(&clones), "{clones} clones");
    go.add(());
    log.until("a.complete:1");
    eventually(|| has_read(2));
    job.cancel();
}
