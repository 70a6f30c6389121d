//! A thread that looks at tasks, and tells the host of those that are stuck.

use std::fmt;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::{Task, TaskOptions, from_fn};
use crate::error::{abridged, catch, operator_in_words};
use crate::mailbox::{Doing, Function, Meters, Work};
use crate::os::Deadline;
use crate::{Error, Outcome, Result};

/// How often it looks within its limit.
const LOOKS_PER_LIMIT: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Calls the host when one piece of a task's work has run too long, or a task ignores a cancel.
///
/// [`TaskOptions::watchdog`] puts a task under it. Its thread ends when it is [stopped](Self::stop),
/// or once every handle is dropped and its tasks have ended.
///
/// ```
/// use std::sync::mpsc::channel;
/// use std::time::Duration;
/// use corepost::mailbox::{MailboxOptions, Unowned, Work};
/// use corepost::task::{MailboxTask, Task, TaskOptions, Watchdog};
///
/// let (tell, stalls) = channel();
/// let watchdog = Watchdog::start(Duration::from_millis(20), move |it| _ = tell.send(it.clone()))?;
/// let mailbox = Unowned::<()>::new(&MailboxOptions::default())?;
/// let (_never, stuck) = channel::<()>();
/// mailbox.sender().post(move |_, _| _ = stuck.recv())?;
/// Task::spawn(TaskOptions::named("book").watchdog(&watchdog), MailboxTask::new(mailbox, ()))?;
///
/// let stall = stalls.recv().unwrap();
/// assert_eq!((stall.task.name(), stall.work), ("book", Some(Work::Mail)));
/// # Ok::<(), corepost::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Watchdog {
    /// Takes each new task to its thread, or `None` to end that.
    news: Sender<Option<Watched>>,
    thread: Task,
}

// No lock here guards an invariant that a panic could break.
impl std::panic::UnwindSafe for Watchdog {}
impl std::panic::RefUnwindSafe for Watchdog {}

/// What a [`Watchdog`] has found. It displays as a sentence for a log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stall {
    /// The task that is stuck.
    pub task: Task,
    /// Whether this is about a cancel or a failure that has not ended it.
    pub ignores_cancel: bool,
    /// The time since then, or else the least time for which this work has run.
    pub age: Duration,
    /// What it is running. It is unknown only for a task that ignores a cancel outside its loop.
    pub work: Option<Work>,
    /// The class of the mail or feed.
    pub class: Option<usize>,
    /// The floor of the operator that is running, which is its place in the chain from 1.
    pub floor: Option<u16>,
    /// The name of that operator, if it has one.
    pub operator: Option<String>,
    /// The name of the type of a Rust mail's closure or handler.
    pub type_name: Option<&'static str>,
    /// The address of a C mail's function.
    pub address: Option<usize>,
}

impl Watchdog {
    /// Starts its thread, which calls `on_stall` when work has run for `limit`, and again each time
    /// that its age has doubled. It looks at least four times within each `limit`.
    ///
    /// Work that waits in a yield, or for room in a chain's outputs, is not running. `on_stall` may
    /// cancel or fail any task. If it fails or panics, so does the task that it was told of.
    ///
    /// # Errors
    /// `InvalidArgument` for a limit below a millisecond; `System` if the thread cannot start.
    pub fn start<R: Outcome>(
        limit: Duration,
        mut on_stall: impl FnMut(&Stall) -> R + Send + 'static,
    ) -> Result<Self> {
        if limit < Duration::from_millis(1) {
            return Err(Error::invalid(format!(
                "a watchdog's limit is {limit:?}, but at least 1ms"
            )));
        }
        let tell = move |stall: Stall| {
            if let Err(cause) = catch(|| on_stall(&stall)) {
                stall.task.fail(cause);
            }
        };
        let (news, inbox) = mpsc::channel();
        let body = from_fn(move |_| patrol(inbox, limit, tell));
        Ok(Self { news, thread: Task::spawn(TaskOptions::named("watchdog"), body)? })
    }

    /// Ends its thread. Unless this is that thread, it waits until `on_stall` has been dropped.
    pub fn stop(&self) {
        let _ = self.news.send(None);
        let _ = self.thread.join(Duration::MAX);
    }

