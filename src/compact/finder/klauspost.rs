//! What the finders for klauspost/compress have in common, and how pgzip drives that library's encoders.

use std::ops::Range;

use super::{LONGEST, Match, Run, batches, bytes_at, four};

/// No match is sought this near the end of a batch.
pub(crate) const MARGIN: usize = 11;
pub(crate) const SLOTS: usize = 1 << 15;
/// The earlier text with which pgzip primes each of its parallel encoders.
const PRIMER: usize = 16 << 10;

pub(crate) trait Encoder {
    fn new() -> Self;

    /// Finds the matches in a batch, which runs from `start` to the end of `text`.
    fn parse(&mut self, text: &[u8], start: usize, out: &mut Vec<Match>);
}

/// pgzip gives the text between two flushes to an encoder of its own. Without pgzip there are no flushes,
/// and the guesses fall into step soon after the start of a segment.
pub(crate) fn guess<E: Encoder>(run: &Run, out: &mut Vec<Match>) {
    for range in run.between_flushes().filter(|range| range.len() > MARGIN + 1) {
        let origin = range.start.saturating_sub(PRIMER);
        let (text, start) = (&run.text[origin..range.end], range.start - origin);
        let (mut encoder, known) = (E::new(), out.len());
        for batch in batches(0..start).chain(batches(start..text.len())) {
            if batch.start == start {
                out.truncate(known);
            }
            if batch.len() > MARGIN + 1 {
                encoder.parse(&text[..batch.end], batch.start, out);
            }
        }
        out[known..].iter_mut().for_each(|found| found.at += origin as u32);
    }
}

/// The hash of the four, five or seven bytes at `at`.
#[inline(always)]
pub(crate) fn slot<const BYTES: usize>(text: &[u8], at: usize) -> usize {
    let factor = match BYTES {
        4 => return (four(text, at).wrapping_mul(2_654_435_761) >> 17) as usize,
        5 => 889_523_592_379,
        _ => 58_295_818_150_454_627,
    };
    ((u64::from_le_bytes(bytes_at(text, at)) << (64 - 8 * BYTES)).wrapping_mul(factor) >> 49) as usize
}

/// Where a match at `at` starts, once it has taken in what it can of the literals since `covered`.
#[inline(always)]
pub(crate) fn stretch_back(text: &[u8], mut at: usize, distance: usize, covered: usize) -> usize {
    while at > covered.max(distance) && text[at - 1] == text[at - 1 - distance] {
        at -= 1;
    }
    at
}

/// Cuts a match of any length into tokens, leaving enough for the last.
#[inline(always)]
pub(crate) fn emit(mut range: Range<usize>, distance: usize, out: &mut Vec<Match>) {
    while !range.is_empty() {
        let step = match range.len() {
            259..=261 => LONGEST - 3,
            length => length.min(LONGEST),
        };
        out.push(Match::new(range.start, step, distance));
        range.start += step;
    }
}
