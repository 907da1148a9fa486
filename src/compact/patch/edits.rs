//! Codes the words in which a span differs from the old content that it copies.
//!
//! Most such words point to something that has moved. So each is first compared with a few guesses: what the same
//! word became before, where its target went, and how its neighbours changed. This model is part of the format.

use super::{
    coder::{Chance, Coder, Mixer, Numbers},
    marks::Marks,
    matcher::Span,
    moves::{Moves, Source},
    shape::{Content, Shape, TABLES},
};
use crate::compact::elf::field;

/// One flag says whether this many old bytes change anywhere but in their marked addresses.
const BLOCK: usize = 64;

// The guesses, by number. What follows the last of them stands for a word that is spelled out.
const SAME_WORD: usize = 0;
const ADDRESS: usize = 1;
const SAME_FIELD: usize = 2;
const NEIGHBOUR: usize = 3;
const SAME_DISTANCE: usize = 4;
const RELATIVE: usize = 5;
const DISTRICT: usize = 6;
const IN_TABLE: usize = 7;
const RECENT: usize = IN_TABLE + TABLES;
const SPELLED: usize = RECENT + 4;

/// How a place in the old content is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    Address = 0,
    Word = 1,
    Code = 2,
    Byte = 3,
}

/// A place at which the new file may differ.
#[derive(Clone, Copy)]
struct Site<'a> {
    source: Source<'a>,
    from: usize,
    to: usize,
    reading: Reading,
    /// The bits that an edit here replaces, and their old value.
    mask: u32,
    word: u32,
}

impl Site<'_> {
    /// Stands for the words of one old file that agree in all but their lowest `coarseness` bits.
    fn key(&self, coarseness: u32) -> u32 {
        (self.word >> coarseness) ^ self.source.number.wrapping_mul(0x6a09_e667)
    }
}

/// The last change of each key.
struct Changes {
    entries: Vec<(u32, u32)>,
    shift: u32,
}

impl Changes {
    fn new(bits: u32) -> Self {
        Self { entries: vec![(0, 0); 1 << bits], shift: 32 - bits }
    }

    #[inline(always)]
    fn slot(&self, key: u32) -> usize {
        (key.wrapping_mul(0x9e37_79b1) >> self.shift) as usize
    }

    #[inline(always)]
    fn get(&self, key: u32) -> Option<u32> {
        let (held, change) = self.entries[self.slot(key)];
        (held == key).then_some(change)
    }

    #[inline(always)]
    fn set(&mut self, key: u32, change: u32) {
        let slot = self.slot(key);
        self.entries[slot] = (key, change);
    }
}

/// What last happened in one kind of field.
#[derive(Clone, Copy, Default)]
struct Field {
    guess: u8,
    change: u32,
}

pub(super) struct Edits<'a> {
    old: &'a [u8],
    marks: &'a Marks,
    sources: Vec<Source<'a>>,
    new_shape: &'a Shape,
    moves: Moves<'a>,
    words: Changes,
    neighbours: Changes,
    districts: Changes,
    fields: Vec<Field>,
    recent: [u32; SPELLED - RECENT],
    /// The latest outcomes, newest lowest: five bits for each edit's guess, and eight for the gap before it.
    guesses: u32,
    gaps: u32,
    last_edit: usize,
    blocks: usize,
    block_flags: [[Chance; 256]; 4],
    /// Most places are easy to predict, and these cheap models spare them the mixers.
    as_expected: [[Chance; 256]; 8],
    surprises: usize,
    ever_changes: Vec<Chance>,
    changed: Mixer<4>,
    right: Mixer<4>,
    spelled: Vec<Numbers>,
}

#[inline(always)]
fn mix(a: u32, b: u32) -> u32 {
    (a.wrapping_mul(0x2c1b_3c6d).rotate_left(15) ^ b).wrapping_mul(0x297a_2d39)
}

#[inline(always)]
fn width(word: u32) -> u32 {
    32 - word.leading_zeros()
}

/// The word at `at`, with zeros for whatever lies outside.
#[inline(always)]
fn padded_word(bytes: &[u8], at: usize) -> u32 {
    field::<4>(bytes, at).map_or_else(
        || bytes.iter().skip(at).rev().fold(0, |word, byte| word << 8 | u32::from(*byte)),
        |word| word as u32,
    )
}

