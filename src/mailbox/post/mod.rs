//! Posting mail, and waiting for room or a reply.

mod batch;
mod call;
mod halves;
mod large;
mod publishing;
mod reply;
mod reservation;
mod sender;
mod waiting;

pub use call::{BytesHandler, Parcel, ReleaseBytes};
pub use halves::{Begun, begin_post, begin_post_of_words, end_post, post_after};
pub use reply::{Promise, Reply};
pub use reservation::Reservation;
pub use sender::Sender;
