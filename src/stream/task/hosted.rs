//! A stream task on the thread that drives it, from its opening to its clean-up.

use super::{StreamTask, TaskHandle, TaskParts};
use crate::mailbox::{Budget, Exit, Lifecycle, Mailbox, Step, impatiently};
use crate::os::handles::Waitable;
use crate::stream::chain::operator_ref::Call;
use crate::stream::chain::{Cx, GoodEnd, Operators, Scope};
use crate::task::Environment;
use crate::{Error, ErrorKind, Result};

/// A stream task that a host drives on a thread of its own, by [`step`](Self::step) and by direct
/// calls. Nothing here waits, unless the host [allows](Self::allow_waiting) it.
///
/// A call that answers `WouldBlock` has done no harm: step, and make it again. When an operator
/// fails, all are closed and every later call gives that error. Dropping the task closes them too.
///
/// ```
/// use corepost::stream::{Chain, Meta};
///
/// let mut task = Chain::input::<str>().sink(|word| assert_eq!(word, "one")).build()?.start()?;
/// task.push::<str>("one", Meta::NONE.at(5))?;
/// task.watermark(5)?;
/// let stored = task.snapshot(1)?.wait(std::time::Duration::MAX)?.to_bytes();
/// task.checkpoint_complete(1)?;
/// task.end_input()?;
/// task.close()?;
/// # Ok::<(), corepost::Error>(())
/// ```
pub struct HostedTask(Option<(Mailbox<Operators>, Box<TaskParts>)>);

/// Driving the loop.
impl HostedTask {
    /// Runs mail, timers and input within `budget`. By the time it returns
    /// [`Exited`](Step::Exited), the task has finished and its operators are closed.
    pub fn step(&mut self, budget: Budget) -> Result<Step> {
        let (mailbox, parts) = self.parts();
        let mut outcome = Ok(());
        if parts.outcome.is_none() {
            let (mut scope, driver) = parts.split();
            outcome = match mailbox.step_with(&mut scope, budget, |scope, cx| driver.act(scope, cx))
            {
                Ok(Step::Exited(exit)) => self.drain(exit),
                Ok(step) => return Ok(step),
                Err(error) => Err(error),
            };
        }
        self.clean_up(outcome).map(|()| Step::Exited(Exit::Drained))
    }

    /// A descriptor that is readable when there is something to step for; see
    /// [`Mailbox::descriptor`]. Step after a direct call too, which may have set a timer.
    pub fn descriptor(&self) -> Result<Waitable<'_>> {
        self.0.as_ref().expect(PRESENT).0.descriptor()
    }

    /// For a host whose thread may block: lets operators wait as they do on a task's own thread. An
    /// async operator needs that if one input can bring it more records than it has room for.
    pub fn allow_waiting(&mut self, allowed: bool) {
        self.parts().0.allow_waiting(allowed);
    }

    /// The handle that steers and watches it from any thread.
    pub fn handle(&self) -> &TaskHandle {
        &self.0.as_ref().expect(PRESENT).1.chain.handle
    }

    /// Lets go of it between calls, so that another thread can [`start`](StreamTask::start) or run
    /// it from where it is.
    pub fn disown(mut self) -> StreamTask {
        let (mailbox, parts) = self.0.take().expect(PRESENT);
        StreamTask { mailbox: mailbox.disown(), parts }
    }

    /// Closes its operators. If its input has ended, all accepted mail runs first; if not, this is
    /// a cancel. Returns the task's first failure.
    pub fn close(mut self) -> Result<()> {
        let parts = self.parts().1;
        let is_finishing = parts.outcome.is_none() && parts.driver.phase.is_last();
        let outcome = if is_finishing { self.drain(Exit::Finished) } else { Ok(()) };
        self.clean_up(outcome)
    }
}

const PRESENT: &str = "only `disown` takes the parts";

/// Opening and ending, which a task's own thread shares.
impl HostedTask {
    pub(super) fn adopt(mut task: StreamTask) -> Self {
        let operators = task.parts.stages.operators().count();
        task.parts.chain.fit_to_stack(operators);
        Self(Some((task.mailbox.adopt(), task.parts)))
    }

    pub(super) fn open(&mut self) -> Result<()> {
        let Some(saved) = self.parts().1.unopened.take() else { return Ok(()) };
        self.call(|scope, driver, cx| driver.open(saved, scope, cx).map(Ok))
    }

