//! How a mailbox is configured.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::{self, ActionGuard, ClassOptions, Clock, Idle, MailboxOptions, Priority};

use crate::arguments::{Versioned, duration, flag, invalid, nanoseconds};
use crate::callback::UserData;
use crate::{corepost_status, guard};

/// A timeout that allows one attempt.
pub const COREPOST_NO_WAIT: u64 = 0;
/// A timeout that never passes, a budget without limit, or a time that never comes.
pub const COREPOST_FOREVER: u64 = u64::MAX;

/// The highest class.
pub const COREPOST_URGENT: u32 = 0;
/// The second of the three default classes.
pub const COREPOST_NORMAL: u32 = 1;
/// The lowest of the three default classes.
pub const COREPOST_BACKGROUND: u32 = 2;

/// The most classes in one mailbox.
pub const COREPOST_MAX_CLASSES: usize = 8;
/// The most mails in one class. A class's slots must also fit in 1 GiB.
pub const COREPOST_MAX_CAPACITY: usize = 1 << 22;
/// The payload bytes that every slot holds.
pub const COREPOST_MIN_SLOT_SIZE: usize = 32;
/// The most payload bytes in one slot.
pub const COREPOST_MAX_SLOT_SIZE: usize = 1 << 15;
/// The most payload bytes in a mail that is too large for its slot.
pub const COREPOST_MAX_MAIL_SIZE: usize = 1 << 30;

const _: () = {
    assert!(COREPOST_MAX_CLASSES == mailbox::MAX_CLASSES);
    assert!(COREPOST_MAX_CAPACITY == mailbox::MAX_CAPACITY);
    assert!(COREPOST_MIN_SLOT_SIZE == mailbox::MIN_SLOT_SIZE);
    assert!(COREPOST_MAX_SLOT_SIZE == mailbox::MAX_SLOT_SIZE);
    assert!(COREPOST_MAX_MAIL_SIZE == mailbox::MAX_MAIL_SIZE);
};

/// What the owner does when there is nothing to run.
pub type corepost_idle = u32;
/// Poll for `spin_ns`, and then sleep.
pub const COREPOST_IDLE_SPIN_THEN_SLEEP: corepost_idle = 0;
/// Poll without pause: the lowest latency, for a core of its own.
pub const COREPOST_IDLE_SPIN: corepost_idle = 1;
/// Sleep at once.
pub const COREPOST_IDLE_SLEEP: corepost_idle = 2;

/// How classes, timers and the default action share the thread.
pub type corepost_priority = u32;
/// The highest waiting class runs next, but the others, due timers and the default action each get
/// a turn after at most `fair_mails` mails.
pub const COREPOST_PRIORITY_FAIR: corepost_priority = 0;
/// The highest waiting class always runs next, as in Flink.
pub const COREPOST_PRIORITY_STRICT: corepost_priority = 1;

/// The size of one priority class.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct corepost_class_options {
    /// Exactly how many mails it accepts, from 1 to COREPOST_MAX_CAPACITY. By default 1,024.
    pub capacity: usize,
    /// The payload bytes that fit in a slot, up to COREPOST_MAX_SLOT_SIZE.
    pub slot_size: usize,
}

/// The settings of a mailbox. The `user` pointers must outlive the mailbox.
#[repr(C)]
pub struct corepost_mailbox_options {
    /// The size of this struct.
    pub size: usize,
    /// How many of `classes` there are, from 1 to COREPOST_MAX_CLASSES. By default 3.
    pub class_count: usize,
    /// The classes, highest first.
    pub classes: [corepost_class_options; COREPOST_MAX_CLASSES],
    /// How long COREPOST_IDLE_SPIN_THEN_SLEEP polls.
    pub spin_ns: u64,
    /// What to do when there is nothing to run.
    pub idle: corepost_idle,
    /// Fair or strict.
    pub priority: corepost_priority,
    /// The most mails between fairness turns, from 1.
    pub fair_mails: u64,
    /// 1 to refuse mail that does not fit its slot, instead of allocating it.
    pub refuse_large: u32,
    /// 1 to start with no owner, so that the thread that runs the mailbox is the first to touch its
    /// memory. A chain's mailbox always does.
    pub unowned: u32,
    /// The time that timers go by, or NULL for the monotonic time since the mailbox was made. After
    /// moving it by hand, call corepost_control_wake().
    pub clock: Option<extern "C" fn(user: *mut c_void) -> u64>,
    /// Passed to `clock`.
    pub clock_user: *mut c_void,
    /// Takes a host's lock before each mail, signal, timer and default action: Flink's checkpoint
    /// lock. What runs in a yield is inside it already. NULL for none.
    pub lock: Option<extern "C" fn(user: *mut c_void)>,
    /// Releases that lock. Set both or neither.
    pub unlock: Option<extern "C" fn(user: *mut c_void)>,
    /// Passed to `lock` and `unlock`.
    pub lock_user: *mut c_void,
    /// 1 never to call Linux's membarrier(), which interrupts the process's other running threads
    /// and which a seccomp filter may punish. Each post and push then pays for a fence instead.
    pub forbid_membarrier: u64,
    /// For the histograms of the metrics: times one in this many mails and values of feeds, and in a
    /// chain one record each millisecond. A power of two up to 2^31, or by default 0 for none.
    pub sample_every: u64,
}

