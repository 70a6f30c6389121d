//! Channels: records move between threads in recycled buffers, with marks in line with them.

mod alignment;
mod allowance;
mod buffer;
mod entrance;
mod gate;
mod inlet;
mod inlet_queue;
mod inlet_reader;
mod input_port;
mod keeping_pace;
mod meter;
#[cfg(corepost_loom)]
pub(crate) mod model;
mod output_port;
mod pipe;
mod pushed;
mod runs;
mod standstill;
mod wake_request;
mod writer;

pub(super) use entrance::{AsFirst, AsSecond, Only};
pub(super) use gate::InputGate;
pub use inlet::{Inlet, InletOptions};
pub(super) use inlet_queue::QueueReader;
pub(super) use inlet_reader::inlet_reader;
pub(super) use input_port::InputPort;
pub(super) use output_port::edge_type;
pub use runs::lend_bytes;
pub use writer::Writer;
pub(super) use writer::emit_to_side;
