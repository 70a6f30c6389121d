//! The loop, and the other ways to run what is waiting.

mod admitting;
mod batch;
mod catch_up;
mod idle;
mod owner;
mod pace;
mod processor;
mod round;
mod step;
mod stop;
mod waiters;
mod yielding;

pub use admitting::{Accepted, Catching};
pub use owner::{Mailbox, Unowned};
pub(crate) use pace::Pace;
pub use step::{Budget, Step};
pub use yielding::MAX_YIELD_DEPTH;
