//! Byte planes, for arrays of floating-point numbers such as a model's weights.
//!
//! Their exponents compress and their mantissas do not, which zstd cannot see while the two alternate. Four planes
//! part them for numbers of two or four bytes, at any alignment, so no file format needs parsing.

use crate::base::Result;

/// Each plane of a block fills one of zstd's blocks, and so has a Huffman code of its own.
const BLOCK: usize = 4 * (128 << 10);

const SMALLEST: u64 = 256 << 10;
const SAMPLES: u64 = 12;
const SAMPLE: usize = 16 << 10;

/// Within each block, puts every fourth byte together. Up to three last bytes stay.
pub(crate) fn split(bytes: &mut [u8]) {
    each_block(bytes, |words, block| {
        for (plane, bytes) in block.chunks_exact_mut(words.len() / 4).enumerate() {
            for (byte, word) in bytes.iter_mut().zip(words.as_chunks().0) {
                *byte = (u32::from_le_bytes(*word) >> (8 * plane)) as u8;
            }
        }
    });
}

pub(crate) fn join(bytes: &mut [u8]) {
    each_block(bytes, |planes, block| {
        let len = planes.len() / 4;
        let [a, b, c, d] = [0, 1, 2, 3].map(|plane| &planes[plane * len..][..len]);
        for (at, word) in block.as_chunks_mut().0[..len].iter_mut().enumerate() {
            *word = [a[at], b[at], c[at], d[at]];
        }
    });
}

/// The planes of content that has been split, and then any last bytes.
pub(crate) fn each(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.chunks(BLOCK).flat_map(|block| block.chunks((block.len() / 4).max(1)))
}

/// Gives `rewrite` a copy of each block's whole words, and the place for the result.
fn each_block(bytes: &mut [u8], rewrite: impl Fn(&[u8], &mut [u8])) {
    let (len, mut copy) = (bytes.len() / 4 * 4, Vec::new());
    for block in bytes[..len].chunks_mut(BLOCK) {
        block.clone_into(&mut copy);
        rewrite(&copy, block);
    }
}

/// Whether content of `len` bytes is smaller by planes. `read` fills a sample from an offset.
pub(crate) fn suit(len: u64, mut read: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<bool> {
    if len < SMALLEST {
        return Ok(false);
    }
    let (mut sample, mut whole, mut by_plane) = (vec![0; SAMPLE], 0, 0);
    let size = |bytes: &[u8]| zstd::bulk::compress(bytes, 1).map(|packed| packed.len());
    for number in 0..SAMPLES {
        read((len - SAMPLE as u64) / (2 * SAMPLES) * (2 * number + 1), &mut sample)?;
        whole += size(&sample)?;
        split(&mut sample);
        by_plane += each(&sample).map(size).sum::<Result<usize, _>>()?;
    }
    // Planes hide long repeats, which matter more in content that compresses well.
    Ok(by_plane < whole - whole / 50 && by_plane > SAMPLES as usize * SAMPLE / 3)
}
