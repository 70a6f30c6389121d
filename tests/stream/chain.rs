//! One chain on one task: its operators, its source, and how it ends.

use corepost::stream::*;
use corepost::task::TaskState;
use corepost::{Error, ErrorKind};

use crate::support::*;

#[test]
fn a_chain_computes_what_an_iterator_does() {
    let log = Log::new();
    let chain = Chain::iter(0..50_000_u64).map(|n| n * 3).filter(|n| n % 2 == 0);
    let task = chain.flat_map(|n| [n, n + 1]).sink(log.adder()).build().unwrap();
    let handle = task.handle();
    spawn(task).join(PATIENCE).unwrap();
    let expected = (0..50_000).map(|n| n * 3).filter(|n| n % 2 == 0).flat_map(|n| [n, n + 1]);
    assert_eq!(log.take(), Vec::from_iter(expected));
    assert_eq!(handle.counters().records_in, 50_000);
}

#[test]
fn a_chain_grows_at_run_time_up_to_its_limit() {
    let build = |length: usize, log: &Log<usize>| {
        let maps =
            (2..length).fold(Chain::iter([2]).boxed(), |chain, _| chain.map(|n| n + 1).boxed());
        maps.sink(log.adder()).build()
    };
    let log = Log::new();
    spawn(build(MAX_OPERATORS, &log).unwrap()).join(PATIENCE).unwrap();
    assert_eq!(log.take(), [MAX_OPERATORS]);
    assert_error(build(MAX_OPERATORS + 1, &log), ErrorKind::InvalidArgument, "257");
}

#[test]
fn a_borrowed_record_is_not_copied() {
    static TEXT: &str = "in place";
    let log = Log::new();
    let source = Chain::pull::<str, _>(|out| out.emit(TEXT).and(out.end_input()));
    let chain = source.filter(|_| true).boxed().map(|text| text.as_ptr().addr());
    chain.sink(log.adder()).build().unwrap().run().unwrap();
    assert_eq!(log.take(), [TEXT.as_ptr().addr()]);
}

#[test]
fn a_name_is_unique_in_its_chain() {
    let log = Log::new();
    let chain = inlet("a").1.operator("a", Probe::new("a", &log));
    assert_error(chain.build(), ErrorKind::InvalidArgument, "\"a\"");
}

#[test]
fn a_paused_source_is_not_pulled_until_it_is_resumed() {
    let (log, pulls) = (Log::new(), Log::new());
    let mut pulled = pulls.adder();
    let source = Chain::pull::<u64, _>(move |out| {
        pulled(());
        out.pause_input();
    });
    let mut task = source.operator("a", Probe::new("a", &log)).build().unwrap();
    let sender = task.operator::<Probe>("a").unwrap();
    let mut task = task.start().unwrap();
    for _ in 0..2 {
        let _ = settle(&mut task);
        sender.post(|probe, _| probe.note("mail")).unwrap();
        let _ = settle(&mut task);
        assert_eq!(pulls.take().len(), 1);
        task.handle().resume();
    }
}

#[test]
fn a_stop_ends_an_endless_source_in_good_order() {
    let log = Log::new();
    let chain = Chain::iter(0_u64..).filter(|&n| n == 5).then(Probe::new("a", &log));
    let task = spawn(chain.build().unwrap());
    log.until("a.5");
    task.stop();
    task.join(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.max a.finish a.close");
}

#[test]
fn a_cancel_or_a_closed_mailbox_closes_the_operators_unfinished() {
    for by_mailbox in [false, true] {
        let log = Log::new();
        let chain = Chain::iter(0_u64..).filter(|&n| n == 5).then(Probe::new("a", &log));
        let stream = chain.build().unwrap();
        let (handle, task) = (stream.handle(), spawn(stream));
        log.until("a.5");
        if by_mailbox {
            handle.control().close()
        } else {
            task.cancel()
        }
        assert_error(task.join(PATIENCE), ErrorKind::Cancelled, "");
        assert_eq!((task.state(), log.line().as_str()), (TaskState::Canceled, "a.close"));
    }
}

#[test]
fn the_first_error_is_reported_and_every_operator_is_closed_once() {
    let (log, (pushes, neighbour)) = (Log::new(), inlet("in"));
    let neighbour = spawn(neighbour.build().unwrap());
    let task = Chain::iter([1_u64])
        .then(Probe::new("a", &log).failing("close"))
        .then(Probe::new("b", &log).failing("1"))
        .then(Probe::new("c", &log).on("close", |_, _| panic!("in close")));
    assert_error(spawn(task.build().unwrap()).join(PATIENCE), ErrorKind::Failed, "b.1");
    assert_eq!(log.line(), "c.open b.open a.open a.1 b.1 c.close b.close a.close");
    pushes.push(1).unwrap();
    pushes.end();
    neighbour.join(PATIENCE).unwrap();
}

#[test]
fn a_panic_fails_the_task_with_its_message() {
    let log = Log::new();
    let chain = Chain::iter([1_u64]).then(Probe::new("a", &log).on("1", |_, _| panic!("boom")));
    assert_error(chain.build().unwrap().run(), ErrorKind::Panicked, "boom");
    assert_eq!(log.line(), "a.open a.1 a.close");
}

#[test]
fn an_ignored_failure_still_fails_the_task() {
    let careless = Chain::iter(0_u64..).process::<u64, _>(|n, out| drop(out.emit(n)));
    let task = careless.sink(|n| Err(Error::failed(format!("record {n}")))).build().unwrap();
    assert_error(task.run(), ErrorKind::Failed, "record 0");
}

#[test]
fn close_cannot_emit() {
    let log = Log::new();
    let chain = Chain::iter(0..0_u64).then(Probe::new("a", &log).on("close", |_, out| out.emit(1)));
    let outcome = chain.then(Probe::new("b", &log)).build().unwrap().run();
    assert_error(outcome, ErrorKind::Closed, "cannot emit");
    assert!(log.line().ends_with("b.close a.close"));
}

#[test]
fn outputs_need_a_job() {
    let task = Chain::iter([1]).build_with_outputs().unwrap();
    assert_error(task.run(), ErrorKind::InvalidArgument, "only in a job");
}
