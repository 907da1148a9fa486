//! Lines a new file up with old content, in spans that mostly agree.
//!
//! As in bsdiff, one alignment is kept until another is clearly better, so that scattered changes do not break a
//! span. Other alignments come from hash tables of samples, which cost a fraction of a suffix array's time and room.

use std::ops::Range;

/// `len` bytes at `to` in the new file resemble those at `from` in the old content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub to: usize,
    pub from: usize,
    pub len: usize,
}

impl Span {
    pub(super) fn end(&self) -> usize {
        self.to + self.len
    }
}

/// Alignments are compared on this many bytes.
const WINDOW: usize = 64;
/// By how many of them another alignment must win: one found anywhere, and one close to a recent one.
const FAR_GAIN: usize = 22;
const NEAR_GAIN: usize = 10;
/// How far to look around an alignment that has just been lost, and for how long.
const NEARBY: usize = 64;
const STRIDE: usize = 8;
const SHORTEST: usize = 8;

fn eight(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"))
}

/// Remembers one place for each hash of `WORDS` words, among places `SPACING` apart.
struct Samples<const WORDS: usize, const SPACING: usize>(Vec<u32>);

impl<const WORDS: usize, const SPACING: usize> Samples<WORDS, SPACING> {
    /// The bits of an entry that hold more of the hash, so that most misses need no look at the content.
    const CHECK: u32 = 63;

    fn of(old: &[u8]) -> Self {
        let mut samples = Self(vec![0; old.len() / SPACING + 1]);
        for at in (0..old.len().saturating_sub(WINDOW)).step_by(SPACING) {
            let (slot, check) = samples.slot(old, at);
            samples.0[slot] = ((at / SPACING) as u32) << 6 | check;
        }
        samples
    }

