//! The finder for encoders that chain every position by its hash and match lazily: Go up to 1.26, zlib
//! and GNU gzip. `MIN` is the shortest match and the number of bytes hashed: 4 for Go, 3 for the others.
//!
//! Those encoders walk one chain, nearest first, for the longest match. This gets the same answer in fewer
//! steps. A longer match must also repeat the bytes that end one past the best so far, so it lies on their
//! chain too. Both are walked together, and the search ends with the shorter.

use super::{LONGEST, Match, Run, WINDOW, bytes_at, common, table};

pub(crate) struct Tuning {
    window: usize,
    /// How many entries of a chain the encoder looks at.
    tries: u16,
    /// With a match this long in hand, it looks at a quarter as many.
    good: usize,
    /// With a match this long in hand, it does not try the next byte.
    lazy: usize,
    /// A match this long ends the search.
    nice: usize,
}

pub(crate) const GO_6: Tuning = Tuning { window: WINDOW, tries: 128, good: usize::MAX, lazy: 16, nice: 128 };
pub(crate) const GO_9: Tuning = Tuning { tries: 4096, lazy: LONGEST, nice: LONGEST, ..GO_6 };
pub(crate) const ZLIB_6: Tuning = Tuning { window: ZLIB_WINDOW, good: 8, ..GO_6 };
pub(crate) const ZLIB_4: Tuning = Tuning { tries: 16, good: 4, lazy: 4, nice: 16, ..ZLIB_6 };
pub(crate) const ZLIB_9: Tuning = Tuning { window: ZLIB_6.window, good: 32, ..GO_9 };

/// zlib keeps the rest of its window for looking ahead.
pub(crate) const ZLIB_WINDOW: usize = WINDOW - 263;
/// A match of the shortest length is not worth a greater distance.
const NEAR: usize = 4096;
const RING: usize = 1 << 16;
/// Positions are linked this many at a time, in a loop that has no branches to mispredict.
const AHEAD: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Link {
    /// The distance to the last position with this hash; above any window if there is none.
    back: u16,
    /// One more than that position's rank, so the steps between two entries need no walk.
    rank: u16,
}

struct Chains<const MIN: usize> {
    /// The last position with each hash, plus `RING`.
    heads: Box<[u32; 1 << 17]>,
    links: Box<[Link; RING]>,
    linked: usize,
}

pub(crate) fn guess<const MIN: usize>(tuning: &Tuning, run: &Run, out: &mut Vec<Match>) {
    let linked = run.cuts[0].saturating_sub(WINDOW);
    let mut chains = Chains::<MIN> { heads: table(), links: table(), linked };
    for range in run.between_flushes() {
        let text = &run.text[..range.end];
        let mut at = range.start;
        while at + MIN <= text.len() {
            // Lazy matching moves on by less than one longest match, and looks as far again.
            if chains.linked < at + 3 * LONGEST {
                chains.link(run.text, at + AHEAD);
            }
            let (mut length, mut distance) = chains.search(tuning, text, at, MIN - 1);
            if distance == 0 || (length == MIN && distance > NEAR) {
                at += 1;
                continue;
            }
            while length < tuning.lazy {
                let next = chains.search(tuning, text, at + 1, length);
                if next.1 == 0 {
                    break;
                }
                (length, distance) = next;
                at += 1;
            }
            out.push(Match::new(at, length, distance));
            at += length;
        }
    }
}

#[inline(always)]
pub(crate) fn zlib_hash([a, b, c]: [u8; 3]) -> usize {
    (usize::from(a) << 10 ^ usize::from(b) << 5 ^ usize::from(c)) & 0x7fff
}

/// Counts back through the earlier places whose four bytes hash as a position's do.
/// Positions must be asked about in order. Only the window before each is linked, so rare use is cheap.
pub(crate) struct Recent<'a> {
    text: &'a [u8],
    chains: Option<Chains<4>>,
}

