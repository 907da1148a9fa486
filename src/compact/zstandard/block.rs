//! The inside of a compressed zstd block (RFC 8878, 3.1.1.3): reading its sequences, and writing it all again.

use std::sync::LazyLock;

use super::{
    BLOCK_LIMIT, Sequence,
    fse::{Backward, Table},
    huffman::Codes,
};
use crate::compact::bits::{Writer, low, peek};

/// The symbols for one of a sequence's three numbers.
struct Alphabet {
    /// Each symbol's least value, and its extra bits.
    ranges: Vec<(u32, u32)>,
    /// The symbol of each small value.
    small: [u8; 128],
    widest: u32,
    predefined: Table,
}

impl Alphabet {
    fn new(least: u32, extras: &[u32], widest: u32, predefined: Table) -> Self {
        let mut ranges = vec![(least, extras[0])];
        for extra in &extras[1..] {
            let (least, last) = ranges[ranges.len() - 1];
            ranges.push((least + (1 << last), *extra));
        }
        let small = std::array::from_fn(|value| search(&ranges, value as u32) as u8);
        Self { ranges, small, widest, predefined }
    }

    #[inline(always)]
    fn symbol(&self, value: u32) -> usize {
        self.small.get(value as usize).map_or_else(|| search(&self.ranges, value), |symbol| (*symbol).into())
    }
}

#[inline(always)]
fn search(ranges: &[(u32, u32)], value: u32) -> usize {
    ranges[1..].partition_point(|(least, _)| *least <= value)
}

// The alphabets, in the order of their tables.
const LITERALS: usize = 0;
const OFFSET: usize = 1;
const LENGTH: usize = 2;

static ALPHABETS: LazyLock<[Alphabet; 3]> = LazyLock::new(|| {
    let literal_extras = [&[0; 16][..], &[1, 1, 1, 1, 2, 2, 3, 3, 4], &Vec::from_iter(6..=16)].concat();
    let length_extras = [&[0; 32][..], &[1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5], &Vec::from_iter(7..=16)].concat();
    let literal_shares = [&[4, 3][..], &[2; 11], &[1; 3], &[2; 9], &[3, 2], &[1; 5], &[-1; 4]].concat();
    let offset_shares = [&[1; 6][..], &[2; 3], &[1; 15], &[-1; 5]].concat();
    let length_shares = [&[1, 4, 3][..], &[2; 6], &[1; 37], &[-1; 7]].concat();
    [
        Alphabet::new(0, &literal_extras, 9, Table::new(6, &literal_shares)),
        Alphabet::new(1, &Vec::from_iter(0..32), 8, Table::new(5, &offset_shares)),
        Alphabet::new(3, &length_extras, 9, Table::new(6, &length_shares)),
    ]
});

/// What an encoder chose for a block, apart from its sequences.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Coding {
    /// Those of the literals and then of the sequences, each with its tables.
    pub headers: Vec<u8>,
    /// The states at the last sequence. All earlier ones follow from them.
    pub ends: [usize; 3],
}

#[derive(Clone, Copy)]
enum Literals {
    Raw,
    Repeated,
    OneStream,
    FourStreams,
}

/// The tables that a frame's blocks have described so far, which later ones may use again.
#[derive(Default)]
pub(super) struct Tables {
    literals: Option<Codes>,
    sequences: [Option<Table>; 3],
}

impl Tables {
    pub(super) fn read(&mut self, block: &[u8]) -> Option<(Coding, Vec<Sequence>)> {
        let mut rest = block;
        let (_, len) = self.literals_header(&mut rest)?;
        let mut headers = block[..block.len() - rest.len()].to_vec();
        rest.split_off(..len)?;
        let section = rest;
        let count = self.sequences_header(&mut rest)?;
        headers.extend_from_slice(&section[..section.len() - rest.len()]);
        let (ends, sequences) =
            if count == 0 { Default::default() } else { self.read_sequences(rest, count)? };
        Some((Coding { headers, ends }, sequences))
    }

    /// `None` if the pieces do not fit.
    pub(super) fn write(&mut self, coding: &Coding, sequences: &[Sequence], text: &[u8]) -> Option<Vec<u8>> {
        let (mut literals, mut uncovered) = (Vec::with_capacity(text.len()), text);
        for sequence in sequences {
            literals.extend_from_slice(uncovered.split_off(..sequence.literals as usize)?);
            uncovered.split_off(..sequence.length as usize)?;
        }
        literals.extend_from_slice(uncovered);

        let mut rest = &coding.headers[..];
        let (kind, _) = self.literals_header(&mut rest)?;
        let mut out = coding.headers[..coding.headers.len() - rest.len()].to_vec();
        self.write_literals(kind, &literals, &mut out)?;
        out.extend_from_slice(rest);
        if self.sequences_header(&mut rest)? > 0 {
            out.extend(self.write_sequences(sequences, coding.ends)?);
        }
        Some(out)
    }

