//! The stream task: a chain as the default action of a mailbox loop.

mod checkpoint;
mod clocks;
mod direct;
mod driver;
mod hosted;
mod last_call;
mod lifecycle;
mod quota;
mod settling;
mod source;

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use checkpoint::{Coordinator, Status};
use driver::Driver;
pub(super) use driver::JobLink;
pub use hosted::HostedTask;
pub(super) use source::{PollSource, SourceInput};

use crate::error::{check_range, check_unique};
use crate::mailbox::{Control, MailboxOptions, Sender, Unowned};
use crate::stream::chain::operator_ref::wrong_type;
use crate::stream::chain::stage::Stage;
use crate::stream::chain::{
    ChainState, Operator, OperatorSender, Operators, Outputs, Scope, SideSinks,
};
use crate::stream::channel::InputGate;
use crate::stream::checkpoint::{Checkpoint, Snapshot};
use crate::stream::control::TaskHandle;
use crate::stream::record::Subtask;
use crate::task::{Environment, Invokable};
use crate::{Error, ErrorKind, Result};

/// The most operators in one chain.
pub const MAX_OPERATORS: usize = 256;

/// A built chain with its mailbox, which accepts mail already.
///
/// Give it to a [`Task`](crate::task::Task) or a [`JobBuilder`](super::JobBuilder),
/// [`run`](Self::run) it on this thread, or [`start`](Self::start) it for a host's event loop.
pub struct StreamTask {
    mailbox: Unowned<Operators>,
    parts: Box<TaskParts>,
}

/// All of a task but its mailbox.
struct TaskParts {
    stages: Box<dyn Stage>,
    chain: ChainState,
    driver: Driver,
    /// What its operators restore, until they are opened.
    unopened: Option<BTreeMap<String, Snapshot>>,
    /// How it ended, once its operators are closed.
    outcome: Option<Result<()>>,
}

impl TaskParts {
    fn split(&mut self) -> (Scope<'_>, &mut Driver) {
        let (chain, rest) = (&mut self.chain, &mut *self.stages);
        (Scope { chain, yielder: None, rest, is_whole: true }, &mut self.driver)
    }

    /// The names of the operators that have one.
    fn names(&mut self) -> Vec<String> {
        self.stages.operators().filter_map(|(_, state)| state.name.clone()).collect()
    }
}

impl StreamTask {
    pub(super) fn new(
        source: Option<PollSource>,
        gate: InputGate,
        mut stages: Box<dyn Stage>,
        options: &MailboxOptions,
        side_sinks: SideSinks,
    ) -> Result<Self> {
        let count = stages.operators().count();
        check_range("the number of operators in a chain", count, 0, MAX_OPERATORS)?;
        stages.operators().zip(1..).for_each(|((_, state), floor)| state.floor = floor);
        let mailbox = Unowned::new(options)?;
        let handle = TaskHandle::new(mailbox.control().clone());
        gate.measure_newest(&handle, &"".into());
        let mut chain = ChainState::new(handle, source.is_some(), &mut *stages);
        chain.side_sinks = side_sinks;
        let (driver, unopened) = (Driver::new(source, gate), Some(BTreeMap::new()));
        let mut parts = Box::new(TaskParts { stages, chain, driver, unopened, outcome: None });
        check_unique(parts.names())?;
        Ok(Self { mailbox, parts })
    }

    /// The handle that steers and watches it from any thread.
    pub fn handle(&self) -> TaskHandle {
        self.parts.chain.handle.clone()
    }

    /// A sender to the operator that has this name, and is an `O`.
    pub fn operator<O: Operator>(&mut self, name: &str) -> Result<OperatorSender<O>> {
        let missing = || Error::new(ErrorKind::NotFound, format!("no operator is named {name:?}"));
        let found = self.parts.stages.operators().find(|it| it.1.name.as_deref() == Some(name));
        let (operator, state) = found.ok_or_else(missing)?;
        match operator.addressee().is::<O>() {
            true => Ok(OperatorSender::new(self.mailbox.sender().with_floor(state.floor))),
            false => Err(wrong_type::<O>(state.floor)),
        }
    }

    /// The mailbox's own sender, at floor 0. The chain's operators have the floors from 1 up.
    pub fn sender(&self) -> Sender<Operators> {
        self.mailbox.sender()
    }

    /// Tells a task that is in no job which of a host's parallel copies it is. The error is
    /// `WrongState` if it has started.
    pub fn set_subtask(&mut self, subtask: Subtask) -> Result<()> {
        self.check_fresh()?;
        let takes_any_key = self.parts.chain.subtask.takes_any_key;
        self.parts.chain.subtask = Subtask { takes_any_key, ..subtask };
        Ok(())
    }

