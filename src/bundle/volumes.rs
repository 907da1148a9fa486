//! One byte stream, kept in a single file or cut into numbered volumes.

use std::{
    collections::BTreeMap,
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, RwLock},
};

use fs_err::{File, os::unix::fs::FileExt};

use crate::base::{
    Digest, Error, Hasher, Result,
    durable::{Mode, folder_of},
};

pub(crate) const MOST_VOLUMES: u64 = 100_000;
/// Files kept open between reads. A bundle may have more volumes than a process may have files.
const MOST_OPEN: usize = 256;

/// The path of the bundle that `path` is, or is a volume of.
pub(crate) fn bundle_name(path: &Path) -> PathBuf {
    if number_of(path).is_some() { path.with_extension("") } else { path.to_owned() }
}

pub(super) fn number_of(path: &Path) -> Option<u64> {
    let digits = path.extension()?.to_str()?;
    digits
        .parse()
        .ok()
        .filter(|number| (1..=MOST_VOLUMES).contains(number) && format!("{number:03}") == digits)
}

pub(crate) fn volume_path(bundle: &Path, number: u64) -> PathBuf {
    bundle.with_added_extension(format!("{number:03}"))
}

/// The files that are named like the bundle's volumes, by number, in its own folder and then in `folders`.
pub(crate) fn volumes_of(bundle: &Path, folders: &[PathBuf]) -> Result<BTreeMap<u64, PathBuf>> {
    let mut found = BTreeMap::new();
    let own = Some(folder_of(bundle)).filter(|folder| folder.exists());
    for folder in own.into_iter().chain(folders.iter().map(PathBuf::as_path)) {
        for entry in fs_err::read_dir(folder)? {
            let path = entry?.path();
            if let Some(number) = number_of(&path)
                && path.file_stem() == bundle.file_name()
                && path.is_file()
            {
                found.entry(number).or_insert(path);
            }
        }
    }
    // `NAME.2027` is someone's dated copy, unless the volumes really count that far.
    let beyond = (999..).find(|number| !found.contains_key(number)).unwrap_or_default().max(1000);
    found.split_off(&beyond);
    Ok(found)
}

pub(crate) struct Volume {
    pub path: PathBuf,
    pub range: Range<u64>,
}

pub(crate) struct Volumes {
    pub list: Vec<Volume>,
    open: Mutex<BTreeMap<usize, Arc<File>>>,
    patches: RwLock<Vec<Patch>>,
}

/// A damaged stretch that is read from another copy of the bundle.
pub(crate) struct Patch {
    pub range: Range<u64>,
    pub from: Arc<Volumes>,
}

impl Volumes {
    pub(crate) fn of(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let (mut list, mut open, mut end) = (Vec::new(), BTreeMap::new(), 0);
        for path in paths {
            if path.is_dir() {
                return Err(Error::input(format!("{} is a folder", path.display())).hint(
                    "name a bundle, or one of its volumes; `stowage inventory` makes a site into a base",
                ));
            }
            // An open file stays the same bundle when a nightly job replaces it.
            let file = File::open(&path).map_err(Error::input)?;
            let start = end;
            end += file.metadata()?.len();
            if open.len() < MOST_OPEN {
                open.insert(list.len(), Arc::new(file));
            }
            list.push(Volume { path, range: start..end });
        }
        Ok(Self { list, open: Mutex::new(open), patches: RwLock::default() })
    }

    /// Cuts each volume to that length.
    pub(super) fn set_lengths(&mut self, lengths: &[u64]) {
        let mut start = 0;
        for (volume, length) in self.list.iter_mut().zip(lengths) {
            volume.range = start..start + length;
            start += length;
        }
    }

    /// The mode for a copy of something in them: no more open than any of the files.
    pub(crate) fn mode(&self) -> Result<Mode> {
        let mut mode = Mode::USUAL;
        for volume in &self.list {
            mode = mode.within(Mode::of(&fs_err::metadata(&volume.path)?));
        }
        Ok(mode)
    }

    /// Keeps the patches only if `they_help` once they are in place.
    pub(super) fn try_patches(&self, patches: Vec<Patch>, they_help: &dyn Fn() -> bool) -> bool {
        let before = self.patches.read().unwrap().len();
        self.patches.write().unwrap().extend(patches);
        let helped = they_help();
        if !helped {
            self.patches.write().unwrap().truncate(before);
        }
        helped
    }

    pub(crate) fn length(&self) -> u64 {
        self.list.last().map_or(0, |volume| volume.range.end)
    }

    fn file(&self, index: usize) -> io::Result<Arc<File>> {
        let mut open = self.open.lock().unwrap();
        if !open.contains_key(&index) {
            if open.len() == MOST_OPEN {
                open.pop_first();
            }
            open.insert(index, Arc::new(File::open(&self.list[index].path)?));
        }
        Ok(open[&index].clone())
    }

    pub(crate) fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        let patches = self.patches.read().unwrap();
        while !buffer.is_empty() {
            let next =
                patches.iter().filter(|patch| patch.range.end > offset).min_by_key(|patch| patch.range.start);
            let (source, end) = match next {
                Some(patch) if patch.range.start <= offset => (&*patch.from, patch.range.end),
                Some(patch) => (self, patch.range.start),
                None => (self, u64::MAX),
            };
            let here = (end - offset).min(buffer.len() as u64) as usize;
            source.read_files_at(&mut buffer[..here], offset)?;
            buffer = &mut buffer[here..];
            offset += here as u64;
        }
        Ok(())
    }

    fn read_files_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            let index = self.list.partition_point(|volume| volume.range.end <= offset);
            let range = &self.list.get(index).ok_or(io::ErrorKind::UnexpectedEof)?.range;
            let here = (range.end - offset).min(buffer.len() as u64) as usize;
            self.file(index)?.read_exact_at(&mut buffer[..here], offset - range.start)?;
            buffer = &mut buffer[here..];
            offset += here as u64;
        }
        Ok(())
    }

    /// As much as one volume has in the page cache.
    pub(crate) fn read_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let index = self.list.partition_point(|volume| volume.range.end <= offset);
        let is_patched = !self.patches.read().unwrap().is_empty();
        let Some(volume) = self.list.get(index).filter(|_| !is_patched) else { return Ok(0) };
        let here = (volume.range.end - offset).min(buffer.len() as u64) as usize;
        Ok(crate::base::read_cached(
            self.file(index)?.file(),
            &mut buffer[..here],
            Some(offset - volume.range.start),
        ))
    }

    pub(crate) fn read_vec(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    pub(crate) fn digest(&self, range: Range<u64>) -> io::Result<Digest> {
        let (mut hasher, mut buffer) = (Hasher::default(), vec![0; 256 << 10]);
        for offset in range.clone().step_by(buffer.len()) {
            let piece = &mut buffer[..(range.end - offset).min(256 << 10) as usize];
            self.read_exact_at(piece, offset)?;
            hasher.update(piece);
        }
        Ok(hasher.blob().digest)
    }
}
