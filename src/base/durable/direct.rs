//! Writing a long run of bytes that is going to be synced.
//!
//! It goes past the page cache where the file system allows. Filling fresh pages only to write them back costs
//! more than hashing the bytes, and pushes the downloads that are about to be read out of memory.

use std::{
    io::{self, Write},
    path::Path,
};

use fs_err::{File, os::unix::fs::FileExt};

/// Direct writes must be aligned to this, in the file and in memory.
const ALIGNMENT: usize = 4096;
const BATCH: usize = 2 << 20;

/// `flush` must be called at the end.
pub(crate) struct DirectWriter {
    file: File,
    direct: Option<std::fs::File>,
    /// The bytes from `start` on are waiting to go to `offset`. Both are equally far from alignment.
    buffer: Vec<u8>,
    start: usize,
    offset: u64,
}

impl DirectWriter {
    /// Makes the file if need be. About `length` bytes will be written at `offset`.
    pub(crate) fn open(path: &Path, offset: u64, length: u64) -> io::Result<Self> {
        let file = fs_err::OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        let direct = if length >= 256 << 10 { open_direct(path) } else { None };
        let buffer = Vec::with_capacity(length.min(BATCH as u64) as usize + 3 * ALIGNMENT);
        let mut writer = Self { file, direct, buffer, start: 0, offset };
        writer.rewind();
        Ok(writer)
    }

    /// For a file that others write through the page cache meanwhile. Not every file system keeps the two in step.
    #[must_use]
    pub(crate) fn through_page_cache(self) -> Self {
        Self { direct: None, ..self }
    }

    fn rewind(&mut self) {
        self.start = self.buffer.as_ptr().align_offset(ALIGNMENT) + (self.offset % ALIGNMENT as u64) as usize;
        self.buffer.resize(self.start, 0);
    }
}

fn open_direct(path: &Path) -> Option<std::fs::File> {
    use rustix::fs::{Mode, OFlags};
    rustix::fs::open(path, OFlags::WRONLY | OFlags::DIRECT | OFlags::CLOEXEC, Mode::empty())
        .ok()
        .map(Into::into)
}

impl Write for DirectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A full buffer ends on a boundary, so only a run's first and last bytes are ever unaligned.
        let full = self.buffer.as_ptr().align_offset(ALIGNMENT)
            + (self.buffer.capacity() / ALIGNMENT - 1) * ALIGNMENT;
        let taken = bytes.len().min(full - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        if self.buffer.len() == full {
            self.flush()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let waiting = &self.buffer[self.start..];
        let (head, rest) = waiting.split_at(waiting.as_ptr().align_offset(ALIGNMENT).min(waiting.len()));
        let (body, tail) = rest.split_at(rest.len() / ALIGNMENT * ALIGNMENT);
        let at = self.offset + head.len() as u64;
        // If the direct write fails, the plain one either works or gives the error with its path.
        self.direct.take_if(|direct| std::os::unix::fs::FileExt::write_all_at(direct, body, at).is_err());
        if self.direct.is_some() {
            self.file.write_all_at(head, self.offset)?;
            self.file.write_all_at(tail, at + body.len() as u64)?;
        } else {
            self.file.write_all_at(waiting, self.offset)?;
        }
        self.offset += waiting.len() as u64;
        self.rewind();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_at_any_offset_land_beside_each_other_in_any_order() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let content: Vec<u8> = (0..5_000_000_u32).map(|at| (at % 251) as u8).collect();
        for range in [300_001..4_700_003, 0..1, 4_700_003..5_000_000, 1..300_001] {
            let mut writer = DirectWriter::open(&path, range.start as u64, range.len() as u64).unwrap();
            content[range].chunks(70_001).for_each(|piece| writer.write_all(piece).unwrap());
            writer.flush().unwrap();
        }
        assert!(std::fs::read(path).unwrap() == content);
    }
}
