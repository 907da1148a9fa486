//! Finds the matches that xz's `bt4` finds: from the last places with the same two and three bytes, and then from a
//! binary search tree of the places whose four bytes hash alike.

use crate::compact::finder::common;

#[derive(Clone, Copy)]
pub(super) struct Search {
    pub dictionary: usize,
    /// A match this long ends the search.
    pub nice: usize,
    pub depth: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub len: usize,
    pub distance: usize,
}

/// CRC-32's table, which xz hashes with.
const SCRAMBLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut step = 0;
    while step < 256 * 8 {
        let value = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
        table[step / 8] = value >> 1 ^ (0xedb8_8320 * (value & 1));
        step += 1;
    }
    table
};

/// Places are held as one more than their offset, so that zero is none.
pub(super) struct Tree<'a> {
    text: &'a [u8],
    search: Search,
    /// The next place to enter.
    pub next: usize,
    heads: [Vec<u32>; 3],
    /// The smaller and the greater child of each place in reach.
    children: Vec<u32>,
    ring: usize,
    /// The last place's matches, each longer and further than the one before.
    pub found: Vec<Found>,
}

impl<'a> Tree<'a> {
    pub(super) fn new(text: &'a [u8], search: Search) -> Self {
        let hashes = (search.dictionary.next_power_of_two() / 2).max(1 << 16);
        let hashes = if hashes > 1 << 24 { hashes / 2 } else { hashes };
        let ring = text.len().min(search.dictionary) + 1;
        let heads = [1 << 10, 1 << 16, hashes].map(|len| vec![0; len]);
        Self { text, search, next: 0, heads, children: vec![0; 2 * ring], ring, found: Vec::new() }
    }

    pub(super) fn skip_to(&mut self, end: usize) {
        while self.next < end {
            self.enter::<false>();
        }
    }

    /// Enters the next place, and lists its matches if they are `WANTED`.
    #[inline(always)]
    pub(super) fn enter<const WANTED: bool>(&mut self) {
        let (text, at) = (self.text, self.next);
        self.next += 1;
        self.found.clear();
        let Some(&[a, b, c, d]) = text[at..].first_chunk() else { return };
        let two = SCRAMBLE[usize::from(a)] ^ u32::from(b);
        let three = two ^ u32::from(c) << 8;
        let hashes = [two, three, three ^ SCRAMBLE[usize::from(d)] << 5];
        let [by_two, by_three, mut place] = [0, 1, 2].map(|table| {
            let slot = hashes[table] as usize & (self.heads[table].len() - 1);
            std::mem::replace(&mut self.heads[table][slot], at as u32 + 1)
        });
        let (dictionary, limit) = (self.search.dictionary, self.search.nice.min(text.len() - at));
        let distance =
            |place: u32| Some(at + 1 - place as usize).filter(|far| place > 0 && *far <= dictionary);
        let mut best = limit;
        if WANTED {
            for place in [by_two, if by_three == by_two { 0 } else { by_three }] {
                if let Some(distance) = distance(place).filter(|distance| text[at - distance] == a) {
                    self.found.push(Found { len: 2, distance });
                }
            }
            best = 3;
            if let Some(last) = self.found.last_mut() {
                last.len = common(text, at, last.distance, limit);
                best = last.len.max(3);
            }
        }

        // The new place becomes the root, and the search splits the old tree between its two sides.
        let own = at % self.ring;
        let (mut open, mut agreed) = ([2 * own, 2 * own + 1], [0; 2]);
        let mut ends = [0; 2];
        for _ in 0..self.search.depth {
            let Some(distance) = distance(place) else { break };
            let node = 2 * if distance > own { own + self.ring - distance } else { own - distance };
            let mut len = agreed[0].min(agreed[1]);
            len += common(text, at + len, distance, limit - len);
            if len > best {
                best = len;
                self.found.push(Found { len, distance });
            }
            if len == limit {
                ends = [self.children[node], self.children[node + 1]];
                break;
            }
            let side = usize::from(text[at + len - distance] > text[at + len]);
            self.children[open[side]] = place;
            (open[side], agreed[side]) = (node + 1 - side, len);
            place = self.children[open[side]];
        }
        (self.children[open[0]], self.children[open[1]]) = ends.into();
    }
}