    /// How the literals are written, and in how many bytes after their header and table.
    fn literals_header(&mut self, input: &mut &[u8]) -> Option<(Literals, usize)> {
        let header = peek(input, 0);
        let (kind, format) = (header & 3, (header >> 2 & 3) as usize);
        if kind < 2 {
            let (size, from, width) = [(1, 3, 5), (2, 4, 12), (1, 3, 5), (3, 4, 20)][format];
            input.split_off(..size)?;
            let len = low(header >> from, width) as usize;
            return Some(if kind == 0 { (Literals::Raw, len) } else { (Literals::Repeated, 1) });
        }
        let (size, width) = [(3, 10), (3, 10), (4, 14), (5, 18)][format];
        input.split_off(..size)?;
        let before_table = input.len();
        if kind == 2 {
            self.literals = Some(Codes::read(input)?);
        }
        let len = (low(header >> (4 + width), width) as usize).checked_sub(before_table - input.len())?;
        Some((if format == 0 { Literals::OneStream } else { Literals::FourStreams }, len))
    }

    fn write_literals(&self, kind: Literals, literals: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match kind {
            Literals::Raw => out.extend_from_slice(literals),
            Literals::Repeated => out.push(*literals.first()?),
            Literals::OneStream => out.extend(self.literals.as_ref()?.write(literals)),
            Literals::FourStreams => {
                let codes = self.literals.as_ref()?;
                let mut quarters = literals.chunks(literals.len().div_ceil(4).max(1));
                let streams = [(); 4].map(|()| codes.write(quarters.next().unwrap_or_default()));
                out.extend(streams[..3].iter().flat_map(|stream| (stream.len() as u16).to_le_bytes()));
                out.extend(streams.concat());
            }
        }
        Some(())
    }

    /// How many sequences there are.
    fn sequences_header(&mut self, input: &mut &[u8]) -> Option<usize> {
        let mut byte = || input.split_off_first().map(|byte| usize::from(*byte));
        let count = match byte()? {
            0 => return Some(0),
            count @ ..128 => count,
            255 => 0x7f00 + byte()? + (byte()? << 8),
            high => ((high - 128) << 8) + byte()?,
        };
        let modes = byte()?;
        for (number, (table, alphabet)) in self.sequences.iter_mut().zip(&*ALPHABETS).enumerate() {
            match modes >> (6 - 2 * number) & 3 {
                0 => *table = Some(alphabet.predefined.clone()),
                1 => {
                    let symbol = usize::from(*input.split_off_first()?);
                    let mut shares = vec![0; alphabet.ranges.len()];
                    *shares.get_mut(symbol)? = 1;
                    *table = Some(Table::new(0, &shares));
                }
                2 => *table = Some(Table::read(input, alphabet.widest, alphabet.ranges.len())?),
                _ => {}
            }
        }
        (count <= BLOCK_LIMIT / 3).then_some(count)
    }

    fn sequence_tables(&self) -> Option<[&Table; 3]> {
        let [literals, offset, length] = &self.sequences;
        Some([literals.as_ref()?, offset.as_ref()?, length.as_ref()?])
    }

    fn read_sequences(&self, coded: &[u8], count: usize) -> Option<([usize; 3], Vec<Sequence>)> {
        let (tables, alphabets) = (self.sequence_tables()?, &*ALPHABETS);
        let mut bits = Backward::new(coded)?;
        let mut states = tables.map(|table| bits.take(table.width));
        let mut sequences = Vec::with_capacity(count);
        loop {
            let mut value = |which: usize| {
                let (least, extra) = alphabets[which].ranges[tables[which].symbol(states[which])];
                least + bits.take(extra) as u32
            };
            sequences.push(Sequence {
                offset: value(OFFSET),
                length: value(LENGTH),
                literals: value(LITERALS),
            });
            if sequences.len() == count {
                return Some((states, sequences));
            }
            for which in [LITERALS, LENGTH, OFFSET] {
                states[which] = tables[which].next(states[which], &mut bits);
            }
        }
    }

    /// Everything goes in the opposite order to the one in which it is read.
    fn write_sequences(&self, sequences: &[Sequence], mut states: [usize; 3]) -> Option<Vec<u8>> {
        let (tables, alphabets) = (self.sequence_tables()?, &*ALPHABETS);
        if tables.iter().zip(states).any(|(table, state)| state >> table.width != 0) {
            return None;
        }
        let mut out = vec![0; 12 * sequences.len() + 16];
        let mut writer = Writer::new(&mut out);
        for (number, sequence) in sequences.iter().rev().enumerate() {
            let values = [sequence.literals, sequence.offset, sequence.length];
            let symbols = [LITERALS, OFFSET, LENGTH].map(|which| alphabets[which].symbol(values[which]));
            if number > 0 {
                for which in [OFFSET, LENGTH, LITERALS] {
                    let (state, bits, count) = tables[which].before(states[which], symbols[which])?;
                    states[which] = state;
                    writer.put(bits, count);
                }
            }
            for which in [LITERALS, LENGTH, OFFSET] {
                let (least, extra) = alphabets[which].ranges[symbols[which]];
                writer.put(low(values[which].checked_sub(least)?.into(), extra), extra);
            }
        }
        for which in [LENGTH, OFFSET, LITERALS] {
            writer.put(states[which] as u64, tables[which].width);
        }
        writer.put(1, 8);
        let len = writer.len;
        out.truncate(len);
        Some(out)
    }
}
