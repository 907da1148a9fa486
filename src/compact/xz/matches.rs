//! Finds the matches that xz's `bt4` finds: from the last places with the same two and three bytes, and then from a
//! binary search tree of the places whose four bytes hash alike.

use super::{
    forest::Forest,
    search::{Found, Search, hashes},
};
use crate::compact::finder::common;

pub(super) struct Matches<'a> {
    text: &'a [u8],
    search: Search,
    /// The next place to enter.
    pub next: usize,
    /// By hash, one more than the offset of the last place with the same two bytes, and with the same three.
    by_two: Vec<u32>,
    by_three: Vec<u32>,
    forest: Forest<'a>,
    /// The last place's matches, each longer and further than the one before.
    pub found: Vec<Found>,
}

impl<'a> Matches<'a> {
    pub(super) fn new(text: &'a [u8], search: Search) -> Self {
        let (by_two, by_three) = (vec![0; 1 << 10], vec![0; 1 << 16]);
        Self { text, search, next: 0, by_two, by_three, forest: Forest::new(text, search), found: Vec::new() }
    }

    pub(super) fn skip_to(&mut self, end: usize) {
        while self.next < end {
            self.advance();
        }
    }

    /// Moves on by one place. Gives the last places with its two and three bytes, unless it is among the last three.
    #[inline(always)]
    fn advance(&mut self) -> Option<[u32; 2]> {
        let at = self.next;
        self.next += 1;
        let [two, three, _] = hashes(*self.text[at..].first_chunk()?);
        Some([
            std::mem::replace(&mut self.by_two[two as usize % (1 << 10)], at as u32 + 1),
            std::mem::replace(&mut self.by_three[three as usize % (1 << 16)], at as u32 + 1),
        ])
    }

    /// Moves on by one place, and lists its matches.
    #[inline(always)]
    pub(super) fn enter(&mut self) {
        let (text, at) = (self.text, self.next);
        self.found.clear();
        let Some([by_two, by_three]) = self.advance() else { return };
        for place in [by_two, if by_three == by_two { 0 } else { by_three }] {
            let distance = at + 1 - place as usize;
            if place > 0 && distance <= self.search.dictionary && text[at - distance] == text[at] {
                self.found.push(Found { len: 2, distance });
            }
        }
        let mut best = 0;
        if let Some(last) = self.found.last_mut() {
            last.len = common(text, at, last.distance, self.search.nice.min(text.len() - at));
            best = last.len;
        }
        let short = self.found.len();
        self.found.extend(self.forest.matches(at).take_while(|found| found.len > best));
        self.found[short..].reverse();
    }
}
