//! What a mail's stamp says of it: its floor, and the length of its payload.

#[derive(Clone, Copy)]
pub(crate) struct Tag(pub(crate) u32);

impl Tag {
    /// The lowest tag of mail whose floor is at least `floor`. The length is added to that. It fits a
    /// slot, so it is below `u16::MAX` and no tag is the ring's blank one.
    #[inline(always)]
    pub(crate) fn least_at(floor: u16) -> u32 {
        u32::from(floor) << 16
    }

    #[inline(always)]
    pub(crate) fn floor(self) -> u16 {
        (self.0 >> 16) as u16
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        usize::from(self.0 as u16)
    }
}
