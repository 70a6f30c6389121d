//! What Arrow's format strings say of an array's buffers.

/// How the items of an array lie in its buffers. A width is in bytes.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Layout {
    Nulls,
    Bits,
    Signed(usize),
    Unsigned(usize),
    Float(usize),
    Decimal {
        width: usize,
        scale: i32,
    },
    FixedBytes(usize),
    /// Offsets of this width, and then the bytes.
    Bytes(usize),
    /// Views, any number of buffers of bytes, and then the sizes of those.
    Views,
    Struct,
    /// The rest are only carried: they have buffers of these widths.
    Carried {
        has_validity: bool,
        widths: &'static [usize],
    },
}

impl Layout {
    pub fn of(format: &str) -> Option<Self> {
        let carried = |has_validity, widths| Self::Carried { has_validity, widths };
        let (name, details) = format.split_once(':').unwrap_or((format, ""));
        Some(match name {
            "n" => Self::Nulls,
            "b" => Self::Bits,
            "c" => Self::Signed(1),
            "s" => Self::Signed(2),
            "i" | "tdD" | "tts" | "ttm" | "tiM" => Self::Signed(4),
            "l" | "tdm" | "ttu" | "ttn" | "tss" | "tsm" | "tsu" | "tsn" => Self::Signed(8),
            "tDs" | "tDm" | "tDu" | "tDn" => Self::Signed(8),
            "C" => Self::Unsigned(1),
            "S" => Self::Unsigned(2),
            "I" => Self::Unsigned(4),
            "L" => Self::Unsigned(8),
            "e" => Self::Float(2),
            "f" => Self::Float(4),
            "g" => Self::Float(8),
            "d" => {
                let mut numbers = details.split(',').skip(1);
                let (scale, bits) =
                    (numbers.next()?.parse().ok()?, numbers.next().unwrap_or("128"));
                Self::Decimal { width: usize::from(bits.parse::<u16>().ok()?) / 8, scale }
            }
            "w" => Self::FixedBytes(details.parse().ok()?),
            "u" | "z" => Self::Bytes(4),
            "U" | "Z" => Self::Bytes(8),
            "vu" | "vz" => Self::Views,
            "+s" => Self::Struct,
            "tiD" | "+L" => carried(true, &[8]),
            "tin" => carried(true, &[16]),
            "+l" | "+m" => carried(true, &[4]),
            "+vl" => carried(true, &[4, 4]),
            "+vL" => carried(true, &[8, 8]),
            "+w" => carried(true, &[]),
            "+ud" => carried(false, &[1, 4]),
            "+us" => carried(false, &[1]),
            "+r" => carried(false, &[]),
            _ => return None,
        })
    }

    /// Whether its first buffer says which items are null.
    pub fn has_validity(self) -> bool {
        !matches!(self, Self::Nulls | Self::Carried { has_validity: false, .. })
    }
}

/// What turns a number of this format into milliseconds: a factor, and then a divisor.
pub fn to_milliseconds(format: &str) -> (i64, i64) {
    match format.get(..3) {
        Some("tdD") => (24 * 60 * 60 * 1000, 1),
        Some("tss" | "tts" | "tDs") => (1000, 1),
        Some("tsu" | "ttu" | "tDu") => (1, 1000),
        Some("tsn" | "ttn" | "tDn") => (1, 1_000_000),
        _ => (1, 1),
    }
}
