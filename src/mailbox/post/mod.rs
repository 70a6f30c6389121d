//! Posting mail, and waiting for room or a reply.

mod batch;
mod call;
mod large;
mod outbox;
mod reply;
mod reservation;
mod sender;
mod waiting;

pub use call::{BytesHandler, Parcel, ReleaseBytes};
pub(crate) use outbox::Outbox;
pub use reply::{Promise, Reply};
pub use reservation::Reservation;
pub use sender::Sender;