    /// Looks at `task` until the result is dropped, which also keeps the thread going.
    pub(super) fn watch(&self, task: &Task) -> Arc<impl Sized + use<>> {
        task.note_activity();
        let lease = Arc::new((task.clone(), self.clone()));
        let (work, cancel) = Default::default();
        let _ = self.news.send(Some(Watched { lease: Arc::downgrade(&lease), work, cancel }));
        lease
    }
}

/// Runs until it is stopped, or the last handle has gone.
fn patrol(news: Receiver<Option<Watched>>, limit: Duration, mut tell: impl FnMut(Stall)) {
    let pause = (limit / LOOKS_PER_LIMIT).min(LONGEST_PAUSE);
    let (mut tasks, mut next_look) = (Vec::new(), Deadline::after(pause));
    loop {
        match news.recv_timeout(next_look.remaining()) {
            Ok(Some(newcomer)) => tasks.push(newcomer),
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                tasks.retain_mut(|watched| {
                    let task = watched.lease.upgrade().map(|lease| lease.0.clone());
                    task.map(|task| watched.look(&task, limit, &mut tell)).is_some()
                });
                next_look = Deadline::after(pause);
            }
        }
    }
}

struct Watched {
    lease: Weak<(Task, Watchdog)>,
    /// The serial number of the work that was running at the last look, and when it was first seen.
    work: Option<(u32, Instant, Backoff)>,
    cancel: Backoff,
}

/// The age at which something was last reported.
#[derive(Default)]
struct Backoff(Duration);

impl Backoff {
    fn is_due(&mut self, age: Duration, limit: Duration) -> bool {
        let is_due = age >= limit.max(2 * self.0);
        self.0 = if is_due { age } else { self.0 };
        is_due
    }
}

impl Watched {
    fn look(&mut self, task: &Task, limit: Duration, tell: &mut impl FnMut(Stall)) {
        // The age comes first and the start last, so that a delay here makes no work seem older.
        let age = self.work.as_ref().map_or(Duration::ZERO, |work| work.1.elapsed());
        let meters = task.meters();
        let running = meters.as_deref().and_then(|meters| Some((meters, meters.activity.read()?)));
        match (running.map(|(_, (doing, _))| doing.serial()), &mut self.work) {
            (Some(serial), Some((last, _, backoff))) if serial == *last => {
                if backoff.is_due(age, limit) {
                    tell(Stall::new(task, false, age, running));
                }
            }
            (serial, work) => *work = serial.map(|it| (it, Instant::now(), Backoff::default())),
        }
        if let Some(age) = task.ignoring_cancel_for().filter(|&age| self.cancel.is_due(age, limit))
        {
            tell(Stall::new(task, true, age, running));
        }
    }
}

type Running<'a> = Option<(&'a Meters, (Doing, Option<Function>))>;

impl Stall {
    fn new(task: &Task, ignores_cancel: bool, age: Duration, running: Running<'_>) -> Self {
        let (meters, activity) = running.unzip();
        let (doing, function) = activity.unzip();
        let floor = doing.map(Doing::floor).filter(|&floor| floor > 0);
        let (type_name, address) = match function.flatten() {
            Some(Function::Named(name)) => (Some(name()), None),
            Some(Function::At(address)) => (None, Some(address)),
            None => (None, None),
        };
        Self {
            task: task.clone(),
            ignores_cancel,
            age,
            work: doing.and_then(Doing::work),
            class: doing.and_then(Doing::class),
            floor,
            operator: meters
                .zip(floor)
                .and_then(|(it, floor)| it.operator_name(floor))
                .map(Into::into),
            type_name,
            address,
        }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.ignores_cancel { "ignored cancel" } else { "been stuck" };
        write!(f, "task {:?} has {what} for {:.1?}", abridged(self.task.name()), self.age)?;
        if let Some(work) = self.work {
            write!(f, " in a {}", format!("{work:?}").to_lowercase())?;
        }
        self.class.map_or(Ok(()), |class| write!(f, " of class {class}"))?;
        if let Some(floor) = self.floor {
            write!(f, ", in {}", operator_in_words(self.operator.as_deref(), floor))?;
        }
        self.type_name.map_or(Ok(()), |name| write!(f, ": {name}"))?;
        self.address.map_or(Ok(()), |address| write!(f, ": the function at {address:#x}"))
    }
}
