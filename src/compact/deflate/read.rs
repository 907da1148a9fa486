//! Parses a gzip stream into segments, keeping every choice that its encoder made.
//!
//! Nothing is refused: from the first thing that does not parse, the rest is kept as raw bits.

use std::io::{self, Read};

use super::{
    ITEM_LIMIT, Item,
    bits::{Bits, low, peek},
    codes::{Codes, END_OF_BLOCK, Table, distance_range, length_range},
};
use crate::compact::finder::{HISTORY, Match};

/// How a gzip member starts.
pub(crate) const MAGIC: &[u8] = &[0x1f, 0x8b, 8];

/// Input held beyond a segment's share, so that a header or a stored block is always there whole.
const LOOKAHEAD: usize = 0x2_1000;
/// Room beyond a segment's text for one more stored block, or a match and what its copy overshoots.
const SLACK: usize = 0x1_0000;

const LITERAL: u32 = 1 << 8;
const END: u32 = 1 << 9;

#[derive(Default)]
pub(crate) struct Segment {
    /// The bytes of the stream that this segment stands for.
    pub original: Vec<u8>,
    /// `history` bytes of earlier text, and then its own.
    pub text: Vec<u8>,
    pub history: usize,
    pub(super) items: Vec<Item>,
    pub(super) matches: Vec<Match>,
}

enum Next {
    Member,
    Block,
    /// More of the block that has this header.
    Tokens(Bits),
    Trailer,
    Unparsed,
}

pub(crate) struct Opener<R> {
    reader: R,
    target: usize,
    /// Whether the members are bare DEFLATE streams, without gzip's header and trailer.
    is_bare: bool,
    input: Vec<u8>,
    /// The next bit of `input`.
    at: usize,
    next: Next,
    /// The end of the present member's text so far.
    history: Vec<u8>,
}

/// A segment being filled. Its `text` is allocated whole, and `len` says how much is real.
struct Draft {
    segment: Segment,
    len: usize,
    member_start: usize,
}

impl<R: Read> Opener<R> {
    /// Segments will hold about `target` bytes of text.
    pub(crate) fn new(reader: R, target: usize) -> Self {
        Self {
            reader,
            target,
            is_bare: false,
            input: Vec::new(),
            at: 0,
            next: Next::Member,
            history: Vec::new(),
        }
    }

    pub(super) fn bare(reader: R, target: usize) -> Self {
        Self { is_bare: true, ..Self::new(reader, target) }
    }

    pub(crate) fn segment(&mut self) -> io::Result<Option<Segment>> {
        let room = self.target + LOOKAHEAD - self.input.len();
        self.input.reserve(room);
        self.reader.by_ref().take(room as u64).read_to_end(&mut self.input)?;
        if self.input.is_empty() {
            return Ok(None);
        }
        let history = self.history.len();
        let mut text = vec![0; history + self.target * 3 / 2 + SLACK];
        text[..history].copy_from_slice(&self.history);
        // A segment is whole bytes, so it starts with the bits that the last one left over.
        let items = vec![Item::Raw(Bits::copy(&self.input, 0, self.at))];
        let segment = Segment { text, history, items, ..Segment::default() };
        let mut draft = Draft { segment, len: history, member_start: 0 };
        while !self.is_full(&draft) {
            if self.step(&mut draft).is_none() {
                self.next = Next::Unparsed;
            }
        }
        let Draft { mut segment, len, member_start } = draft;
        segment.text.truncate(len);
        self.history = segment.text[member_start.max(len.saturating_sub(HISTORY))..].to_vec();
        segment.original = self.input.drain(..self.at / 8).collect();
        self.at %= 8;
        Ok(Some(segment))
    }

    fn is_full(&self, draft: &Draft) -> bool {
        let items = &draft.segment.items;
        // pgzip starts afresh at each flush, so that is the place to cut if one is near.
        let flushed = items.last() == Some(&Item::Stored(0));
        let enough = if flushed { self.target / 2 } else { self.target };
        draft.len - draft.segment.history >= enough
            || self.at / 8 >= self.target.min(self.input.len())
            || items.len() + 2 > ITEM_LIMIT
    }

    /// Parses one thing. If it fails, nothing has been consumed.
    fn step(&mut self, draft: &mut Draft) -> Option<()> {
        match &self.next {
            Next::Member => {
                if !self.is_bare {
                    let length = header_length(&self.input[self.at / 8..])?;
                    self.keep(draft, self.at + length * 8)?;
                }
                draft.segment.items.push(Item::Member);
                draft.member_start = draft.len;
                self.next = Next::Block;
            }
            Next::Block if peek(&self.input, self.at) & 6 == 0 => self.stored(draft)?,
            Next::Block => {
                let mut end = self.at;
                let codes = Codes::read(&self.input, &mut end)?;
                self.coded(draft, Bits::copy(&self.input, self.at, end), &codes, true)?;
            }
            Next::Tokens(header) => {
                let codes = Codes::read(&header.bytes, &mut 0)?;
                self.coded(draft, header.clone(), &codes, false)?;
            }
            Next::Trailer => {
                self.keep(draft, self.at.next_multiple_of(8) + if self.is_bare { 0 } else { 64 })?;
                self.next = Next::Member;
            }
            Next::Unparsed => self.keep(draft, self.target.min(self.input.len()) * 8)?,
        }
        Some(())
    }

