//! The Huffman codes of a zstd block's literals (RFC 8878, 4.2): reading their description, and writing in them.

use super::fse::{Backward, Table};
use crate::compact::bits::Writer;

const LONGEST: u32 = 11;

/// Each byte's code, and its length.
pub(super) struct Codes([(u16, u8); 256]);

impl Codes {
    pub(super) fn read(input: &mut &[u8]) -> Option<Self> {
        let mut weights = weights(input)?;
        if weights.len() > 255 || weights.iter().any(|weight| *weight > LONGEST) {
            return None;
        }
        // The last weight is left out: it brings the total to a power of two.
        let total: u32 = weights.iter().map(|weight| 1 << weight >> 1).sum();
        let longest = Some(total.checked_ilog2()? + 1).filter(|longest| *longest <= LONGEST)?;
        weights.push(((1 << longest) - total).ilog2() + 1);
        let (mut codes, mut next) = ([(0, 0); 256], 0u32);
        for weight in 1..=longest {
            for (code, _) in codes.iter_mut().zip(&weights).filter(|(_, own)| **own == weight) {
                *code = ((next >> (weight - 1)) as u16, (longest + 1 - weight) as u8);
                next += 1 << (weight - 1);
            }
        }
        Some(Self(codes))
    }

    /// One stream.
    pub(super) fn write(&self, literals: &[u8]) -> Vec<u8> {
        let mut out = vec![0; 2 * literals.len() + 16];
        let mut writer = Writer::new(&mut out);
        for byte in literals.iter().rev() {
            let (code, length) = self.0[usize::from(*byte)];
            writer.put(code.into(), length.into());
        }
        writer.put(1, 8);
        let len = writer.len;
        out.truncate(len);
        out
    }
}

fn weights(input: &mut &[u8]) -> Option<Vec<u32>> {
    let size = usize::from(*input.split_off_first()?);
    if let count @ 1.. = size.saturating_sub(127) {
        let pairs = input.split_off(..count.div_ceil(2))?.iter().flat_map(|pair| [pair >> 4, pair & 15]);
        return Some(pairs.take(count).map(u32::from).collect());
    }
    let mut coded = input.split_off(..size)?;
    let table = Table::read(&mut coded, 6, 256)?;
    let mut bits = Backward::new(coded)?;
    // Two states take turns until the bits run out.
    let (mut state, mut other) = (bits.take(table.width), bits.take(table.width));
    let mut weights = Vec::new();
    while bits.left >= 0 && weights.len() < 256 {
        weights.push(table.symbol(state) as u32);
        (state, other) = (other, table.next(state, &mut bits));
    }
    weights.push(table.symbol(state) as u32);
    Some(weights)
}
