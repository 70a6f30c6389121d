//! Leaving the work below a floor to wait, so that it cannot keep the default action from what it awaits.

/// What the loop leaves to wait. Yields, flushes and the last drain ignore it.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct Deferral {
    pub floor: u16,
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Reach {
    #[default]
    Timers,
    /// Signals too, and the mail and feeds of every class but the highest.
    AllButUrgent,
    All,
}

impl Deferral {
    pub(crate) fn signal_floor(self) -> u16 {
        if self.reach > Reach::Timers { self.floor } else { 0 }
    }

    /// A bit for each class that it covers.
    pub(crate) fn classes(self) -> u32 {
        match self.reach {
            Reach::AllButUrgent if self.floor > 0 => !1,
            Reach::All if self.floor > 0 => !0,
            _ => 0,
        }
    }
}