    fn keep(&mut self, draft: &mut Draft, end: usize) -> Option<()> {
        (end <= self.input.len() * 8).then(|| {
            draft.segment.items.push(Item::Raw(Bits::copy(&self.input, self.at, end)));
            self.at = end;
        })
    }

    fn stored(&mut self, draft: &mut Draft) -> Option<()> {
        let header = peek(&self.input, self.at);
        let start = (self.at + 3).div_ceil(8) + 4;
        let len = usize::from(peek(&self.input, (start - 4) * 8) as u16);
        draft.segment.text[draft.len..][..len].copy_from_slice(self.input.get(start..start + len)?);
        self.keep(draft, start * 8)?;
        draft.segment.items.push(Item::Stored(len));
        draft.len += len;
        self.at += len * 8;
        self.next = after_block(header);
        Some(())
    }

    fn coded(&mut self, draft: &mut Draft, header: Bits, codes: &Codes, opens: bool) -> Option<()> {
        let (start, matches) = (draft.len, draft.segment.matches.len());
        let from = self.at + if opens { header.count } else { 0 };
        // Always past `from`, so that a block which opens late in a segment still makes headway.
        let stop = (self.target * 8).max(from + 1).min(self.input.len() * 8);
        let decoded = decode(&self.input, from, stop, codes, draft);
        let Some((at, closes)) = decoded.filter(|(at, _)| *at > from && *at <= self.input.len() * 8) else {
            draft.len = start;
            draft.segment.matches.truncate(matches);
            return None;
        };
        self.at = at;
        self.next = if closes { after_block(peek(&header.bytes, 0)) } else { Next::Tokens(header.clone()) };
        draft.segment.items.push(Item::Coded { header, len: draft.len - start, opens, closes });
        Some(())
    }
}

fn after_block(header: u64) -> Next {
    if header & 1 == 1 { Next::Trailer } else { Next::Block }
}

/// The length of the member header (RFC 1952) that `input` starts with.
pub(crate) fn header_length(input: &[u8]) -> Option<usize> {
    let flags = *input.strip_prefix(MAGIC)?.first()?;
    let mut length = 10;
    if flags & 4 != 0 {
        length += 2 + usize::from(peek(input, 80) as u16);
    }
    for name_or_comment in [8, 16] {
        if flags & name_or_comment != 0 {
            length += memchr::memchr(0, input.get(length..)?)? + 1;
        }
    }
    Some(length + usize::from(flags & 2))
}

/// Decodes tokens from bit `at` until the block ends, bit `stop` is reached or the text is full.
/// Returns the next bit, and whether the block ended.
fn decode(
    input: &[u8],
    mut at: usize,
    stop: usize,
    codes: &Codes,
    draft: &mut Draft,
) -> Option<(usize, bool)> {
    let ranged = |(least, extra): (u32, u32)| least << 16 | extra << 4;
    let symbols = Table::<4096>::new(&codes.symbols, |symbol| match symbol {
        0..END_OF_BLOCK => Some((symbol as u32) << 16 | LITERAL),
        END_OF_BLOCK => Some(END),
        257..286 => Some(ranged(length_range(symbol - 257))),
        _ => None,
    });
    let distances =
        Table::<1024>::new(&codes.distances, |symbol| (symbol < 30).then(|| ranged(distance_range(symbol))));
    let value = |entry: u32, bits: u64| {
        let (count, extra) = (entry & 15, entry >> 4 & 15);
        ((entry >> 16) as usize + low(bits >> count, extra) as usize, count + extra)
    };
    let (text, matches) = (&mut draft.segment.text[..], &mut draft.segment.matches);
    let (mut len, full) = (draft.len, text.len() - SLACK);
    while at < stop && len < full {
        let mut bits = peek(input, at);
        let mut entry = symbols.get(bits)?;
        if entry & LITERAL != 0 {
            // One load holds a code of any length and three short ones.
            for _ in 0..4 {
                text[len] = (entry >> 16) as u8;
                len += 1;
                at += (entry & 15) as usize;
                bits >>= entry & 15;
                entry = symbols.get_short(bits);
                if entry & LITERAL == 0 {
                    break;
                }
            }
            continue;
        }
        if entry & END != 0 {
            draft.len = len;
            return Some((at + (entry & 15) as usize, true));
        }
        let (length, used) = value(entry, bits);
        bits >>= used;
        let (distance, more) = value(distances.get(bits)?, bits);
        // 258 has a symbol of its own. The other way to spell it is outside the RFC, and is not recorded.
        if distance > len - draft.member_start || (length == 258 && entry >> 16 != 258) {
            return None;
        }
        at += (used + more) as usize;
        matches.push(Match::new(len, length, distance));
        repeat(text, len, length, distance);
        len += length;
    }
    draft.len = len;
    Some((at, false))
}

/// Copies a match, and perhaps up to 15 bytes more.
#[inline(always)]
fn repeat(text: &mut [u8], mut at: usize, length: usize, distance: usize) {
    let (mut from, end) = (at - distance, at + length);
    // Only `at - from` bytes of each copy are right, and that doubles every time.
    while at - from < 16 && at < end {
        text.copy_within(from..from + 16, at);
        at += at - from;
    }
    while at < end {
        text.copy_within(from..from + 16, at);
        from += 16;
        at += 16;
    }
}
