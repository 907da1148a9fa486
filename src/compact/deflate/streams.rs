//! Bare DEFLATE streams that lie end to end in memory, as a zip's members do once their headers are gone.

use flate2::{Decompress, FlushDecompress, Status};

use super::{Chooser, Opener, Replay};
use crate::{
    base::Result,
    compact::{
        finder::Finder,
        wire::{malformed, put_bytes},
    },
};

/// Decodes one stream after another.
pub(crate) struct Inflater {
    state: Decompress,
    buffer: Vec<u8>,
}

impl Default for Inflater {
    fn default() -> Self {
        Self { state: Decompress::new(false), buffer: vec![0; 128 << 10] }
    }
}

impl Inflater {
    /// Gives `out` the text of the stream that `input` starts with, for as long as it returns true. Says how long
    /// the stream is, if it came to a proper end.
    pub(crate) fn run(&mut self, input: &[u8], mut out: impl FnMut(&[u8]) -> bool) -> Option<usize> {
        self.state.reset(false);
        loop {
            let (read, written) = (self.consumed(), self.state.total_out());
            let status =
                self.state.decompress(&input[read..], &mut self.buffer, FlushDecompress::None).ok()?;
            let text = &self.buffer[..(self.state.total_out() - written) as usize];
            if !out(text) {
                return None;
            }
            if status == Status::StreamEnd {
                return Some(self.consumed());
            }
            if text.is_empty() && self.consumed() == read {
                return None;
            }
        }
    }

    /// How much of its input the last stream took, whether or not it ended properly.
    pub(crate) fn consumed(&self) -> usize {
        self.state.total_in() as usize
    }
}

/// The streams' text, which is at most `limit` bytes.
pub(crate) fn inflate_all(mut streams: &[u8], limit: usize) -> Result<Vec<u8>> {
    let (mut inflater, mut text) = (Inflater::default(), Vec::with_capacity(limit));
    while !streams.is_empty() {
        let len = inflater.run(streams, |more| {
            let fits = text.len() + more.len() <= limit;
            text.extend_from_slice(if fits { more } else { &[] });
            fits
        });
        streams = &streams[len.ok_or_else(|| malformed("a stream in the base does not inflate"))?..];
    }
    Ok(text)
}

/// The streams' text, of about `len` bytes, and the records from which they are proven to come back.
pub(crate) fn open_all(streams: &[u8], len: usize, segment: usize, likely: Finder) -> Option<[Vec<u8>; 2]> {
    let mut opener = Opener::bare(streams, segment.min(len.max(streams.len()) + 1024));
    let (mut text, mut records, mut chooser) = (Vec::with_capacity(len), Vec::new(), Chooser::new(likely));
    while let Some(segment) = opener.segment().ok()? {
        put_bytes(&mut records, &segment.proven_record(chooser.choose(&segment))?);
        text.extend_from_slice(&segment.text[segment.history..]);
    }
    Some([text, records])
}

/// The streams again, if they are at most `limit` bytes.
pub(crate) fn rebuild_all(text: &[u8], records: &[u8], limit: usize) -> Result<Vec<u8>> {
    let (mut replay, mut streams) = (Replay::new(text, records), Vec::with_capacity(limit));
    while let Some((text, record)) = replay.next()? {
        let bytes = record.rebuild(&text)?;
        if bytes.is_empty() || streams.len() + bytes.len() > limit {
            return Err(malformed("a stream does not come to its size"));
        }
        streams.extend(bytes);
    }
    Ok(streams)
}
