//! The Huffman codes of a block (RFC 1951, 3.2), read from its header.

use super::bits::{low, peek};

pub(crate) const END_OF_BLOCK: usize = 256;

/// The least length that a length symbol (counted from 257) stands for, and its extra bits.
pub(crate) const fn length_range(symbol: usize) -> (u32, u32) {
    let symbol = symbol as u32;
    match symbol {
        0..8 => (symbol + 3, 0),
        28 => (258, 0),
        _ => (3 + ((4 + symbol % 4) << (symbol / 4 - 1)), symbol / 4 - 1),
    }
}

/// The least distance that a distance symbol stands for, and its extra bits.
pub(crate) const fn distance_range(symbol: usize) -> (u32, u32) {
    let symbol = symbol as u32;
    match symbol {
        0..4 => (symbol + 1, 0),
        _ => (1 + ((2 + symbol % 2) << (symbol / 2 - 1)), symbol / 2 - 1),
    }
}

/// A symbol's bits, in the order in which they are written. An unused symbol has none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Code {
    pub bits: u16,
    pub count: u8,
}

pub(crate) struct Codes {
    pub symbols: [Code; 288],
    pub distances: [Code; 32],
}

impl Codes {
    /// Reads the header of a fixed or dynamic block at bit `at`, and moves past it.
    pub(crate) fn read(input: &[u8], at: &mut usize) -> Option<Self> {
        let mut lengths = [0; 320];
        let symbols = match take(input, at, 3) >> 1 {
            1 => {
                for (range, length) in [(0..288, 8), (144..256, 9), (256..280, 7), (288..320, 5)] {
                    lengths[range].fill(length);
                }
                288
            }
            2 => read_lengths(input, at, &mut lengths)?,
            _ => return None,
        };
        let distances = assign(&lengths[symbols..symbols + 32])?;
        Some(Self { symbols: assign(&lengths[..symbols])?, distances })
    }
}

fn take(input: &[u8], at: &mut usize, count: u32) -> usize {
    let value = low(peek(input, *at), count);
    *at += count as usize;
    value as usize
}

/// Fills in a dynamic block's code lengths, and returns how many come before those of the distances.
fn read_lengths(input: &[u8], at: &mut usize, lengths: &mut [u8; 320]) -> Option<usize> {
    const ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
    let symbols = take(input, at, 5) + 257;
    let total = symbols + take(input, at, 5) + 1;
    let mut inner = [0; 19];
    for symbol in &ORDER[..take(input, at, 4) + 4] {
        inner[*symbol] = take(input, at, 3) as u8;
    }
    let table = Table::<128>::new(&assign::<19>(&inner)?, |symbol| Some((symbol as u32) << 16));
    let mut filled = 0;
    while filled < total {
        let entry = table.get(peek(input, *at))?;
        *at += (entry & 15) as usize;
        let (length, times) = match entry >> 16 {
            16 => (*lengths[..filled].last()?, 3 + take(input, at, 2)),
            17 => (0, 3 + take(input, at, 3)),
            18 => (0, 11 + take(input, at, 7)),
            length => (length as u8, 1),
        };
        lengths[..total].get_mut(filled..filled + times)?.fill(length);
        filled += times;
    }
    Some(symbols)
}

/// The canonical code for these lengths. It may leave codes unused, as Go's encoders do, but not run out.
fn assign<const N: usize>(lengths: &[u8]) -> Option<[Code; N]> {
    let mut counts = [0u32; 16];
    for length in lengths {
        counts[usize::from(*length)] += 1;
    }
    let mut next = [0; 17];
    for length in 1..16 {
        next[length + 1] = (next[length] + counts[length]) << 1;
    }
    if next[16] > 1 << 16 {
        return None;
    }
    let mut codes = [Code::default(); N];
    for (code, &count) in codes.iter_mut().zip(lengths).filter(|(_, count)| **count > 0) {
        let next = &mut next[usize::from(count)];
        *code = Code { bits: (*next as u16).reverse_bits() >> (16 - count), count };
        *next += 1;
    }
    Some(codes)
}

/// Decodes symbols. An entry is the symbol's meaning, with its code's length in the lowest four bits.
pub(crate) struct Table<const SIZE: usize> {
    short: [u32; SIZE],
    /// Codes too long for `short`, commonest first. They are rare, so a search is enough.
    long: Vec<(Code, u32)>,
}

impl<const SIZE: usize> Table<SIZE> {
    pub(crate) fn new(codes: &[Code], meaning: impl Fn(usize) -> Option<u32>) -> Self {
        let mut table = Self { short: [0; SIZE], long: Vec::new() };
        for (symbol, code) in codes.iter().enumerate().filter(|(_, code)| code.count > 0) {
            let Some(entry) = meaning(symbol).map(|meaning| meaning | u32::from(code.count)) else {
                continue;
            };
            if 1 << code.count > SIZE {
                table.long.push((*code, entry));
                continue;
            }
            for slot in table.short[usize::from(code.bits)..].iter_mut().step_by(1 << code.count) {
                *slot = entry;
            }
        }
        table.long.sort_by_key(|(code, _)| code.count);
        table
    }

    /// The entry for a short code, or else zero.
    #[inline(always)]
    pub(crate) fn get_short(&self, bits: u64) -> u32 {
        self.short[bits as usize % SIZE]
    }

    #[inline(always)]
    pub(crate) fn get(&self, bits: u64) -> Option<u32> {
        match self.get_short(bits) {
            0 => self.get_long(bits),
            entry => Some(entry),
        }
    }

    #[cold]
    fn get_long(&self, bits: u64) -> Option<u32> {
        let found = self.long.iter().find(|(code, _)| low(bits, code.count.into()) == u64::from(code.bits));
        found.map(|(_, entry)| *entry)
    }
}
