//! One run of a query on corepost: its source, its sink and its checkpoints.

use std::marker::PhantomData;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use corepost::stream::{Chain, Flow, JobBuilder, JobOptions, Operator, Output, Prefix, Watermarks};
use corepost::task::Executor;

use crate::events::{BLOCK, Event, LAG, Replay};
use crate::queries;
use crate::rows::{Rows, Summed};

/// No query has more.
const CHAINS: usize = 4;

/// Returns when the last row came, and the rows.
pub fn run(
    query: &str,
    parallelism: usize,
    replay: &Arc<Replay>,
    checkpoints: &Path,
) -> Result<(Instant, Rows)> {
    let mut options = JobOptions::default();
    options.checkpoint_every = Duration::from_secs(1);
    let mut job = JobBuilder::new(&options)?;
    // The job would resume from what the last run has left.
    if checkpoints.exists() {
        std::fs::remove_dir_all(checkpoints)?;
    }
    job.store_in(checkpoints, 1)?;

    let events = Flow::new("events", parallelism, |_| source(replay.clone()));
    let reports = match query {
        "q2" => add_sink(queries::q2(events), &mut job),
        "q3" => add_sink(queries::q3(events, parallelism), &mut job),
        "q4" => add_sink(queries::q4(events, parallelism), &mut job),
        "q5" => add_sink(queries::q5(events, parallelism), &mut job),
        "q7" => add_sink(queries::q7(events, parallelism), &mut job),
        "q8" => add_sink(queries::q8(events, parallelism), &mut job),
        "q11" => add_sink(queries::q11(events, parallelism), &mut job),
        _ => bail!("there is no query `{query}`"),
    }?;
    job.submit(&Executor::unpinned(CHAINS * parallelism)?)?.join(Duration::MAX)?;

    let mut all = Rows::default();
    let end = reports.try_iter().inspect(|&(_, rows)| all.merge(rows)).map(|(end, _)| end).max();
    Ok((end.context("no sink has finished")?, all))
}

fn source(replay: Arc<Replay>) -> Chain<impl Prefix<Out = Event>> {
    let watermarks = Watermarks::with_disorder(Duration::from_millis(LAG as u64 - 1))
        .every(BLOCK as u64, Duration::MAX);
    Chain::pull::<Event, _>(
        #[inline(always)]
        move |out| {
            let Some(block) = replay.next_block() else { return out.end_input() };
            for event in block {
                out.emit(event)?;
            }
            Ok(())
        },
    )
    .event_time(watermarks, Event::time)
}

fn add_sink<T: Summed + Send + 'static>(
    rows: Flow<impl Prefix<Out = T>>,
    job: &mut JobBuilder,
) -> Result<mpsc::Receiver<(Instant, Rows)>> {
    let (report, reports) = mpsc::channel();
    let sink = || Sink::<T> { rows: Rows::default(), report: report.clone(), row: PhantomData };
    rows.then(|chain| chain.then(sink())).add_to(job)?;
    Ok(reports)
}

struct Sink<T> {
    rows: Rows,
    report: mpsc::Sender<(Instant, Rows)>,
    row: PhantomData<T>,
}

impl<T: Summed + Send + 'static> Operator for Sink<T> {
    type In = T;
    type Out = ();

    fn process(&mut self, row: T, _: &mut Output<()>) -> corepost::Result<()> {
        self.rows.add(row);
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> corepost::Result<()> {
        self.report.send((Instant::now(), self.rows)).expect("the run waits for its sinks");
        Ok(())
    }
}
