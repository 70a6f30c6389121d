//! A bounded, lock-free mailbox with priority classes, and the loop that runs it.
//!
//! Any thread posts mail through a [`Sender`]. The one thread that owns the [`Mailbox`] runs it,
//! with exclusive access to its state and a [`Context`] for timers, signals and yielding.
//! Bulk data from one thread goes faster through a [`Feed`].
//!
//! ```
//! use corepost::mailbox::{Mailbox, MailboxOptions};
//!
//! let mut mailbox = Mailbox::<u64>::new(&MailboxOptions::default())?;
//! let sender = mailbox.sender();
//! std::thread::spawn(move || {
//!     for n in 1..=100 {
//!         sender.post(move |sum, _| *sum += n).expect("the mailbox is open");
//!     }
//!     sender.control().quiesce();
//! });
//!
//! let mut sum = 0;
//! mailbox.run(&mut sum)?;
//! assert_eq!(sum, 5050);
//! # Ok::<(), corepost::Error>(())
//! ```
//!
//! Every timeout is a [`Duration`](std::time::Duration): zero means one attempt, and
//! `Duration::MAX` means no deadline.

mod callbacks;
mod clock;
pub(crate) mod feed;
mod inbox;
pub(crate) mod observe;
mod options;
pub(crate) mod post;
pub(crate) mod run;
pub(crate) mod shared;

pub use callbacks::{Context, Exit, Handler, Local, Payload, Readiness, State, Timer, TimerId};
pub use clock::Clock;
pub use feed::{ByteFeed, Feed, FeedReservation, RecordReservation};
pub(crate) use inbox::{Deferral, Reach};
#[cfg(corepost_loom)]
pub use observe::ModelActivity;
pub use observe::{ClassStats, Stats, Work};
pub(crate) use observe::{Doing, Function, Meters};
pub use options::{
    ActionGuard, BACKGROUND, ClassOptions, Idle, MAX_CAPACITY, MAX_CLASSES, MAX_FEED_BYTES,
    MAX_FEED_SLICE, MAX_MAIL_SIZE, MAX_SLOT_SIZE, MIN_SLOT_SIZE, MailboxOptions, NORMAL, Priority,
    URGENT,
};
pub use post::{Promise, Reply, Reservation, Sender};
pub(crate) use run::{Accepted, Catching, Pace};
pub use run::{Budget, MAX_YIELD_DEPTH, Mailbox, Step, Unowned};
pub(crate) use shared::{Admission, Excluded, Group, impatiently};
pub use shared::{Control, Lifecycle, Signal};

pub use crate::ring::feed::Records;
