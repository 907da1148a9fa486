//! The finder for levels 5 and 6 of klauspost/compress. Those encoders keep two tables: the last position
//! for each hash of four bytes, and the last two for each hash of seven.

use std::ops::Range;

use super::{
    BIAS, LONGEST, Match, WINDOW, common, four,
    klauspost::{Encoder, MARGIN, SLOTS, emit, slot, stretch_back},
    table,
};

pub(crate) struct Twin<const LEVEL: u8> {
    short: Box<[u32; SLOTS]>,
    long: Box<[[u32; 2]; SLOTS]>,
}

impl<const LEVEL: u8> Encoder for Twin<LEVEL> {
    fn new() -> Self {
        Self { short: table(), long: table() }
    }

    fn parse(&mut self, text: &[u8], start: usize, out: &mut Vec<Match>) {
        let limit = text.len() - MARGIN;
        let (mut at, mut covered, mut last_distance) = (start, start, 1);
        loop {
            let next = at + 1 + ((at - covered) >> (LEVEL + 1));
            if next > limit {
                return;
            }
            let Some(found) = self.probe(text, at, next, last_distance) else {
                at = next;
                continue;
            };
            let (range, distance) = self.improve(text, found);
            let range = stretch_back(text, range.start, distance, covered)..range.end;
            (at, covered, last_distance) = (range.end.max(next + 1), range.end, distance);
            emit(range.clone(), distance, out);
            if at >= limit {
                if LEVEL == 6 {
                    (next + 1..text.len() - 8).step_by(2).for_each(|at| _ = self.note(text, at));
                }
                return;
            }
            self.note_passed(text, if LEVEL == 6 { next + 1 } else { at - range.len() + 1 }, at - 1);
        }
    }
}

/// The distance from `at` back to a table's entry, if a match can span it.
#[inline(always)]
fn distance_to(at: usize, entry: u32) -> Option<usize> {
    Some((at + BIAS).wrapping_sub(entry as usize)).filter(|distance| (1..WINDOW).contains(distance))
}

/// The match at `at`, if it has four bytes, measured up to the longest that one token holds.
#[inline(always)]
fn candidate(text: &[u8], at: usize, distance: Option<usize>) -> Option<Match> {
    let distance = distance.filter(|distance| four(text, at - distance) == four(text, at))?;
    Some(Match::new(at, common(text, at, distance, LONGEST), distance))
}

#[inline(always)]
fn beating(best: Match, other: Option<Match>) -> Option<Match> {
    other.filter(|other| other.length > best.length)
}

impl<const LEVEL: u8> Twin<LEVEL> {
    #[inline(always)]
    fn note_short(&mut self, text: &[u8], at: usize) -> u32 {
        std::mem::replace(&mut self.short[slot::<4>(text, at)], (at + BIAS) as u32)
    }

    #[inline(always)]
    fn note_long(&mut self, text: &[u8], at: usize) -> [u32; 2] {
        let slot = &mut self.long[slot::<7>(text, at)];
        std::mem::replace(slot, [(at + BIAS) as u32, slot[0]])
    }

    #[inline(always)]
    fn note(&mut self, text: &[u8], at: usize) -> (u32, [u32; 2]) {
        (self.note_short(text, at), self.note_long(text, at))
    }

    /// Looks for a match at `at`, or a better one just after it.
    #[inline(always)]
    fn probe(&mut self, text: &[u8], at: usize, next: usize, last_distance: usize) -> Option<Match> {
        let with = |at, entry| candidate(text, at, distance_to(at, entry));
        let (short, [newer, older]) = self.note(text, at);
        let (newer, older) = (with(at, newer), with(at, older));
        if let Some(first) = newer.or(older) {
            self.note(text, next);
            return beating(first, older).or(Some(first));
        }
        let best = with(at, short)?;
        let (_, [newer, older]) = self.note(text, next);
        let (newer, older) = (beating(best, with(next, newer)), with(next, older));
        let better = if LEVEL == 6 {
            let again = beating(best, candidate(text, at + 1, Some(last_distance)));
            again.or(beating(newer.unwrap_or(best), older)).or(newer)
        } else {
            newer.or(beating(best, older))
        };
        better.or(Some(best))
    }

    /// Runs a match to its end, then trades it for a longer one that passes through the same end.
    #[inline(always)]
    fn improve(&self, text: &[u8], found: Match) -> (Range<usize>, usize) {
        let (mut range, mut distance) = (found.start()..found.end(), found.distance.into());
        if range.len() == LONGEST {
            range.end += common(text, range.end, distance, usize::MAX);
        }
        if range.end + MARGIN >= text.len() || (LEVEL == 5 && range.len() >= 30) {
            return (range, distance);
        }
        // The other match may differ in its first two bytes.
        let from = range.start + 2;
        for entry in &self.long[slot::<7>(text, range.end)][..usize::from(LEVEL) - 4] {
            // After one trade, the encoder lines the next entry up by the new length.
            let Some(other) = distance_to(found.start() + range.len(), *entry).filter(|other| *other <= from)
            else {
                continue;
            };
            let reached = common(text, from, other, usize::MAX);
            if reached > range.len() {
                (range, distance) = (from..from + reached, other);
            }
        }
        (range, distance)
    }

    /// Notes some of the positions that a match passed over.
    #[inline(always)]
    fn note_passed(&mut self, text: &[u8], first: usize, last: usize) {
        if LEVEL == 6 {
            for at in (first..last).step_by(2) {
                self.note(text, at);
                self.note_long(text, at + 1);
            }
            return;
        }
        if first < last {
            self.note(text, first);
            self.note_long(text, first + 1);
            self.note_short(text, first + 2);
            for at in (first + 4..last).step_by(3) {
                self.note_long(text, at);
                self.note_short(text, at + 1);
            }
        }
        self.note(text, last);
    }
}
