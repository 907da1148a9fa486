//! Opening an xz stream, and writing it again bit for bit.
//!
//! The writer makes the same choices as xz's presets 4 to 9. It is part of the bundle format, like a finder, and uses
//! no library, so no later version of one can change what an old bundle rebuilds to.

mod container;
mod lzma2;
mod model;
mod parser;
mod tree;

use std::io::Read;

pub(crate) use container::{MAGIC, Stream};
use tree::Search;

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
    let (mut record, mut end) = (Vec::new(), 0);
    for block in Stream::parse(stream)?.blocks {
        let text = text.split_off(..block.len)?;
        let fits = |(nice, depth): &(usize, usize)| {
            let mut rest = &stream[block.range.clone()];
            let search = Search { dictionary: block.dictionary, nice: *nice, depth: *depth };
            lzma2::write(text, search, |bytes| rest.split_off(..bytes.len()) == Some(bytes))
                && rest.is_empty()
        };
        let effort = EFFORTS.iter().position(fits)?;
        put_bytes(&mut record, &stream[end..block.range.start]);
        for number in [block.len, block.dictionary, effort] {
            put(&mut record, number as u64);
        }
        end = block.range.end;
    }
    put_bytes(&mut record, &stream[end..]);
    text.is_empty().then_some(record)
}

/// The stream again, if it is at most `limit` bytes.
pub(crate) fn rebuild(mut text: &[u8], mut record: &[u8], limit: usize) -> Result<Vec<u8>> {
    let (record, mut stream) = (&mut record, Vec::with_capacity(limit));
    for _ in 0..=container::BLOCK_LIMIT {
        let framing = at_most(record, limit)?;
        stream.extend_from_slice(take(record, framing)?);
        if record.is_empty() {
            return Ok(stream);
        }
        let len = at_most(record, text.len())?;
        let dictionary = at_most(record, DICTIONARY_LIMIT)?;
        let (nice, depth) = EFFORTS[at_most(record, EFFORTS.len() - 1)?];
        let fits = lzma2::write(take(&mut text, len)?, Search { dictionary, nice, depth }, |bytes| {
            stream.extend_from_slice(bytes);
            stream.len() <= limit
        });
        if !fits {
            return Err(malformed("an xz stream does not come to its size"));
        }
    }
    Err(malformed("an xz stream has too many blocks"))
}