impl<'a> Edits<'a> {
    pub(super) fn new(
        old: &'a [u8],
        marks: &'a Marks,
        shapes: &'a [Shape],
        new: &'a Shape,
        spans: &'a [Span],
    ) -> Self {
        let mut sources = Vec::new();
        for (number, shape) in (0..).zip(shapes) {
            let start = sources.last().map_or(0, |last: &Source| last.start + last.shape.len);
            sources.push(Source { number, start, shape });
        }
        let bits = width(new.len as u32).clamp(14, 26) - 5;
        Self {
            old,
            marks,
            sources,
            new_shape: new,
            moves: Moves::new(spans, old.len(), new),
            words: Changes::new(bits.min(20)),
            neighbours: Changes::new(bits.min(16)),
            districts: Changes::new(bits.min(12)),
            fields: vec![Field::default(); 1 << 14],
            recent: Default::default(),
            guesses: 0,
            gaps: 0,
            last_edit: 0,
            blocks: 0,
            block_flags: [[Chance::default(); 256]; 4],
            as_expected: [[Chance::default(); 256]; 8],
            surprises: 0,
            ever_changes: vec![Chance::default(); 1 << 14],
            changed: Mixer::new((bits + 3).min(18), 4 * 9),
            right: Mixer::new((bits + 3).min(18), 4 * SPELLED),
            spelled: (0..16).map(|_| Numbers::default()).collect(),
        }
    }

    /// When reading, the span's place in `new` holds the old bytes, and they are edited. Spans come in order.
    pub(super) fn code<C: Coder>(&mut self, coder: &mut C, span: Span, new: &mut [u8]) {
        let source =
            *self.sources.iter().rfind(|source| source.start <= span.from).expect("one starts at zero");
        let (mut from, end) = (span.from, span.from + span.len);
        let to = |from: usize| from - span.from + span.to;
        while from < end {
            let block_end = end.min((from + 1).next_multiple_of(BLOCK));
            let usual = match source.shape.region_at(from - source.start) {
                Some(region) if region.content == Content::X86 => Reading::Code,
                Some(_) => Reading::Word,
                None => Reading::Byte,
            };
            let is_edited = C::WRITES && self.is_edited(from, &new[to(from)..to(block_end)]);
            let is_edited = self.block_flags[usual as usize][self.blocks % 256].code(coder, is_edited);
            self.blocks = self.blocks << 1 | usize::from(is_edited);
            while from < block_end {
                let to_mark = self.marks.distance(from);
                if !is_edited && to_mark > 0 {
                    from = block_end.min(from + to_mark);
                    continue;
                }
                let (reading, room) = match usual {
                    _ if to_mark == 0 => (Reading::Address, 4),
                    Reading::Word => (usual, to_mark.min(4 - (from - source.start) % 4)),
                    _ => (usual, to_mark.min(4)),
                };
                let room = room.min(end - from);
                let mask = u32::MAX >> (32 - 8 * room);
                let site = Site {
                    source,
                    from,
                    to: to(from),
                    reading,
                    mask,
                    word: padded_word(self.old, from) & mask,
                };
                let is_whole = matches!(reading, Reading::Address | Reading::Word);
                let actual = if C::WRITES { padded_word(new, site.to) & mask } else { 0 };
                let differs = (actual ^ site.word) & if is_whole { mask } else { 0xff } != 0;
                if let Some(word) = self.code_site(coder, site, differs, actual) {
                    new[site.to..][..room].copy_from_slice(&word.to_le_bytes()[..room]);
                    from += room;
                } else {
                    from += if is_whole { room } else { 1 };
                }
            }
        }
    }

    /// Whether `new` differs from the old bytes at `from`, outside the marked addresses.
    fn is_edited(&self, from: usize, new: &[u8]) -> bool {
        let old = &self.old[from..][..new.len()];
        let mut at = 0;
        while at < new.len() {
            let mark = new.len().min(at + self.marks.distance(from + at));
            if old[at..mark] != new[at..mark] {
                return true;
            }
            at = if mark == at { at + 4 } else { mark };
        }
        false
    }

