//! Packs and their indexes.
//!
//! libgit2 would spend longer on indexing and writing packs than Stowage spends on all the rest of a bundle.

mod budget;
mod delta;
mod file;
mod growing;
mod index;
mod objects;
mod receive;
mod resolve;
mod workers;
mod write;

use std::io::{self, Read, Write};

pub(crate) use index::Index;
pub(crate) use objects::{Objects, Pack};
pub(crate) use receive::{is_intact, receive};
use sha1::{Digest as _, Sha1};
pub(crate) use workers::on_worker;
pub(crate) use write::{Bases, Planned, write, write_on_all_workers};

use crate::{
    base::{Blob, Error, Result, Store},
    kinds::git::object::Id,
};

const SIGNATURE: &[u8; 8] = b"PACK\0\0\0\x02";
const HEADER_SIZE: u64 = 12;
const TRAILER_SIZE: u64 = 20;
pub(super) const EMPTY_SIZE: u64 = HEADER_SIZE + TRAILER_SIZE;
const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;
/// The largest object that is held in memory, as a delta and its base must be. Git makes none over 512 MiB.
const MEMORY_LIMIT: u64 = 1 << 30;

/// Writes one pack with the entries of all. An entry finds its base by distance, so it can be copied as it is.
pub(crate) fn concatenate(packs: &[Blob], store: &dyn Store, out: impl Write) -> Result<()> {
    let (mut readers, mut entries) = (Vec::new(), 0u32);
    for &pack in packs {
        let (mut reader, mut signature, mut count) = (store.open_verified(pack)?, [0; 8], [0; 4]);
        reader.read_exact(&mut signature)?;
        reader.read_exact(&mut count)?;
        entries = entries.saturating_add(u32::from_be_bytes(count));
        readers.push(reader.take(pack.size.saturating_sub(EMPTY_SIZE)));
    }
    let mut out = Summed::new(out);
    out.write_all(SIGNATURE)?;
    out.write_all(&entries.to_be_bytes())?;
    for mut reader in readers {
        io::copy(&mut reader, &mut out)?;
        // The pack is verified when its last bytes are read.
        io::copy(&mut reader.into_inner(), &mut io::sink())?;
    }
    Ok(out.finish().map(drop)?)
}

fn damaged(detail: &str) -> Error {
    Error::failed(format!("a git pack is damaged: {detail}"))
}

/// Packs and indexes both end in the SHA-1 of all that came before.
struct Summed<W> {
    out: W,
    hasher: Sha1,
}

impl<W: Write> Summed<W> {
    fn new(out: W) -> Self {
        Self { out, hasher: Sha1::new() }
    }

    fn finish(mut self) -> io::Result<Id> {
        let sum = Id::from_hasher(self.hasher);
        self.out.write_all(&sum.0)?;
        Ok(sum)
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Seven bits to a byte, the lowest first.
fn push_size(out: &mut Vec<u8>, mut size: u64) {
    while size >= 0x80 {
        out.push(size as u8 | 0x80);
        size >>= 7;
    }
    out.push(size as u8);
}

fn take_size(rest: &mut &[u8]) -> Option<u64> {
    let mut size = 0;
    for shift in (0..56).step_by(7) {
        let byte = rest.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(size);
        }
    }
    None
}
