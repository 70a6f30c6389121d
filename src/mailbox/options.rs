//! How a mailbox is configured.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::error::check_range;
use crate::mailbox::Clock;
use crate::{Error, Result};

/// The highest class.
pub const URGENT: usize = 0;
/// The second class, to which a new sender posts if the mailbox has one.
pub const NORMAL: usize = 1;
/// The lowest of the three default classes.
pub const BACKGROUND: usize = 2;

/// The most classes in one mailbox.
pub const MAX_CLASSES: usize = 8;
/// The most mails in one class. A class's slots must also fit in 1 GiB.
pub const MAX_CAPACITY: usize = 1 << 22;
/// The payload bytes that every slot holds.
pub const MIN_SLOT_SIZE: usize = 32;
/// The most payload bytes in one slot.
pub const MAX_SLOT_SIZE: usize = 1 << 15;
/// The most payload bytes in a mail that is too large for its slot.
pub const MAX_MAIL_SIZE: usize = 1 << 30;
/// The most bytes in one feed.
pub const MAX_FEED_BYTES: usize = 1 << 29;
/// The most values or records that a feed's handler gets at once.
pub const MAX_FEED_SLICE: usize = 256;

/// The size of one priority class.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct ClassOptions {
    /// Exactly how many mails it accepts, from 1 to [`MAX_CAPACITY`].
    pub capacity: usize,
    /// The payload bytes that fit in a slot, up to [`MAX_SLOT_SIZE`]; a value below
    /// [`MIN_SLOT_SIZE`] counts as that. A closure may be 16 bytes larger.
    pub slot_size: usize,
}

impl ClassOptions {
    /// A class of `capacity` mails, with slots of one cache line.
    pub const fn new(capacity: usize) -> Self {
        Self { capacity, slot_size: MIN_SLOT_SIZE }
    }

    /// The same class with room for `slot_size` payload bytes in each slot.
    pub const fn slot_size(self, slot_size: usize) -> Self {
        Self { slot_size, ..self }
    }
}

impl Default for ClassOptions {
    fn default() -> Self {
        Self::new(1024)
    }
}

/// What the owner does when there is nothing to run.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Idle {
    /// Polls without pause: the lowest latency, for a core of its own.
    Spin,
    /// Polls for this long, offering the core to other threads, and then sleeps.
    SpinThenSleep(Duration),
    /// Sleeps at once.
    Sleep,
}

impl Default for Idle {
    fn default() -> Self {
        Self::SpinThenSleep(Duration::from_micros(20))
    }
}

/// How classes, timers and the default action share the thread.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Priority {
    /// The highest waiting class runs next, but each waiting lower class, due timers and the
    /// default action get a turn after at most this many mails. A number below the number of
    /// classes counts as that; 0 is an error.
    Fair(u32),
    /// Flink's rule. The highest waiting class always runs next. Timers and the default action
    /// run once the top class is empty and the mail that was waiting in the others has run.
    Strict,
}

impl Default for Priority {
    fn default() -> Self {
        Self::Fair(256)
    }
}

/// A host's lock, held around each mail, signal, timer and default action: Flink's checkpoint lock.
///
/// What runs in a yield is already inside it, so it need not be re-entrant.
pub trait ActionGuard: Send + Sync {
    /// Takes the lock, calls `action` once, and releases the lock. `action` does not panic.
    fn hold(&self, action: &mut dyn FnMut());
}

impl<T: Send> ActionGuard for Mutex<T> {
    fn hold(&self, action: &mut dyn FnMut()) {
        let _held = self.lock().unwrap_or_else(PoisonError::into_inner);
        action();
    }
}

/// The settings of a mailbox. Start from `default()` and set fields, or chain the methods.
#[derive(Clone)]
#[non_exhaustive]
pub struct MailboxOptions {
    /// 1 to [`MAX_CLASSES`] classes, highest first. By default three of 1,024 mails.
    pub classes: Vec<ClassOptions>,
    /// What to do when there is nothing to run.
    pub idle: Idle,
    /// Fair or strict.
    pub priority: Priority,
    /// Refuse mail that does not fit its slot, instead of allocating it.
    pub refuse_large: bool,
    /// The clock of the timers; by default the monotonic time since the mailbox was made.
    pub clock: Option<Arc<dyn Clock>>,
    /// A lock to hold around everything that runs.
    pub guard: Option<Arc<dyn ActionGuard>>,
    /// Never call Linux's `membarrier`, which interrupts the process's other running threads and
    /// which a seccomp filter may punish. Each post and push then pays for a fence instead.
    pub forbid_membarrier: bool,
    /// For the histograms of [`metrics`](crate::metrics): times one in this many mails and values of
    /// feeds, and in a chain one record each millisecond. A power of two, or by default 0 for none.
    pub sample_every: u32,
}

impl Default for MailboxOptions {
    fn default() -> Self {
        Self {
            classes: vec![ClassOptions::default(); 3],
            idle: Idle::default(),
            priority: Priority::default(),
            refuse_large: false,
            clock: None,
            guard: None,
            forbid_membarrier: false,
            sample_every: 0,
        }
    }
}

impl MailboxOptions {
    /// Sets one class, with default slots, for each capacity.
    pub fn capacities(self, capacities: impl IntoIterator<Item = usize>) -> Self {
        Self { classes: capacities.into_iter().map(ClassOptions::new).collect(), ..self }
    }

    /// Sets how the owner idles.
    pub fn idle(self, idle: Idle) -> Self {
        Self { idle, ..self }
    }

    /// Sets fair or strict priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Turns sampling on.
    pub fn sample_every(self, sample_every: u32) -> Self {
        Self { sample_every, ..self }
    }

    /// Checks the ranges, as making a mailbox does. The error is `InvalidArgument`.
    pub fn validate(&self) -> Result<()> {
        check_range("the number of classes", self.classes.len(), 1, MAX_CLASSES)?;
        for (index, class) in self.classes.iter().enumerate() {
            let its = |what| format!("the {what} of class {index}");
            check_range(&its("capacity"), class.capacity, 1, MAX_CAPACITY)?;
            check_range(&its("slot size"), class.slot_size, 0, MAX_SLOT_SIZE)?;
        }
        if self.sample_every.count_ones() > 1 {
            let every = self.sample_every;
            return Err(Error::invalid(format!(
                "sample_every is {every}, but must be a power of two or 0"
            )));
        }
        if self.priority == Priority::Fair(0) {
            return Err(Error::invalid("the number of mails between fairness turns is 0"));
        }
        Ok(())
    }
}

impl std::fmt::Debug for MailboxOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MailboxOptions")
            .field("classes", &self.classes)
            .field("idle", &self.idle)
            .field("priority", &self.priority)
            .field("refuse_large", &self.refuse_large)
            .field("forbid_membarrier", &self.forbid_membarrier)
            .field("sample_every", &self.sample_every)
            .finish_non_exhaustive()
    }
}
