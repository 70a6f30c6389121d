//! Tasks: one named, pinned thread and a state machine around an [`Invokable`].
//!
//! [`Task::spawn`] starts one on its own. An [`Executor`] shares a fixed set of slots, each of
//! which may be tied to a core, among many. A failure or panic ends only the task that it happens
//! in, and [`Task::join`] returns the first cause.
//!
//! ```
//! use std::time::Duration;
//! use corepost::mailbox::{MailboxOptions, Unowned};
//! use corepost::task::{MailboxTask, Task, TaskOptions};
//!
//! let mailbox = Unowned::<u64>::new(&MailboxOptions::default())?;
//! let sender = mailbox.sender();
//! let task = Task::spawn(TaskOptions::named("adder"), MailboxTask::new(mailbox, 0))?;
//!
//! sender.post(|sum, _| *sum += 42)?;
//! task.stop();
//! task.join(Duration::MAX)?;
//! # Ok::<(), corepost::Error>(())
//! ```

mod deployment;
mod executor;
mod group;
mod handle;
mod invokable;
mod mailbox_task;
#[cfg(corepost_loom)]
pub(crate) mod model;
mod options;
mod slots;
mod state;
mod watchdog;

pub use crate::os::cores::{allowed_cores, pin_current_thread, set_allowed_cores};
pub use deployment::Deployment;
pub use executor::Executor;
pub use group::stop_together;
pub use handle::Task;
pub use invokable::{Environment, Invokable, from_fn};
pub use mailbox_task::MailboxTask;
pub use options::TaskOptions;
pub use state::TaskState;
pub use watchdog::{Stall, Watchdog};
