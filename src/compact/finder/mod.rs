//! Finders guess which matches an encoder chose, from the text alone.
//!
//! A wrong guess costs only size. But a record holds corrections to the guess, so each finder is part of the
//! bundle format: once released, what it returns for a text never changes.

mod chain;
mod greedy;
mod klauspost;
mod single;
mod sparse;
mod twin;

use std::{fmt::Display, ops::Range};

pub(crate) use chain::Recent;

use crate::base::{Error, Result};

/// How far back a match can reach.
pub(crate) const WINDOW: usize = 32 << 10;
pub(crate) const LONGEST: usize = 258;
/// Added to positions in a table, so that an empty slot is out of reach.
const BIAS: usize = 2 * WINDOW;
/// The fast encoders take their input this much at a time.
const BATCH: usize = 0xffff;
/// The earlier text that a segment's finder sees. The tables of level 1 encoders depend on their
/// own past choices, and take more than a window to fall into step.
pub(crate) const HISTORY: usize = 2 * BATCH;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Match {
    pub at: u32,
    pub length: u16,
    pub distance: u16,
}

impl Match {
    pub(crate) fn new(at: usize, length: usize, distance: usize) -> Self {
        Self { at: at as u32, length: length as u16, distance: distance as u16 }
    }

    pub(crate) fn start(&self) -> usize {
        self.at as usize
    }

    pub(crate) fn end(&self) -> usize {
        self.start() + usize::from(self.length)
    }
}

/// Text from one gzip member.
pub(crate) struct Run<'a> {
    pub text: &'a [u8],
    /// Ascending: where the history ends, each place at which the encoder flushed, and the text's end.
    pub cuts: &'a [usize],
}

impl Run<'_> {
    fn between_flushes(&self) -> impl Iterator<Item = Range<usize>> {
        self.cuts.windows(2).map(|pair| pair[0]..pair[1])
    }
}

fn batches(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(BATCH).map(move |start| start..range.end.min(start + BATCH))
}

/// Named for the encoder that it follows. The numbers are written in records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Finder {
    #[default]
    Go6 = 0,
    Klauspost5 = 1,
    Go1 = 2,
    Zlib6 = 3,
    Klauspost6 = 4,
    Klauspost1 = 5,
    Zlib9 = 6,
    Go9 = 7,
    Zlib4 = 8,
    Zlib1 = 9,
}

impl Finder {
    /// In the order in which they are tried.
    pub(crate) const ALL: [Self; 10] = {
        use Finder::*;
        [Go6, Klauspost5, Go1, Zlib6, Klauspost6, Klauspost1, Zlib9, Go9, Zlib4, Zlib1]
    };

    pub(crate) fn numbered(number: u8) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|finder| *finder as u8 == number);
        found.ok_or_else(|| unknown(format_args!("finder {number}")))
    }

    /// Appends the guesses for the text after the run's history: in order, and never overlapping.
    pub(crate) fn guess(self, run: &Run, out: &mut Vec<Match>) {
        if run.cuts.len() < 2 {
            return;
        }
        match self {
            Self::Go6 => chain::guess::<4>(&chain::GO_6, run, out),
            Self::Go9 => chain::guess::<4>(&chain::GO_9, run, out),
            Self::Zlib1 => greedy::guess(run, out),
            Self::Zlib4 => chain::guess::<3>(&chain::ZLIB_4, run, out),
            Self::Zlib6 => chain::guess::<3>(&chain::ZLIB_6, run, out),
            Self::Zlib9 => chain::guess::<3>(&chain::ZLIB_9, run, out),
            Self::Go1 => single::guess(run, out),
            Self::Klauspost1 => klauspost::guess::<sparse::Sparse>(run, out),
            Self::Klauspost5 => klauspost::guess::<twin::Twin<5>>(run, out),
            Self::Klauspost6 => klauspost::guess::<twin::Twin<6>>(run, out),
        }
    }
}

/// The error for a record that names a finder of a later version.
pub(crate) fn unknown(finder: impl Display) -> Error {
    Error::failed(format!("the bundle was compacted with {finder}, which this version lacks"))
        .hint("use the version of Stowage that made the bundle, or a later one")
}

#[inline(always)]
fn bytes_at<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
    text[at..at + N].try_into().expect("N bytes")
}

#[inline(always)]
fn four(text: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes_at(text, at))
}

/// How many bytes from `at`, up to `limit`, repeat those `distance` before them.
#[inline(always)]
pub(crate) fn common(text: &[u8], at: usize, distance: usize, limit: usize) -> usize {
    let mut length = 0;
    while at + length + 16 <= text.len() {
        let sixteen = |at| u128::from_le_bytes(bytes_at(text, at + length));
        let difference = sixteen(at) ^ sixteen(at - distance);
        if difference != 0 {
            return limit.min(length + difference.trailing_zeros() as usize / 8);
        }
        length += 16;
        if length >= limit {
            return limit;
        }
    }
    let tail = (at + length..text.len()).take_while(|at| text[*at] == text[at - distance]).count();
    limit.min(length + tail)
}

/// A zeroed table whose size the compiler knows, so that a hash needs no bounds check.
pub(crate) fn table<T: Copy + Default, const N: usize>() -> Box<[T; N]> {
    vec![T::default(); N].try_into().ok().expect("N entries")
}
