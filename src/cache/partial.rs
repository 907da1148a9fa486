//! A download in progress, which a later run can finish.
//!
//! The file holds the content at its final offsets and then, for each part, how many of its bytes are there
//! and their CRC. After a power cut the table can be ahead of the content, and a file with no known digest
//! has nothing else to show that.
//!
//! Once a bundle has room for the content, it moves there, and the file keeps only the table.

use std::{
    io,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use bytes::Buf;
use fs_err::os::unix::fs::FileExt;
use rustix::fs::FallocateFlags;

use super::{Room, framed::Framed};
use crate::base::{Blob, Hasher, Result, blocking};

/// One connection rarely fills a long link, so anything larger is fetched in several ranges at once.
const SMALLEST_PART: u64 = 16 << 20;
const MOST_PARTS: u64 = 64;

#[derive(Clone, Copy, Default)]
struct Part {
    crc: u32,
    filled: u64,
}

const ROW: u64 = 12;
const BUFFER: u64 = 256 << 10;

pub(crate) struct Partial {
    file: fs_err::File,
    path: PathBuf,
    size: u64,
    part_size: u64,
    parts: Mutex<Vec<Part>>,
    hasher: Mutex<Hasher>,
    room: OnceLock<Arc<Room>>,
}

/// The offset and the length of each buffer's worth in the range.
fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    range
        .clone()
        .step_by(BUFFER as usize)
        .map(move |offset| (offset, (range.end - offset).min(BUFFER) as usize))
}

impl Partial {
    /// Opens the file and locks it, waiting while another run has it.
    pub(crate) async fn claim(path: &Path, size: u64) -> Result<Self> {
        let file = loop {
            let file =
                fs_err::OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)?;
            // The run that held the lock may have moved this very file into place.
            let still_there = || Ok::<_, io::Error>(std::fs::metadata(path)?.ino() == file.metadata()?.ino());
            match file.file().try_lock() {
                Ok(()) if still_there().unwrap_or(false) => break file,
                Ok(()) | Err(std::fs::TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                Err(error) => return Err(io::Error::from(error).into()),
            }
        };
        super::mark_used(file.file());
        let count = (size / SMALLEST_PART).clamp(1, MOST_PARTS);
        let (parts, part_size) =
            (Mutex::new(vec![Part::default(); count as usize]), size.div_ceil(count).max(1));
        let (hasher, room) = Default::default();
        Ok(Self { file, path: path.to_owned(), size, part_size, parts, hasher, room })
    }

    /// Takes over the parts of an earlier run that still match their CRC. They are in `elsewhere` if that run had
    /// moved them to its bundle.
    pub(super) async fn resume(self, elsewhere: Option<Framed>) -> Result<Self> {
        let length = self.size + self.parts.lock().unwrap().len() as u64 * ROW;
        if self.file.metadata()?.len() != length {
            self.file.set_len(length)?;
            return Ok(self);
        }
        blocking(move || self.recover(elsewhere.as_ref()).map(|()| self)).await
    }

    fn recover(&self, elsewhere: Option<&Framed>) -> Result<()> {
        let mut buffer = vec![0; BUFFER as usize];
        for (index, part) in (0..).zip(self.parts.lock().unwrap().iter_mut()) {
            let (mut row, start) = ([0; ROW as usize], index * self.part_size);
            self.file.read_exact_at(&mut row, self.size + index * ROW)?;
            let mut row = &row[..];
            let claimed = Part { crc: row.get_u32_le(), filled: row.get_u64_le() };
            let end = (start + claimed.filled.min(self.part_size)).min(self.size);
            let mut crc = crc32fast::Hasher::new();
            for (offset, length) in pieces(start..end) {
                let piece = &mut buffer[..length];
                match elsewhere {
                    // A power cut may have left that bundle short.
                    Some(bundle) if bundle.read_exact_at(piece, offset).is_err() => break,
                    Some(_) => self.file.write_all_at(piece, offset)?,
                    None => self.file.read_exact_at(piece, offset)?,
                }
                crc.update(piece);
            }
            if crc.finalize() == claimed.crc && end - start == claimed.filled {
                *part = claimed;
            }
        }
        Ok(())
    }

    /// How many of the bytes are there.
    pub(super) fn filled(&self) -> u64 {
        self.parts.lock().unwrap().iter().map(|part| part.filled).sum()
    }

