//! The loop, and the other ways to run what is waiting.

mod batch;
mod catch_up;
mod idle;
mod owner;
mod pace;
mod processor;
mod step;
mod stop;
mod yielding;

pub(crate) use batch::Round;
pub(crate) use idle::Look;
pub use owner::{Mailbox, Unowned};
pub use step::{Budget, Exit, Step};
pub use yielding::MAX_YIELD_DEPTH;
