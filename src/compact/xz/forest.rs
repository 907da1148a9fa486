//! xz's binary search trees: one for each hash of four bytes, with the places that have it.
//!
//! Nearly every step down a tree waits for memory. But no tree depends on another, or on what the parser chooses. So
//! places are entered a batch ahead, and many trees are walked in turns, which lets those waits overlap.

use std::ops::Range;

use super::search::{Found, Search, hashes};
use crate::compact::finder::common;

const BATCH: usize = 4096;
/// How many walks take turns.
const ABREAST: usize = 64;

/// Places are held as one more than their offset, so that zero is none. So are the numbers in `log`.
pub(super) struct Forest<'a> {
    text: &'a [u8],
    search: Search,
    roots: Vec<u32>,
    /// The smaller and the greater child of each place in reach, in a ring.
    children: Vec<u32>,
    /// The offsets that were entered last, and what is known of each.
    batch: Range<usize>,
    entered: Vec<Entered>,
    log: Vec<Logged>,
}

#[derive(Clone, Copy)]
struct Entered {
    /// The root that it replaces.
    earlier: u32,
    /// The place in the batch that replaces it in turn.
    later: u32,
    longest: u32,
}

/// A match, and the next shorter one at the same place.
#[derive(Clone, Copy)]
struct Logged {
    len: u32,
    distance: u32,
    shorter: u32,
}

/// The new place becomes the root, and its walk splits the old tree between its two sides.
#[derive(Clone, Copy)]
struct Walk {
    at: usize,
    /// Its own slot in the ring.
    own: usize,
    steps_left: usize,
    /// The place to compare with next, and the first of its children.
    distance: usize,
    node: usize,
    /// For each side: the child that is still to be set, and how many bytes are known to agree.
    open: [usize; 2],
    agreed: [usize; 2],
    best: usize,
}

impl<'a> Forest<'a> {
    pub(super) fn new(text: &'a [u8], search: Search) -> Self {
        let roots = (search.dictionary.next_power_of_two() / 2).max(1 << 16);
        let roots = if roots > 1 << 24 { roots / 2 } else { roots };
        // A place must not take the slot of one that an earlier place of its batch can still reach.
        let ring = text.len().min(search.dictionary + BATCH);
        Self {
            text,
            search,
            roots: vec![0; roots],
            children: vec![0; 2 * ring],
            batch: 0..0,
            entered: Vec::new(),
            log: Vec::new(),
        }
    }

    /// The matches of over three bytes at `at`, longest first. Four bytes must be left there, and `at` never goes back.
    #[inline(always)]
    pub(super) fn matches(&mut self, at: usize) -> impl Iterator<Item = Found> {
        while at >= self.batch.end {
            self.enter_batch();
        }
        let logged = |number: u32| self.log.get((number as usize).wrapping_sub(1));
        let longest = logged(self.entered[at - self.batch.start].longest);
        std::iter::successors(longest, move |found| logged(found.shorter))
            .map(|found| Found { len: found.len as usize, distance: found.distance as usize })
    }

    #[inline(never)]
    fn enter_batch(&mut self) {
        let firsts = self.replace_roots();
        let (mut firsts, mut walks) = (firsts.into_iter(), Vec::with_capacity(ABREAST));
        loop {
            while walks.len() < ABREAST
                && let Some(first) = firsts.next()
            {
                walks.extend(self.start(first));
            }
            if walks.is_empty() {
                return;
            }
            // These reads do not wait for each other, and bring all that the next steps need into the processor's cache.
            let read = |walk: &Walk| {
                let next_byte = walk.at + walk.agreed[0].min(walk.agreed[1]) - walk.distance;
                self.children[walk.node] ^ u32::from(self.text[next_byte])
            };
            std::hint::black_box(walks.iter().map(read).fold(0, u32::wrapping_add));
            walks.retain_mut(|walk| {
                if self.step(walk) {
                    return true;
                }
                let next = self.start(self.entered[walk.at - self.batch.start].later);
                next.map(|next| *walk = next).is_some()
            });
        }
    }

    /// Makes each place of the next batch the root of its tree. Gives those that are the first of the batch in theirs.
    fn replace_roots(&mut self) -> Vec<u32> {
        let start = self.batch.end;
        self.batch = start..(start + BATCH).min(self.text.len() - 3);
        self.log.clear();
        self.entered.clear();
        let mask = self.roots.len() - 1;
        for (place, four) in (start as u32 + 1..).zip(self.text[start..self.batch.end + 3].array_windows()) {
            let earlier = std::mem::replace(&mut self.roots[hashes(*four)[2] as usize & mask], place);
            self.entered.push(Entered { earlier, later: 0, longest: 0 });
        }
        let mut firsts = Vec::new();
        for (place, number) in (start as u32 + 1..).zip(0..self.entered.len()) {
            match (self.entered[number].earlier as usize).checked_sub(start + 1) {
                Some(earlier) => self.entered[earlier].later = place,
                None => firsts.push(place),
            }
        }
        firsts
    }

    /// The walk of that place. If it has nothing to walk, that of the next place in the same tree.
    #[inline(always)]
    fn start(&mut self, mut place: u32) -> Option<Walk> {
        loop {
            let at = (place as usize).checked_sub(1)?;
            let own = (at as u32 % (self.children.len() / 2) as u32) as usize;
            let (steps_left, open) = (self.search.depth, [2 * own, 2 * own + 1]);
            let mut walk = Walk { at, own, steps_left, distance: 0, node: 0, open, agreed: [0; 2], best: 3 };
            let entered = self.entered[at - self.batch.start];
            if self.aim(&mut walk, entered.earlier) {
                return Some(walk);
            }
            place = entered.later;
        }
    }

    /// Points the walk at its next place, or ends it if that is out of reach. Says whether it goes on.
    #[inline(always)]
    fn aim(&mut self, walk: &mut Walk, place: u32) -> bool {
        let distance = walk.at + 1 - place as usize;
        if place == 0 || distance > self.search.dictionary || walk.steps_left == 0 {
            self.end(walk, [0; 2]);
            return false;
        }
        let turn = if distance > walk.own { self.children.len() } else { 0 };
        walk.node = 2 * walk.own + turn - 2 * distance;
        walk.distance = distance;
        walk.steps_left -= 1;
        true
    }

    /// Says whether the walk goes on.
    #[inline(always)]
    fn step(&mut self, walk: &mut Walk) -> bool {
        let Walk { at, distance, node, .. } = *walk;
        let limit = self.search.nice.min(self.text.len() - at);
        let mut len = walk.agreed[0].min(walk.agreed[1]);
        len += common(self.text, at + len, distance, limit - len);
        if len > walk.best {
            walk.best = len;
            let longest = &mut self.entered[at - self.batch.start].longest;
            self.log.push(Logged { len: len as u32, distance: distance as u32, shorter: *longest });
            *longest = self.log.len() as u32;
        }
        if len == limit {
            self.end(walk, [self.children[node], self.children[node + 1]]);
            return false;
        }
        let side = usize::from(self.text[at + len - distance] > self.text[at + len]);
        self.children[walk.open[side]] = (at + 1 - distance) as u32;
        (walk.open[side], walk.agreed[side]) = (node + 1 - side, len);
        self.aim(walk, self.children[node + 1 - side])
    }

    #[inline(always)]
    fn end(&mut self, walk: &Walk, children: [u32; 2]) {
        (self.children[walk.open[0]], self.children[walk.open[1]]) = children.into();
    }
}
