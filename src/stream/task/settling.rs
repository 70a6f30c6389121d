//! Letting a chain settle: a checkpoint and the end of input wait until no work is in flight.
//!
//! A timer ahead of an async operator could start new work for ever. So while anything waits, the
//! timers of the operators ahead of the first unsettled one wait too.

use std::time::Duration;

use crate::Result;
use crate::mailbox::Timer;
use crate::stream::chain::{ChainState, Cx, Scope};

/// How long a settled chain holds its timers for a host that has yet to ask for its snapshot again.
const TIME_TO_ASK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Settling {
    /// Timers below this floor are held.
    floor: u16,
    host: Option<WaitingHost>,
}

/// A host whose snapshot has answered `WouldBlock`. It may never ask again.
struct WaitingHost {
    /// More input than this shows that it is not waiting.
    records_in: u64,
    /// Set once the chain has settled.
    until: Option<Duration>,
}

impl Settling {
    pub fn host_waits(&mut self, chain: &ChainState) {
        self.host = Some(WaitingHost { records_in: chain.records_in, until: None });
    }

    pub fn host_has_its_snapshot(&mut self) {
        self.host = None;
    }

    /// Until the next call of [`hold_timers`](Self::hold_timers), no operator's timer fires.
    pub fn hold_all_timers(&mut self, cx: &mut Cx) {
        cx.hold_timers_below(u16::MAX);
    }

    /// Called after each default action, with whether the task itself is waiting.
    #[inline]
    pub fn hold_timers(
        &mut self,
        is_waiting: bool,
        scope: &mut Scope<'_>,
        cx: &mut Cx,
    ) -> Result<()> {
        self.host.take_if(|host| {
            host.records_in != scope.chain.records_in
                || host.until.is_some_and(|until| until <= cx.now())
        });
        let is_waiting = is_waiting || self.host.is_some();
        match (is_waiting.then(|| scope.first_unsettled()), &mut self.host) {
            (None, _) => self.floor = 0,
            (Some(Some(floor)), _) => self.floor = floor,
            (Some(None), Some(WaitingHost { until: until @ None, .. })) => {
                let timer = Timer::at(*until.insert(cx.now().saturating_add(TIME_TO_ASK_AGAIN)));
                cx.schedule(timer.floor(u16::MAX), |_: &mut Scope<'_>, cx: &mut Cx| cx.resume())?;
            }
            (Some(None), Some(_)) => {}
            // The task needs the thread next, unless a full output keeps it waiting.
            (Some(None), None) if scope.chain.is_output_full() => self.floor = 0,
            (Some(None), None) => {}
        }
        cx.hold_timers_below(self.floor);
        Ok(())
    }
}
