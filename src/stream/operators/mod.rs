//! The operators that come with the library, one to a file, each with its method of `Chain`.

mod asynchronous;
mod broadcast;
mod builder;
pub(crate) mod columns;
mod event_time;
mod filter;
mod flat_map;
mod interval_join;
mod key_by;
mod keyed;
mod map;
mod process;
mod side_output;
mod sink;
mod source;
mod timeline;
mod window;

pub use asynchronous::{AsyncOperator, AsyncOptions, Completer};
pub use broadcast::{BroadcastOperator, BroadcastState, Broadcasting};
pub use builder::{Boxed, Chain, Origin, Prefix, Then};
pub use event_time::{Watermarker, Watermarks};
pub use interval_join::IntervalJoin;
pub use keyed::{AddKey, Keyed, KeyedOperator, TwoInputOperator};
pub use side_output::SideOutput;
pub use window::{Aggregate, Collect, ColumnWindow, Count, Window, WindowOperator, Windows, fold};
