//! Letting a chain settle: a checkpoint and the end of input wait until no work is in flight.
//!
//! A timer ahead of an async operator could start new work for ever. So while anything waits, the
//! timers of the operators ahead of the first unsettled one wait too. Their mail and signals follow once
//! they are seen to do the same, and urgent mail last. So does whatever keeps taking the input's room.

use std::time::Duration;

use crate::Result;
use crate::mailbox::{Deferral, Reach, Timer};
use crate::stream::chain::{ChainState, Cx, Scope};

/// How long a settled chain holds its timers for a host that has yet to ask for its snapshot again.
const TIME_TO_ASK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Settling {
    deferral: Deferral,
    /// How many records had come from below its floor, as of the last action.
    emitted: i64,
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

    /// Called after each default action, with whether the task itself is waiting.
    #[inline]
    pub fn defer_work(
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
            (None, _) => self.deferral = for_the_input(scope),
            (Some(Some(floor)), _) => self.defer_below(floor, scope),
            (Some(None), Some(WaitingHost { until: until @ None, .. })) => {
                let timer = Timer::at(*until.insert(cx.now().saturating_add(TIME_TO_ASK_AGAIN)));
                cx.resume_on(timer)?;
            }
            // The task needs the thread next, unless a full output keeps it waiting.
            (Some(None), None) if scope.chain.is_output_full() => {
                self.deferral = Deferral::default()
            }
            (Some(None), _) => {}
        }
        cx.defer(self.deferral);
        Ok(())
    }

    fn defer_below(&mut self, floor: u16, scope: &mut Scope<'_>) {
        let emitted = scope.emitted_below(floor);
        let Deferral { floor: before, reach } = self.deferral;
        let has_new_work = floor < before || floor == before && emitted != self.emitted;
        let reach = match reach {
            Reach::Timers if has_new_work => Reach::AllButUrgent,
            _ if has_new_work => Reach::All,
            _ => reach,
        };
        (self.deferral, self.emitted) = (Deferral { floor, reach }, emitted);
    }
}

/// What must wait for the input to get the next room in an output or an async operator.
#[inline]
fn for_the_input(scope: &mut Scope<'_>) -> Deferral {
    let reach = match scope.chain.cut_ins {
        ..2 => return Deferral::default(),
        _ if !scope.rest.is_backed_up(scope.chain) => return Deferral::default(),
        2 => Reach::AllButUrgent,
        _ => Reach::All,
    };
    Deferral { floor: scope.first_unsettled().unwrap_or(u16::MAX), reach }
}
