//! Windows reports that input and output have completed, and has no wait for an event and for
//! readiness together that leaves the host's sockets as they were. So nothing can be watched.

use std::io;
use std::time::Duration;

use super::handles::{Waitable, Watched};
use crate::{Error, ErrorKind, Result};

pub(crate) enum Poller {}

impl Poller {
    pub(crate) fn new() -> Result<Self> {
        Err(Error::new(ErrorKind::Unsupported, "descriptors cannot be watched on Windows"))
    }

    pub(crate) fn set(&mut self, _: Watched, _: [bool; 2]) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn each_ready(&self, _: impl FnMut(Watched, [bool; 2])) {
        match *self {}
    }

    pub(crate) fn wait(&self, _: Waitable<'_>, _: Duration) {
        match *self {}
    }
}
