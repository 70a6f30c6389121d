//! Graphs of chains: their edges, their validation, and how they end.

use std::sync::Arc;

use corepost::stream::key_groups::{KeyGroups, KeyHash};
use corepost::stream::*;
use corepost::task::{Executor, TaskState};
use corepost::{Error, ErrorKind};

use crate::support::*;

/// What each of three subtasks gets of the numbers below 300, from `senders` subtasks.
fn shares(senders: u32, edge: Edge) -> Vec<Vec<u32>> {
    let source = |first| {
        let numbers = Chain::iter((first..300).step_by(senders as usize));
        let chosen =
            numbers.process::<u32, _>(|n, out| out.emit_with(n, out.meta().to_subtask(n / 100)));
        chosen.key_by(|&n| (n as i32).key_hash()).build_with_outputs().unwrap()
    };
    let logs = [(); 3].map(|()| Log::new());
    let sinks = logs.iter().map(|log| Chain::input::<u32>().sink(log.adder()).build().unwrap());
    let job = submit(pair(&narrow(), (0..senders).map(source).collect(), edge, sinks.collect()));
    job.join(PATIENCE).unwrap();
    logs.iter().map(|log| sorted(log.take())).collect()
}

fn split(owner: impl Fn(u32) -> usize) -> Vec<Vec<u32>> {
    (0..3).map(|subtask| (0..300).filter(|&n| owner(n) == subtask).collect()).collect()
}

#[test]
fn each_edge_shares_records_out_its_own_way() {
    let groups = KeyGroups::new(128, 3).unwrap();
    assert_eq!(shares(3, Edge::Forward), split(|n| n as usize % 3));
    assert_eq!(shares(1, Edge::Rebalance), split(|n| n as usize % 3));
    assert_eq!(shares(2, Edge::Broadcast), vec![Vec::from_iter(0..300); 3]);
    assert_eq!(shares(2, Edge::ByKey), split(|n| groups.subtask_of(n as i32)));
    assert_eq!(shares(2, Edge::Chosen), split(|n| n as usize / 100));
}

#[test]
fn a_chain_has_several_inputs_and_outputs() {
    let log = Log::new();
    let from = Chain::iter([(1, 0), (2, 1), (3, Meta::ALL_OUTPUTS)])
        .process::<u32, _>(|(n, output), out| out.emit_with(n, Meta::NONE.to_output(output)));
    let side = Chain::input::<u32>().map(|n| n * 10).build_with_outputs().unwrap();
    let to =
        Chain::input::<u32>().process::<(u32, u32), _>(|n, out| out.emit((out.meta().input, n)));
    let (from, to) = (from.build_with_outputs().unwrap(), to.sink(log.adder()).build().unwrap());
    let mut job = pair(&JobOptions::default(), vec![from], Edge::Forward, vec![to]);
    let side = job.chain("side", vec![side]).unwrap();
    job.connect(ChainId(0), side, Edge::Forward).unwrap();
    job.connect(side, ChainId(1), Edge::Broadcast).unwrap();
    let job = submit(job);
    job.join(PATIENCE).unwrap();
    assert_eq!(sorted(log.take()), [(0, 1), (0, 3), (1, 20), (1, 30)]);
    let counts = |chain| job.subtask(ChainId(chain), 0).unwrap().counters();
    assert_eq!(
        [0, 1, 2].map(counts).map(|it| (it.records_in, it.records_out)),
        [(3, 3), (4, 0), (2, 2)]
    );
}

#[test]
fn a_destination_that_does_not_exist_fails_the_job() {
    for (meta, named) in
        [(Meta::NONE.to_subtask(1), "subtask 1"), (Meta::NONE.to_output(4), "output 4")]
    {
        let from = Chain::iter([1]).process::<u64, _>(move |n, out| out.emit_with(n, meta));
        let (from, to) = (from.build_with_outputs().unwrap(), reader(Probe::new("a", &Log::new())));
        let job = submit(pair(&narrow(), vec![from], Edge::Chosen, vec![to]));
        assert_error(job.join(PATIENCE), ErrorKind::InvalidArgument, named);
    }
}

#[test]
fn records_of_any_length_cross_intact() {
    let (log, mut random) = (Log::new(), fastrand::Rng::with_seed(3));
    let lengths = [0, 1, 47, 48, 49, 0, 1 << 20, 5].into_iter().chain(0..200);
    let sent: Vec<String> = lengths.map(|n| (0..n).map(|_| random.char(..)).collect()).collect();
    let from = Chain::iter(sent.clone()).process::<str, _>(|text, out| out.emit(&text));
    let to = Chain::input::<str>().map(str::to_owned).sink(log.adder()).build().unwrap();
    let job = pair(&narrow(), vec![from.build_with_outputs().unwrap()], Edge::Forward, vec![to]);
    submit(job).join(PATIENCE).unwrap();
    assert!(log.take() == sent);
}

