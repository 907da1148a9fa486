//! One byte stream, kept in a single file or cut into numbered volumes.

use std::{
    collections::BTreeMap,
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use fs_err::{File, os::unix::fs::FileExt};

use super::footer::Footer;
use crate::{
    artifact::{Digest, Hasher},
    durable::folder_of,
    error::{Error, Result},
};

pub const MOST_VOLUMES: u64 = 100_000;
/// Files kept open between reads. A bundle may have more volumes than a process may have files.
const MOST_OPEN: usize = 256;

/// The path of the bundle that `path` is, or is a volume of.
pub fn bundle_name(path: &Path) -> PathBuf {
    if number_of(path).is_some() { path.with_extension("") } else { path.to_owned() }
}

fn number_of(path: &Path) -> Option<u64> {
    let digits = path.extension()?.to_str()?;
    digits
        .parse()
        .ok()
        .filter(|number| (1..=MOST_VOLUMES).contains(number) && format!("{number:03}") == digits)
}

pub fn volume_path(bundle: &Path, number: u64) -> PathBuf {
    bundle.with_added_extension(format!("{number:03}"))
}

/// The files that are named like the bundle's volumes, by number, in its own folder and then in `folders`.
pub fn volumes_of(bundle: &Path, folders: &[PathBuf]) -> Result<BTreeMap<u64, PathBuf>> {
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

/// Those of the numbered files that are the last volume of a split bundle, in order, each with its footer.
pub fn last_volumes(found: &BTreeMap<u64, PathBuf>) -> Vec<(u64, Footer)> {
    let numbers: Vec<u64> = found.keys().copied().collect();
    let mut last = Vec::new();
    // A footer may begin in an earlier volume.
    for run in numbers.chunk_by(|a, b| a + 1 == *b) {
        let Ok(volumes) = Volumes::of(run.iter().map(|number| found[number].clone())) else { continue };
        for (&number, volume) in run.iter().zip(&volumes.list) {
            if let Some(footer) = Footer::ending_at(&volumes, volume.range.end)
                && footer.volume_length(number) > 0
                && footer.volume_length(number + 1) == 0
            {
                last.push((number, footer));
            }
        }
    }
    last
}

/// Whether this one file holds a bundle from its start to its end.
pub fn is_whole_bundle(path: &Path) -> bool {
    let Ok(file) = Volumes::of([path.to_owned()]) else { return false };
    Footer::read(&file).is_some_and(|footer| footer.bundle_length() == file.length())
}

pub struct Volume {
    pub path: PathBuf,
    pub range: Range<u64>,
}

pub struct Volumes {
    pub list: Vec<Volume>,
    open: Mutex<BTreeMap<usize, Arc<File>>>,
}

impl Volumes {
    /// Finds all the volumes from the bundle's name or from any one of them.
    pub fn find(path: &Path, folders: &[PathBuf]) -> Result<Self> {
        let bundle = bundle_name(path);
        if path.exists() && (bundle == path || is_whole_bundle(path)) {
            return Self::of([path.to_owned()]);
        }
        let mut found = volumes_of(&bundle, folders)?;
        // Whatever has a higher number than the last volume is someone else's.
        if let Some((last, _)) = last_volumes(&found).pop() {
            found.split_off(&(last + 1));
        }
        if path.exists() && number_of(path).is_none_or(|number| !found.contains_key(&number)) {
            found.clear();
        }
        let Some(&last) = found.keys().last() else { return Self::of([path.to_owned()]) };
        let absent = (1..last).filter(|number| !found.contains_key(number));
        let absent: Vec<_> =
            absent.map(|number| volume_path(&bundle, number).display().to_string()).collect();
        if !absent.is_empty() {
            return Err(Error::failed(format!("missing volumes: {}", absent.join(", ")))
                .hint("bring them, or name the folders that hold them with --volumes DIR"));
        }
        Self::of(found.into_values())
    }

    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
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
        Ok(Self { list, open: Mutex::new(open) })
    }

    pub fn length(&self) -> u64 {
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

    pub fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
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
    pub fn read_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let index = self.list.partition_point(|volume| volume.range.end <= offset);
        let Some(volume) = self.list.get(index) else { return Ok(0) };
        Ok(crate::catalog::read_cached(self.file(index)?.file(), buffer, Some(offset - volume.range.start)))
    }

    pub fn read_vec(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    pub fn digest(&self, range: Range<u64>) -> io::Result<Digest> {
        let (mut hasher, mut buffer) = (Hasher::default(), vec![0; 256 << 10]);
        for offset in range.clone().step_by(buffer.len()) {
            let piece = &mut buffer[..(range.end - offset).min(256 << 10) as usize];
            self.read_exact_at(piece, offset)?;
            hasher.update(piece);
        }
        Ok(hasher.blob().digest)
    }
}
