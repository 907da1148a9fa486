//! Guesses the sequences of klauspost/compress at its default level, with which BuildKit, containerd and Podman write
//! zstd. That encoder keeps the last place for each hash of eight bytes, and for each hash of five.
//!
//! Like every finder, it is part of the bundle format: once released, what it returns for a text never changes.

use super::Sequence;
use crate::compact::finder::{common, table};

/// The number that records know this finder by.
pub(super) const NUMBER: u8 = 0;

const WINDOW: usize = 8 << 20;
/// No match is sought this near the end of a block.
const MARGIN: usize = 10;
const SHORTEST_BLOCK: usize = 16;
/// A block uses recent distances only once it has this many sequences, so that it never needs an earlier block's.
const OPENING: usize = 3;

/// A place, counted from the start of the stream, and its first four bytes.
#[derive(Clone, Copy, Default)]
struct Seen {
    place: u32,
    word: u32,
}

pub(super) struct Finder {
    long: Box<[Seen; 1 << 17]>,
    short: Box<[Seen; 1 << 15]>,
    /// The end of the present frame's text.
    text: Vec<u8>,
    /// The place of its first byte. What the tables hold of earlier frames is out of reach, so they need no clearing.
    origin: u32,
}

impl Default for Finder {
    fn default() -> Self {
        Self { long: table(), short: table(), text: Vec::new(), origin: 1 }
    }
}

/// The sequences of one block so far.
struct Parse {
    sequences: Vec<Sequence>,
    /// Where the last of them ends.
    covered: usize,
    /// The latest two distances, newest first.
    recent: [usize; 2],
}

impl Parse {
    #[inline(always)]
    fn push(&mut self, start: usize, end: usize, offset: usize) {
        let (literals, length) = ((start - self.covered) as u32, (end - start) as u32);
        self.sequences.push(Sequence { literals, length, offset: offset as u32 });
        self.covered = end;
    }

    fn is_open(&self) -> bool {
        self.sequences.len() >= OPENING
    }
}

impl Finder {
    pub(super) fn start_frame(&mut self) {
        self.forget(self.text.len());
    }

    fn forget(&mut self, count: usize) {
        self.text.drain(..count);
        self.origin = self.origin.wrapping_add(count as u32);
    }

    /// The sequences of the frame's next block.
    pub(super) fn guess(&mut self, block: &[u8], is_last: bool) -> Vec<Sequence> {
        if self.text.len() >= 2 * WINDOW {
            self.forget(self.text.len() - WINDOW);
        }
        let mut at = self.text.len();
        // A frame of one block takes a path of its own through the encoder, which differs in two details.
        let is_alone = is_last && at == 0;
        self.text.extend_from_slice(block);
        if block.len() < SHORTEST_BLOCK {
            return Vec::new();
        }
        let limit = self.text.len() - MARGIN;
        let mut parse = Parse { sequences: Vec::with_capacity(block.len() / 8), covered: at, recent: [0; 2] };
        while at < limit {
            let was_open = parse.is_open();
            let (long, short) = (self.note_long(at), self.note_short(at, at));
            if was_open && self.repeats(at + 1, parse.recent[0]) {
                let distance = parse.recent[0];
                let end = self.end(at + 1, distance);
                let start = self.start(at + 1, distance, parse.covered + 1, at);
                parse.push(start, end, 1);
                at = end;
                continue;
            }
            let Some((found, distance)) = self.choose(at, long, short) else {
                at += 1 + (at - parse.covered) / 128;
                continue;
            };
            let start = self.start(found, distance, parse.covered, found);
            at = self.end(found, distance);
            parse.push(start, at, distance + 3);
            parse.recent = [distance, parse.recent[0]];
            if at >= limit {
                break;
            }
            for passed in [start + 1, at - 2] {
                self.note_long(passed);
                self.note_short(passed + 1, passed + 1);
            }
            let (goes_on, first_end) = (was_open || (is_alone && parse.is_open()), at);
            while goes_on && at < limit && self.repeats(at, parse.recent[1]) {
                self.note_long(at);
                self.note_short(if is_alone { first_end } else { at }, at);
                let end = self.end(at, parse.recent[1]);
                parse.push(at, end, 1);
                parse.recent.reverse();
                at = end;
            }
        }
        parse.sequences
    }

    /// Where a match starts and its distance, given what the tables held for `at`.
    #[inline(always)]
    fn choose(&mut self, at: usize, long: Seen, short: Seen) -> Option<(usize, usize)> {
        if let Some(distance) = self.distance(at, long) {
            return Some((at, distance));
        }
        let distance = self.distance(at, short)?;
        let later = self.note_long(at + 1);
        Some(self.distance(at + 1, later).map_or((at, distance), |distance| (at + 1, distance)))
    }

    #[inline(always)]
    fn eight(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.text[at..at + 8].try_into().expect("eight bytes"))
    }

    #[inline(always)]
    fn seen(&self, at: usize) -> Seen {
        Seen { place: self.origin.wrapping_add(at as u32), word: self.eight(at) as u32 }
    }

    #[inline(always)]
    fn note_long(&mut self, at: usize) -> Seen {
        let (slot, seen) = (self.eight(at).wrapping_mul(0xcf1b_bcdc_b7a5_6463) >> 47, self.seen(at));
        std::mem::replace(&mut self.long[slot as usize], seen)
    }

    /// Notes `at` under the hash of the bytes at `hashed`.
    #[inline(always)]
    fn note_short(&mut self, hashed: usize, at: usize) -> Seen {
        let (slot, seen) = ((self.eight(hashed) << 24).wrapping_mul(889_523_592_379) >> 49, self.seen(at));
        std::mem::replace(&mut self.short[slot as usize], seen)
    }

    #[inline(always)]
    fn distance(&self, at: usize, earlier: Seen) -> Option<usize> {
        let here = self.seen(at);
        let distance = here.place.wrapping_sub(earlier.place) as usize;
        (here.word == earlier.word && (1..WINDOW.min(at + 1)).contains(&distance)).then_some(distance)
    }

    #[inline(always)]
    fn repeats(&self, at: usize, distance: usize) -> bool {
        self.eight(at) as u32 == self.eight(at - distance) as u32
    }

    #[inline(always)]
    fn end(&self, at: usize, distance: usize) -> usize {
        at + 4 + common(&self.text, at + 4, distance, usize::MAX)
    }

    /// Stretches a match back as far as `floor`, within the window before `searched`.
    #[inline(always)]
    fn start(&self, mut at: usize, distance: usize, floor: usize, searched: usize) -> usize {
        let floor = floor.max(searched.saturating_sub(WINDOW) + distance);
        while at > floor && self.text[at - 1] == self.text[at - 1 - distance] {
            at -= 1;
        }
        at
    }
}
