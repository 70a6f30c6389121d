//! Where the owner stands, and each way in which that changes.

/// Why the loop has ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Exit {
    /// By [`Context::pause`](crate::mailbox::Context::pause). The next run or step carries on.
    Paused,
    /// By [`finish`](crate::mailbox::Control::finish), from any thread. Mail stays queued.
    Finished,
    /// The mailbox is closed, and every accepted mail has run.
    Drained,
    /// The mailbox is closed, and any mail that was queued has been released.
    Closed,
}

/// How the host's code is being called.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Driving {
    /// By `run` and its like, which may wait.
    Running,
    /// By `step`, where the loop never waits, and callbacks only if the host allows it.
    Stepping,
}

#[derive(Default)]
pub(crate) struct Status {
    /// Why the loop must return before it runs anything else.
    exit: Option<Exit>,
    pub is_suspended: bool,
    pub is_quiesced: bool,
    /// The loop must run the accepted mail before it says that it has finished.
    owes_last_mail: bool,
    /// Set inside one of the mailbox's methods that call the host's code.
    pub driving: Option<Driving>,
    pub may_wait_in_a_step: bool,
    yield_depth: u32,
}

impl Status {
    #[inline(always)]
    pub fn exit(&self) -> Option<Exit> {
        self.exit
    }

    /// A pause gives way to any other exit, and the rest stay.
    pub fn leave_loop(&mut self, exit: Exit) {
        if matches!(self.exit, None | Some(Exit::Paused))
            || matches!(exit, Exit::Drained | Exit::Closed)
        {
            self.exit = Some(exit);
        }
    }

    pub fn end_pause(&mut self) {
        self.exit.take_if(|exit| *exit == Exit::Paused);
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.exit, Some(Exit::Drained | Exit::Closed))
    }

    /// Finishes the loop, once it has run the accepted mail.
    pub fn begin_stop(&mut self) {
        self.owes_last_mail = true;
        self.leave_loop(Exit::Finished);
    }

    pub fn end_stop(&mut self) {
        self.owes_last_mail = false;
    }

    pub fn is_stopping(&self) -> bool {
        self.owes_last_mail && self.exit == Some(Exit::Finished)
    }

    pub fn is_stepping(&self) -> bool {
        self.driving == Some(Driving::Stepping)
    }

    /// Says whether it did: yields nest `most` deep.
    pub fn begin_yield(&mut self, most: u32) -> bool {
        (self.yield_depth < most).then(|| self.yield_depth += 1).is_some()
    }

    pub fn end_yield(&mut self) {
        self.yield_depth -= 1;
    }

    /// Whether anything is running that could still use the state.
    pub fn is_in_use(&self) -> bool {
        self.driving.is_some() || self.yield_depth > 0
    }
}

/// The owner's side of a group stop.
#[derive(Default)]
pub(crate) struct WindingDown {
    pub has_begun: bool,
    /// Since it last began a wave, this member may have sent something or woken somebody.
    pub is_disturbed: bool,
    pub has_confirmed: bool,
}
