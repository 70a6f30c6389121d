//! Mail that does not fit its slot.

use super::{Handler, Payload, State};
use crate::mailbox::{Context, MAX_MAIL_SIZE};
use crate::{ErrorKind, Refused, Result};

/// A handler and its payload on the heap. It always fits a slot.
pub(super) struct Large<H> {
    handler: Box<H>,
    /// The payload is `buffer[start..]`, which is aligned to 16 unless it is empty.
    buffer: Vec<u8>,
    start: usize,
}

impl<H> Large<H> {
    pub(super) fn new(handler: H, bytes: &[u8]) -> Result<Self, Refused<H>> {
        if bytes.len() > MAX_MAIL_SIZE {
            return Err(Refused { kind: ErrorKind::TooLarge, value: handler });
        }
        let mut buffer = Vec::<u8>::new();
        if !bytes.is_empty() && buffer.try_reserve_exact(bytes.len() + 15).is_err() {
            return Err(Refused { kind: ErrorKind::OutOfMemory, value: handler });
        }
        let start = if bytes.is_empty() { 0 } else { buffer.as_ptr().addr().wrapping_neg() % 16 };
        buffer.resize(start, 0);
        buffer.extend_from_slice(bytes);
        Ok(Self { handler: Box::new(handler), buffer, start })
    }

    pub(super) fn into_handler(self) -> H {
        *self.handler
    }
}

impl<S: State + ?Sized, H: Handler<S>> Handler<S> for Large<H> {
    fn run(
        mut self,
        state: &mut S::Target<'_>,
        cx: &mut Context<S>,
        payload: Payload<'_>,
    ) -> Result<()> {
        let bytes = &mut self.buffer[self.start..];
        (*self.handler).run(state, cx, Payload { bytes, floor: payload.floor })
    }

    fn release(mut self, _: &mut [u8]) {
        (*self.handler).release(&mut self.buffer[self.start..]);
    }
}
