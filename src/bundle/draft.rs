//! The files of a bundle that is being written.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use fs_err::File;

use super::volumes::{MOST_VOLUMES, Volumes, volume_path, volumes_of};
use crate::{
    durable::{DirectWriter, folder_of},
    error::{Error, Result},
};

/// A bundle being written. It lives in a hidden folder beside its final place, and goes when it is dropped.
pub struct Draft {
    folder: PathBuf,
    /// Keeps a second run from writing the same bundle.
    _lock: File,
    /// `u64::MAX` for a single file.
    volume_size: u64,
}

impl Draft {
    pub fn create(path: &Path, split: Option<u64>) -> Result<Self> {
        let name =
            path.file_name().ok_or_else(|| Error::input(format!("{} is no file name", path.display())))?;
        let folder = folder_of(path).join(format!(".{}.partial", name.display()));
        fs_err::create_dir_all(&folder)?;
        let lock = File::open(&folder)?;
        if let Err(std::fs::TryLockError::WouldBlock) = lock.file().try_lock() {
            return Err(Error::failed(format!("another run is writing {}", path.display())));
        }
        let draft = Self { folder, _lock: lock, volume_size: split.unwrap_or(u64::MAX) };
        draft.clear().map(|()| draft)
    }

    /// Also removes what a killed run left.
    pub fn clear(&self) -> Result<()> {
        Ok(fs_err::read_dir(&self.folder)?.try_for_each(|entry| fs_err::remove_file(entry?.path()))?)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn volume_size(&self) -> Option<u64> {
        Some(self.volume_size).filter(|size| *size != u64::MAX)
    }

    fn paths(&self, length: u64) -> impl Iterator<Item = PathBuf> + '_ {
        (0..length.div_ceil(self.volume_size)).map(|index| self.folder.join(index.to_string()))
    }

    /// For about `length` bytes at `offset`.
    pub fn run(&self, offset: u64, length: u64) -> Run<'_> {
        Run { draft: self, offset, length, volume: None }
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let mut run = self.run(offset, bytes.len() as u64);
        Ok(run.write_all(bytes).and_then(|()| run.flush())?)
    }

    pub fn written(&self, length: u64) -> Result<Volumes> {
        Volumes::of(self.paths(length))
    }

    /// Syncs the files, moves them into place, and removes what is left of an earlier bundle of that name.
    pub fn commit(self, path: &Path, length: u64) -> Result<Vec<PathBuf>> {
        self.paths(length).try_for_each(|file| File::open(file)?.sync_data())?;
        let mut finals = Vec::new();
        for (number, file) in (1..).zip(self.paths(length)) {
            finals.push(if self.volume_size().is_some() {
                volume_path(path, number)
            } else {
                path.to_owned()
            });
            fs_err::rename(file, &finals[finals.len() - 1])?;
        }
        let kept = if self.volume_size().is_some() { finals.len() as u64 } else { 0 };
        let stale = volumes_of(path, &[])?.split_off(&(kept + 1)).into_values();
        stale
            .chain((kept > 0 && path.exists()).then(|| path.to_owned()))
            .try_for_each(fs_err::remove_file)?;
        crate::durable::sync_folder(folder_of(path))?;
        Ok(finals)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// A run of a draft's bytes, which may cross from one volume to the next. `flush` must be called at its end.
pub struct Run<'a> {
    draft: &'a Draft,
    offset: u64,
    length: u64,
    volume: Option<DirectWriter>,
}

impl Write for Run<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (index, within) = (self.offset / self.draft.volume_size, self.offset % self.draft.volume_size);
        if index >= MOST_VOLUMES {
            return Err(Error::input(format!("--split would give more than {MOST_VOLUMES} volumes")).into());
        }
        let room = self.draft.volume_size - within;
        let volume = match &mut self.volume {
            Some(volume) => volume,
            none => none.insert(DirectWriter::open(
                &self.draft.folder.join(index.to_string()),
                within,
                self.length.min(room),
            )?),
        };
        let taken = volume.write(&bytes[..room.min(bytes.len() as u64) as usize])?;
        self.offset += taken as u64;
        if taken as u64 == room {
            self.flush()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.volume.take().map_or(Ok(()), |mut volume| volume.flush())
    }
}