    /// The site's new word, if it `differs`.
    #[inline(always)]
    fn code_site(&mut self, coder: &mut impl Coder, site: Site, differs: bool, actual: u32) -> Option<u32> {
        let Site { from, to, reading, word, .. } = site;
        let before = padded_word(self.old, from.wrapping_sub(4));
        let surroundings = match reading {
            Reading::Word => {
                let after = padded_word(self.old, from + 4);
                let earlier = padded_word(self.old, from.wrapping_sub(8));
                width(word) | (width(before) / 2) << 6 | (width(after) / 2) << 11 | (width(earlier) / 4) << 16
            }
            Reading::Address => before >> 16,
            _ => before >> 8,
        } << 2
            | reading as u32;
        let outline = match reading {
            Reading::Address => {
                let expected = self.code_expected(coder, site, before, actual);
                return expected
                    .or_else(|| self.code_change(coder, site, surroundings, false, differs, actual));
            }
            Reading::Word => surroundings,
            _ => before >> 16 | width((to - self.last_edit).min(255) as u32) << 16 | (reading as u32) << 24,
        };
        let slot = (outline.wrapping_mul(0x9e37_79b1) >> 18) as usize;
        if self.ever_changes[slot].is_slight() {
            let differs = self.ever_changes[slot].code(coder, differs);
            return differs.then(|| self.code_change(coder, site, surroundings, true, differs, actual))?;
        }
        let new = self.code_change(coder, site, surroundings, false, differs, actual);
        self.ever_changes[slot].learn(new.is_some());
        new
    }

    /// An address's new word, if it is what the same one became before, or else where its target went.
    #[inline(always)]
    fn code_expected(&mut self, coder: &mut impl Coder, site: Site, before: u32, actual: u32) -> Option<u32> {
        let known = self.words.get(site.key(0));
        let expected = match known {
            Some(change) => site.word.wrapping_add(change),
            None => self.guess(ADDRESS, site, Field::default())?,
        } & site.mask;
        let chances = &mut self.as_expected[self.surprises % 4 * 2 + usize::from(known.is_some())];
        let is_right = chances[(before >> 24) as usize].code(coder, expected == actual);
        self.surprises = self.surprises << 1 | usize::from(!is_right);
        if is_right && known.is_none() {
            self.remember(site, expected.wrapping_sub(site.word));
        }
        is_right.then_some(expected)
    }

    fn remember(&mut self, site: Site, change: u32) {
        self.words.set(site.key(0), change);
        self.neighbours.set(site.key(8), change);
        self.districts.set(site.key(14), change);
    }

    /// The site's new word, if it `differs`. If it `is_told`, the reader knows that already.
    fn code_change(
        &mut self,
        coder: &mut impl Coder,
        site: Site,
        surroundings: u32,
        is_told: bool,
        differs: bool,
        actual: u32,
    ) -> Option<u32> {
        let Site { to, reading, word, .. } = site;
        let kind = reading as u32;
        let state = |change: Option<u32>| change.map_or(0, |change| 1 + u32::from(change != 0));
        let is_bytewise = matches!(reading, Reading::Code | Reading::Byte);
        let gap = (to - self.last_edit).min(255) as u32;
        let same_word = self.words.get(site.key(0));
        let known = state(same_word) * 3 + state(self.neighbours.get(site.key(8)));
        let contexts = [
            mix(surroundings, known),
            mix(self.gaps << 8 | gap, kind),
            mix(self.guesses & 0x3ff | gap.min(63) << 10 | known << 16 | width(word) << 20, kind),
            if is_bytewise { mix(word << 16 | surroundings >> 18, kind) } else { mix(word, kind) },
        ];
        if !is_told && !self.changed.code(coder, (kind * 9 + known) as usize, contexts, differs) {
            if same_word.is_some_and(|change| change != 0) && !is_bytewise {
                self.words.set(site.key(0), 0);
            }
            return None;
        }

        let slot =
            (mix(surroundings, if reading == Reading::Word { self.guesses & 31 } else { 0 }) >> 18) as usize;
        let field = self.fields[slot];
        let (guess, new) = self.code_word(coder, site, field, [surroundings, known], actual);
        let change = new.wrapping_sub(word);
        self.remember(site, change);
        let remembered = if guess == SAME_WORD || guess == SPELLED { field.guess } else { guess as u8 };
        self.fields[slot] = Field { guess: remembered, change };
        if guess != SAME_WORD {
            let rank =
                self.recent.iter().position(|recent| *recent == change).unwrap_or(self.recent.len() - 1);
            self.recent.copy_within(..rank, 1);
            self.recent[0] = change;
        }
        self.guesses = self.guesses << 5 | guess as u32;
        self.gaps = self.gaps << 8 | gap;
        self.last_edit = to;
        Some(new)
    }

