//! The numbers and byte strings that the index and the records are made of.

use std::io::Read;

use crate::base::{Error, Result};

/// The error for anything that `pack` cannot have written.
pub(crate) fn malformed(what: &str) -> Error {
    Error::failed(format!("the bundle's compacted data is malformed: {what}"))
}

/// Appends `value` as unsigned LEB128.
pub(crate) fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub(crate) fn number(input: &mut impl Read) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        if input.read(&mut byte)? == 0 {
            return Err(malformed("it ends early"));
        }
        value |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(value);
        }
    }
    Err(malformed("a number is too long"))
}

pub(crate) fn at_most(input: &mut impl Read, limit: usize) -> Result<usize> {
    let value = usize::try_from(number(input)?).ok();
    value.filter(|value| *value <= limit).ok_or_else(|| malformed("a number is over its limit"))
}

pub(crate) fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    input.split_off(..count).ok_or_else(|| malformed("it ends early"))
}

/// Reads a count, then that many items. Room is taken as items arrive, never on the count's word.
pub(crate) fn list<T>(
    input: &mut &[u8],
    limit: usize,
    mut item: impl FnMut(&mut &[u8]) -> Result<T>,
) -> Result<Vec<T>> {
    (0..at_most(input, limit)?).map(|_| item(input)).collect()
}

/// Appends the next `count` bytes.
pub(crate) fn read_more(reader: &mut impl Read, count: usize, out: &mut Vec<u8>) -> Result<()> {
    out.reserve_exact(count);
    let read = reader.take(count as u64).read_to_end(out)?;
    (read == count).then_some(()).ok_or_else(|| malformed("it ends early"))
}
