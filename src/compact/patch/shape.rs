//! What a patch knows about each file: where it is loaded, where its code is, and where its tables start.
//!
//! A patch spells this out, so applying one needs no knowledge of any executable format.

use std::ops::Range;

use crate::{
    base::Result,
    compact::wire::{at_most, list, malformed, put},
};

/// How many tables a shape can name.
pub(super) const TABLES: usize = 6;
pub(super) const REGION_LIMIT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    /// Words, aligned to four bytes.
    Data = 0,
    X86 = 1,
    Arm64 = 2,
}

/// A stretch of a file that is loaded into memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Region {
    pub range: Range<usize>,
    /// The lowest 32 bits of where it is loaded.
    pub address: u32,
    pub content: Content,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Shape {
    pub len: usize,
    /// Ascending, and apart.
    pub regions: Vec<Region>,
    /// The offsets from which the file's own offsets count, or zero. Two files' tables pair up by number.
    pub tables: [u32; TABLES],
}

impl Shape {
    pub(super) fn offset_of(&self, address: u32) -> Option<usize> {
        self.regions.iter().find_map(|region| {
            let within = address.wrapping_sub(region.address) as usize;
            (within < region.range.len()).then(|| region.range.start + within)
        })
    }

    pub(super) fn region_at(&self, offset: usize) -> Option<&Region> {
        self.regions.iter().find(|region| region.range.contains(&offset))
    }

    pub(super) fn address_of(&self, offset: usize) -> Option<u32> {
        self.region_at(offset).map(|region| region.address.wrapping_add((offset - region.range.start) as u32))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        put(out, self.len as u64);
        put(out, self.regions.len() as u64);
        let mut end = 0;
        for Region { range, address, content } in &self.regions {
            for number in [range.start - end, range.len(), *address as usize, *content as usize] {
                put(out, number as u64);
            }
            end = range.end;
        }
        self.tables.iter().for_each(|table| put(out, (*table).into()));
    }

    /// Reads the shape of a file of at most `limit` bytes.
    pub(super) fn decode(input: &mut &[u8], limit: usize) -> Result<Self> {
        let len = at_most(input, limit)?;
        let mut end = 0;
        let regions = list(input, REGION_LIMIT, |input| {
            let start = end + at_most(input, len - end)?;
            end = start + at_most(input, len - start)?;
            let address = at_most(input, u32::MAX as usize)? as u32;
            let content = [Content::Data, Content::X86, Content::Arm64].get(at_most(input, 255)?).copied();
            let content = content.ok_or_else(|| malformed("a patch names an unknown kind of code"))?;
            Ok(Region { range: start..end, address, content })
        })?;
        let mut tables = [0; TABLES];
        for table in &mut tables {
            *table = at_most(input, len)? as u32;
        }
        Ok(Self { len, regions, tables })
    }
}
