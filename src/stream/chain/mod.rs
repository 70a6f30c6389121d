//! The chain: operators that call each other directly on one thread.

mod input;
mod operator;
mod output;
mod runtime;
mod scope;
pub(super) mod seat;
mod sender;
pub(super) mod stage;
mod timers;

pub(super) use input::{Input, Origin, Polled, Puller};
pub use operator::{Operator, Pull, TimeDomain};
pub use output::{MAX_TIMER_KEY, Output};
pub(super) use runtime::Runtime;
pub use scope::{Operators, Scope};
pub use sender::OperatorSender;

pub(super) type Cx = crate::mailbox::Context<Operators>;
