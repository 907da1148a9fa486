//! The finder for level 1 of klauspost/compress: one table of the last position seen with each hash of five
//! bytes, probed at pairs of positions.

use super::{
    BIAS, Match, WINDOW, common, four,
    klauspost::{Encoder, MARGIN, SLOTS, emit, slot, stretch_back},
    table,
};

pub(crate) struct Sparse(Box<[u32; SLOTS]>);

impl Sparse {
    /// Notes `at` under the hash of the bytes at `hashed`, and gives the distance to what it displaces.
    #[inline(always)]
    fn note(&mut self, text: &[u8], hashed: usize, at: usize) -> usize {
        let slot = &mut self.0[slot::<5>(text, hashed)];
        (at + BIAS).wrapping_sub(std::mem::replace(slot, (at + BIAS) as u32) as usize)
    }
}

impl Encoder for Sparse {
    fn new() -> Self {
        Self(table())
    }

    fn parse(&mut self, text: &[u8], start: usize, out: &mut Vec<Match>) {
        let limit = text.len() - MARGIN;
        let repeats = |at: usize, distance: usize, reach: usize| {
            (1..=reach).contains(&distance) && four(text, at - distance) == four(text, at)
        };
        let (mut at, mut covered) = (start, start);
        loop {
            let mut next = at + 2 + (at - covered) / 32;
            if next > limit {
                return;
            }
            let mut distance = self.note(text, at, at);
            if !repeats(at, distance, WINDOW - 1) {
                (at, next) = (next, next + 1);
                distance = self.note(text, at, at);
                if !repeats(at, distance, WINDOW - 1) {
                    at = next;
                    continue;
                }
                // The encoder files the next position under this one's hash.
                self.note(text, at, next);
            } else {
                self.note(text, next, next);
            }
            loop {
                let end = at + common(text, at, distance, usize::MAX);
                emit(stretch_back(text, at, distance, covered)..end, distance, out);
                (at, covered) = (end.max(next + 1), end);
                if at >= limit {
                    return;
                }
                self.note(text, at - 2, at - 2);
                distance = self.note(text, at, at);
                if !repeats(at, distance, WINDOW) {
                    break;
                }
            }
            at += 1;
        }
    }
}
