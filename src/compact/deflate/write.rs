//! Writes a segment's bits from its items, text and matches.

use super::{
    Item,
    bits::Writer,
    codes::{Code, Codes, END_OF_BLOCK, distance_range, length_range},
};
use crate::compact::finder::Match;

/// The segment's whole bytes; the next segment has the bits left over. `None` if the pieces do not fit.
pub(crate) fn write(items: &[Item], text: &[u8], mut at: usize, mut matches: &[Match]) -> Option<Vec<u8>> {
    // No token takes more than two bytes for each byte of text.
    let room = |item: &Item| match item {
        Item::Raw(bits) | Item::Coded { header: bits, .. } => bits.bytes.len() + 2 + 2 * item.text_len(),
        _ => item.text_len(),
    };
    let mut out = vec![0; items.iter().map(room).sum::<usize>() + 8];
    let mut writer = Writer::new(&mut out);
    for item in items {
        let end = at + item.text_len();
        let text = text.get(..end)?;
        match item {
            Item::Member => {}
            Item::Raw(bits) => writer.put_bits(&bits.bytes, bits.count),
            Item::Stored(len) => writer.put_bits(&text[at..], len * 8),
            Item::Coded { header, opens, closes, .. } => {
                let codes = Codes::read(&header.bytes, &mut 0)?;
                if *opens {
                    writer.put_bits(&header.bytes, header.count);
                }
                let inside = matches.split_off(..matches.partition_point(|found| found.start() < end))?;
                writer = tokens(writer, &codes, text, at, inside)?;
                if *closes {
                    let code = codes.symbols[END_OF_BLOCK];
                    writer.put(code.bits.into(), code.count.into());
                }
            }
        }
        at = end;
    }
    let len = writer.len;
    out.truncate(len);
    Some(out)
}

/// Takes the writer by value so that its fields stay in registers.
fn tokens<'a>(
    mut writer: Writer<'a>,
    codes: &Codes,
    text: &[u8],
    mut at: usize,
    matches: &[Match],
) -> Option<Writer<'a>> {
    let with_extra = |code: Code, value: u32, (least, extra): (u32, u32)| {
        (u64::from(code.bits) | u64::from(value - least) << code.count, u32::from(code.count) + extra)
    };
    let mut lengths = [(0, 0); 259];
    for symbol in 0..29 {
        let range = length_range(symbol);
        for length in range.0..range.0 + (1 << range.1) {
            lengths[length as usize] = with_extra(codes.symbols[257 + symbol], length, range);
        }
    }
    let ranges: [_; 32] = std::array::from_fn(distance_range);
    for found in matches {
        literals(&mut writer, codes, text.get(at..found.start())?);
        let (length, count) = lengths[usize::from(found.length)];
        let symbol = distance_symbol(found.distance) % 32;
        let (distance, more) = with_extra(codes.distances[symbol], found.distance.into(), ranges[symbol]);
        writer.put(length | distance << count, count + more);
        at = found.end();
        if at > text.len() {
            return None;
        }
    }
    literals(&mut writer, codes, &text[at..]);
    Some(writer)
}

#[inline(always)]
fn literals(writer: &mut Writer, codes: &Codes, text: &[u8]) {
    for byte in text {
        let code = codes.symbols[usize::from(*byte)];
        writer.put(code.bits.into(), code.count.into());
    }
}

#[inline(always)]
fn distance_symbol(distance: u16) -> usize {
    let above = u32::from(distance) - 1;
    let extra = (above | 2).ilog2() - 1;
    (2 * extra + (above >> extra)) as usize
}
