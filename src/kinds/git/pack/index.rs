//! A pack's index, version 2: where each object is, and the CRC of its entry.

use std::io::{self, BufWriter, Write};

use super::{Summed, damaged};
use crate::{base::Result, kinds::git::object::Id};

const SIGNATURE: &[u8; 8] = b"\xfftOc\0\0\0\x02";
const IDS: usize = SIGNATURE.len() + 256 * 4;
/// Marks an offset as a place in the table of large ones.
const LARGE: u32 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row {
    pub id: Id,
    pub offset: u64,
    pub crc: u32,
}

impl Row {
    pub(super) fn moved_by(self, distance: u64) -> Self {
        Self { offset: self.offset + distance, ..self }
    }
}

pub(crate) struct Index {
    bytes: Vec<u8>,
    count: usize,
}

impl Index {
    pub(crate) fn parse(bytes: Vec<u8>) -> Result<Self> {
        let mut index = Self { bytes, count: 0 };
        if index.bytes.starts_with(SIGNATURE) && index.bytes.len() >= IDS {
            index.count = index.word(IDS - 4) as usize;
            if index.bytes.len() >= IDS + index.count * 28 + 40 {
                return Ok(index);
            }
        }
        Err(damaged("its index cannot be read"))
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.find(id).is_some()
    }

    /// The checksum of the pack that this is the index of.
    pub(crate) fn pack_name(&self) -> Id {
        Id(*self.bytes[self.bytes.len() - 40..].first_chunk().expect("the length was checked"))
    }

    pub(super) fn find(&self, id: Id) -> Option<Row> {
        let bucket = SIGNATURE.len() + 4 * usize::from(id.0[0]);
        let first = if id.0[0] == 0 { 0 } else { self.word(bucket - 4) as usize };
        let ids = &self.bytes[IDS..].as_chunks::<20>().0[..self.count];
        let near = ids.get(first..self.word(bucket) as usize)?;
        let row = first + near.binary_search_by_key(&id, |other| Id(*other)).ok()?;
        let small = self.word(IDS + self.count * 24 + row * 4);
        let offset = if small < LARGE {
            small.into()
        } else {
            let large = self.bytes.get(IDS + self.count * 28 + (small - LARGE) as usize * 8..)?;
            u64::from_be_bytes(*large.first_chunk()?)
        };
        Some(Row { id, offset, crc: self.word(IDS + self.count * 20 + row * 4) })
    }

    fn word(&self, at: usize) -> u32 {
        u32::from_be_bytes(*self.bytes[at..].first_chunk().expect("the length was checked"))
    }
}

/// What is needed to write the index of a pack that has just been read or written.
pub(crate) struct Listing {
    pub name: Id,
    pub(super) rows: Vec<Row>,
}

impl Listing {
    pub(crate) fn write_index(mut self, out: impl Write) -> io::Result<()> {
        self.rows.sort_unstable();
        let (rows, mut large) = (&self.rows, Vec::new());
        let mut out = BufWriter::with_capacity(64 << 10, Summed::new(out));
        out.write_all(SIGNATURE)?;
        for first in 0..=u8::MAX {
            out.write_all(&(rows.partition_point(|row| row.id.0[0] <= first) as u32).to_be_bytes())?;
        }
        rows.iter().try_for_each(|row| out.write_all(&row.id.0))?;
        rows.iter().try_for_each(|row| out.write_all(&row.crc.to_be_bytes()))?;
        for row in rows {
            let small =
                u32::try_from(row.offset).ok().filter(|&offset| offset < LARGE).unwrap_or_else(|| {
                    large.push(row.offset.to_be_bytes());
                    LARGE + large.len() as u32 - 1
                });
            out.write_all(&small.to_be_bytes())?;
        }
        out.write_all(large.as_flattened())?;
        out.write_all(&self.name.0)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_beyond_two_gigabytes_survive() {
        let rows = [(255, 12), (0, 1 << 31), (7, 5 << 32)].map(|(n, offset)| Row {
            id: Id([n; 20]),
            offset,
            crc: 9,
        });
        let mut bytes = Vec::new();
        Listing { name: Id([1; 20]), rows: rows.to_vec() }.write_index(&mut bytes).unwrap();
        let index = Index::parse(bytes.clone()).unwrap();
        assert!(rows.iter().all(|row| index.find(row.id) == Some(*row)));
        assert!(!index.contains(Id([8; 20])));
        assert!((0..IDS + 3 * 28 + 40).all(|length| Index::parse(bytes[..length].to_vec()).is_err()));
    }
}
