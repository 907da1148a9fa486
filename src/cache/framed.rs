//! Content that lies in a raw frame inside a bundle's file.

use std::{
    io::{self, Read, Seek, SeekFrom},
    sync::Arc,
};

use fs_err::{File, os::unix::fs::FileExt};
use serde::{Deserialize, Serialize};

use crate::base::{Source, raw_frame, read_cached, sought};

/// Where the frame begins, and the size of its content.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Extent {
    pub start: u64,
    pub size: u64,
}

#[derive(Clone)]
pub(super) struct Framed {
    file: Arc<File>,
    pub extent: Extent,
    /// Of the next `read`.
    position: u64,
}

/// How many of `length` bytes at `position` are in the same block.
fn in_one_block(position: u64, length: usize) -> usize {
    (raw_frame::BLOCK - position % raw_frame::BLOCK).min(length as u64) as usize
}

impl Framed {
    pub(super) fn new(file: Arc<File>, extent: Extent) -> Self {
        Self { file, extent, position: 0 }
    }

    fn offset(&self, position: u64) -> u64 {
        self.extent.start.saturating_add(raw_frame::offset(position))
    }

    pub(super) fn read_exact_at(&self, mut buffer: &mut [u8], mut position: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            let (piece, rest) = buffer.split_at_mut(in_one_block(position, buffer.len()));
            self.file.read_exact_at(piece, self.offset(position))?;
            position += piece.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    /// Writes the headers too, each with the first byte that follows it.
    pub(super) fn write_all_at(&self, mut bytes: &[u8], mut position: u64) -> io::Result<()> {
        if position == 0 {
            self.file.write_all_at(&raw_frame::HEADER, self.extent.start)?;
        }
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(in_one_block(position, bytes.len()));
            let offset = self.offset(position);
            if position.is_multiple_of(raw_frame::BLOCK) {
                let (header, _) = raw_frame::block(position / raw_frame::BLOCK, self.extent.size);
                self.file.write_all_at(&header, offset - header.len() as u64)?;
            }
            self.file.write_all_at(piece, offset)?;
            position += piece.len() as u64;
            bytes = rest;
        }
        Ok(())
    }

    /// How much of a buffer of that length the next `read` fills.
    fn next_piece(&self, length: usize) -> usize {
        let left = self.extent.size.saturating_sub(self.position);
        in_one_block(self.position, left.min(length as u64) as usize)
    }
}

impl Read for Framed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.next_piece(buffer.len());
        self.read_exact_at(&mut buffer[..count], self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Framed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = sought(to, self.position, self.extent.size)?;
        Ok(self.position)
    }
}

impl Source for Framed {
    fn read_cached(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, offset) = (self.next_piece(buffer.len()), self.offset(self.position));
        let count = read_cached(self.file.file(), &mut buffer[..length], Some(offset));
        self.position += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_that_are_written_in_any_order_make_the_whole_frame() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bundle");
        let file = fs_err::OpenOptions::new().read(true).write(true).create_new(true).open(&path).unwrap();
        let content: Vec<u8> = (0..400_000_u32).map(|at| (at % 251) as u8).collect();
        let mut framed = Framed::new(Arc::new(file), Extent { start: 7, size: 400_000 });
        for range in [262_144..400_000, 0..1, 131_073..262_144, 1..131_073] {
            framed.write_all_at(&content[range.clone()], range.start as u64).unwrap();
        }
        assert!(std::fs::read(path).unwrap()[7..] == raw_frame::of(&content));
        let mut read = Vec::new();
        framed.read_to_end(&mut read).unwrap();
        assert!(read == content);
    }
}
