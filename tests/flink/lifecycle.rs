use std::collections::HashMap;
use std::sync::mpsc;
use std::time::Duration;

use corepost::stream::checkpoint::{Snapshot, SnapshotWriter};
use corepost::stream::{
    Chain, Edge, Inlet, InletOptions, Job, JobBuilder, JobOptions, Operator, Output,
};
use corepost::task::{Executor, TaskState};
use corepost::{Error, ErrorKind, Result};

use crate::trace::{Player, number, replay};

/// Only a broken run waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

#[test]
fn lifecycle_matches() {
    replay::<Case>("lifecycle");
}

/// What a case sets up before its start.
#[derive(Clone, Default)]
struct Setup {
    failing: Vec<String>,
    emitting: HashMap<String, i64>,
    checkpointing: bool,
}

/// Logs each call on entry, fails or emits if told to, and passes everything on.
struct Logger {
    name: &'static str,
    setup: Setup,
    log: mpsc::Sender<String>,
}

type Out<'a> = Output<'a, i64>;

impl Logger {
    fn called(&self, method: &str, out: &mut Out) -> Result<()> {
        let call = format!("{}.{method}", self.name);
        self.log.send(call.clone()).map_err(Error::failed)?;
        if self.setup.failing.contains(&call) {
            return Err(Error::failed(call));
        }
        self.setup.emitting.get(&call).map_or(Ok(()), |&value| out.emit(value))
    }
}

impl Operator for Logger {
    type In = i64;
    type Out = i64;

    fn initialize(&mut self, _: Option<Snapshot>, out: &mut Out) -> Result<()> {
        self.called("initializeState", out)
    }

    fn open(&mut self, out: &mut Out) -> Result<()> {
        self.called("open", out)
    }

    fn process(&mut self, record: i64, out: &mut Out) -> Result<()> {
        self.called(&format!("processElement:{record}"), out)?;
        out.emit(record)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Out) -> Result<()> {
        self.called(&format!("processWatermark:{time}"), out)?;
        out.emit_watermark(time)
    }

    fn prepare_snapshot(&mut self, id: u64, out: &mut Out) -> Result<()> {
        self.called(&format!("prepareSnapshotPreBarrier:{id}"), out)
    }

    fn snapshot(&mut self, snapshot: SnapshotWriter, out: &mut Out) -> Result<()> {
        self.called(&format!("snapshotState:{}", snapshot.checkpoint()), out)?;
        snapshot.finish();
        Ok(())
    }

    fn checkpoint_complete(&mut self, id: u64, out: &mut Out) -> Result<()> {
        self.called(&format!("notifyCheckpointComplete:{id}"), out)
    }

    fn end_input(&mut self, out: &mut Out) -> Result<()> {
        self.called("endInput", out)
    }

    fn finish(&mut self, out: &mut Out) -> Result<()> {
        self.called("finish", out)
    }

    fn close(&mut self, out: &mut Out) -> Result<()> {
        self.called("close", out)
    }
}

/// A job of two tasks: an inlet that feeds the chain A, B, C.
struct Running {
    job: Job,
    inlet: Inlet<i64>,
    log: mpsc::Receiver<String>,
}

impl Running {
    fn start(setup: &Setup) -> Result<Self> {
        let (calls, log) = mpsc::channel();
        let mut chain = Chain::input::<i64>().boxed();
        for name in ["A", "B", "C"] {
            let logger = Logger { name, setup: setup.clone(), log: calls.clone() };
            chain = chain.operator(name, logger).boxed();
        }
        let (inlet, feed) = Chain::inlet::<i64>("feed", &InletOptions::default())?;

        let mut job = JobBuilder::new(&JobOptions::default())?;
        let from = job.chain("feed", vec![feed.build_with_outputs()?])?;
        let to = job.chain("chain", vec![chain.build()?])?;
        job.connect(from, to, Edge::Forward)?;
        if setup.checkpointing {
            job.on_checkpoint(|job, taken| taken.map_or(Ok(()), |taken| job.confirm(taken.id())));
        }
        Ok(Self { job: job.submit(&Executor::unpinned(2)?)?, inlet, log })
    }

