//! A download in progress, which a later run can finish.
//!
//! The file holds the content at its final offsets and then, for each part, how many of its bytes are there.

use std::{
    io,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use fs_err::os::unix::fs::FileExt;

use crate::{
    artifact::{Blob, Hasher},
    error::Result,
};

/// One connection rarely fills a long link, so anything larger is fetched in several ranges at once.
const SMALLEST_PART: u64 = 16 << 20;
const MOST_PARTS: u64 = 64;

pub struct Partial {
    file: fs_err::File,
    path: PathBuf,
    size: u64,
    part_size: u64,
    filled: Vec<AtomicU64>,
    hasher: Mutex<Hasher>,
}

impl Partial {
    /// Opens the file and locks it, waiting while another run has it.
    pub async fn claim(path: &Path, size: u64) -> Result<Self> {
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
        let parts = (size / SMALLEST_PART).clamp(1, MOST_PARTS);
        let mut table = vec![0; parts as usize * 8];
        if file.metadata()?.len() == size + parts * 8 {
            file.read_exact_at(&mut table, size)?;
        } else {
            file.set_len(size + parts * 8)?;
            file.write_all_at(&table, size)?;
        }
        let filled =
            table.as_chunks().0.iter().map(|bytes| AtomicU64::new(u64::from_le_bytes(*bytes))).collect();
        let part_size = size.div_ceil(parts).max(1);
        Ok(Self { file, path: path.to_owned(), size, part_size, filled, hasher: Mutex::default() })
    }

    /// What each part still lacks. A finished part gives nothing.
    pub fn gaps(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        let gap = |(part, filled): (usize, &AtomicU64)| {
            let start = part as u64 * self.part_size;
            start.saturating_add(filled.load(SeqCst))..(start + self.part_size).min(self.size)
        };
        self.filled.iter().enumerate().map(gap).filter(|gap| !gap.is_empty())
    }

    /// The end of the bytes that are there from the start, with no gap.
    pub fn frontier(&self) -> u64 {
        self.gaps().next().map_or(self.size, |gap| gap.start)
    }

    /// Hashes the bytes too if they are next in line, while the processor's cache still has them.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, offset)?;
        if let Ok(mut hasher) = self.hasher.try_lock()
            && hasher.size() == offset
        {
            hasher.update(bytes);
        }
        let end = offset + bytes.len() as u64;
        for part in offset / self.part_size..end.div_ceil(self.part_size) {
            let filled = (end - part * self.part_size).min(self.part_size);
            self.filled[part as usize].store(filled, SeqCst);
            self.file.write_all_at(&filled.to_le_bytes(), self.size + part * 8)?;
        }
        Ok(())
    }

    pub fn hashed(&self) -> u64 {
        self.hasher.try_lock().map_or(0, |hasher| hasher.size())
    }

    /// Hashes what arrived out of turn, up to the frontier, and names all that is hashed. It blocks.
    pub fn catch_up(&self) -> Result<Blob> {
        let (mut hasher, mut buffer) = (self.hasher.lock().unwrap(), Vec::new());
        while hasher.size() < self.frontier() {
            buffer.resize((self.frontier() - hasher.size()).min(256 << 10) as usize, 0);
            self.file.read_exact_at(&mut buffer, hasher.size())?;
            hasher.update(&buffer);
        }
        Ok(hasher.blob())
    }

    pub fn start_over(&self) -> Result<()> {
        *self.hasher.lock().unwrap() = Hasher::default();
        self.filled.iter().for_each(|filled| filled.store(0, SeqCst));
        Ok(self.file.write_all_at(&vec![0; self.filled.len() * 8], self.size)?)
    }

    pub fn move_to(&self, path: &Path) -> Result<()> {
        self.file.set_len(self.size)?;
        Ok(fs_err::rename(&self.path, path)?)
    }

    pub fn remove(&self) -> Result<()> {
        Ok(fs_err::remove_file(&self.path)?)
    }
}
