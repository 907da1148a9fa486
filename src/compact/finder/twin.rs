//! The finder for the default level of klauspost/compress, alone or under pgzip. That encoder keeps two
//! tables: the last position for each hash of four bytes, and the last two for each hash of seven.

use super::{LONGEST, Match, Run, WINDOW, batches, bytes_at, common, four, table};

/// No match is sought this near the end of a batch.
const MARGIN: usize = 11;
/// The earlier text with which pgzip primes each of its parallel encoders.
const PRIMER: usize = 16 << 10;
const SLOTS: usize = 1 << 15;

struct Tables {
    short: Box<[u32; SLOTS]>,
    long: Box<[[u32; 2]; SLOTS]>,
    /// Added to positions in the tables. Raising it by more than a window empties them.
    bias: usize,
}

pub fn guess(run: &Run, out: &mut Vec<Match>) {
    let mut tables = Tables::new();
    run.in_batches(out, |text, start, out| tables.parse(text, start, out));
}

/// pgzip gives the text between two flushes to an encoder of its own.
pub fn guess_parallel(run: &Run, out: &mut Vec<Match>) {
    let mut tables = Tables::new();
    for range in run.between_flushes() {
        let origin = range.start.saturating_sub(PRIMER);
        let (text, start) = (&run.text[origin..range.end], range.start - origin);
        let known = out.len();
        tables.parse(&text[..start], 0, out);
        out.truncate(known);
        for batch in batches(start..text.len()) {
            tables.parse(&text[..batch.end], batch.start, out);
        }
        out[known..].iter_mut().for_each(|found| found.at += origin as u32);
        tables.bias += text.len() + WINDOW;
    }
}

fn short_slot(text: &[u8], at: usize) -> usize {
    (four(text, at).wrapping_mul(2_654_435_761) >> 17) as usize
}

fn long_slot(text: &[u8], at: usize) -> usize {
    ((u64::from_le_bytes(bytes_at(text, at)) << 8).wrapping_mul(58_295_818_150_454_627) >> 49) as usize
}

impl Tables {
    fn new() -> Self {
        Self { short: table(), long: table(), bias: WINDOW }
    }

    #[inline(always)]
    fn note_short(&mut self, text: &[u8], at: usize) -> u32 {
        std::mem::replace(&mut self.short[short_slot(text, at)], (at + self.bias) as u32)
    }

    #[inline(always)]
    fn note_long(&mut self, text: &[u8], at: usize) -> [u32; 2] {
        let slot = &mut self.long[long_slot(text, at)];
        std::mem::replace(slot, [(at + self.bias) as u32, slot[0]])
    }

    #[inline(always)]
    fn note(&mut self, text: &[u8], at: usize) -> (u32, [u32; 2]) {
        (self.note_short(text, at), self.note_long(text, at))
    }

    /// The distance from `at` back to a table's entry, if a match can span it.
    #[inline(always)]
    fn distance(&self, at: usize, entry: u32) -> Option<usize> {
        let distance = (at + self.bias).wrapping_sub(entry as usize);
        (distance > 0 && distance < WINDOW && distance <= at).then_some(distance)
    }

    /// The match at `at` with a table's entry, measured up to the longest that one token holds.
    #[inline(always)]
    fn candidate(&self, text: &[u8], at: usize, entry: u32) -> Option<Match> {
        let distance = self.distance(at, entry).filter(|back| four(text, at - back) == four(text, at))?;
        Some(Match::new(at, common(text, at, distance, LONGEST), distance))
    }

    /// Looks for a match at `at`, or a better one at `next`.
    #[inline(always)]
    fn probe(&mut self, text: &[u8], at: usize, next: usize) -> Option<Match> {
        let longer = |best: Match, other: Option<Match>| {
            other.filter(|other| other.length > best.length).unwrap_or(best)
        };
        let (short, long) = self.note(text, at);
        let [newer, older] = long.map(|entry| self.candidate(text, at, entry));
        if let Some(first) = newer.or(older) {
            self.note(text, next);
            return Some(longer(first, older));
        }
        let best = self.candidate(text, at, short)?;
        let [newer, older] = self.note(text, next).1.map(|entry| self.candidate(text, next, entry));
        Some(longer(longer(best, older.filter(|_| longer(best, newer) == best)), newer))
    }

    fn parse(&mut self, text: &[u8], start: usize, out: &mut Vec<Match>) {
        if text.len() - start < MARGIN + 2 {
            return;
        }
        let limit = text.len() - MARGIN;
        let (mut at, mut covered) = (start, start);
        loop {
            let next = at + 1 + (at - covered) / 64;
            if next > limit {
                return;
            }
            let Some(found) = self.probe(text, at, next) else {
                at = next;
                continue;
            };
            let (from, length, distance) = self.improve(text, found, covered);
            emit(from, length, distance, out);
            covered = from + length;
            at = covered.max(next + 1);
            if at >= limit {
                return;
            }
            self.note_inside(text, at - length + 1, at - 1);
        }
    }

    /// Stretches a match both ways, after trading a short one for a longer that ends alike.
    #[inline(always)]
    fn improve(&self, text: &[u8], found: Match, covered: usize) -> (usize, usize, usize) {
        let (mut from, mut length, mut distance) =
            (found.start(), found.length.into(), found.distance.into());
        if length == LONGEST {
            length = common(text, from, distance, usize::MAX);
        }
        let end = from + length;
        if length < 30 && end + MARGIN < text.len() {
            let other = self.distance(end, self.long[long_slot(text, end)][0]);
            if let Some(other) = other.filter(|other| *other <= from + 2) {
                let reached = common(text, from + 2, other, usize::MAX);
                if reached > length {
                    (from, length, distance) = (from + 2, reached, other);
                }
            }
        }
        while from > covered.max(distance) && text[from - 1] == text[from - 1 - distance] {
            from -= 1;
            length += 1;
        }
        (from, length, distance)
    }

    /// Notes some of the positions that a match passed over, and always the last.
    #[inline(always)]
    fn note_inside(&mut self, text: &[u8], first: usize, last: usize) {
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

/// Cuts a match of any length into tokens, leaving enough for the last.
fn emit(mut at: usize, mut length: usize, distance: usize, out: &mut Vec<Match>) {
    while length > 0 {
        let step = match length {
            ..=LONGEST => length,
            259..=261 => LONGEST - 3,
            _ => LONGEST,
        };
        out.push(Match::new(at, step, distance));
        at += step;
        length -= step;
    }
}
