//! The last call for mail, before a suspension's checkpoint or the end of input: what has been accepted
//! runs, and nothing more is accepted that would miss the result.

use std::time::Duration;

use crate::Result;
use crate::mailbox::{Accepted, Admission, Catching, Excluded, Timer};
use crate::stream::chain::{Cx, Scope};

/// How often the task looks again for the mail that its own mail has posted, which may go on for ever.
const WAVES: u32 = 16;
/// A reservation that is abandoned brings the task no news.
const BETWEEN_LOOKS: Duration = Duration::from_millis(1);

pub struct LastCall {
    admission: Admission,
    /// What has yet to run.
    accepted: Option<Accepted>,
    waves: u32,
    next_look: Duration,
}

impl LastCall {
    pub fn new() -> Self {
        Self { admission: Admission::ALL, accepted: None, waves: 0, next_look: Duration::ZERO }
    }

    /// Admits only what `admission` says, and runs the next piece of what was accepted before.
    pub fn advance(
        &mut self,
        admission: Admission,
        scope: &mut Scope<'_>,
        cx: &mut Cx,
    ) -> Result<Catching> {
        loop {
            let catching =
                self.accepted.map_or(Ok(Catching::Done), |it| cx.run_accepted(scope, &it))?;
            if catching == Catching::Waiting {
                self.look_again_soon(cx)?;
            }
            if catching != Catching::Done {
                return Ok(catching);
            }
            let has_waves = self.waves < WAVES;
            if admission == self.admission
                && !(self.accepted.take().is_some() && has_waves && cx.has_mail())
            {
                return Ok(Catching::Done);
            }
            let floor = if has_waves { 0 } else { self.admission.floor };
            (self.admission, self.waves) = (admission, self.waves.saturating_add(1));
            self.accepted = Some(cx.admit(admission, floor));
        }
    }

    /// The task has halted. Its host may post before it gives its word on that, and so must not wait.
    pub fn refuse(&mut self, cx: &mut Cx) {
        if self.admission.excluded == Excluded::Waits {
            self.admission.excluded = Excluded::IsRefusedForNow;
            cx.admit(self.admission, 0);
        }
    }

    /// The suspension has failed.
    #[inline]
    pub fn call_off(&mut self, cx: &mut Cx) {
        if self.admission != Admission::ALL {
            cx.admit(Admission::ALL, 0);
            *self = Self::new();
        }
    }

    fn look_again_soon(&mut self, cx: &mut Cx) -> Result<()> {
        if cx.now() >= self.next_look {
            self.next_look = cx.now().saturating_add(BETWEEN_LOOKS);
            cx.resume_on(Timer::at(self.next_look))?;
        }
        Ok(())
    }
}
