//! Taking a gzip stream apart into text and records, and putting it back together bit for bit.
//!
//! A stream is cut into segments. Each needs only its record and its text, so they run in parallel.

mod codes;
mod corrections;
mod read;
mod record;
mod replay;
mod streams;
mod write;

pub(crate) use read::{MAGIC, Opener, Segment, header_length};
pub(crate) use record::{Chooser, Record};
pub(crate) use replay::Replay;
pub(crate) use streams::{Inflater, inflate_all, open_all, rebuild_all};

use super::bits::{self, Bits};

/// The size that segments aim for. Half as much text again is the most that one may hold.
pub(crate) const SEGMENT: usize = 4 << 20;
const TEXT_LIMIT: usize = SEGMENT + SEGMENT / 2 + 0x1_0000;
/// Above the size of any record that `pack` writes.
const RECORD_LIMIT: usize = 8 * SEGMENT;
const ITEM_LIMIT: usize = 1 << 14;

/// A stretch of the compressed stream.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Item {
    /// Bits that are kept as they are: gzip headers and trailers, padding, and whatever does not parse.
    Raw(Bits),
    /// A gzip member starts here, so no match reaches further back.
    Member,
    /// This much text, copied. Encoders write an empty one when they flush.
    Stored(usize),
    /// This much text, in the Huffman codes that `header` describes. A block too long for one segment
    /// `opens` in one and `closes` in a later one.
    Coded { header: Bits, len: usize, opens: bool, closes: bool },
}

impl Item {
    fn text_len(&self) -> usize {
        match self {
            Self::Raw(_) | Self::Member => 0,
            Self::Stored(len) | Self::Coded { len, .. } => *len,
        }
    }
}
