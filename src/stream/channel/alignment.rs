//! Barrier alignment: a channel that has brought a checkpoint's barrier waits for all the others.

#[derive(Default)]
pub struct Alignment {
    /// The newest checkpoint heard of, whether it is being aligned or is over.
    newest: u64,
    /// The channels that have brought its barrier. None has, once it is over.
    held: Vec<bool>,
    arrived: usize,
}

impl Alignment {
    pub fn add_channel(&mut self) {
        self.held.push(false);
    }

    pub fn has_begun(&self) -> bool {
        self.arrived > 0
    }

    pub fn holds(&self, channel: usize) -> bool {
        self.held[channel]
    }

    /// Notes a barrier, and returns whether it was the last one missing. A stale one is ignored,
    /// and a newer one replaces the checkpoint being aligned.
    pub fn arrive(&mut self, channel: usize, checkpoint: u64) -> bool {
        if checkpoint > self.newest {
            self.give_up(checkpoint);
        } else if checkpoint < self.newest || self.arrived == 0 {
            return false;
        }
        self.held[channel] = true;
        self.arrived += 1;
        let aligned = self.arrived == self.held.len();
        if aligned {
            self.give_up(checkpoint);
        }
        aligned
    }

    /// Waits for no checkpoint up to this one.
    pub fn give_up(&mut self, checkpoint: u64) {
        if checkpoint >= self.newest {
            (self.newest, self.arrived) = (checkpoint, 0);
            self.held.fill(false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_channels() -> Alignment {
        let mut alignment = Alignment::default();
        alignment.add_channel();
        alignment.add_channel();
        alignment
    }

    #[test]
    fn a_repeated_barrier_holds_nothing() {
        let mut alignment = two_channels();
        assert!(!alignment.arrive(0, 1) && alignment.holds(0));
        assert!(alignment.arrive(1, 1) && !alignment.holds(0));
        assert!(!alignment.arrive(0, 1) && !alignment.holds(0));
    }

    #[test]
    fn a_newer_barrier_frees_the_channels_of_the_older() {
        let mut alignment = two_channels();
        assert!(!alignment.arrive(0, 1) && !alignment.arrive(1, 2));
        assert!(!alignment.holds(0) && alignment.holds(1));
        alignment.give_up(1);
        assert!(alignment.holds(1) && alignment.arrive(0, 2));
    }

    #[test]
    fn a_barrier_that_comes_after_its_abort_holds_nothing() {
        let mut alignment = two_channels();
        alignment.give_up(3);
        assert!(!alignment.arrive(0, 3) && !alignment.arrive(1, 2));
        assert!(!alignment.holds(0) && !alignment.holds(1));
    }
}
