//! Mailboxes, and the handles that post to them and steer them.

mod control;
mod feed;
mod handle;
mod mail;
mod options;
mod owner;
mod promise;
mod reply;
mod reservation;
mod sender;

pub use control::*;
pub use feed::*;
pub use handle::*;
pub use mail::*;
pub use options::*;
pub use owner::*;
pub use promise::*;
pub use reply::*;
pub use reservation::*;
pub use sender::*;
