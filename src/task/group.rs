//! Stopping tasks that talk to each other.

use std::time::Duration;

use super::Task;
use crate::error::{Error, ErrorKind, Result, abridged};
use crate::mailbox::{Control, Group};
use crate::os::Deadline;

/// Stops `tasks` so that nothing which they send each other is refused, and waits for their end.
///
/// Their mailboxes refuse posts and pushes from every other thread, and their default actions end.
/// They run on until no mail, feed value or [promise](crate::mailbox::Promise) is left among them,
/// and then stop. Timers and watched descriptors work until then.
///
/// A chain gets [`Task::stop`] at the start, and the others serve it until it has ended. A task that
/// has no mailbox is asked to stop, and is served until it ends or attaches one, with which it joins
/// the others. A task that another such call is stopping is left to that call.
///
/// # Errors
/// The first task's failure, as from [`Task::join`]. `TimedOut` names the tasks that were still busy;
/// each task has then had a plain stop. `WrongThread` on the thread of one of them.
pub fn stop_together(tasks: &[Task], timeout: Duration) -> Result<()> {
    tasks.iter().try_for_each(Task::check_not_own_thread)?;
    let deadline = Deadline::after(timeout);
    let mut own = Vec::from_iter(tasks);
    let wound_down = wind_down(&mut own, deadline);
    own.into_iter().for_each(Task::stop);
    wound_down?;
    tasks.iter().map(|task| task.join(deadline.remaining())).fold(Ok(()), Result::and)
}

/// Waits until nothing is in flight among `tasks`. It takes out those that another call is stopping.
pub(super) fn wind_down(tasks: &mut Vec<&Task>, deadline: Deadline) -> Result<()> {
    let all = tasks.clone();
    let insiders = Vec::from_iter(tasks.iter().copied().cloned());
    let group = Group::new(move || insiders.iter().any(Task::is_own_thread));
    let mut members = Vec::<(&Task, Control)>::new();
    let mut enrol = |task, control| match group.enrol(&control) {
        true if members.iter().any(|member| member.0 == task) => {}
        true => members.push((task, control)),
        false => tasks.retain(|&it| it != task),
    };
    let mut others = Vec::new();
    for task in all {
        match task.mailbox_to_stop(deadline).map_err(|kind| still_busy(kind, [task]))? {
            Some(control) => enrol(task, control),
            None => others.push(task),
        }
    }
    others.iter().for_each(|task| task.stop_or_join_later(&group));
    for task in others {
        // Its own thread enrols it too, but may not have got that far.
        let control = task.wait_for_mailbox(deadline).map_err(|kind| still_busy(kind, [task]))?;
        control.into_iter().for_each(|control| enrol(task, control));
    }
    group.wait(deadline).map_err(|kind| {
        still_busy(kind, members.iter().filter(|it| group.is_busy(&it.1)).map(|it| it.0))
    })
}

fn still_busy<'a>(kind: ErrorKind, tasks: impl IntoIterator<Item = &'a Task>) -> Error {
    let names = Vec::from_iter(tasks.into_iter().map(|task| abridged(task.name())));
    Error::new(kind, format!("the group still had work in flight, in the tasks {names:?}"))
}
