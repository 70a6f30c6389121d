//! Describes a job, and submits it as a whole or not at all.

use std::io::Read;
use std::mem::{replace, take};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::graph::{Connection, Graph, Vertex};
use super::graphviz::Drawing;
use super::keeper::Keeper;
use super::layout::Layout;
use super::query::Directory;
use super::{Checkpoints, Job, TaskGroup};
use crate::error::check_unique;
use crate::stream::chain::ChannelOptions;
use crate::stream::channel::edge_type;
use crate::stream::checkpoint::{Checkpoint, CheckpointStore, PendingCheckpoint};
use crate::stream::memory::{HEADROOM, check_available, try_with_capacity};
use crate::stream::operators::SideOutput;
use crate::stream::record::key_groups::KeyGroups;
use crate::stream::record::{Data, Edge};
use crate::stream::task::StreamTask;
use crate::task::{self, Deployment, Executor, TaskOptions, Watchdog};
use crate::{Error, ErrorKind, Outcome, Result};

type Configure = Box<dyn FnMut(ChainId, usize, TaskOptions) -> TaskOptions + Send>;

/// A chain of a job: its number, from 0, in the order in which they were added.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ChainId(pub usize);

/// The options of a job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobOptions {
    /// The number of key groups. By default it is that of the checkpoint restored, or else what
    /// Flink picks for the highest parallelism.
    pub max_parallelism: Option<u32>,
    /// The limits of its channels.
    pub channels: ChannelOptions,
    /// The time from one checkpoint's end to the next one's start, if the job has a
    /// [store](JobBuilder::store_in) or a [listener](JobBuilder::on_checkpoint). By default there are
    /// no periodic checkpoints.
    pub checkpoint_every: Duration,
    /// How long the tasks, and a store, may take over a checkpoint for either: by default 10 minutes.
    pub checkpoint_timeout: Duration,
    /// Watermark alignment: a source or inlet is not read while the watermark that its chain sends is
    /// more than this ahead of another's, unless that one is idle or has ended. By default there is
    /// no limit.
    pub max_watermark_drift: Duration,
    /// Looks at each of its tasks that [`configure_tasks`](JobBuilder::configure_tasks) gives no other.
    pub watchdog: Option<Watchdog>,
}

impl Default for JobOptions {
    fn default() -> Self {
        Self {
            max_parallelism: None,
            channels: ChannelOptions::default(),
            checkpoint_every: Duration::MAX,
            checkpoint_timeout: Duration::from_secs(600),
            max_watermark_drift: Duration::MAX,
            watchdog: None,
        }
    }
}

/// An acyclic graph of chains, each with a parallelism.
///
/// ```
/// use corepost::stream::{Chain, Edge, JobBuilder, JobOptions, key_groups::KeyHash};
/// use corepost::task::Executor;
///
/// let numbers = Chain::iter(0..100_i32).key_by(|n| n.key_hash()).build_with_outputs()?;
/// let checker = || Chain::input::<i32>().sink(|n| assert!(n < 100)).build();
///
/// let mut job = JobBuilder::new(&JobOptions::default())?;
/// let from = job.chain("numbers", vec![numbers])?;
/// let to = job.chain("check", vec![checker()?, checker()?])?;
/// job.connect(from, to, Edge::ByKey)?;
/// job.submit(&Executor::unpinned(3)?)?.join(std::time::Duration::MAX)?;
/// # Ok::<(), corepost::Error>(())
/// ```
pub struct JobBuilder {
    options: JobOptions,
    graph: Graph,
    /// An error if a submit has lost the checkpoint, so that the next does not start afresh.
    restored: Result<Option<Checkpoint>>,
    /// The id of the newest checkpoint in its directory, or 0.
    last_stored: u64,
    keeper: Keeper,
    configure: Configure,
}

