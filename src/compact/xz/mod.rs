//! Opening an xz stream, and writing it again bit for bit.
//!
//! The writer makes the same choices as xz's presets 4 to 9. It is part of the bundle format, like a finder, and uses
//! no library, so no later version of one can change what an old bundle rebuilds to.

mod container;
mod forest;
mod lzma2;
mod matches;
mod model;
mod parser;
mod search;

use std::{
    io::Read,
    sync::atomic::{AtomicUsize, Ordering},
};

pub(crate) use container::{MAGIC, Stream};
use rayon::prelude::*;
use search::Search;

use super::wire::{at_most, malformed, put, put_bytes, take};
use crate::base::Result;

/// That of preset 9.
const DICTIONARY_LIMIT: usize = 64 << 20;

/// The match length that ends a search, and the search's depth: presets 6 to 9, the extreme ones, then 5 and 4.
const EFFORTS: [(usize, usize); 5] = [(64, 48), (273, 512), (192, 112), (32, 32), (16, 24)];

/// The stream's text, which is at most `limit` bytes.
pub(crate) fn decode(stream: &[u8], limit: usize) -> Result<Vec<u8>> {
    let failed = || malformed("an xz stream in the base does not decode");
    let state =
        liblzma::stream::Stream::new_stream_decoder(2 * DICTIONARY_LIMIT as u64, 0).map_err(|_| failed())?;
    let mut text = Vec::with_capacity(limit);
    let decoder = liblzma::bufread::XzDecoder::new_stream(stream, state);
    decoder.take(limit as u64).read_to_end(&mut text).map_err(|_| failed())?;
    Ok(text)
}

/// The record from which `stream` is proven to come back, given its `text`. Another encoder shows within a chunk.
pub(crate) fn proven_record(stream: &[u8], mut text: &[u8]) -> Option<Vec<u8>> {
    let blocks = Stream::parse(stream)?.blocks;
    let texts: Vec<_> = blocks.iter().map(|block| text.split_off(..block.len)).collect::<Option<_>>()?;
    let efforts = blocks.par_iter().zip(texts).with_max_len(1).map(|(block, text)| {
        EFFORTS.iter().position(|&(nice, depth)| {
            let mut rest = &stream[block.range.clone()];
            let search = Search { dictionary: block.dictionary, nice, depth };
            lzma2::write(text, search, |bytes| rest.split_off(..bytes.len()) == Some(bytes))
                && rest.is_empty()
        })
    });
    let efforts: Vec<_> = efforts.collect::<Option<_>>()?;
    let (mut record, mut end) = (Vec::new(), 0);
    for (block, effort) in blocks.iter().zip(efforts) {
        put_bytes(&mut record, &stream[end..block.range.start]);
        for number in [block.len, block.dictionary, effort] {
            put(&mut record, number as u64);
        }
        end = block.range.end;
    }
    put_bytes(&mut record, &stream[end..]);
    text.is_empty().then_some(record)
}

/// A block that is to be written again.
struct Recorded<'a> {
    /// The bytes before its chunks.
    framing: &'a [u8],
    text: &'a [u8],
    search: Search,
}

/// The blocks, and the bytes after the last of them.
fn read_record<'a>(mut text: &'a [u8], mut record: &'a [u8]) -> Result<(Vec<Recorded<'a>>, &'a [u8])> {
    let (record, mut blocks) = (&mut record, Vec::new());
    while blocks.len() <= container::BLOCK_LIMIT {
        let framing_len = at_most(record, record.len())?;
        let framing = take(record, framing_len)?;
        if record.is_empty() {
            return Ok((blocks, framing));
        }
        let len = at_most(record, text.len())?;
        let dictionary = at_most(record, DICTIONARY_LIMIT)?;
        let (nice, depth) = EFFORTS[at_most(record, EFFORTS.len() - 1)?];
        let search = Search { dictionary, nice, depth };
        blocks.push(Recorded { framing, text: take(&mut text, len)?, search });
    }
    Err(malformed("an xz stream has too many blocks"))
}

/// The stream again, if its chunks come to at most `limit` bytes.
pub(crate) fn rebuild(text: &[u8], record: &[u8], limit: usize) -> Result<Vec<u8>> {
    let (blocks, ending) = read_record(text, record)?;
    let written = AtomicUsize::new(0);
    let blocks = blocks.par_iter().with_max_len(1).map(|block| {
        let mut bytes = block.framing.to_vec();
        let fits = lzma2::write(block.text, block.search, |chunk| {
            bytes.extend_from_slice(chunk);
            written.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() <= limit
        });
        if fits { Ok(bytes) } else { Err(malformed("an xz stream does not come to its size")) }
    });
    let mut parts: Vec<_> = blocks.collect::<Result<_>>()?;
    parts.push(ending.to_vec());
    Ok(parts.concat())
}
