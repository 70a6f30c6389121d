//! Mail that does not fit its slot.

use crate::mailbox::{Context, Function, Handler, MAX_MAIL_SIZE, Payload, State};
use crate::os::try_box;
use crate::{Error, ErrorKind, Refused, Result};

/// Says which limit a mail of `len` bytes is past: that of a slot of this size, or else that of all.
#[cold]
pub(crate) fn too_large(len: usize, slot_size: Option<usize>) -> Error {
    let limit = match slot_size {
        Some(size) => format!("it must fit its slot, whose slot_size is {size}"),
        None => format!("the most is {MAX_MAIL_SIZE} (1 GiB)"),
    };
    Error::new(ErrorKind::TooLarge, format!("a mail has {len} bytes, but {limit}"))
}

/// A handler and its payload on the heap. It always fits a slot.
pub(crate) struct Large<H> {
    pub(super) handler: Box<H>,
    /// The payload is `buffer[start..]`, which is aligned to 16 unless it is empty.
    buffer: Vec<u8>,
    start: usize,
}

impl<H> Large<H> {
    pub(crate) fn new(handler: H, bytes: &[u8]) -> Result<Self, Refused<H>> {
        let mut buffer = Vec::<u8>::new();
        if !bytes.is_empty() && buffer.try_reserve_exact(bytes.len() + 15).is_err() {
            return Err(Refused { kind: ErrorKind::OutOfMemory, value: handler });
        }
        let handler = try_box(handler)?;
        let start = if bytes.is_empty() { 0 } else { buffer.as_ptr().addr().wrapping_neg() % 16 };
        buffer.resize(start, 0);
        buffer.extend_from_slice(bytes);
        Ok(Self { handler, buffer, start })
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

    fn function(&self) -> Function {
        self.handler.function()
    }
}
