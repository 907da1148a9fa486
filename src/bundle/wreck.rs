//! Finding the blobs in a bundle whose root or end is lost. Each entry begins with a tar header that names its digest.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    bundle_name, frames,
    volumes::{Volumes, volumes_of},
};
use crate::base::{Blob, Digest, Result, Verified, durable::Mode, raw_frame};

const WINDOW: u64 = 256 << 10;
const BLOB_FOLDER: &[u8] = b"blobs/sha256/";

/// Whatever there is of a bundle's files.
pub struct Wreck(Volumes);

impl Wreck {
    pub fn open(path: &Path, folders: &[PathBuf]) -> Result<Self> {
        let bundle = bundle_name(path);
        if bundle == path && path.exists() {
            return Volumes::of([bundle]).map(Self);
        }
        Volumes::of(volumes_of(&bundle, folders)?.into_values()).map(Self)
    }

    pub fn mode(&self) -> Result<Mode> {
        self.0.mode()
    }

    /// Gives `keep` each blob that a header names, with a reader that fails unless the content is intact. `keep`
    /// says whether it was.
    pub fn scan(&self, keep: &mut dyn FnMut(Blob, &mut dyn Read) -> Result<bool>) -> Result<()> {
        let mut from = 0;
        while let Some((start, blob)) = self.next_head(from) {
            from = start + frames::HEAD;
            let decoder = zstd::Decoder::new(Cursor { volumes: &self.0, position: from })?;
            let is_stored =
                self.0.read_vec(from, raw_frame::HEADER.len()).is_ok_and(|it| it == raw_frame::HEADER);
            if keep(blob, &mut Verified::new(decoder, blob))? && is_stored {
                let end = from + raw_frame::length(blob.size);
                let tail = frames::tail(blob.size);
                if self.0.read_vec(end, tail.len()).is_ok_and(|found| found == tail) {
                    from = end;
                }
            }
        }
        Ok(())
    }

    fn next_head(&self, mut from: u64) -> Option<(u64, Blob)> {
        let before_name = raw_frame::offset(0);
        let mut size = WINDOW;
        while from + frames::HEAD <= self.0.length() {
            let Ok(window) = self.0.read_vec(from, (self.0.length() - from).min(size) as usize) else {
                // A sector that cannot be read is approached and passed in small steps.
                from += if size == WINDOW { 0 } else { 512 };
                size = 1024;
                continue;
            };
            let starts = memchr::memmem::find_iter(&window, BLOB_FOLDER);
            let mut starts = starts.filter_map(|at| (from + at as u64).checked_sub(before_name));
            if let Some(found) = starts.find_map(|start| Some((start, self.head_at(start)?))) {
                return Some(found);
            }
            from += (window.len() - BLOB_FOLDER.len()) as u64;
            size = WINDOW;
        }
        None
    }

    fn head_at(&self, start: u64) -> Option<Blob> {
        let head = self.0.read_vec(start, frames::HEAD as usize).ok()?;
        let header = tar::Header::from_byte_slice(&head[raw_frame::offset(0) as usize..]);
        let name = header.path_bytes();
        let digest = Digest::from_hex(str::from_utf8(name.strip_prefix(BLOB_FOLDER)?).ok()?).ok()?;
        let blob = Blob { digest, size: header.entry_size().ok()? };
        (head == frames::head(&frames::blob_path(blob), blob.size)).then_some(blob)
    }
}

struct Cursor<'a> {
    volumes: &'a Volumes,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = (self.volumes.length() - self.position).min(buffer.len() as u64) as usize;
        if self.volumes.read_exact_at(&mut buffer[..count], self.position).is_err() {
            // The bad sector may lie beyond this entry's end.
            count = count.min(512 - (self.position % 512) as usize);
            self.volumes.read_exact_at(&mut buffer[..count], self.position)?;
        }
        self.position += count as u64;
        Ok(count)
    }
}
