//! Reading a pack's entries at any offset, from a file or from inside a bundle.

use std::io::{Read, Seek, SeekFrom};

use flate2::{Decompress, FlushDecompress, Status};

use super::{HEADER_SIZE, ID_DELTA, MEMORY_LIMIT, OFFSET_DELTA, SIGNATURE, damaged, take_size};
use crate::{
    base::{Content, Error, Result},
    kinds::git::object::{Id, Kind},
};

/// Each page runs this far into the next, so that no header is split.
const LONGEST_HEADER: u64 = 32;

#[derive(Clone, Copy)]
pub(crate) enum Form {
    Whole(Kind),
    DeltaAt(u64),
    DeltaOf(Id),
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub form: Form,
    /// Of the object or the delta, once inflated.
    pub size: u64,
    offset: u64,
    header: usize,
}

/// Most entries are a few dozen bytes long, so a system call for each would cost more than inflating it.
struct Pages {
    content: Box<dyn Content>,
    size: u64,
    held: Vec<(u64, Vec<u8>)>,
}

impl Pages {
    /// Some of the bytes from `offset` on; never none.
    fn at(&mut self, offset: u64) -> Result<&[u8]> {
        let number = offset / self.size;
        let slot = number as usize % self.held.len();
        let (held, bytes) = &mut self.held[slot];
        if *held != number {
            *held = u64::MAX;
            bytes.clear();
            bytes.reserve_exact((self.size + LONGEST_HEADER) as usize);
            self.content.seek(SeekFrom::Start(number * self.size))?;
            (&mut self.content).take(self.size + LONGEST_HEADER).read_to_end(bytes)?;
            *held = number;
        }
        let rest = bytes.get((offset % self.size) as usize..);
        rest.filter(|rest| !rest.is_empty()).ok_or_else(|| damaged("it ends early"))
    }
}

pub(crate) struct PackFile {
    pages: Pages,
    zlib: Decompress,
    buffer: Vec<u8>,
}

impl PackFile {
    /// For reading entries in any order.
    pub(crate) fn new(content: Box<dyn Content>) -> Self {
        Self::with_pages(content, 4 << 10, 512)
    }

    /// For reading each entry once, from the first to the last.
    pub(crate) fn for_one_pass(content: Box<dyn Content>) -> Self {
        Self::with_pages(content, 64 << 10, 1)
    }

    fn with_pages(content: Box<dyn Content>, size: u64, count: usize) -> Self {
        let pages = Pages { content, size, held: vec![(u64::MAX, Vec::new()); count] };
        Self { pages, zlib: Decompress::new(true), buffer: vec![0; 32 << 10] }
    }

    pub(crate) fn count(&mut self) -> Result<u32> {
        let count = self.pages.at(0)?.strip_prefix(SIGNATURE).and_then(<[u8]>::first_chunk);
        count.map(|count| u32::from_be_bytes(*count)).ok_or_else(|| damaged("it has no header"))
    }

    pub(crate) fn entry(&mut self, offset: u64) -> Result<Entry> {
        parse_entry(self.pages.at(offset)?, offset).ok_or_else(|| damaged("an entry has a bad header"))
    }

    /// Hands the content to `sink` piece by piece. Returns where the entry ends, and its CRC.
    pub(crate) fn inflate(
        &mut self,
        entry: Entry,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<(u64, u32)> {
        let mut crc = crc32fast::Hasher::new();
        crc.update(&self.pages.at(entry.offset)?[..entry.header]);
        let start = entry.offset + entry.header as u64;
        self.zlib.reset(true);
        loop {
            let (read, written) = (self.zlib.total_in(), self.zlib.total_out());
            let input = self.pages.at(start + read)?;
            let status = self.zlib.decompress(input, &mut self.buffer, FlushDecompress::None);
            crc.update(&input[..(self.zlib.total_in() - read) as usize]);
            let size = self.zlib.total_out();
            match status {
                Ok(Status::Ok) if size <= entry.size => sink(&self.buffer[..(size - written) as usize])?,
                Ok(Status::StreamEnd) if size == entry.size => {
                    sink(&self.buffer[..(size - written) as usize])?;
                    return Ok((start + self.zlib.total_in(), crc.finalize()));
                }
                _ => return Err(damaged("an entry does not inflate to its size")),
            }
        }
    }

    /// The content, and the entry's CRC.
    pub(crate) fn read(&mut self, entry: Entry) -> Result<(Vec<u8>, u32)> {
        if entry.size > MEMORY_LIMIT {
            return Err(Error::failed("a git object is over the limit of 1 GiB for all but whole files"));
        }
        let mut data = Vec::with_capacity(entry.size as usize);
        let (_, crc) = self.inflate(entry, |piece| {
            data.extend_from_slice(piece);
            Ok(())
        })?;
        Ok((data, crc))
    }
}

fn parse_entry(bytes: &[u8], offset: u64) -> Option<Entry> {
    let (first, mut rest) = bytes.split_first()?;
    let high = if first & 0x80 == 0 { 0 } else { take_size(&mut rest)? };
    let form = match first >> 4 & 7 {
        OFFSET_DELTA => {
            let distance = take_distance(&mut rest).filter(|&distance| distance > 0)?;
            Form::DeltaAt(offset.checked_sub(distance).filter(|&base| base >= HEADER_SIZE)?)
        }
        ID_DELTA => Form::DeltaOf(Id(rest.split_off(..20)?.try_into().ok()?)),
        code => {
            let kinds = [Kind::Commit, Kind::Tree, Kind::Blob, Kind::Tag];
            Form::Whole(kinds.into_iter().find(|&kind| kind as u8 == code)?)
        }
    };
    Some(Entry { form, size: high << 4 | u64::from(first & 15), offset, header: bytes.len() - rest.len() })
}

/// Seven bits to a byte, the highest first, with one added for each byte that follows.
fn take_distance(rest: &mut &[u8]) -> Option<u64> {
    let mut distance = 0;
    for _ in 0..8 {
        let byte = rest.split_off_first()?;
        distance |= u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(distance);
        }
        distance = (distance + 1) << 7;
    }
    None
}
