//! The records of a zstd stream: all that is needed, beside its text, to write its bytes again.

use std::io::Read;

use super::{
    BLOCK_LIMIT, Sequence,
    block::{Coding, Tables},
    finder,
};
use crate::{
    base::Result,
    compact::{
        finder::unknown,
        wire::{at_most, malformed, put, put_bytes, read_more},
    },
};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Record {
    /// Bytes that are kept as they are: checksums, skippable frames, and whatever does not parse.
    Raw(Vec<u8>),
    /// A frame's header.
    Frame(Vec<u8>),
    Block(Block),
}

/// A block's three first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header(pub usize);

pub(super) enum Kind {
    Stored,
    Repeated,
    Compressed,
}

impl Header {
    pub(super) fn is_last(self) -> bool {
        self.0 & 1 == 1
    }

    pub(super) fn kind(self) -> Kind {
        match self.0 >> 1 & 3 {
            0 => Kind::Stored,
            1 => Kind::Repeated,
            _ => Kind::Compressed,
        }
    }

    /// Of the bytes that follow.
    pub(super) fn size(self) -> usize {
        if let Kind::Repeated = self.kind() { 1 } else { self.0 >> 3 }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Block {
    pub header: Header,
    /// Of its text.
    pub len: usize,
    pub coding: Coding,
    pub correction: Correction,
}

/// Replaces one run of the guessed sequences. The encoder is either followed exactly or hardly at all.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Correction {
    /// How many guesses come after the run, and how many are in it.
    after: usize,
    dropped: usize,
    pub added: Vec<Sequence>,
}

impl Correction {
    pub(super) fn between(guessed: &[Sequence], actual: &[Sequence]) -> Self {
        let agree = |(guess, real): &(&Sequence, &Sequence)| guess == real;
        let after = guessed.iter().rev().zip(actual.iter().rev()).take_while(agree).count();
        let (guessed, actual) = (&guessed[..guessed.len() - after], &actual[..actual.len() - after]);
        if guessed.is_empty() && actual.is_empty() {
            return Self::default();
        }
        let before = guessed.iter().zip(actual).take_while(agree).count();
        Self { after, dropped: guessed.len() - before, added: actual[before..].to_vec() }
    }

    fn apply(&self, mut guessed: Vec<Sequence>) -> Option<Vec<Sequence>> {
        let end = guessed.len().checked_sub(self.after)?;
        guessed.splice(end.checked_sub(self.dropped)?..end, self.added.iter().copied());
        Some(guessed)
    }
}

impl Block {
    /// Its bytes, or `None` if the pieces do not fit.
    pub(super) fn write(&self, tables: &mut Tables, text: &[u8], guessed: Vec<Sequence>) -> Option<Vec<u8>> {
        let header = &self.header.0.to_le_bytes()[..3];
        let bytes = match self.header.kind() {
            Kind::Stored => [header, text].concat(),
            Kind::Repeated => [header, text.get(..1)?].concat(),
            Kind::Compressed => {
                [header, &tables.write(&self.coding, &self.correction.apply(guessed)?, text)?].concat()
            }
        };
        Some(bytes)
    }
}

impl Record {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Raw(bytes) => {
                out.push(0);
                put_bytes(out, bytes);
            }
            Self::Frame(header) => {
                out.extend([1, finder::NUMBER]);
                put_bytes(out, header);
            }
            Self::Block(Block { header, len, coding, correction: Correction { after, dropped, added } }) => {
                out.push(2);
                put_bytes(out, &coding.headers);
                for number in [header.0, *len].into_iter().chain(coding.ends).chain([*after, *dropped]) {
                    put(out, number as u64);
                }
                put(out, added.len() as u64);
                for number in added.iter().flat_map(|added| [added.literals, added.length, added.offset]) {
                    put(out, number.into());
                }
            }
        }
    }

    pub(super) fn decode(input: &mut impl Read) -> Result<Self> {
        match at_most(input, 255)? {
            0 => Ok(Self::Raw(bytes(input)?)),
            1 => match at_most(input, 255)? as u8 {
                finder::NUMBER => Ok(Self::Frame(bytes(input)?)),
                number => Err(unknown(format_args!("zstd finder {number}"))),
            },
            2 => {
                let headers = bytes(input)?;
                let header = Header(at_most(input, 0xff_ffff)?);
                let mut small = || at_most(input, BLOCK_LIMIT);
                let (len, ends) = (small()?, [small()?, small()?, small()?]);
                let (after, dropped, count) = (small()?, small()?, small()?);
                let added = (0..count).map(|_| sequence(input)).collect::<Result<_>>()?;
                let correction = Correction { after, dropped, added };
                Ok(Self::Block(Block { header, len, coding: Coding { headers, ends }, correction }))
            }
            _ => Err(malformed("a zstd record is of an unknown kind")),
        }
    }
}

fn bytes(input: &mut impl Read) -> Result<Vec<u8>> {
    let (count, mut bytes) = (at_most(input, BLOCK_LIMIT)?, Vec::new());
    read_more(input, count, &mut bytes)?;
    Ok(bytes)
}

fn sequence(input: &mut impl Read) -> Result<Sequence> {
    let mut number = || at_most(input, u32::MAX as usize).map(|number| number as u32);
    Ok(Sequence { literals: number()?, length: number()?, offset: number()? })
}
