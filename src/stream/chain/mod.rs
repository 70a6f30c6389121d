//! The chain: operators that call each other directly on one thread.

mod chain_state;
mod operator;
pub(super) mod operator_ref;
mod output;
mod ports;
mod scope;
mod sender;
pub(super) mod stage;
mod timers;

pub(super) use chain_state::ChainState;
pub use operator::{Operator, Pull, TimeDomain};
pub use output::{MAX_TIMER_KEY, Output};
pub(super) use ports::{Input, Origin, Polled, SourceInput};
pub use scope::{Operators, Scope};
pub use sender::OperatorSender;

pub(super) type Cx = crate::mailbox::Context<Operators>;
