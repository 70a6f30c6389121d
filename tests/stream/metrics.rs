//! The measurements of operators, and the operator that a failure names.

use std::time::Duration;

use corepost::mailbox::MailboxOptions;
use corepost::metrics::Metrics;
use corepost::stream::*;
use corepost::{Error, Result};

use crate::readings::{number, select, value};
use crate::support::*;

/// A measurement of each operator that has it, head to tail.
fn each(metrics: &Metrics, name: &str) -> Vec<u64> {
    select(metrics, name, &[]).into_iter().map(|metric| number(metric) as u64).collect()
}

#[test]
fn each_operator_s_records_are_counted_exactly_whether_sampled_or_not() {
    for (every, is_boxed) in [(0, false), (1, false), (0, true)] {
        let mut pulls = 0..3000;
        let source = Chain::pull::<u64, _>(move |out| match pulls.next() {
            Some(n) => (0..n % 3).try_for_each(|_| out.emit(n)),
            None => out.end_input(),
        });
        let last_word = Probe::new("probe", &Log::new()).on("finish", |_, out| out.emit(0));
        let chain = source.map(|n| n % 3).filter(|&n| n == 2).flat_map(|n| [n; 3]);
        let chain = chain
            .operator("probe", last_word)
            .mailbox(MailboxOptions::default().sample_every(every));
        let task = match is_boxed {
            true => spawn(chain.boxed().sink(drop).boxed().build().unwrap()),
            false => spawn(chain.sink(drop).build().unwrap()),
        };
        task.join(PATIENCE).unwrap();
        let (metrics, flow) = (task.metrics(), [3000, 3000, 2000, 6000, 6001, 0]);
        assert_eq!(each(&metrics, "operator_records_out_total"), flow);
        assert_eq!(each(&metrics, "operator_records_in_total"), flow[..5]);
        let probe = [("task", "test"), ("operator", "probe"), ("floor", "5")];
        assert_eq!(value(&metrics, "operator_records_in_total", &probe), 6000.0);
    }
}

#[test]
fn a_window_shows_its_watermark_keys_timers_and_late_records() {
    let windows = Windows::tumbling(Duration::from_millis(10));
    let chain = Chain::input::<u64>().keyed(|&key| key);
    let chain =
        chain.window("count", windows, Count, |_, _, &n, out: &mut Output<u64>| out.emit(n));
    let mut task = chain.build().unwrap().start().unwrap();
    let read = |task: &mut HostedTask| {
        let _ = settle(task);
        let (metrics, window) = (task.handle().control().metrics(), ("operator", "count"));
        let totals = ["operator_keys", "operator_late_records_total", "operator_records_out_total"];
        let timers = value(&metrics, "operator_timers", &[window, ("domain", "event")]);
        (
            totals.map(|name| value(&metrics, name, &[window])),
            timers > 0.0,
            each(&metrics, "operator_watermark"),
        )
    };
    for (key, time) in [(1, 1), (1, 2), (2, 3), (3, 15)] {
        task.push::<u64>(key, Meta::NONE.at(time)).unwrap();
    }
    assert_eq!(read(&mut task), ([3.0, 0.0, 0.0], true, vec![]));
    task.watermark(12).unwrap();
    task.push::<u64>(1, Meta::NONE.at(4)).unwrap();
    assert_eq!(read(&mut task), ([1.0, 1.0, 2.0], true, vec![12, 12]));
    task.watermark(30).unwrap();
    assert_eq!(read(&mut task), ([0.0, 1.0, 3.0], false, vec![30, 30]));
}

/// Remembers the keys that it has seen an odd number of times.
struct Toggle(ValueState<u64, u64>);

impl KeyedOperator for Toggle {
    type Key = u64;
    type In = u64;
    type Out = u64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u64>> {
        vec![&mut self.0]
    }

    fn process(&mut self, _: u64, key: &CurrentKey<u64>, _: &mut Output<u64>) -> Result<()> {
        match self.0.get(key) {
            Some(_) => self.0.remove(key).map(drop),
            None => self.0.get_or_insert_with(key, || 1).map(drop),
        }
    }
}

#[test]
fn keyed_state_counts_its_keys_as_they_come_and_go() {
    let keys = Chain::iter((0..5000).chain(0..1000)).keyed(|&key| key);
    let task =
        spawn(keys.keyed_operator("toggle", Toggle(ValueState::new("seen"))).build().unwrap());
    task.join(PATIENCE).unwrap();
    assert_eq!(value(&task.metrics(), "operator_keys", &[("operator", "toggle")]), 4000.0);
}

/// What the join of a chain says, in which `middle` lies between two other operators.
fn failure_of(middle: Probe) -> String {
    let log = Log::new();
    let chain = Chain::iter(0..3).operator("first", Probe::new("first", &log));
    let chain = chain.operator("middle", middle).operator("last", Probe::new("last", &log));
    spawn(chain.build().unwrap()).join(PATIENCE).unwrap_err().to_string()
}

#[test]
fn a_failure_or_a_panic_names_its_operator_and_its_task() {
    let (probe, place) =
        (|| Probe::new("x", &Log::new()), r#"in operator "middle", in task "test""#);
    for call in ["open", "1", "max", "finish", "close"] {
        assert_eq!(failure_of(probe().failing(call)), format!("failed: x.{call}, {place}"));
        let panics = probe().on(call, |_, _| std::panic::resume_unwind(Box::new("boom")));
        assert_eq!(failure_of(panics), format!("panicked: boom, {place}"));
    }
    let mail = |_: &mut Probe, _: &mut Output<u64>| Err(Error::failed("mail"));
    let posts = probe().on("open", move |_, out| Ok(out.sender::<Probe>().post(mail)?));
    assert_eq!(failure_of(posts), format!("failed: mail, {place}"));

    let unnamed = Chain::iter(0..3).map(|n| n).sink(|_| Err(Error::failed("full disk")));
    let error = spawn(unnamed.build().unwrap()).join(PATIENCE).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"failed: full disk, in the operator at floor 3, in task "test""#
    );
}