    /// Goes through the distinct guesses until one is right. Gives its number, and the word.
    fn code_word(
        &mut self,
        coder: &mut impl Coder,
        site: Site,
        field: Field,
        [surroundings, known]: [u32; 2],
        actual: u32,
    ) -> (usize, u32) {
        let kind = site.reading as u32;
        let (mut tried, mut count) = ([site.word; SPELLED + 2], 1);
        let neighbour = self.neighbours.get(site.key(8));
        let favourite = usize::from(field.guess);
        let rest = (1..SPELLED).filter(|guess| *guess != favourite);
        for guess in [SAME_WORD].into_iter().chain((favourite != SAME_WORD).then_some(favourite)).chain(rest)
        {
            let Some(word) = self.guess(guess, site, field).map(|word| word & site.mask) else {
                continue;
            };
            if tried[..count].contains(&word) {
                continue;
            }
            let change = word.wrapping_sub(site.word);
            let support = u32::from(neighbour == Some(change))
                | u32::from(field.change == change) << 1
                | u32::from(self.recent.contains(&change)) << 2
                | u32::from(self.districts.get(site.key(14)) == Some(change)) << 3;
            let which = guess as u32 | kind << 5 | (count.min(3) as u32) << 7;
            let distance = width((change.wrapping_sub(field.change) as i32).unsigned_abs());
            let contexts = [
                mix(which | support << 9, surroundings),
                mix(which, self.guesses & 0xf_ffff),
                mix(which | support << 9 | known << 13 | distance << 17, self.guesses & 31),
                mix(which, if guess == SAME_WORD { site.word } else { change }),
            ];
            if self.right.code(coder, kind as usize * SPELLED + guess, contexts, word == actual) {
                return (guess, word);
            }
            tried[count] = word;
            count += 1;
        }
        (
            SPELLED,
            self.spell(coder, site, [Some(0), Some(field.change), neighbour, Some(self.recent[0])], actual),
        )
    }

    #[inline(always)]
    fn guess(&self, guess: usize, site: Site, field: Field) -> Option<u32> {
        let Site { source, from, to, word, reading, .. } = site;
        let changed = |change: u32| word.wrapping_add(change);
        match guess {
            SAME_WORD => self.words.get(site.key(0)).map(changed),
            ADDRESS if reading == Reading::Address && word >> 26 == 0x25 => {
                let target = self.moves.address(source, word << 2 & 0x0fff_ffff)?;
                Some(word & 0xfc00_0000 | target >> 2 & 0x03ff_ffff)
            }
            ADDRESS => self.moves.address(source, word),
            SAME_FIELD => Some(changed(field.change)),
            NEIGHBOUR => self.neighbours.get(site.key(8)).map(changed),
            SAME_DISTANCE if reading == Reading::Address => {
                let was = source.shape.address_of(from - source.start)?;
                Some(changed(self.new_shape.address_of(to)?.wrapping_sub(was)))
            }
            RELATIVE if reading != Reading::Address => self.moves.relative(source, from, to, word),
            DISTRICT => self.districts.get(site.key(14)).map(changed),
            IN_TABLE..RECENT if matches!(reading, Reading::Word | Reading::Byte) => {
                self.moves.in_table(source, guess - IN_TABLE, word)
            }
            RECENT.. => Some(changed(self.recent[guess - RECENT])),
            _ => None,
        }
    }

    /// Codes a word as its distance from the old one after the nearest of some `changes`.
    fn spell(&mut self, coder: &mut impl Coder, site: Site, changes: [Option<u32>; 4], actual: u32) -> u32 {
        let starts = changes.map(|change| site.word.wrapping_add(change.unwrap_or(0)));
        let cost = |number: &usize| width((actual.wrapping_sub(starts[*number]) as i32).unsigned_abs());
        let nearest = (0..4).min_by_key(cost).unwrap_or(0);
        let kind = site.reading as usize;
        let mut node = 1;
        for place in [1, 0] {
            let which = (SPELLED as u32 + node) | (kind as u32) << 5;
            let contexts = [
                which,
                mix(which, self.guesses & 0x3ff),
                mix(which, width(site.word)),
                mix(which, starts[1].wrapping_sub(site.word)),
            ];
            let bit = self.right.code(coder, kind * SPELLED, contexts, nearest >> place & 1 == 1);
            node = 2 * node + u32::from(bit);
        }
        let nearest = node as usize - 4;
        let distance =
            self.spelled[kind * 4 + nearest].code_signed(coder, actual.wrapping_sub(starts[nearest]));
        starts[nearest].wrapping_add(distance) & site.mask
    }
}