    fn checkpoint(&self) {
        match self.job.checkpoints().take(PATIENCE) {
            Ok(taken) => self.job.checkpoints().confirm(taken.id()).unwrap(),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Declined, "{error}"),
        }
    }

    /// The calls up to `last` or, if there is none or one of them fails, up to the job's end. Any
    /// call too many shows in the next result.
    fn calls(&self, last: Option<String>, setup: &Setup) -> Vec<String> {
        let mut calls = Vec::new();
        while last.is_some() && !calls.iter().any(|call| setup.failing.contains(call)) {
            let next = || self.log.recv_timeout(PATIENCE);
            match calls.last() == last.as_ref() {
                true => return calls,
                false => calls.push(next().unwrap_or_else(|_| panic!("stuck after {calls:?}"))),
            }
        }
        let ended = self.job.join(PATIENCE).map_err(|error| error.kind());
        calls.extend(self.log.try_iter());
        assert_ne!(ended, Err(ErrorKind::TimedOut), "stuck after {calls:?}");
        calls
    }

    fn state(&self) -> String {
        let (task, outcome) = (&self.job.tasks()[1], self.job.join(Duration::ZERO));
        match (task.state(), outcome) {
            (TaskState::Finished, Ok(())) => "FINISHED".to_owned(),
            (TaskState::Canceled, Err(error)) if error.kind() == ErrorKind::Cancelled => {
                "CANCELED".to_owned()
            }
            (TaskState::Failed, Err(error)) => format!("FAILED {}", error.cause().unwrap()),
            other => format!("{other:?}"),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.job.cancel();
    }
}

#[derive(Default)]
struct Case {
    setup: Setup,
    running: Option<Running>,
    /// The state that the first cancel or failure leads to.
    doom: Option<String>,
}

impl Case {
    /// Performs an operation, and returns the call that completes it unless it ends the job.
    fn operate(&mut self, words: &[&str]) -> Option<String> {
        let Some(running) = &self.running else {
            assert_eq!(words, ["start"], "unknown line");
            self.running = Some(Running::start(&self.setup).unwrap());
            return Some("A.open".to_owned());
        };
        match *words {
            ["record", value] => {
                running.inlet.push(number(value)).unwrap();
                return Some(format!("C.processElement:{value}"));
            }
            ["watermark", time] => {
                running.inlet.push_watermark(number(time), PATIENCE).unwrap();
                return Some(format!("C.processWatermark:{time}"));
            }
            ["checkpoint", id] => {
                running.checkpoint();
                return Some(format!("A.notifyCheckpointComplete:{id}"));
            }
            ["end"] => running.inlet.end(),
            ["cancel"] => {
                self.doom.get_or_insert("CANCELED".to_owned());
                running.job.cancel();
            }
            _ => panic!("unknown line"),
        }
        None
    }
}

impl Player for Case {
    fn play(&mut self, words: &[&str]) -> Vec<String> {
        match *words {
            ["fail", call] => self.setup.failing.push(call.to_owned()),
            ["emit", call, value] => _ = self.setup.emitting.insert(call.to_owned(), number(value)),
            ["checkpointing"] => self.setup.checkpointing = true,
            ["state"] => return vec![self.running.as_ref().unwrap().state()],
            _ => {
                let last = self.operate(words);
                let calls = self.running.as_ref().unwrap().calls(last, &self.setup);
                let failed = calls.iter().find(|call| self.setup.failing.contains(call));
                self.doom = self.doom.take().or(failed.map(|call| format!("FAILED {call}")));
                return calls;
            }
        }
        Vec::new()
    }

    /// Where Flink shuts its TaskExecutor down, corepost ends the task for its first cause.
    fn accepts(&self, recorded: &str, actual: &str) -> bool {
        match recorded {
            "FATAL" => self.doom.as_deref() == Some(actual),
            _ => recorded == actual,
        }
    }
}
