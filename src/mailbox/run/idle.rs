//! How the owner waits.

use std::time::Duration;

use crate::mailbox::Idle;
use crate::mailbox::inbox::Look;
use crate::mailbox::shared::Shared;
use crate::os::{Deadline, Poller};
use crate::sync::{SPINS, spin_loop, thread};
use crate::wait::Spin;

/// Quick looks between one thorough look and the next: a microsecond or two.
const QUICK_LOOKS: u32 = if SPINS { 64 } else { 0 };

impl Idle {
    /// Waits until `look` finds something or `timeout` passes; it may return sooner. It says
    /// whether it went on to sleep, which the descriptors of a `poller` end too.
    ///
    /// The first quick looks read no clock, so a prompt reply pays nothing for the accounting.
    #[inline(always)]
    pub(crate) fn wait(
        self,
        shared: &Shared,
        poller: Option<&Poller>,
        timeout: Duration,
        mut look: impl FnMut(Look) -> bool,
    ) -> bool {
        let has_found = match self {
            Self::Sleep => false,
            Self::Spin => poll(&mut look),
            _ => Spin::ForWork.attempt(|| poll(&mut look).then_some(())).is_some(),
        };
        !has_found && self.wait_long(shared, poller, timeout, &mut look)
    }

    /// Spins for the length of the quick looks or until `interrupted`, if spinning is allowed and pays.
    /// Says whether it has spun to the end.
    #[inline(always)]
    pub(crate) fn pause(self, interrupted: impl Fn() -> bool) -> bool {
        let may_spin = self == Self::Spin || self != Self::Sleep && Spin::ForWork.has_paid();
        SPINS && may_spin && !poll(&mut |_| interrupted())
    }

    #[inline(never)]
    fn wait_long(
        self,
        shared: &Shared,
        poller: Option<&Poller>,
        timeout: Duration,
        look: &mut impl FnMut(Look) -> bool,
    ) -> bool {
        let was_busy = shared.stopwatch.set_running(false);
        let waiter = (shared.is_watched.get() != 0).then(|| shared.meters.activity.rest());
        let deadline = Deadline::after(timeout);
        let mut spin = |until: Deadline, pause: fn()| loop {
            if look(Look::Thorough) || deadline.passed() {
                return true;
            }
            if until.passed() {
                return false;
            }
            pause();
            if poll(look) {
                return true;
            }
        };
        let done = match self {
            Self::Spin => spin(Deadline::NEVER, spin_loop),
            Self::SpinThenSleep(time) if SPINS => spin(Deadline::after(time), thread::yield_now),
            _ => false,
        };
        if !done {
            let (event, timeout) = (&shared.owner_wakeup, deadline.remaining());
            match poller {
                Some(poller) => event.sleep_with(poller, timeout, || look(Look::Last)),
                None => event.sleep_alone(timeout, || look(Look::Last)),
            }
        }
        waiter.inspect(|&waiter| shared.meters.activity.replace(waiter));
        shared.stopwatch.set_running(was_busy);
        !done
    }
}

#[inline(always)]
fn poll(look: &mut impl FnMut(Look) -> bool) -> bool {
    (0..QUICK_LOOKS).any(|_| {
        spin_loop();
        look(Look::Quick)
    })
}