// SAFETY: integers and nullable pointers only, with the 32-bit fields in pairs.
unsafe impl Versioned for corepost_mailbox_options {}

impl Default for corepost_mailbox_options {
    fn default() -> Self {
        let ClassOptions { capacity, slot_size, .. } = ClassOptions::default();
        let (Idle::SpinThenSleep(spin), Priority::Fair(mails)) = Default::default() else {
            unreachable!("these are the defaults that the header states")
        };
        Self {
            class_count: 3,
            classes: [corepost_class_options { capacity, slot_size }; COREPOST_MAX_CLASSES],
            spin_ns: nanoseconds(spin),
            idle: COREPOST_IDLE_SPIN_THEN_SLEEP,
            priority: COREPOST_PRIORITY_FAIR,
            fair_mails: mails.into(),
            ..Self::zeroed()
        }
    }
}

impl corepost_mailbox_options {
    pub(crate) fn to_rust(&self) -> Result<MailboxOptions> {
        let classes = self.classes.get(..self.class_count).ok_or_else(|| {
            invalid(format!("{} classes are more than {COREPOST_MAX_CLASSES}", self.class_count))
        })?;
        let class =
            |c: &corepost_class_options| ClassOptions::new(c.capacity).slot_size(c.slot_size);
        let mut options = MailboxOptions::default();
        options.classes = classes.iter().map(class).collect();
        options.refuse_large = flag(self.refuse_large, "refuse_large")?;
        options.forbid_membarrier = flag(self.forbid_membarrier, "forbid_membarrier")?;
        options.sample_every = u32::try_from(self.sample_every).map_err(|_| {
            invalid(format!("sample_every is {}, but at most 2^31", self.sample_every))
        })?;
        options.idle = match self.idle {
            COREPOST_IDLE_SPIN_THEN_SLEEP => Idle::SpinThenSleep(duration(self.spin_ns)),
            COREPOST_IDLE_SPIN => Idle::Spin,
            COREPOST_IDLE_SLEEP => Idle::Sleep,
            other => return Err(invalid(format!("{other} is no way of idling"))),
        };
        options.priority = match self.priority {
            COREPOST_PRIORITY_FAIR => {
                Priority::Fair(self.fair_mails.try_into().unwrap_or(u32::MAX))
            }
            COREPOST_PRIORITY_STRICT => Priority::Strict,
            other => return Err(invalid(format!("{other} is no kind of priority"))),
        };
        if let Some(now) = self.clock {
            options.clock = Some(Arc::new(HostClock(now, UserData::borrowed(self.clock_user))));
        }
        options.guard = match (self.lock, self.unlock) {
            (Some(lock), Some(unlock)) => {
                Some(Arc::new(HostLock { lock, unlock, user: UserData::borrowed(self.lock_user) }))
            }
            (None, None) => None,
            _ => return Err(invalid("only one of lock and unlock is set")),
        };
        Ok(options)
    }
}

struct HostClock(extern "C" fn(*mut c_void) -> u64, UserData);

impl Clock for HostClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0(self.1.get()))
    }
}

struct HostLock {
    lock: extern "C" fn(*mut c_void),
    unlock: extern "C" fn(*mut c_void),
    user: UserData,
}

impl ActionGuard for HostLock {
    fn hold(&self, action: &mut dyn FnMut()) {
        (self.lock)(self.user.get());
        action();
        (self.unlock)(self.user.get());
    }
}

/// Fills in the defaults. `size` is `sizeof *options`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_mailbox_options_init(
    options: *mut corepost_mailbox_options,
    size: usize,
) -> corepost_status {
    // SAFETY: the caller lends that many bytes.
    guard(|| unsafe { corepost_mailbox_options::default().write(options, size) })
}