    #[inline(always)]
    fn slot(&self, bytes: &[u8], at: usize) -> (usize, u32) {
        let bytes = &bytes[at..at + 8 * WORDS];
        let hash = (0..WORDS).fold(0u64, |hash, word| {
            (hash.rotate_left(29) ^ eight(bytes, 8 * word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        ((((hash >> 32) * self.0.len() as u64) >> 32) as usize, (hash >> 26) as u32 & Self::CHECK)
    }

    #[inline(always)]
    fn find(&self, new: &[u8], at: usize) -> Option<usize> {
        let (slot, check) = self.slot(new, at);
        let entry = self.0[slot];
        (entry & Self::CHECK == check).then_some((entry >> 6) as usize * SPACING)
    }
}

pub(super) struct Matcher<'a> {
    old: &'a [u8],
    new: &'a [u8],
    short: Samples<2, STRIDE>,
    /// Tells apart the many places that start alike.
    long: Samples<8, 32>,
}

/// From `at` on, the new file follows the old content at this distance.
#[derive(Clone, Copy)]
struct Anchor {
    at: usize,
    shift: isize,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(old: &'a [u8], new: &'a [u8]) -> Self {
        Self { old, new, short: Samples::of(old), long: Samples::of(old) }
    }

    /// Spans over the whole new file, which include the `given` ones.
    pub(super) fn spans(&self, given: &[Span]) -> Vec<Span> {
        let (mut spans, mut last) = (Vec::new(), Span::default());
        for next in given {
            self.search(last.end()..next.to, last.from as isize - last.to as isize, &mut spans);
            spans.push(*next);
            last = *next;
        }
        self.search(last.end()..self.new.len(), last.from as isize - last.to as isize, &mut spans);
        spans
    }

    fn search(&self, range: Range<usize>, shift: isize, spans: &mut Vec<Span>) {
        let mut current = Anchor { at: range.start, shift };
        let mut earlier = [shift; 2];
        let (mut at, mut agreed) = (range.start, range.start);
        while at < range.end && at + WINDOW <= self.new.len() {
            // Only one place in `STRIDE` is sampled, so that many are tried after each difference.
            if at >= agreed + STRIDE || at == range.start {
                let same = self.same(at..range.end, current.shift);
                if same >= 8 {
                    at += same;
                    agreed = at;
                    continue;
                }
            }
            let Some(shift) = self.better(at, current.shift, earlier, at - agreed < NEARBY) else {
                at += 1;
                continue;
            };
            let start = self.close(current, Anchor { at, shift }, spans);
            if at - current.at >= WINDOW {
                earlier = [current.shift, earlier[0]];
            }
            current = Anchor { at: start, shift };
            at += self.same(at..range.end, shift).max(1);
            agreed = at;
        }
        let len = self.reach(current.at..range.end, current.shift);
        push(spans, current, len);
    }

    /// How many bytes from the start of `range` are the same.
    #[inline(always)]
    fn same(&self, range: Range<usize>, shift: isize) -> usize {
        let old = self.old.get(range.start.wrapping_add_signed(shift)..).unwrap_or_default();
        let new = &self.new[range];
        let (mut same, most) = (0, old.len().min(new.len()));
        while same + 8 <= most {
            let difference = eight(old, same) ^ eight(new, same);
            if difference != 0 {
                return same + difference.trailing_zeros() as usize / 8;
            }
            same += 8;
        }
        same
    }

    /// How many bytes of the window at `at` are the same.
    #[inline(always)]
    fn agreement(&self, at: usize, shift: isize) -> usize {
        let old = self.old.get(at.wrapping_add_signed(shift)..).and_then(<[u8]>::first_chunk::<WINDOW>);
        let (Some(old), Some(new)) = (old, self.new[at..].first_chunk::<WINDOW>()) else { return 0 };
        old.iter().zip(new).map(|(old, new)| u8::from(old == new)).sum::<u8>().into()
    }

    #[inline(always)]
    fn better(&self, at: usize, current: isize, earlier: [isize; 2], just_lost: bool) -> Option<isize> {
        let held = self.agreement(at, current);
        if held + NEAR_GAIN > WINDOW {
            return None;
        }
        let start = eight(self.new, at);
        let (mut best, mut best_score) = (None, held);
        let mut consider = |from: usize, gain: usize| {
            if from < self.old.len().saturating_sub(8) && eight(self.old, from) == start {
                let shift = from as isize - at as isize;
                let score = (self.agreement(at, shift) + 1).saturating_sub(gain);
                if score > best_score {
                    (best, best_score) = (Some(shift), score);
                }
            }
        };
        earlier.iter().for_each(|shift| consider(at.wrapping_add_signed(*shift), NEAR_GAIN));
        if just_lost && held < WINDOW / 2 {
            let centre = at.saturating_add_signed(current).min(self.old.len());
            let first = centre.saturating_sub(NEARBY);
            let around = &self.old[first..self.old.len().min(centre + NEARBY)];
            memchr::memchr_iter(start as u8, around).for_each(|found| consider(first + found, NEAR_GAIN));
        }
        if held + FAR_GAIN <= WINDOW {
            let found = [self.long.find(self.new, at), self.short.find(self.new, at)];
            found.into_iter().flatten().for_each(|from| consider(from, FAR_GAIN));
        }
        best
    }

    fn agrees(&self, at: usize, shift: isize) -> bool {
        self.old.get(at.wrapping_add_signed(shift)) == Some(&self.new[at])
    }

    /// How many of the `places`, taken in order, are worth copying.
    fn reach(&self, places: impl Iterator<Item = usize>, shift: isize) -> usize {
        let (mut score, mut best, mut reach) = (0isize, 0, 0);
        for (count, at) in places.enumerate() {
            let Some(old) = self.old.get(at.wrapping_add_signed(shift)) else { break };
            score += if *old == self.new[at] { 2 } else { -3 };
            if score > best {
                (best, reach) = (score, count + 1);
            }
        }
        reach
    }

    /// Ends the current span, and says where the next one starts.
    fn close(&self, current: Anchor, next: Anchor, spans: &mut Vec<Span>) -> usize {
        /// Bounds the work, since a span that is taken over is gone through again.
        const BACK: usize = 4096;
        let mut end = current.at + self.reach(current.at..next.at, current.shift);
        let mut start = next.at - self.reach((current.at..next.at).rev().take(BACK), next.shift);
        if start < end {
            let (mut lead, mut best, mut cut) = (0, 0, start);
            for at in start..end {
                lead +=
                    isize::from(self.agrees(at, current.shift)) - isize::from(self.agrees(at, next.shift));
                if lead > best {
                    (best, cut) = (lead, at + 1);
                }
            }
            (start, end) = (cut, cut);
        }
        push(spans, current, end - current.at);
        start
    }
}

fn push(spans: &mut Vec<Span>, anchor: Anchor, len: usize) {
    if len >= SHORTEST {
        spans.push(Span { to: anchor.at, from: anchor.at.wrapping_add_signed(anchor.shift), len });
    }
}