    /// Copies what is there to the room, where all the rest will go. Nothing may write meanwhile. It blocks.
    pub(super) fn move_into(&self, room: Arc<Room>) -> Result<()> {
        let _nothing_reads = self.hasher.lock().unwrap();
        let mut buffer = vec![0; self.filled().min(BUFFER) as usize];
        for (index, part) in (0..).zip(self.parts.lock().unwrap().iter()) {
            let start = index * self.part_size;
            for (offset, length) in pieces(start..start + part.filled) {
                self.file.read_exact_at(&mut buffer[..length], offset)?;
                room.write_all_at(&buffer[..length], offset)?;
            }
        }
        if room.begin().is_ok() && self.room.set(room).is_ok() {
            // This only frees the space sooner.
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = rustix::fs::fallocate(&self.file, hole, 0, self.size);
        }
        Ok(())
    }

    /// What each part still lacks. A finished part gives nothing.
    pub(crate) fn gaps(&self) -> Vec<Range<u64>> {
        let gap = |(index, part): (u64, &Part)| {
            index * self.part_size + part.filled..((index + 1) * self.part_size).min(self.size)
        };
        (0..).zip(self.parts.lock().unwrap().iter()).map(gap).filter(|gap| !gap.is_empty()).collect()
    }

    /// The end of the bytes that are there from the start, with no gap.
    pub(crate) fn frontier(&self) -> u64 {
        self.gaps().first().map_or(self.size, |gap| gap.start)
    }

    /// Hashes the bytes too if they are next in line, while the processor's cache still has them.
    pub(crate) fn write(&self, mut offset: u64, mut bytes: &[u8]) -> Result<()> {
        match self.room.get() {
            Some(room) => room.write_all_at(bytes, offset)?,
            None => self.file.write_all_at(bytes, offset)?,
        }
        if let Ok(mut hasher) = self.hasher.try_lock()
            && hasher.size() == offset
        {
            hasher.update(bytes);
        }
        while !bytes.is_empty() {
            let (index, within) = (offset / self.part_size, offset % self.part_size);
            let piece = bytes
                .split_off(..(self.part_size - within).min(bytes.len() as u64) as usize)
                .unwrap_or_default();
            let part = &mut self.parts.lock().unwrap()[index as usize];
            let mut crc = crc32fast::Hasher::new_with_initial(if within == 0 { 0 } else { part.crc });
            crc.update(piece);
            *part = Part { crc: crc.finalize(), filled: within + piece.len() as u64 };
            self.file.write_all_at(
                &[&part.crc.to_le_bytes()[..], &part.filled.to_le_bytes()].concat(),
                self.size + index * ROW,
            )?;
            offset += piece.len() as u64;
        }
        Ok(())
    }

    pub(crate) fn hashed(&self) -> u64 {
        self.hasher.try_lock().map_or(0, |hasher| hasher.size())
    }

    /// Hashes what arrived out of turn, up to the frontier, and names all that is hashed. It blocks.
    pub(crate) fn catch_up(&self) -> Result<Blob> {
        let (mut hasher, mut buffer) = (self.hasher.lock().unwrap(), Vec::new());
        while hasher.size() < self.frontier() {
            buffer.resize((self.frontier() - hasher.size()).min(BUFFER) as usize, 0);
            match self.room.get() {
                Some(room) => room.content.read_exact_at(&mut buffer, hasher.size())?,
                None => self.file.read_exact_at(&mut buffer, hasher.size())?,
            }
            hasher.update(&buffer);
        }
        Ok(hasher.blob())
    }

    pub(crate) fn start_over(&self) -> Result<()> {
        *self.hasher.lock().unwrap() = Hasher::default();
        let mut parts = self.parts.lock().unwrap();
        parts.fill(Part::default());
        Ok(self.file.write_all_at(&vec![0; parts.len() * ROW as usize], self.size)?)
    }

    /// Makes it an entry of the cache: the file at `path`, unless it is in a room.
    pub(crate) fn finish(&self, path: &Path) -> Result<()> {
        if let Some(room) = self.room.get() {
            room.finish()?;
            return Ok(fs_err::remove_file(&self.path)?);
        }
        self.file.set_len(self.size)?;
        Ok(fs_err::rename(&self.path, path)?)
    }

    pub(crate) fn remove(&self) -> Result<()> {
        if let Some(room) = self.room.get() {
            room.abandon();
        }
        Ok(fs_err::remove_file(&self.path)?)
    }
}
