//! The files of a bundle that is being written.

use std::{
    ffi::OsStr,
    fs::TryLockError,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use fs_err::File;

use super::{
    Place,
    leftovers::{MARKER, discard, empty},
    switch::{self, Part, Switch},
    volumes::{MOST_VOLUMES, Volumes},
};
use crate::base::{
    Error, Result,
    durable::{self, DirectWriter, folder_of, hidden_beside, identity},
};

/// A bundle being written. It lives in a hidden folder beside its final place, and goes when it is dropped.
pub(crate) struct Draft {
    folder: PathBuf,
    /// Keeps a second run from writing the same bundle, or from tidying this one away.
    _lock: File,
    /// Of the folder. Once that has been renamed, its old name may be another run's.
    identity: Option<(u64, u64)>,
    /// `u64::MAX` for a single file.
    volume_size: u64,
    private: bool,
    /// Set once downloads write to the file too.
    pub is_shared: bool,
}

/// Clears up after the runs that were killed in the bundle's folder, whatever they were writing: a nightly job
/// may never use a name twice. Bundles that were finished move into place, and drafts go.
pub(crate) fn tidy_beside(bundle: &Path) -> Result<()> {
    Switch::resume(bundle)?;
    durable::sweep(folder_of(bundle));
    for entry in std::fs::read_dir(folder_of(bundle)).into_iter().flatten().flatten() {
        let folder = entry.path();
        let name = entry.file_name();
        let Some(name) = name.as_bytes().strip_prefix(b".") else { continue };
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        }
        let name = Path::new(OsStr::from_bytes(name));
        let outcome = if name.extension() == Some(switch::EXTENSION.as_ref()) {
            Switch::resume(&folder.with_file_name(name.with_extension("")))
        } else if folder.join(MARKER).exists()
            && let Ok(lock) = std::fs::File::open(&folder)
            && lock.try_lock().is_ok()
        {
            discard(&folder)
        } else {
            Ok(())
        };
        // It may be another user's, and is not in this run's way.
        if let Err(error) = outcome {
            tracing::info!("cannot clear up after an earlier run: {error}");
        }
    }
    Ok(())
}

impl Draft {
    pub(crate) fn create(path: &Path, split: Option<u64>, private: bool) -> Result<Self> {
        let folder = hidden_beside(path, "partial");
        fs_err::create_dir_all(&folder)?;
        let before = identity(&folder);
        let lock = File::open(&folder)?;
        if matches!(lock.file().try_lock(), Err(TryLockError::WouldBlock)) || identity(&folder) != before {
            return Err(Error::failed(format!("another run is writing {}", path.display())));
        }
        let draft = Self {
            folder,
            _lock: lock,
            identity: before,
            volume_size: split.unwrap_or(u64::MAX),
            private,
            is_shared: false,
        };
        File::create(draft.folder.join(MARKER))?;
        draft.restrict(&draft.folder, 0o700)?;
        draft.clear().map(|()| draft)
    }

    fn restrict(&self, path: &Path, bits: u32) -> Result<()> {
        if self.private { Ok(durable::set_mode(File::open(path)?.file(), bits)?) } else { Ok(()) }
    }

    /// Also removes what a killed run left.
    pub(crate) fn clear(&self) -> Result<()> {
        empty(&self.folder)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn volume_size(&self) -> Option<u64> {
        Some(self.volume_size).filter(|size| *size != u64::MAX)
    }

    /// Its one file, unless it has several or must stay out of the cache.
    pub(crate) fn shareable_file(&self) -> Option<PathBuf> {
        self.paths(1).next().filter(|_| self.volume_size().is_none() && !self.private)
    }

    fn paths(&self, length: u64) -> impl Iterator<Item = PathBuf> + '_ {
        (0..length.div_ceil(self.volume_size)).map(|index| self.folder.join(index.to_string()))
    }

    /// For about `length` bytes at `offset`.
    pub(crate) fn run(&self, offset: u64, length: u64) -> Run<'_> {
        Run { draft: self, offset, length, volume: None }
    }

    pub(crate) fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let mut run = self.run(offset, bytes.len() as u64);
        Ok(run.write_all(bytes).and_then(|()| run.flush())?)
    }

    pub(crate) fn written(&self, length: u64) -> Result<Volumes> {
        Volumes::of(self.paths(length))
    }

    /// Syncs the files, and puts them in the place of any earlier bundle of that name. Gives their names.
    pub(crate) fn commit(
        self,
        place: &Place,
        length: u64,
        root: &[u8],
        signature: Option<&[u8]>,
    ) -> Result<Vec<PathBuf>> {
        let mut parts = match self.volume_size() {
            Some(size) => (1..=length.div_ceil(size)).map(Part::Volume).collect(),
            None => vec![Part::Whole],
        };
        let files = parts.iter().map(|part| part.beside(place.path())).collect();
        for file in self.paths(length) {
            self.restrict(&file, 0o600)?;
        }
        if let Some(signature) = signature {
            fs_err::write(Part::Signature.inside(&self.folder), signature)?;
            parts.push(Part::Signature);
        }
        for part in &parts {
            File::open(part.inside(&self.folder))?.sync_data()?;
        }
        Switch::resume(place.path())?;
        let stale = place.make_way(&parts, root)?;
        Switch::carry_out(&self.folder, place.path(), &parts, &stale)?;
        Ok(files)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if identity(&self.folder) == self.identity {
            let _ = discard(&self.folder);
        }
    }
}

/// A run of a draft's bytes, which may cross from one volume to the next. `flush` must be called at its end.
pub(crate) struct Run<'a> {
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
            none => {
                let path = self.draft.folder.join(index.to_string());
                let volume = DirectWriter::open(&path, within, self.length.min(room))?;
                none.insert(if self.draft.is_shared { volume.through_page_cache() } else { volume })
            }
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