impl JobBuilder {
    /// A job with no chains yet. Fails if an option is out of range.
    pub fn new(options: &JobOptions) -> Result<Self> {
        options.channels.check()?;
        options.max_parallelism.map(|max| KeyGroups::new(max, 1)).transpose()?;
        if options.checkpoint_every.is_zero() || options.checkpoint_timeout.is_zero() {
            return Err(Error::invalid("a checkpoint's period and timeout cannot be zero"));
        }
        let (graph, configure) = (Graph::default(), Box::new(|_, _, options| options));
        Ok(Self {
            options: options.clone(),
            graph,
            restored: Ok(None),
            last_stored: 0,
            keeper: Keeper::default(),
            configure,
        })
    }

    /// Adds a chain, with one copy of it for each subtask. Its tasks are named `name/0` and so on.
    pub fn chain(&mut self, name: &str, subtasks: Vec<StreamTask>) -> Result<ChainId> {
        self.try_chain(name, subtasks).map_err(|(error, _)| error)
    }

    /// The same, but hands the subtasks back if the name is taken, or there are none, or they are
    /// not copies of one chain.
    pub(crate) fn try_chain(
        &mut self,
        name: &str,
        subtasks: Vec<StreamTask>,
    ) -> Result<ChainId, (Error, Vec<StreamTask>)> {
        let mut chain = Vertex { name: name.to_owned(), tasks: subtasks };
        let names = self.graph.chains.iter().chain([&chain]).map(|chain| chain.name.clone());
        if let Err(error) = check_unique(names.collect()).and_then(|()| chain.check()) {
            return Err((error, chain.tasks));
        }
        chain.tasks.iter_mut().for_each(|task| task.name_event_time(&format!("{name}/event time")));
        self.graph.chains.push(chain);
        Ok(ChainId(self.graph.chains.len() - 1))
    }

    pub(crate) fn parallelism(&self, chain: ChainId) -> Option<usize> {
        self.graph.chains.get(chain.0).map(|chain| chain.tasks.len())
    }

    /// Adds an edge, as the next output of `from` and the next input of `to`. The error names the
    /// chains, if they do not fit each other or this would make a cycle.
    pub fn connect(&mut self, from: ChainId, to: ChainId, edge: Edge) -> Result<()> {
        self.graph.connect(from.0, to.0, edge, None)
    }

    /// The same for the records that any operator of `from` emits to `side`. Such an edge has no
    /// number among the outputs, and carries watermarks and barriers as any other does. Build `from`
    /// with outputs, even if it ends in a sink. The edge cannot be by key.
    pub fn connect_side<T: ?Sized + Data>(
        &mut self,
        from: ChainId,
        side: &SideOutput<T>,
        to: ChainId,
        edge: Edge,
    ) -> Result<()> {
        if edge == Edge::ByKey {
            return Err(Error::invalid("a side output's records have no key to route them by"));
        }
        let (name, carries) = (&*side.name, edge_type::<T>());
        let clashes = |it: &Connection| {
            it.side.as_deref() == Some(name) && it.carries.records != carries.records
        };
        if self.graph.edges_from(from.0).any(clashes) {
            return Err(Error::invalid(format!("the side output {name:?} has two types")));
        }
        self.graph.connect(from.0, to.0, edge, Some((name, carries)))
    }

    /// Has the job start from a checkpoint, or with `None` afresh. `submit` checks that it fits.
    pub fn restore(&mut self, checkpoint: impl Into<Option<Checkpoint>>) {
        self.restored = Ok(checkpoint.into());
    }

    /// The same for a checkpoint that [`Checkpoint::read_from`] could read, with its errors. This
    /// needs less memory for timers.
    pub fn restore_from(&mut self, reader: impl Read) -> Result<()> {
        Checkpoint::read_from(reader).map(|checkpoint| self.restore(checkpoint))
    }

    /// [Resets the watermarks](Checkpoint::reset_watermarks) of the checkpoint that the job will start
    /// from, if it has one by now.
    pub fn reset_watermarks(&mut self) -> Result<()> {
        self.restored.iter_mut().flatten().try_for_each(Checkpoint::reset_watermarks)
    }

