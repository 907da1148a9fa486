//! The start of an rpm file: a lead, a header of signatures, and the package's own header. The payload follows.

use std::io::Read;

use super::{dependency::Version, package::Nevra};
use crate::base::{Error, Result};

const LEAD_SIZE: usize = 96;
const LEAD_MAGIC: [u8; 4] = [0xed, 0xab, 0xee, 0xdb];
const HEADER_MAGIC: [u8; 4] = [0x8e, 0xad, 0xe8, 0x01];
/// rpm's own.
const HEADER_LIMIT: u64 = 256 << 20;

const NAME: u32 = 1000;
const VERSION: u32 = 1001;
const RELEASE: u32 = 1002;
const EPOCH: u32 = 1003;
const ARCHITECTURE: u32 = 1022;

pub(super) struct Start {
    pub signatures: Header,
    pub header: Header,
    /// Of `header`, in the file.
    pub offset: u64,
}

/// Values by their tags. A value that is absent or out of bounds reads as empty.
pub(super) struct Header {
    /// As a signature covers them.
    pub bytes: Vec<u8>,
    /// Where the table ends and the values begin.
    values: usize,
}

impl Start {
    /// Leaves `file` at the payload.
    pub(super) fn read(file: &mut impl Read) -> Result<Self> {
        if !take(file, LEAD_SIZE as u64)?.starts_with(&LEAD_MAGIC) {
            return Err(not_a_package());
        }
        let signatures = Header::read(file)?;
        let padded = signatures.bytes.len().next_multiple_of(8);
        take(file, (padded - signatures.bytes.len()) as u64)?;
        Ok(Self { signatures, header: Header::read(file)?, offset: (LEAD_SIZE + padded) as u64 })
    }
}

impl Header {
    fn read(file: &mut impl Read) -> Result<Self> {
        let mut bytes = take(file, 16)?;
        let table = 16 * u64::from(number(&bytes[8..12]));
        let size = table + u64::from(number(&bytes[12..]));
        if !bytes.starts_with(&HEADER_MAGIC) || size > HEADER_LIMIT {
            return Err(not_a_package());
        }
        bytes.extend(take(file, size)?);
        Ok(Self { bytes, values: 16 + table as usize })
    }

    /// The bytes from a value's start on, and how many items it has.
    fn value(&self, tag: u32) -> (&[u8], usize) {
        let (table, values) = self.bytes.split_at(self.values);
        let entry = table[16..].chunks(16).find(|entry| number(&entry[..4]) == tag);
        let value = |entry: &[u8]| {
            Some((values.get(number(&entry[8..12]) as usize..)?, number(&entry[12..]) as usize))
        };
        entry.and_then(value).unwrap_or_default()
    }

    pub(super) fn binary(&self, tag: u32) -> Option<&[u8]> {
        let (bytes, count) = self.value(tag);
        bytes.get(..count).filter(|bytes| !bytes.is_empty())
    }

    pub(super) fn texts(&self, tag: u32) -> Vec<String> {
        let (bytes, count) = self.value(tag);
        bytes
            .split(|byte| *byte == 0)
            .take(count)
            .map(|text| String::from_utf8_lossy(text).into_owned())
            .collect()
    }

    pub(super) fn text(&self, tag: u32) -> String {
        self.texts(tag).into_iter().next().unwrap_or_default()
    }

    /// `width` is each number's size in bytes, at most 4.
    pub(super) fn numbers(&self, tag: u32, width: usize) -> Vec<u32> {
        let (bytes, count) = self.value(tag);
        bytes.chunks_exact(width).take(count).map(number).collect()
    }

    pub(super) fn number(&self, tag: u32) -> u32 {
        self.numbers(tag, 4).first().copied().unwrap_or(0)
    }

    pub(super) fn nevra(&self) -> Nevra {
        let version =
            Version { epoch: self.number(EPOCH), version: self.text(VERSION), release: self.text(RELEASE) };
        Nevra { name: self.text(NAME), version, architecture: self.text(ARCHITECTURE) }
    }
}

fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte))
}

fn take(file: &mut impl Read, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(count).read_to_end(&mut bytes)? as u64 != count {
        return Err(not_a_package());
    }
    Ok(bytes)
}

fn not_a_package() -> Error {
    Error::failed("it is not an rpm package")
}
