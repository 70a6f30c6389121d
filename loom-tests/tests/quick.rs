//! The quick models alone, for which the stream layer and the C interface need not be built.

#![cfg(corepost_loom)]

#[path = "models/quick.rs"]
mod quick;
#[path = "models/support.rs"]
#[allow(dead_code, reason = "the other models use the rest")]
mod support;

use support::*;