    /// The checkpoint that the job will start from, which tells an inlet's host where to read on.
    /// If this builder has read it, its snapshots do not show their timers.
    pub fn restored(&self) -> Option<&Checkpoint> {
        self.restored.as_ref().ok()?.as_ref()
    }

    /// Has the job keep its last `keep` checkpoints in `directory`, and start from the newest there if
    /// there is any. The directory is made if need be, and is locked until the job has ended.
    ///
    /// Checkpoints are then stored as by [`store_with`](Self::store_with). The errors are those of
    /// [`CheckpointStore::open`] and [`load`](CheckpointStore::load).
    pub fn store_in(&mut self, directory: impl AsRef<Path>, keep: usize) -> Result<()> {
        let mut store = CheckpointStore::open(directory, keep)?;
        if let Some(newest) = store.load()? {
            self.last_stored = newest.id();
            self.restore(newest);
        }
        self.store_with(move |pending| store.save_pending(pending));
        Ok(())
    }

    /// Has `store` keep the periodic, triggered and final checkpoints, on a thread of its own. It
    /// [writes](PendingCheckpoint::write_to) each out, and returns once that is safe.
    ///
    /// The checkpoint is then confirmed, or after an error aborted, and the job carries on. The job
    /// ends only once a final checkpoint is stored, and fails if ten attempts at that do.
    ///
    /// No [join](Job::join) waits for a `store` that is more than a second past the checkpoint's timeout.
    pub fn store_with(
        &mut self,
        store: impl FnMut(&mut PendingCheckpoint) -> Result<()> + Send + 'static,
    ) {
        self.keeper.store = Some(Box::new(store));
    }

    /// Tells `listener`, on the store's thread, of each checkpoint that has been stored and confirmed,
    /// or why one was not. Its error fails the job.
    pub fn on_stored<R: Outcome>(
        &mut self,
        mut listener: impl FnMut(Result<&PendingCheckpoint>) -> R + Send + 'static,
    ) {
        self.keeper.on_stored = Some(Box::new(move |stored| listener(stored).into_result()));
    }

    /// Gives the periodic, [triggered](Checkpoints::trigger) and final checkpoints, or the reason
    /// why one was not taken, to `listener`. It stores each, and confirms or aborts it then or later.
    ///
    /// The job then ends only once a final checkpoint, taken after every operator has finished, is
    /// confirmed. The listener has a thread of its own that takes no slot. Its error fails the job.
    /// A job cannot have both this and a store.
    pub fn on_checkpoint<R: Outcome>(
        &mut self,
        mut listener: impl FnMut(&Checkpoints, Result<Checkpoint>) -> R + Send + 'static,
    ) {
        self.keeper.listener = Some(Box::new(move |job, taken| listener(job, taken).into_result()));
    }

    /// Lets `configure` change the options of each chain's subtasks, such as their cores.
    pub fn configure_tasks(
        &mut self,
        configure: impl FnMut(ChainId, usize, TaskOptions) -> TaskOptions + Send + 'static,
    ) {
        self.configure = Box::new(configure);
    }