    /// Has a task that is in no job, and has not started, behave as in Flink's BATCH mode.
    ///
    /// The last watermark fires each operator's pending processing-time timers too, after those in
    /// event time. One that is registered from then on is ignored, so that a timer which renews
    /// itself comes to an end. Keyed state takes any key, as the host may share key groups out by
    /// their size.
    pub fn set_batch_mode(&mut self) -> Result<()> {
        self.check_fresh()?;
        self.parts.chain.subtask.takes_any_key = true;
        self.parts.stages.operators().for_each(|(_, state)| state.timers.all_fire_at_end = true);
        Ok(())
    }

    /// Has a task that is in no job start from `checkpoint`, all of which goes to this one task.
    /// The error is `BadCheckpoint` if it does not fit the chain or the subtask's max parallelism.
    pub fn restore(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.check_fresh()?;
        let names = self.parts.names();
        let groups = self.parts.chain.subtask.key_groups().max_parallelism();
        let mut fitted = checkpoint.fit(groups, names.iter().map(|name| (name.as_str(), 1)))?;
        let share = |name: String| fitted.remove(&name)?.pop().map(|saved| (name, saved));
        self.set_saved(names.into_iter().filter_map(share).collect());
        Ok(())
    }

    /// Runs it to its end on this thread.
    pub fn run(self) -> Result<()> {
        HostedTask::adopt(self).run(None)
    }

    /// Opens its operators on this thread, which then drives it. If that fails, they are closed.
    pub fn start(self) -> Result<HostedTask> {
        let mut task = HostedTask::adopt(self);
        task.open()?;
        Ok(task)
    }
}

/// The side that a job sees.
impl StreamTask {
    pub(super) fn has_source(&self) -> bool {
        self.parts.chain.has_source()
    }

    pub(super) fn gate(&self) -> &InputGate {
        &self.parts.driver.gate
    }

    /// As [`InputGate::connect`], for a channel from the task `from`.
    pub(super) fn connect(
        &mut self,
        input: u32,
        receiver: Box<dyn Any>,
        is_timed: bool,
        from: &Arc<str>,
    ) {
        let TaskParts { driver, chain, .. } = &mut *self.parts;
        driver.gate.connect(input, receiver, is_timed);
        driver.gate.measure_newest(&chain.handle, from);
    }

    pub(super) fn outputs(&mut self) -> Option<&mut dyn Outputs> {
        self.parts.stages.outputs()
    }

    pub(super) fn names(&mut self) -> Vec<String> {
        self.parts.names()
    }

    /// The name of each operator that has one, a sender to it, and the type that its mail gets, if it takes any.
    pub(super) fn addresses(&mut self) -> Vec<(String, Sender<Operators>, Option<TypeId>)> {
        let all = self.parts.stages.operators().filter_map(|(it, state)| {
            let kind = it.takes_mail().then(|| (*it.addressee()).type_id());
            Some((state.name.clone()?, self.mailbox.sender().with_floor(state.floor), kind))
        });
        all.collect()
    }

    /// Gives `name` to its first event-time stage, if it reads from other tasks and no operator has a name to
    /// keep that stage's clock under.
    pub(super) fn name_event_time(&mut self, name: &str) {
        if self.gate().reads_channels() && self.names().is_empty() {
            let mut operators = self.parts.stages.operators();
            let first = operators.find_map(|(it, state)| it.event_clock().and(Some(state)));
            if let Some(state) = first {
                state.name = Some(name.to_owned());
            }
        }
    }

    pub(super) fn check_fresh(&self) -> Result<()> {
        if self.parts.unopened.is_none() || self.parts.driver.job.is_some() {
            return Err(Error::new(ErrorKind::WrongState, "the task has started or is in a job"));
        }
        Ok(())
    }

    pub(super) fn set_saved(&mut self, saved: BTreeMap<String, Snapshot>) {
        self.parts.unopened = Some(saved);
    }

    pub(super) fn join_job(&mut self, subtask: Subtask, job: JobLink) {
        self.parts.chain.subtask = subtask;
        self.parts.driver.released = job.coordinator.status().released;
        self.parts.driver.gate.barriers = Some(job.barriers.clone());
        self.mailbox.control().meters().add(job.barriers.clone());
        self.parts.driver.job = Some(job);
    }

    /// Tells its channels that it is about to run, so that they are sized by its rate from the start.
    pub(super) fn promise_to_read(&mut self) {
        if self.gate().reads_channels() {
            self.parts.driver.gate.open(&self.parts.chain.handle);
        }
    }
}

impl Invokable for StreamTask {
    fn control(&self) -> Option<Control> {
        Some(self.mailbox.control().clone())
    }

    fn stopper(&self) -> Option<Box<dyn Fn() + Send + Sync>> {
        let handle = self.handle();
        Some(Box::new(move || handle.stop()))
    }

    fn invoke(self: Box<Self>, env: &Environment) -> Result<()> {
        HostedTask::adopt(*self).run(Some(env))
    }
}
