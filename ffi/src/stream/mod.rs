//! Chains of C operators, and jobs of such chains.

mod asynchronous;
mod chain;
mod checkpoint;
mod emit;
mod handle;
mod hosted;
mod inlet;
mod job;
mod job_builder;
mod job_options;
mod keys;
mod node;
mod operator;
mod record;
mod snapshot;
mod stages;
mod steering;

pub use asynchronous::*;
pub use chain::*;
pub use checkpoint::*;
pub use emit::*;
pub use handle::*;
pub use hosted::*;
pub use inlet::*;
pub use job::*;
pub use job_builder::*;
pub use job_options::*;
pub use keys::*;
pub(crate) use node::*;
pub use operator::*;
pub use record::*;
pub use snapshot::*;
pub use stages::*;
pub use steering::*;
