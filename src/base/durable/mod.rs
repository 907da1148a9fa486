//! Writing files so that one with its final name is always whole and synced.

mod direct;
mod guard;
mod mode;

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

pub(crate) use direct::DirectWriter;
pub(crate) use guard::{Author, Guard, Inputs};
pub(crate) use mode::{Mode, set_mode};
use rayon::prelude::*;
use tempfile::NamedTempFile;

use crate::base::{
    error::{Error, Result},
    words::size,
};

const TEMPORARY_PREFIX: &str = ".stowage-";
const TEMPORARY_SUFFIX: &str = ".tmp";
const TEMPORARY_LETTERS: usize = 12;

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where a new version of the file belongs: behind any symbolic link. Only a plain file is ever replaced.
pub(crate) fn destination(path: &Path) -> Result<PathBuf> {
    let names_no_file = path.as_os_str() == "-" || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    if names_no_file || path.metadata().is_ok_and(|present| !present.is_file()) {
        return Err(Error::input(format!(
            "{} is not a plain file, so nothing can be written there",
            path.display()
        )));
    }
    if !path.is_symlink() {
        return Ok(path.to_owned());
    }
    Ok(fs_err::canonicalize(path)
        .or_else(|_| fs_err::read_link(path).map(|target| folder_of(path).join(target)))?)
}

/// `.NAME.EXTENSION`, beside `path`.
pub(crate) fn hidden_beside(path: &Path, extension: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    folder_of(path).join(name).with_added_extension(extension)
}

/// A temporary file. It is locked while it is open, which tells it from one that a killed run left.
pub(crate) fn temporary_in(folder: &Path, mode: Mode) -> Result<NamedTempFile> {
    loop {
        let file = tempfile::Builder::new()
            .prefix(TEMPORARY_PREFIX)
            .rand_bytes(TEMPORARY_LETTERS)
            .suffix(TEMPORARY_SUFFIX)
            .permissions(std::fs::Permissions::from_mode(mode.at_creation()))
            .tempfile_in(folder)?;
        // Where there are no locks, there is no sweeping either.
        let _ = file.as_file().lock();
        // Another run may have swept it away just before it was locked.
        if file.path().try_exists()? {
            mode.settle(file.as_file())?;
            return Ok(file);
        }
    }
}

/// Removes the temporary files that killed runs left in `folder`. One that will not go is no reason to stop.
pub(crate) fn sweep(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let letters = name
            .to_str()
            .and_then(|name| name.strip_prefix(TEMPORARY_PREFIX)?.strip_suffix(TEMPORARY_SUFFIX));
        if letters.is_some_and(|letters| letters.len() == TEMPORARY_LETTERS)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = std::fs::File::open(entry.path())
            && file.try_lock().is_ok()
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Replaces the file in one step, making its folders. A file that has these bytes already is left alone.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_all([(path.to_owned(), bytes, Mode::USUAL)])
}

/// [`write()`] for many files, each with its mode. Syncs are slow and overlap well, so several run at once.
pub(crate) fn write_all<'a>(files: impl IntoIterator<Item = (PathBuf, &'a [u8], Mode)>) -> Result<()> {
    let mut folders = BTreeSet::new();
    let mut changed = Vec::new();
    for (path, bytes, mode) in files {
        let path = destination(&path)?;
        if folders.insert(folder_of(&path).to_owned()) {
            sweep(folder_of(&path));
        }
        let fits =
            path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64 && mode.is_met_by(&file));
        if !(fits && std::fs::read(&path).is_ok_and(|present| present == bytes)) {
            changed.push((path, bytes, mode));
        }
    }
    changed.par_iter().try_for_each(|(path, bytes, mode)| {
        fs_err::create_dir_all(folder_of(path))?;
        let mut file = temporary_in(folder_of(path), *mode)?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|error| Error::from(error.error).about(path.display()))
    })?;
    let touched: BTreeSet<_> = changed.iter().map(|(path, ..)| folder_of(path)).collect();
    touched.into_iter().try_for_each(sync_folder)
}

pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    Ok(fs_err::File::open(folder)?.sync_all()?)
}

/// Makes thousands of new files and links durable with one call.
pub(crate) fn sync_disk(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(fs_err::File::open(folder)?.file())?)
}

/// Copies into a new file that is going to be synced.
pub(crate) fn copy(from: impl Read, to: &Path, length: u64) -> io::Result<()> {
    let mut to = DirectWriter::open(to, 0, length)?;
    io::copy(&mut io::BufReader::with_capacity(128 << 10, from), &mut to)?;
    to.flush()
}

/// Refuses work that the disk under `folder` has no room for.
pub(crate) fn check_space(folder: &Path, needed: u64) -> Result<()> {
    let disk = rustix::fs::statvfs(folder).map_err(io::Error::from)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // Some network file systems report no size at all.
    if disk.f_blocks > 0 && needed > free {
        let [needed, free] = [needed, free].map(size);
        return Err(Error::failed(format!(
            "the disk is too full: {} needs {needed} and has {free}",
            folder.display()
        ))
        .hint("free some space and run the command again; `stowage prune` shrinks the cache"));
    }
    Ok(())
}

/// What tells a file from every other, under any link or spelling. `None` if it cannot be reached.
pub(crate) fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