impl<'a> Recent<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        Self { text, chains: None }
    }

    fn links(&mut self, at: usize) -> &[Link; RING] {
        let chains = self.chains.get_or_insert_with(|| Chains { heads: table(), links: table(), linked: 0 });
        if chains.linked <= at {
            chains.linked = chains.linked.max(at.saturating_sub(WINDOW));
            chains.link(self.text, at + AHEAD);
        }
        &chains.links
    }

    /// The steps to a place `distance` back that has the same four bytes.
    pub(crate) fn steps(&mut self, at: usize, distance: usize) -> usize {
        let links = self.links(at);
        links[at % RING].rank.wrapping_sub(links[(at - distance) % RING].rank).into()
    }

    pub(crate) fn distance(&mut self, at: usize, steps: usize) -> Option<usize> {
        self.text.get(at..at + 4)?;
        let links = self.links(at);
        (0..steps).try_fold(0, |distance, _| {
            Some(distance + usize::from(links[(at - distance) % RING].back))
                .filter(|far| *far <= WINDOW.min(at))
        })
    }
}

impl<const MIN: usize> Chains<MIN> {
    #[inline(never)]
    fn link(&mut self, text: &[u8], end: usize) {
        let (heads, links) = (&mut *self.heads, &mut *self.links);
        let rest = &text[self.linked.min(text.len())..text.len().min(end + MIN - 1)];
        for (bytes, at) in rest.windows(MIN).zip(self.linked..) {
            let hash = match *bytes {
                [a, b, c] => zlib_hash([a, b, c]),
                _ => (u32::from_be_bytes(bytes_at(bytes, 0)).wrapping_mul(0x1e35_a7bd) >> 15) as usize,
            };
            let last = std::mem::replace(&mut heads[hash], (at + RING) as u32) as usize;
            let back = (at + RING - last).min(0xffff) as u16;
            links[at % RING] = Link { back, rank: links[last % RING].rank.wrapping_add(1) };
        }
        self.linked = end;
    }

    /// The encoder's match at `at`, if it is longer than `best`; otherwise the distance is zero.
    #[inline(always)]
    fn search(&self, tuning: &Tuning, text: &[u8], at: usize, mut best: usize) -> (usize, usize) {
        let link = |at: usize| self.links[at % RING];
        let word = |at: usize| bytes_at::<MIN>(text, at);
        let longest = LONGEST.min(text.len() - at);
        let reach = tuning.window.min(at);
        let here = link(at);
        let mut by_head = usize::from(here.back);
        let mut found = 0;
        if by_head > reach || best >= longest {
            return (best, found);
        }
        let tries = if best >= tuning.good { tuning.tries / 4 } else { tuning.tries };
        let too_deep = |entry: Link| here.rank.wrapping_sub(entry.rank) > tries;
        let head = word(at);
        loop {
            let tail_at = at + best + 1 - MIN;
            let tail = word(tail_at);
            let mut by_tail = usize::from(link(tail_at).back);
            loop {
                if by_head.max(by_tail) > reach {
                    return (best, found);
                }
                // Nothing nearer than either cursor can be longer, so only the farther needs a look.
                let distance = by_head.max(by_tail);
                let entry = link(at - distance);
                if (word(at - distance) == head) & (word(tail_at - distance) == tail) {
                    if too_deep(entry) {
                        return (best, found);
                    }
                    let length = common(text, at, distance, longest);
                    by_head = distance + usize::from(entry.back);
                    if length > best {
                        (best, found) = (length, distance);
                        if best >= tuning.nice.min(longest) {
                            return (best, found);
                        }
                        break;
                    }
                } else {
                    let entry = link(at - by_head);
                    if too_deep(entry) {
                        return (best, found);
                    }
                    by_head += usize::from(entry.back);
                }
                by_tail += usize::from(link(tail_at - by_tail).back);
            }
        }
    }
}
