//! What a producer does when it finds too little room, or the gate shut. It holds no ticket meanwhile.

use std::sync::Arc;
use std::time::Duration;

use super::sender::Sender;
use crate::ErrorKind;
use crate::mailbox::State;
use crate::os::Deadline;
use crate::ring::Need;
use crate::sync::spin_loop;
use crate::wait::{Awaited, Queue, Spin, give_way, spin_until};

/// The longest pause of a producer that has caught up with the owner: about a microsecond.
const SPINS_FOR_ROOM: u64 = 64;

impl<S: State + ?Sized> Sender<S> {
    /// Retries a claim for ample room that failed with `kind`.
    #[cold]
    #[inline(never)]
    pub(super) fn wait_for_room<T>(
        &self,
        kind: ErrorKind,
        timeout: Duration,
        claim: impl Fn(Need) -> Result<T, ErrorKind>,
    ) -> Result<T, ErrorKind> {
        let unless_full = |need| {
            Some(self.past_the_gate(need, &claim)).filter(|it| !matches!(it, Err(ErrorKind::Full)))
        };
        let may_wait = !timeout.is_zero() && !self.control.is_owner();
        let little = self.ring.little_room();
        // Only the producer that has used the room up lets the owner get ahead, and others go first.
        let has_caught_up = may_wait && kind == ErrorKind::Full && self.ring.is_own_run();
        let need = if has_caught_up && little > 0 { Need::RoomToSpare } else { Need::AnyRoom };
        if has_caught_up && Spin::ForAnOwner.has_paid() {
            (0..little.min(SPINS_FOR_ROOM)).for_each(|_| spin_loop());
        }
        // Otherwise the claim that failed would have taken any room.
        let is_worth_a_try = kind == ErrorKind::Closed || little > 0;
        match is_worth_a_try.then(|| unless_full(need)).flatten() {
            Some(outcome) => outcome,
            None if may_wait => {
                self.block(Deadline::after(timeout), need, unless_full).and_then(|it| it)
            }
            None => Err(ErrorKind::Full),
        }
        .map_err(|kind| self.refuse(kind))
    }

    /// Spins until `attempt` gives something for that need, and then takes any room, in line if there is none.
    fn block<T>(
        &self,
        deadline: Deadline,
        need: Need,
        attempt: impl Fn(Need) -> Option<T>,
    ) -> Result<T, ErrorKind> {
        let (shared, _blocked) = (&*self.control.0, self.count_wait());
        let class = &shared.classes[self.class];
        // A spin behind those who are in line must not take the few places that they wait for.
        let spins_for = if class.room.is_empty() { need } else { Need::AmpleRoom };
        let spun = (spins_for == Need::AnyRoom || self.ring.little_room() > 0)
            .then(|| spin_until(deadline, || attempt(spins_for)));
        let last_place = || (need == Need::RoomToSpare).then(|| attempt(Need::AnyRoom))?;
        if let Some(done) = spun.flatten().or_else(last_place) {
            return Ok(done);
        }
        let queue: Arc<dyn Queue> = class.clone();
        let owner = Awaited { queue: Some(&queue), ..self.control.party().into() };
        class.room.wait(
            Some(owner),
            deadline,
            || attempt(Need::AnyRoom),
            || shared.report_waiting(),
        )
    }

    /// The class is full, and a producer waits until the result is dropped.
    fn count_wait(&self) -> impl Drop + Send {
        self.note_full();
        self.control.meters().classes[self.class].blocked.start()
    }

    /// Makes an attempt, and another if only the gate stood in this thread's way.
    #[inline]
    fn past_the_gate<T>(
        &self,
        need: Need,
        attempt: impl Fn(Need) -> Result<T, ErrorKind>,
    ) -> Result<T, ErrorKind> {
        let shared = &*self.control.0;
        let admission = || shared.admission(self.floor, || shared.interrupt.is_innermost());
        match attempt(need) {
            Err(ErrorKind::Closed) => admission()?,
            outcome => return outcome,
        }
        let claim = attempt(Need::RoomPastTheGate)?;
        // The owner may shut this floor out just before the claim, which is then given up.
        if let Err(kind) = admission() {
            drop(claim);
            shared.owner_wakeup.notify_all();
            return Err(kind);
        }
        Ok(claim)
    }

    /// Waits in line, as a future, until `attempt` gives something. That is called whenever there is
    /// room, and with `Closed` if there never will be.
    pub(crate) async fn until_room<T>(
        &self,
        mut attempt: impl FnMut(Result<(), ErrorKind>) -> Option<T>,
    ) -> Result<T, ErrorKind> {
        give_way().await;
        let mut look = || match self.past_the_gate(Need::AnyRoom, |need| self.ring.check_room(need))
        {
            Err(ErrorKind::Full) => None,
            found => attempt(found),
        };
        if let Some(done) = look() {
            return Ok(done);
        }
        let (shared, _blocked) = (&*self.control.0, self.count_wait());
        shared.classes[self.class].room.until(1, look, || shared.report_waiting()).await
    }
}
