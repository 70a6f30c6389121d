//! The invokable that is only a mailbox and its state.

use super::{Environment, Invokable};
use crate::error::Result;
use crate::mailbox::{Context, Control, Exit, Unowned};

type Action<S> = Box<dyn FnMut(&mut S, &mut Context<S>) -> Result<()> + Send>;

/// Serves a mailbox on the task's thread, which is the first to touch the rings' memory.
///
/// When the loop is finished, by [`Task::stop`](super::Task::stop) or from inside, every mail whose
/// post succeeded still runs. After a cancel or a failure, queued mail is released unrun. The state
/// is dropped last, on the task's thread.
pub struct MailboxTask<S: 'static> {
    mailbox: Unowned<S>,
    state: S,
    action: Option<Action<S>>,
}

impl<S: Send + 'static> MailboxTask<S> {
    /// A task that runs mail against `state`, and idles when there is none.
    pub fn new(mailbox: Unowned<S>, state: S) -> Self {
        Self { mailbox, state, action: None }
    }

    /// Gives the loop a default action, which it calls between batches of mail.
    #[must_use]
    pub fn with_action(
        self,
        action: impl FnMut(&mut S, &mut Context<S>) -> Result<()> + Send + 'static,
    ) -> Self {
        Self { action: Some(Box::new(action)), ..self }
    }
}

impl<S: Send + 'static> Invokable for MailboxTask<S> {
    fn control(&self) -> Option<Control> {
        Some(self.mailbox.control().clone())
    }

    fn invoke(self: Box<Self>, env: &Environment) -> Result<()> {
        let Self { mailbox, mut state, mut action } = *self;
        let mut mailbox = mailbox.adopt();
        env.running();
        let mut serve = || loop {
            let exit = match &mut action {
                Some(action) => mailbox.run_with(&mut state, action)?,
                None => mailbox.run(&mut state)?,
            };
            match exit {
                // A pause hands the thread back to its owner, and a task has nothing else to do.
                Exit::Paused => {}
                Exit::Finished => return mailbox.shutdown(&mut state),
                _ => return Ok(()),
            }
        };
        serve().inspect_err(|cause| env.fail(cause.clone()))
    }
}