    /// Runs the task to its end, waiting as it needs to.
    pub(super) fn run(mut self, env: Option<&Environment>) -> Result<()> {
        let (mailbox, parts) = self.parts();
        if let Some(outcome) = &parts.outcome {
            return outcome.clone();
        }
        let mut saved = parts.unopened.take();
        let (mut scope, driver) = parts.split();
        scope.chain.follow_watchdog(mailbox);
        // No host is left to close it after a direct `end_input`.
        driver.released |= driver.job.is_none();
        let mut open = |scope: &mut Scope<'_>, cx: &mut Cx| {
            if env.is_some_and(Environment::is_cancelled) {
                return Err(ErrorKind::Cancelled.into());
            }
            saved.take().map_or(Ok(()), |saved| driver.open(saved, scope, cx))
        };
        let exit = mailbox.enter_as(false, |cx| open(&mut scope, cx)).and_then(|()| {
            env.inspect(|env| env.running());
            // A task that admits no mail during a suspension may be waiting for this one to halt.
            impatiently(|| mailbox.run_with(&mut scope, |scope, cx| driver.act(scope, cx)))
        });
        let outcome = exit.and_then(|exit| self.drain(exit));
        let outcome = self.first_cause(outcome);
        if let (Err(cause), Some(env)) = (outcome.clone(), env) {
            // Closing the mailbox is a cancel, whoever does it.
            if mailbox_is_closed(self.parts().0) && cause.kind() == ErrorKind::Cancelled {
                env.task().cancel();
            }
            env.fail(cause);
        }
        self.clean_up(outcome)
    }

    /// Runs the mail that is left once the loop has ended, if it ended well.
    fn drain(&mut self, exit: Exit) -> Result<()> {
        let (mailbox, parts) = self.parts();
        let (mut scope, driver) = parts.split();
        if exit != Exit::Finished || !driver.phase.is_last() {
            return Err(ErrorKind::Cancelled.into());
        }
        mailbox.enter(|cx| driver.serve_requests(&mut scope, cx))?;
        mailbox.shutdown(&mut scope)?;
        let end = if driver.job.is_some() { GoodEnd::InJob } else { GoodEnd::Alone };
        scope.chain.check().map(|()| scope.chain.good_end = Some(end))
    }

    /// The error to report for `outcome`: not one that an earlier error, or a cancel, has caused.
    fn first_cause(&mut self, outcome: Result<()>) -> Result<()> {
        let (mailbox, parts) = self.parts();
        let outcome = outcome.map_err(|error| parts.chain.blame_panic(error));
        parts.chain.check().and(outcome).map_err(|error| match error.kind() {
            ErrorKind::Closed if mailbox_is_closed(mailbox) => ErrorKind::Cancelled.into(),
            // From the task as a whole, that answer would invite another try.
            ErrorKind::WouldBlock => Error::failed(error),
            _ => error,
        })
    }

    /// Closes the mailbox and the operators, once, and returns the first failure.
    pub(super) fn clean_up(&mut self, outcome: Result<()>) -> Result<()> {
        if let Some(outcome) = &self.parts().1.outcome {
            return outcome.clone();
        }
        let outcome = self.first_cause(outcome);
        let (mailbox, parts) = self.parts();
        let (mut scope, driver) = parts.split();
        driver.leave_job(outcome.is_ok());
        scope.chain.set_output_full(false);
        scope.chain.meter.paused.end();
        scope.chain.publish_counters();
        scope.rest.publish_meters(scope.chain);
        let released = mailbox.close();
        let closed = mailbox.enter(|cx| scope.tell_all(|| Call::Close, cx));
        let disconnected = crate::error::catch(|| driver.gate.close());
        parts.outcome.insert(outcome.and(released).and(closed).and(disconnected)).clone()
    }

    pub(super) fn parts(&mut self) -> (&mut Mailbox<Operators>, &mut TaskParts) {
        let (mailbox, parts) = self.0.as_mut().expect(PRESENT);
        (mailbox, parts)
    }
}

fn mailbox_is_closed(cx: &Cx) -> bool {
    cx.control().lifecycle() == Lifecycle::Closed
}

impl Drop for HostedTask {
    fn drop(&mut self) {
        if self.0.is_some() {
            let _ = self.clean_up(Ok(()));
        }
    }
}
