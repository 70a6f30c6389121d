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

mod activity;
mod admission;
mod agenda;
mod batch;
mod broadcast;
mod call;
mod catch_up;
mod context;
mod control;
mod deadlock;
mod deferral;
mod event;
mod feed;
mod flush;
mod futures;
mod group;
mod hold;
mod hooks;
mod idle;
mod local;
mod mail;
mod meters;
mod options;
mod owner;
mod pace;
mod processor;
mod reply;
mod room;
mod seats;
mod sender;
mod signal;
mod stats;
mod step;
mod stop;
mod timer;
mod turn;
mod watch;
mod yielding;

#[doc(hidden)]
pub use activity::Function;
#[cfg(corepost_loom)]
pub use activity::ModelActivity;
pub use activity::Work;
pub(crate) use activity::{Activity, Mark};
#[doc(hidden)]
pub use admission::{Accepted, Admission, Catching, Excluded, impatiently};
#[doc(hidden)]
pub use call::{BytesHandler, Parcel, ReleaseBytes};
pub use context::Context;
pub use control::{Control, Lifecycle};
pub(crate) use deferral::{Deferral, Reach};
pub(crate) use event::{Event, spin_until};
#[doc(hidden)]
pub use feed::RawFeed;
pub use feed::{
    ByteFeed, Feed, FeedReservation, MAX_FEED_BYTES, MAX_FEED_SLICE, RecordReservation, Records,
};
pub(crate) use group::Group;
pub(crate) use hold::{Hold, Intake};
pub use local::Local;
pub use mail::{Handler, Payload, Reservation, State};
pub(crate) use meters::Meters;
pub use options::{
    ActionGuard, BACKGROUND, ClassOptions, Idle, MAX_CAPACITY, MAX_CLASSES, MAX_MAIL_SIZE,
    MAX_SLOT_SIZE, MIN_SLOT_SIZE, MailboxOptions, NORMAL, Priority, URGENT,
};
pub use owner::{Mailbox, Unowned};
pub use reply::{Promise, Reply};
pub(crate) use room::{Line, WaitingRoom};
pub use sender::Sender;
pub use signal::Signal;
pub use stats::{ClassStats, Stats};
pub use step::{Budget, Exit, Step};
pub use timer::{Clock, Timer, TimerId};
pub use watch::Readiness;
pub use yielding::MAX_YIELD_DEPTH;