    /// Starts every task, and leaves this builder empty. They take free slots in the order of their
    /// chains and subtasks.
    ///
    /// An unconnected chain, a checkpoint that does not fit, too few slots or a failed pin is an
    /// error that names it. No operator has been called then, and the builder is unchanged. Only if
    /// memory runs out as the checkpoint is shared out does that need [restoring](Self::restore) again.
    pub fn submit(&mut self, executor: &Executor) -> Result<Job> {
        let mut layout = self.lay_out()?;
        let group = Arc::new(TaskGroup::default());
        let deployments = executor.deploy_all(self.task_options(&group)?)?;
        let keeper_thread = self.keeper.exists().then(|| self.member(&group, "checkpoints".into()));
        let keeper_thread = keeper_thread.map(Deployment::new).transpose()?;
        let store_thread = self.keeper.store.as_ref().map(|_| self.member(&group, "store".into()));
        let store_thread = store_thread.map(Deployment::new).transpose()?;
        self.move_restored(&mut layout)?;

        // Nothing fails from here on.
        let (handles, drawing) = (self.graph.handles(), Drawing::new(&self.graph).into());
        let directory = Directory::new(&mut self.graph, &layout.groups).into();
        let (mut tasks, checkpoints) = layout.apply(
            take(&mut self.graph),
            keeper_thread.is_some(),
            take(&mut self.last_stored),
        );
        tasks.iter_mut().for_each(StreamTask::promise_to_read);
        let threads = deployments.iter().chain(&keeper_thread).chain(&store_thread);
        group.tasks.get_or_init(|| threads.map(|it| it.task().clone()).collect());
        deployments.into_iter().zip(tasks).for_each(|(thread, task)| drop(thread.start(task)));
        if let Some(keeper_thread) = keeper_thread {
            let JobOptions { checkpoint_every, checkpoint_timeout, .. } = self.options;
            let (checkpoints, mut keeper) = (checkpoints.clone(), take(&mut self.keeper));
            keeper.start_store(store_thread, &checkpoints);
            keeper_thread.start(task::from_fn(move |_| {
                checkpoints.serve(checkpoint_every, checkpoint_timeout, keeper)
            }));
        }
        Ok(Job { group, handles, checkpoints, directory, drawing })
    }

    /// Instead of submitting the job, connects its tasks and hands them over, in the order of their
    /// chains and subtasks, for the host to run or step on threads of its own.
    ///
    /// If one fails, it is for the host to close the others. The errors are those of
    /// [`submit`](Self::submit), and `WrongState` if there is a listener, a store or a watchdog, which need
    /// the job's own threads.
    pub fn take_tasks(&mut self) -> Result<(Vec<StreamTask>, Checkpoints)> {
        if self.options.watchdog.is_some() {
            let text = "a job with a watchdog runs only on an executor";
            return Err(Error::new(ErrorKind::WrongState, text));
        } else if self.keeper.exists() {
            let text = "a job with a checkpoint listener or a store runs only on an executor";
            return Err(Error::new(ErrorKind::WrongState, text));
        }
        self.take_tasks_for(false)
    }

    /// A test that `has_keeper` stands in for a store: the tasks stay until it confirms a final checkpoint.
    pub(crate) fn take_tasks_for(
        &mut self,
        has_keeper: bool,
    ) -> Result<(Vec<StreamTask>, Checkpoints)> {
        let mut layout = self.lay_out()?;
        self.move_restored(&mut layout)?;
        Ok(layout.apply(take(&mut self.graph), has_keeper, 0))
    }

    fn lay_out(&mut self) -> Result<Layout> {
        self.keeper.check()?;
        let restored = self.restored.as_ref().map_err(Error::clone)?;
        Layout::new(&mut self.graph, &self.options, restored.as_ref())
    }

    /// The checkpoint may be too large to copy, so it is lost if memory runs out here.
    fn move_restored(&mut self, layout: &mut Layout) -> Result<()> {
        let Some(saved) = replace(&mut self.restored, Ok(None))? else { return Ok(()) };
        layout.restore(&mut self.graph, saved).inspect_err(|lost| self.restored = Err(lost.clone()))
    }

    fn member(&self, group: &Arc<TaskGroup>, name: String) -> TaskOptions {
        group.watch(
            self.options.watchdog.iter().fold(TaskOptions::named(name), TaskOptions::watchdog),
        )
    }

    fn task_options(&mut self, group: &Arc<TaskGroup>) -> Result<Vec<TaskOptions>> {
        let mut all = try_with_capacity(self.graph.chains.iter().map(|it| it.tasks.len()).sum())?;
        for (id, chain) in self.graph.chains.iter().enumerate() {
            for subtask in 0..chain.tasks.len() {
                check_available(HEADROOM)?;
                let options = self.member(group, chain.task_name(subtask));
                all.push((self.configure)(ChainId(id), subtask, options));
            }
        }
        Ok(all)
    }
}
