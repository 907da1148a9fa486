//! One entry's content, read in place.

use std::{
    io::{self, Read, Seek, SeekFrom},
    sync::Arc,
    time::Instant,
};

use super::{
    Encoding, Entry,
    decoded::{Buffer, Decoded, Slot, make_room_for},
    frames::{self, FRAME},
    volumes::Volumes,
};
use crate::base::{Error, Source, raw_frame, sought};

pub(crate) struct EntryReader {
    volumes: Arc<Volumes>,
    start: u64,
    size: u64,
    position: u64,
    /// Where each compressed frame begins, and the last ends. Empty for a stored entry.
    frames: Vec<u64>,
    decoded: Arc<Slot>,
}

impl EntryReader {
    pub(crate) fn new(volumes: Arc<Volumes>, entry: &Entry, offset: u64) -> Self {
        let (start, mut bounds) = (offset + frames::HEAD, Vec::new());
        if let Encoding::Zstd { frames, .. } = &entry.encoding {
            bounds.push(start);
            frames.iter().for_each(|size| bounds.push(bounds[bounds.len() - 1] + u64::from(*size)));
        }
        Self { volumes, start, size: entry.blob.size, position: 0, frames: bounds, decoded: Arc::default() }
    }

    /// How much of `buffer` the present block or frame can fill.
    fn room(&self, buffer: &[u8]) -> usize {
        let piece = if self.frames.is_empty() { raw_frame::BLOCK } else { FRAME };
        (piece - self.position % piece).min(self.size.saturating_sub(self.position)).min(buffer.len() as u64)
            as usize
    }

    fn read_frame(&self, buffer: &mut [u8]) -> io::Result<()> {
        let (index, mut held) = ((self.position / FRAME) as usize, self.decoded.lock().unwrap());
        let kept = held.take().filter(|frame| frame.index == index);
        let frame = match kept {
            Some(frame) => frame,
            None => {
                drop(held);
                held = make_room_for(&self.decoded);
                let (bytes, now) = (self.decode(index)?, Instant::now());
                Decoded { index, bytes, made: now, used: now }
            }
        };
        buffer.copy_from_slice(&frame.bytes.0[(self.position % FRAME) as usize..][..buffer.len()]);
        *held = Some(Decoded { used: Instant::now(), ..frame });
        Ok(())
    }

    fn decode(&self, index: usize) -> io::Result<Buffer> {
        let length = (self.size - index as u64 * FRAME).min(FRAME) as usize;
        let mut stored = Buffer::of_length((self.frames[index + 1] - self.frames[index]) as usize);
        self.volumes.read_exact_at(&mut stored.0, self.frames[index])?;
        let mut plain = Buffer::of_length(length);
        match zstd::bulk::decompress_to_buffer(&stored.0, &mut plain.0) {
            Ok(count) if count == length => Ok(plain),
            _ => Err(Error::failed("a compressed frame is damaged").into()),
        }
    }
}

impl Read for EntryReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (position, count) = (self.position, self.room(buffer));
        if self.frames.is_empty() {
            self.volumes.read_exact_at(&mut buffer[..count], self.start + raw_frame::offset(position))?;
        } else if count > 0 {
            self.read_frame(&mut buffer[..count])?;
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for EntryReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = sought(to, self.position, self.size)?;
        Ok(self.position)
    }
}

impl Source for EntryReader {
    fn read_cached(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = if self.frames.is_empty() { self.room(buffer) } else { 0 };
        let count =
            self.volumes.read_cached(&mut buffer[..room], self.start + raw_frame::offset(self.position))?;
        self.position += count as u64;
        Ok(count)
    }
}
