//! Taking a job's checkpoints, and the host's word on them.

use std::thread;
use std::time::Duration;

use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::*;
use corepost::{Error, ErrorKind};

use crate::support::*;

fn take_later(job: &Job, timeout: Duration) -> thread::JoinHandle<corepost::Result<Checkpoint>> {
    let checkpoints = job.checkpoints().clone();
    thread::spawn(move || checkpoints.take(timeout))
}

/// Two inlets that feed the probe "a". The second is stuck in a record until `go` gets a `()`.
fn one_input_stuck(log: &Log, go: &Log<()>) -> ([Inlet<u64>; 2], Job) {
    let mut tasks = Vec::new();
    let inlets = ["left", "right"].map(|name| {
        let (go, (inlet, chain)) = (go.clone(), inlet("in"));
        let probe = Probe::new(name, log).on("0", move |_, _| {
            go.next(1);
            Ok(())
        });
        tasks.push(chain.then(probe).build_with_outputs().unwrap());
        inlet
    });
    let to = vec![reader(Probe::new("a", log))];
    let job = submit(pair(&JobOptions::default(), tasks, Edge::Rebalance, to));
    inlets[1].push(0).unwrap();
    log.until("right.0");
    (inlets, job)
}

fn of_a(entries: Vec<String>) -> Vec<String> {
    entries.into_iter().filter(|entry| entry.starts_with("a.") && entry != "a.open").collect()
}

#[test]
fn a_record_behind_a_barrier_waits_for_the_other_barriers() {
    let (log, go) = (Log::new(), Log::new());
    let ([left, _right], job) = one_input_stuck(&log, &go);
    let taking = take_later(&job, PATIENCE);
    log.until("left.snapshot:1");
    left.push(1).unwrap();
    eventually(|| job.subtask(ChainId(0), 0).unwrap().counters().records_out == 1);
    go.add(());
    assert_eq!(of_a(log.until("a.1")), ["a.0", "a.snapshot:1", "a.1"]);
    taking.join().unwrap().unwrap();
    job.cancel();
}

#[test]
fn a_timeout_frees_the_held_input_and_the_next_checkpoint_works() {
    let (log, go) = (Log::new(), Log::new());
    let ([left, _right], job) = one_input_stuck(&log, &go);
    assert_error(job.checkpoints().take(Duration::from_millis(20)), ErrorKind::TimedOut, "");
    left.push(1).unwrap();
    let mut seen = log.until("a.1");
    go.add(());
    assert_eq!(job.checkpoints().take(PATIENCE).unwrap().id(), 2);
    seen.extend(log.take());
    assert_eq!(sorted(of_a(seen)), ["a.0", "a.1", "a.aborted:1", "a.snapshot:2"]);
    job.cancel();
}

