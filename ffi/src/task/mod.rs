//! Tasks and executors.

mod executor;
mod handle;
mod invokable;
mod options;
mod watchdog;

pub use executor::*;
pub use handle::*;
pub use invokable::*;
pub use options::*;
pub use watchdog::*;
