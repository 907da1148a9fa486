//! A segment's record: all that is needed, beside its text, to write its bytes again.

use super::{
    ITEM_LIMIT, Item, RECORD_LIMIT, Segment, TEXT_LIMIT,
    bits::Bits,
    corrections::{self, Columns},
    write::write,
};
use crate::{
    base::Result,
    compact::{
        finder::{Finder, HISTORY, Match, Run},
        wire::{at_most, list, malformed, put, put_bytes, take},
    },
};

/// How much text the finders are compared on.
const SAMPLE: usize = 256 << 10;

/// The finders are compared again after this many segments, in case the first sample misled.
const RESAMPLE: usize = 32;

/// Picks the finder for each segment of a stream.
pub(crate) struct Chooser {
    finder: Finder,
    sample_in: usize,
}

impl Chooser {
    pub(crate) fn new(likely: Finder) -> Self {
        Self { finder: likely, sample_in: 0 }
    }

    pub(crate) fn choose(&mut self, segment: &Segment) -> Finder {
        if self.sample_in > 0 {
            self.sample_in -= 1;
        } else if let Some(best) = segment.best_finder(self.finder) {
            (self.finder, self.sample_in) = (best, RESAMPLE);
        }
        self.finder
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Record {
    finder: Finder,
    /// How much earlier text the finder sees.
    pub history: usize,
    items: Vec<Item>,
    corrections: Columns<Vec<u8>>,
}

impl Segment {
    /// The finder that best guesses a sample, or `None` if there are too few matches to tell.
    pub(crate) fn best_finder(&self, likely: Finder) -> Option<Finder> {
        let end = self.text.len().min(self.matches.first()?.start() + SAMPLE);
        let actual = &self.matches[..self.matches.partition_point(|found| found.end() <= end)];
        if actual.len() < 64 {
            return None;
        }
        let mut best = (usize::MAX, Finder::default());
        for finder in [likely].into_iter().chain(Finder::ALL.into_iter().filter(|other| *other != likely)) {
            let guessed = guess(finder, &self.items, &self.text[..end], self.history);
            let cost = corrections::between(&self.text, &guessed, actual).iter().map(Vec::len).sum();
            if cost < best.0 {
                best = (cost, finder);
            }
            if cost < 8 + actual.len() / 200 {
                break;
            }
        }
        Some(best.1)
    }

    /// The encoded record, if decoding it and writing from it gives the original bytes.
    pub(crate) fn proven_record(&self, finder: Finder) -> Option<Vec<u8>> {
        let guessed = guess(finder, &self.items, &self.text, self.history);
        let corrections = corrections::between(&self.text, &guessed, &self.matches);
        let record = Record { finder, history: self.history, items: self.items.clone(), corrections };
        let encoded = record.encode();
        // The guess depends only on the text and on fields compared here, so it need not be made twice.
        let decoded = Record::decode(&encoded).ok().filter(|decoded| *decoded == record)?;
        let rebuilt = decoded.write(&self.text, &guessed).ok()?;
        (rebuilt == self.original && !rebuilt.is_empty() && encoded.len() <= RECORD_LIMIT).then_some(encoded)
    }
}

impl Record {
    pub(crate) fn text_len(&self) -> usize {
        self.items.iter().map(Item::text_len).sum()
    }

    /// The segment's bytes, from its history followed by its text.
    pub(crate) fn rebuild(&self, text: &[u8]) -> Result<Vec<u8>> {
        self.write(text, &guess(self.finder, &self.items, text, self.history))
    }

    fn write(&self, text: &[u8], guessed: &[Match]) -> Result<Vec<u8>> {
        let matches = corrections::apply(text, guessed, self.corrections.each_ref().map(Vec::as_slice))?;
        write(&self.items, text, self.history, &matches).ok_or_else(|| malformed("a block cannot be written"))
    }

    fn encode(&self) -> Vec<u8> {
        let put_bits = |out: &mut Vec<u8>, bits: &Bits| {
            put(out, bits.count as u64);
            out.extend_from_slice(&bits.bytes);
        };
        let mut out = vec![self.finder as u8];
        put(&mut out, self.history as u64);
        put(&mut out, self.items.len() as u64);
        for item in &self.items {
            match item {
                Item::Raw(bits) => {
                    out.push(0);
                    put_bits(&mut out, bits);
                }
                Item::Member => out.push(1),
                Item::Stored(len) => {
                    out.push(2);
                    put(&mut out, *len as u64);
                }
                Item::Coded { header, len, opens, closes } => {
                    out.push(4 + u8::from(*opens) + 2 * u8::from(*closes));
                    put(&mut out, *len as u64);
                    put_bits(&mut out, header);
                }
            }
        }
        self.corrections.iter().for_each(|column| put_bytes(&mut out, column));
        out
    }

    pub(crate) fn decode(mut input: &[u8]) -> Result<Self> {
        let bits = |input: &mut &[u8]| -> Result<Bits> {
            let count = at_most(input, 8 * RECORD_LIMIT)?;
            Ok(Bits { bytes: take(input, count.div_ceil(8))?.to_vec(), count })
        };
        let input = &mut input;
        let finder = Finder::numbered(take(input, 1)?[0])?;
        let history = at_most(input, HISTORY)?;
        let items = list(input, ITEM_LIMIT, |input| match take(input, 1)?[0] {
            0 => Ok(Item::Raw(bits(input)?)),
            1 => Ok(Item::Member),
            2 => Ok(Item::Stored(at_most(input, 0xffff)?)),
            tag @ 4..8 => {
                let len = at_most(input, TEXT_LIMIT)?;
                Ok(Item::Coded { header: bits(input)?, len, opens: tag & 1 != 0, closes: tag & 2 != 0 })
            }
            _ => Err(malformed("a record has an unknown item")),
        })?;
        let mut record = Self { finder, history, items, corrections: Columns::default() };
        for column in &mut record.corrections {
            let count = at_most(input, RECORD_LIMIT)?;
            *column = take(input, count)?.to_vec();
        }
        if record.text_len() > TEXT_LIMIT {
            return Err(malformed("a segment is too long"));
        }
        Ok(record)
    }
}

/// Runs the finder over each gzip member's share of `text`, which may stop short of the items' end.
fn guess(finder: Finder, items: &[Item], text: &[u8], history: usize) -> Vec<Match> {
    let mut matches = Vec::with_capacity(text.len() / 8);
    let (mut origin, mut end) = (0, history);
    for member in items.split(|item| *item == Item::Member) {
        let mut cuts = vec![end - origin];
        for item in member {
            end = text.len().min(end + item.text_len());
            if *item == Item::Stored(0) {
                cuts.push(end - origin);
            }
        }
        cuts.push(end - origin);
        cuts.dedup();
        let known = matches.len();
        finder.guess(&Run { text: &text[origin..end], cuts: &cuts }, &mut matches);
        if origin > 0 {
            matches[known..].iter_mut().for_each(|found| found.at += origin as u32);
        }
        origin = end;
    }
    matches
}
