//! The chain: operators that call each other directly on one thread.

mod chain_state;
mod channel_options;
mod meters;
mod operator;
pub(crate) mod operator_ref;
mod order;
mod output;
mod outside;
mod own_meters;
mod ports;
mod scope;
mod sender;
mod slice;
pub(crate) mod stage;
mod timers;
mod tracer;

pub(super) use chain_state::{ChainState, SideSinks};
pub use channel_options::ChannelOptions;
pub(super) use channel_options::{MAX_BUFFERS, MAX_BYTES, check_drain_time};
pub use operator::{Operator, Pull, TimeDomain};
pub use output::{MAX_TIMER_KEY, Output};
pub(super) use outside::GoodEnd;
pub use own_meters::{CounterMetric, GaugeMetric, OwnMeter};
pub(super) use ports::{EdgeType, Outputs, Polled, Prepared, Routing, port_of};
pub use scope::{Operators, Scope};
pub use sender::OperatorSender;
pub(crate) use slice::WorkSlice;
pub use timers::DueTimers;

pub(super) type Cx = crate::mailbox::Context<Operators>;