#[test]
fn a_broadcast_object_is_released_once_after_its_last_reader() {
    struct Batch(Log);
    impl Object for Batch {
        fn size(&self) -> usize {
            10
        }
    }
    impl Drop for Batch {
        fn drop(&mut self) {
            self.0.add("released".into());
        }
    }
    let (log, retained) = (Log::new(), Log::new());
    let (inlet, from) = Chain::inlet::<Raw>("in", &InletOptions::default()).unwrap();
    let to = |_| {
        let (log, retained) = (log.clone(), retained.clone());
        let sink = Chain::input::<Raw>().sink(move |record| match record {
            Record::Object(object) => retained.add(object.clone()),
            Record::Bytes(bytes) => log.add(format!("{bytes:?}")),
            _ => unreachable!(),
        });
        sink.build().unwrap()
    };
    let from = vec![from.build_with_outputs().unwrap()];
    let job = submit(pair(&narrow(), from, Edge::Broadcast, (0..2).map(to).collect()));
    let object: Arc<dyn Object> = Arc::new(Batch(log.clone()));
    assert!(inlet.push(Record::Object(&object)).is_ok() && inlet.push(Record::Bytes(&[7])).is_ok());
    drop(object);
    assert_eq!(log.next(2), ["[7]", "[7]"]);
    drop(retained.next(2));
    log.until("released");
    job.stop();
    job.join(PATIENCE).unwrap();
    assert_eq!(log.line(), "");
}

#[test]
fn a_busy_task_flushes_after_the_delay() {
    let log = Log::new();
    let from = Chain::iter(0_u64..).filter(|&n| n == 0).build_with_outputs().unwrap();
    let to = reader(Probe::new("a", &log));
    let job = submit(pair(&JobOptions::default(), vec![from], Edge::Forward, vec![to]));
    log.until("a.0");
    job.cancel();
    assert_error(job.join(PATIENCE), ErrorKind::Cancelled, "");
}

#[test]
fn one_failure_cancels_the_rest_and_is_the_jobs_answer() {
    let log = Log::new();
    let ([left, _right], job) = funnel(Probe::new("a", &log).failing("1"));
    let job = submit(job);
    left.push(1).unwrap();
    assert_error(job.join(PATIENCE), ErrorKind::Failed, "a.1");
    assert_eq!(job.failed_task().unwrap().name(), "to/0");
    let states: Vec<_> = job.tasks().iter().map(|task| task.state()).collect();
    assert_eq!(states, [TaskState::Canceled, TaskState::Canceled, TaskState::Failed]);
    assert_eq!(left.push(2).unwrap_err().kind, ErrorKind::Closed);
}

#[test]
fn a_bad_graph_is_refused_by_name() {
    let relay = || Chain::input::<u64>().build_with_outputs().unwrap();
    let mut job = pair(&JobOptions::default(), vec![relay()], Edge::Forward, vec![relay()]);
    let invalid =
        |outcome, mentions| assert_error::<()>(outcome, ErrorKind::InvalidArgument, mentions);
    let (from, to) = (ChainId(0), ChainId(1));
    invalid(job.connect(to, from, Edge::Forward), "\"to\" to \"from\": that would make a cycle");
    invalid(job.connect(to, to, Edge::Forward), "cycle");
    invalid(job.chain("to", vec![relay()]).map(drop), "\"to\" is used twice");
    invalid(job.chain("none", vec![]).map(drop), "\"none\" has no subtasks");
    let text = || Chain::input::<str>().build().unwrap();
    invalid(job.chain("mixed", vec![relay(), text()]).map(drop), "differ");
    let (wide, text) = (job.chain("wide", vec![relay(), relay()]), job.chain("text", vec![text()]));
    invalid(job.connect(to, wide.unwrap(), Edge::Forward), "from 1 subtasks to 2");
    invalid(job.connect(to, text.clone().unwrap(), Edge::Forward), "u64 and the other takes str");
    invalid(job.connect(text.unwrap(), to, Edge::Forward), "without outputs");
    assert_error(job.connect(to, ChainId(9), Edge::Forward), ErrorKind::NotFound, "9");
    invalid(
        job.submit(&Executor::unpinned(8).unwrap()).map(drop),
        "\"from\" has an unconnected input",
    );
}

#[test]
fn a_job_starts_as_a_whole_or_not_at_all() {
    let log = Log::new();
    let (inlets, mut job) = funnel::<2>(Probe::new("a", &log));
    let (small, large) = (Executor::unpinned(2).unwrap(), Executor::unpinned(3).unwrap());
    assert_error(job.submit(&small), ErrorKind::NoFreeSlot, "slot");
    job.configure_tasks(|chain, _, options| {
        options.on_start(move || if chain.0 == 1 { Err(Error::failed("hook")) } else { Ok(()) })
    });
    assert_error(job.submit(&large), ErrorKind::Failed, "hook");
    assert_eq!((small.free_slots(), large.free_slots(), log.line().as_str()), (2, 3, ""));

    job.configure_tasks(|_, _, options| options);
    drop(inlets);
    job.submit(&large).unwrap().join(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.open a.max a.finish a.close");
}
