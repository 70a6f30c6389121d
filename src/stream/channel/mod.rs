//! Channels: records move between threads in recycled buffers, with marks in line with them.

mod alignment;
mod buffer;
mod gate;
mod inlet;
mod pipe;
mod writer;

pub(super) use gate::InputGate;
pub use inlet::{Inlet, InletOptions};
pub(super) use writer::Writer;
