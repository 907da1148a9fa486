//! Taking a zstd stream apart into text and records, and putting it back together bit for bit.
//!
//! A block's record keeps its headers and entropy tables as they are, and a finder guesses its sequences. Writing uses
//! no library, so no later version of one can change what an old bundle rebuilds to. The finder's tables depend on all
//! of a frame's earlier text, so one stream takes one thread.

mod block;
mod finder;
mod fse;
mod huffman;
mod read;
mod record;
mod replay;

pub(crate) use read::{Opener, Segment, is_worth_opening};
pub(crate) use replay::Replay;

/// How a frame starts.
pub(crate) const MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// How a stream's records start. Those of a gzip stream start with a length, which is never zero.
pub(crate) const MARK: u8 = 0;

/// The most text in a block, and the most bytes.
const BLOCK_LIMIT: usize = 128 << 10;

/// Some literals, and then a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Sequence {
    literals: u32,
    length: u32,
    /// As it is written: 1 to 3 for a recent distance, or else the distance plus 3.
    offset: u32,
}
