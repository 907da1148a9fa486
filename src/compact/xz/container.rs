//! Finds the blocks of an xz stream, without decoding them.

use std::ops::Range;

use super::DICTIONARY_LIMIT;
use crate::compact::wire::number;

pub(crate) const MAGIC: &[u8] = b"\xfd7zXZ\0";

/// Each block costs the writer its tables. xz's own are 1 MiB or more.
pub(super) const BLOCK_LIMIT: usize = 256;
/// Bounds the time that a false start can take. xz's own chunks hold about 64 KiB or more.
const CHUNK_LIMIT: usize = 8192;

pub(crate) struct Stream {
    pub(super) blocks: Vec<Block>,
    /// Of the stream itself.
    pub len: usize,
}

pub(super) struct Block {
    /// Its LZMA2 chunks.
    pub range: Range<usize>,
    /// Of its text.
    pub len: usize,
    pub dictionary: usize,
}

impl Stream {
    /// The stream that `input` starts with, if LZMA2 is its only filter.
    pub(crate) fn parse(input: &[u8]) -> Option<Self> {
        let check = *input.strip_prefix(MAGIC)?.get(1)? & 15;
        let check_len = if check == 0 { 0 } else { 4 << ((check - 1) / 3) };
        let (mut blocks, mut at, mut chunks) = (Vec::new(), 12, 0..CHUNK_LIMIT);
        while let size @ 1.. = usize::from(*input.get(at)?) {
            let start = at + 4 * (size + 1);
            let dictionary = dictionary(input.get(at + 1..start)?).filter(|_| blocks.len() < BLOCK_LIMIT)?;
            let (mut end, mut len) = (start, 0);
            while let control @ 1.. = usize::from(*input.get(end)?) {
                chunks.next()?;
                let size = |at| Some(usize::from(u16::from_be_bytes(*input.get(at..)?.first_chunk()?)) + 1);
                let text = size(end + 1)?;
                (len, end) = match control {
                    1 | 2 => (len + text, end + 3 + text),
                    0x80.. => (
                        len + text + ((control & 31) << 16),
                        end + 5 + usize::from(control >= 0xc0) + size(end + 3)?,
                    ),
                    _ => return None,
                };
            }
            blocks.push(Block { range: start..end + 1, len, dictionary });
            at = (end + 1).next_multiple_of(4) + check_len;
        }
        let mut index = &input[at + 1..];
        for _ in 0..=2 * blocks.len() {
            number(&mut index).ok()?;
        }
        // The index's padding and checksum, and the footer.
        let len = (input.len() - index.len()).next_multiple_of(4) + 4 + 12;
        input.get(..len)?.ends_with(b"YZ").then_some(Self { blocks, len })
    }

    pub(crate) fn text_len(&self) -> usize {
        self.blocks.iter().map(|block| block.len).sum()
    }

    /// The most text that the writer's tables cover. They take ten bytes for each.
    pub(crate) fn window(&self) -> usize {
        self.blocks.iter().map(|block| block.len.min(block.dictionary)).max().unwrap_or(0)
    }
}

/// From a block's header, after its size.
fn dictionary(header: &[u8]) -> Option<usize> {
    let (flags, mut rest) = header.split_first()?;
    for _ in 0..(flags >> 6).count_ones() {
        number(&mut rest).ok()?;
    }
    let [0x21, 1, size @ 0..40, ..] = *rest else { return None };
    Some((2 | usize::from(size & 1)) << (size / 2 + 11))
        .filter(|size| flags & 3 == 0 && *size <= DICTIONARY_LIMIT)
}
