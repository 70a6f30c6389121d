//! Flows that merge, branch and take rules, as in flows.cpp.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::Budget;
use corepost::metrics::Value;
use corepost::stream::*;

use crate::counted;
use crate::streams::{Sale, sales};

static SUM: AtomicI64 = AtomicI64::new(0);

fn source(name: &str, count: u64) -> Flow<impl Prefix<Out = Sale> + use<>> {
    Flow::new(name, 1, |_| sales(count))
}

/// Steps a job of these flows until their amounts add up to `expected`.
fn stepped(
    mut job: JobBuilder,
    flows: impl IntoIterator<Item = Flow<impl Prefix<Out = Sale>>>,
    expected: u64,
) -> Result<Duration> {
    let add = |it: Sale| SUM.store(SUM.load(Relaxed) + it.amount, Relaxed);
    for flow in flows {
        flow.then(|chain| chain.sink(add)).add_to(&mut job)?;
    }
    let tasks = job.take_tasks()?.0.into_iter().map(StreamTask::start);
    let mut tasks = tasks.collect::<Result<Vec<_>>>()?;
    let time = counted(&mut || {
        while SUM.load(Relaxed) < expected as i64 {
            tasks.iter_mut().for_each(|task| _ = task.step(Budget::count(64)).unwrap());
        }
    });
    assert_eq!(SUM.load(Relaxed), expected as i64);
    Ok(time)
}

pub fn merged(count: u64) -> Result<Duration> {
    let all = source("a", count / 2).merge(source("b", count / 4)).merge(source("c", count / 4));
    stepped(JobBuilder::new(&JobOptions::default())?, [all.rebalance("all", 1)], count)
}

pub fn two_consumers(count: u64) -> Result<Duration> {
    let mut job = JobBuilder::new(&JobOptions::default())?;
    let shared = source("sales", count).add_with_outputs(&mut job)?;
    stepped(job, ["first", "second"].map(|name| Flow::after::<Sale>(name, 1, shared)), 2 * count)
}

/// Every sale is held against the last rule, and passes.
#[derive(Default)]
struct Limit(BroadcastState<i64>);

impl Operator for Limit {
    type In = Sale;
    type Out = Sale;

    fn process(&mut self, it: Sale, out: &mut Output<Sale>) -> Result<()> {
        if it.amount >= *self.0 { out.emit(it) } else { Ok(()) }
    }
}

impl BroadcastOperator for Limit {
    type Rule = Sale;
    type State = i64;
    type Out = Sale;

    fn broadcast_state(&mut self) -> &mut BroadcastState<i64> {
        &mut self.0
    }

    fn process_broadcast(
        &mut self,
        it: Sale,
        all: &Broadcasting,
        _: &mut Output<Sale>,
    ) -> Result<()> {
        *self.0.get_mut(all) = it.amount;
        Ok(())
    }
}

pub fn with_rules(count: u64) -> Result<Duration> {
    let both = source("sales", count).connect(source("rules", count / 512).broadcast(), "limit", 1);
    let limited = both.then(|chain| chain.broadcast_operator("limit", Limit::default()));
    stepped(JobBuilder::new(&JobOptions::default())?, [limited], count)
}

pub fn counter(count: u64) -> Result<Duration> {
    let mut sold = CounterMetric::new("sold");
    let task =
        sales(count).process::<(), _>(move |it, out| sold.add(it.amount as u64, out)).build()?;
    let (handle, mut task) = (task.handle(), Some(task));
    let time = counted(&mut || task.take().unwrap().run().unwrap());
    let metrics = handle.control().metrics();
    let sold = metrics.iter().find(|it| it.label("metric") == Some("sold"));
    assert_eq!(sold.map(|it| &it.value), Some(&Value::Counter(count as f64)));
    Ok(time)
}