#[test]
fn the_completion_notice_comes_only_with_the_hosts_word() {
    let log = Log::new();
    let ([inlet], job) = funnel(Probe::new("a", &log));
    let job = submit(job);
    let checkpoints = job.checkpoints();
    let ids = [(); 3].map(|()| checkpoints.take(PATIENCE).unwrap().id());
    inlet.push(1).unwrap();
    assert_eq!(of_a(log.until("a.1")), ["a.snapshot:1", "a.snapshot:2", "a.snapshot:3", "a.1"]);
    checkpoints.abort(ids[2]).unwrap();
    assert_eq!(log.next(1), ["a.aborted:3"]);
    checkpoints.confirm(ids[1]).unwrap();
    assert_eq!(log.next(1), ["a.complete:2"]);
    for subsumed_repeated_aborted_or_unknown in 1..=4 {
        let id = subsumed_repeated_aborted_or_unknown;
        assert_error(checkpoints.confirm(id), ErrorKind::Declined, "awaits no answer");
        assert_error(checkpoints.abort(id), ErrorKind::Declined, "awaits no answer");
    }
    assert_error(checkpoints.trigger(), ErrorKind::WrongState, "listener");
    inlet.end();
    job.join(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.max a.finish a.close");
}

#[test]
fn it_holds_the_position_of_the_last_record_processed() {
    let log = Log::new();
    let ([used, _unused], job) = funnel(Probe::new("a", &log));
    let job = submit(job);
    used.push_with(1, Meta::NONE, Some(40), PATIENCE).unwrap();
    used.push(2).unwrap();
    log.until("a.2");
    let checkpoint = job.checkpoints().take(PATIENCE).unwrap();
    job.cancel();

    let (_inlets, mut again) = funnel::<2>(Probe::new("a", &log));
    again.restore(checkpoint.clone());
    let again = submit(again);
    for (checkpoint, id) in [(checkpoint, 1), (again.checkpoints().take(PATIENCE).unwrap(), 2)] {
        let positions = checkpoint.snapshots("in").unwrap().iter().map(|saved| saved.position);
        assert_eq!((checkpoint.id(), positions.collect()), (id, vec![Some(40), None]));
    }
    again.cancel();
}

#[test]
fn a_snapshot_is_finished_declined_or_dropped_later_while_records_flow() {
    let (log, snapshots) = (Log::new(), Log::new());
    let ([inlet], job) = funnel(Probe::new("a", &log).deferring(&snapshots));
    let job = submit(job);
    let take = |settle: fn(checkpoint::SnapshotWriter)| {
        let taking = take_later(&job, PATIENCE);
        let mut snapshot = snapshots.next(1).remove(0);
        inlet.push(1).unwrap();
        log.until("a.1");
        snapshot.state().push(9);
        settle(snapshot);
        taking.join().unwrap()
    };
    assert_error(take(|snapshot| snapshot.decline("disk full")), ErrorKind::Declined, "disk full");
    assert_error(take(drop), ErrorKind::Declined, "\"a\" did not finish");
    assert_eq!(take(|snapshot| snapshot.finish()).unwrap().snapshots("a").unwrap()[0].state, [9]);
    job.cancel();
}

#[test]
fn an_operator_without_a_name_cannot_lose_its_timers_unseen() {
    let (_inlet, chain) = inlet("in");
    let probe = Probe::new("a", &Log::new()).on("open", |_, out| {
        out.register_timer(TimeDomain::Event, b"key", 1)?;
        Ok(())
    });
    let mut task = chain.then(probe).build().unwrap().start().unwrap();
    assert_error(task.snapshot(1).unwrap().wait(PATIENCE), ErrorKind::Declined, "no name");
}

#[test]
fn a_task_that_has_finished_or_fails_gives_the_requester_an_answer() {
    let log = Log::new();
    let ([left, right], job) = funnel(Probe::new("a", &log));
    let job = submit(job);
    left.end();
    job.tasks()[0].join(PATIENCE).unwrap();
    assert_error(job.checkpoints().take(PATIENCE), ErrorKind::Declined, "\"from/0\" has ended");
    right.end();
    job.join(PATIENCE).unwrap();

    let ([_inlet], job) = funnel(Probe::new("a", &log).failing("snapshot:1"));
    let job = submit(job);
    assert_error(job.checkpoints().take(PATIENCE), ErrorKind::Declined, "");
    assert_error(job.join(PATIENCE), ErrorKind::Failed, "a.snapshot:1");
}

#[test]
fn a_task_cannot_wait_for_its_own_job() {
    let (log, jobs) = (Log::new(), Log::<Job>::new());
    let own = jobs.clone();
    let ([inlet], job) = funnel(Probe::new("a", &log).on("1", move |_, _| {
        let job = own.next(1).remove(0);
        assert_error(job.checkpoints().take(PATIENCE), ErrorKind::WrongThread, "");
        assert_error(job.join(PATIENCE), ErrorKind::WrongThread, "");
        Ok(())
    }));
    let job = submit(job);
    jobs.add(job.clone());
    inlet.push(1).unwrap();
    inlet.end();
    job.join(PATIENCE).unwrap();
}

#[test]
fn with_a_listener_checkpoints_go_on_until_a_final_one_is_confirmed() {
    let (log, taken) = (Log::new(), Log::new());
    let ([left, right], mut job) = funnel(Probe::new("a", &log));
    let mut report = taken.adder();
    job.on_checkpoint(move |_, checkpoint| checkpoint.map(|checkpoint| report(checkpoint.id())));
    let job = submit(job);
    left.end();
    job.checkpoints().trigger().unwrap();
    assert_eq!(taken.next(1), [1]);
    right.end();
    assert_eq!(taken.next(1), [2]);
    job.checkpoints().confirm(1).unwrap();
    assert_eq!(
        log.until("a.complete:1")[1..5],
        ["a.snapshot:1", "a.max", "a.finish", "a.snapshot:2"]
    );
    job.checkpoints().abort(2).unwrap();
    assert_eq!(taken.next(1), [3]);
    job.checkpoints().confirm(3).unwrap();
    job.join(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.aborted:2 a.snapshot:3 a.complete:3 a.close");
}

#[test]
fn the_listeners_error_fails_the_job() {
    let (_, mut job) = funnel::<1>(Probe::new("a", &Log::new()));
    job.on_checkpoint(|_, _| Err(Error::failed("cannot store")));
    assert_error(submit(job).join(PATIENCE), ErrorKind::Failed, "cannot store");
}

#[test]
fn a_mismatched_checkpoint_is_refused_before_any_operator_runs() {
    let log = Log::new();
    let (_, mut job) = funnel::<1>(Probe::new("a", &log));
    let mut foreign = Checkpoint::new(1, 128).unwrap();
    foreign.insert("other", vec![Default::default()]).unwrap();
    job.restore(foreign);
    let executor = corepost::task::Executor::unpinned(2).unwrap();
    assert_error(job.submit(&executor), ErrorKind::BadCheckpoint, "\"other\"");
    assert_eq!(log.line(), "");
}

#[test]
fn a_cancel_does_not_wait_for_an_unfinished_snapshot() {
    let (log, snapshots) = (Log::new(), Log::new());
    let ([inlet], mut job) = funnel(Probe::new("a", &log).deferring(&snapshots));
    job.on_checkpoint(|_, _| ());
    let job = submit(job);
    job.checkpoints().trigger().unwrap();
    let _unfinished = snapshots.next(1);
    inlet.push(1).unwrap();
    log.until("a.1");
    job.cancel();
    assert_error(job.join(PATIENCE), ErrorKind::Cancelled, "");
}
