//! The host's sockets and pipes. Each watch is a signal, which the owner raises when it finds the
//! descriptor ready.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::context::Context;
use super::mail::State;
use crate::mailbox::Signal;
use crate::os::Poller;
use crate::os::handles::{Watchable, Watched, watched};
use crate::{Error, ErrorKind, Outcome, Result};

/// How often a busy loop looks at its descriptors.
const BUSY_INTERVAL: Duration = Duration::from_micros(100);
/// The same in a yield and between steps, where the loop cannot sleep on them.
const NAP: Duration = Duration::from_millis(1);

/// What a descriptor is watched for.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Readiness {
    /// A read or an accept would not block.
    Readable,
    /// A write would not block.
    Writable,
}

#[derive(Default)]
pub(crate) struct Watches {
    signals: BTreeMap<Watched, [Option<Signal>; 2]>,
    /// Made for the first watch.
    poller: Option<Poller>,
    last_look: Option<Instant>,
}

impl Watches {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.signals.is_empty()
    }

    /// What the owner must sleep on, if anything is watched.
    #[inline(always)]
    pub(crate) fn poller(&self) -> Option<&Poller> {
        self.poller.as_ref().filter(|_| !self.is_empty())
    }

    /// How long a wait that does not include the descriptors may be.
    pub(crate) fn longest_nap(&self) -> Duration {
        if self.is_empty() { Duration::MAX } else { NAP }
    }

    /// Raises the signals of the descriptors that are ready.
    #[inline(always)]
    pub(crate) fn look(&self) {
        if let Some(poller) = self.poller() {
            self.raise_ready(poller);
        }
    }

    #[inline(never)]
    fn raise_ready(&self, poller: &Poller) {
        poller.each_ready(|fd, ready| {
            let signals = self.signals.get(&fd).into_iter().flatten().zip(ready);
            signals.filter(|it| it.1).flat_map(|it| it.0).for_each(Signal::raise);
        });
    }

    /// Looks, unless it is too soon to be worth the system call.
    #[inline(always)]
    pub(crate) fn look_if_due(&mut self) {
        if !self.is_empty() && self.last_look.is_none_or(|it| it.elapsed() >= BUSY_INTERVAL) {
            self.last_look = Some(Instant::now());
            self.look();
        }
    }

    /// Sets or removes a watch, and says whether there was one. A failure changes nothing.
    fn replace(
        &mut self,
        fd: Watched,
        readiness: Readiness,
        signal: Option<&Signal>,
    ) -> Result<bool> {
        let mut pair = self.signals.get(&fd).cloned().unwrap_or_default();
        let earlier = std::mem::replace(&mut pair[readiness as usize], signal.cloned());
        let wanted = pair.each_ref().map(Option::is_some);
        // Removing fails only if the host has closed the descriptor. The poller then forgets it.
        if let Some(Err(cause)) = self.poller.as_mut().map(|poller| poller.set(fd, wanted))
            && signal.is_some()
        {
            let cause = format!("descriptor {fd} cannot be watched: {cause}");
            return Err(Error::new(ErrorKind::System, cause));
        }
        match wanted {
            [false, false] => self.signals.remove(&fd),
            _ => self.signals.insert(fd, pair),
        };
        Ok(earlier.inspect(Signal::unregister).is_some())
    }
}

impl<S: State + ?Sized> Context<S> {
    /// Calls `body` between mails for as long as `descriptor` is ready, has failed or has hung up. It
    /// replaces any watch of that descriptor for the same `readiness`.
    ///
    /// Make the descriptor non-blocking, as a call may come when it is no longer ready, and
    /// [`unwatch`](Self::unwatch) it before you close it.
    ///
    /// An idle loop sleeps on its descriptors and its mailbox together, and a busy one looks at them
    /// every 100 µs. A yield, or a host that steps, looks every millisecond.
    ///
    /// # Errors
    /// `System`, as for a regular file; `Unsupported` on Windows; `Closed`; `OutOfMemory`.
    pub fn watch<R: Outcome>(
        &mut self,
        descriptor: impl Watchable,
        readiness: Readiness,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Result<()> {
        self.watch_at(0, watched(descriptor), readiness, body)
    }

    /// Ends a watch at once, from its own callback too, and says whether there was one.
    pub fn unwatch(&mut self, descriptor: impl Watchable, readiness: Readiness) -> bool {
        matches!(self.watches.replace(watched(descriptor), readiness, None), Ok(true))
    }

    pub(crate) fn watch_at<R: Outcome>(
        &mut self,
        floor: u16,
        fd: Watched,
        readiness: Readiness,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Result<()> {
        if self.watches.poller.is_none() && !self.status.is_closed() {
            self.control().0.owner_wakeup.descriptor()?;
            self.watches.poller = Some(Poller::new()?);
        }
        let signal = self.try_signal(floor, body)?;
        self.watches.replace(fd, readiness, Some(&signal)).inspect_err(|_| signal.unregister())?;
        Ok(())
    }
}
