//! Writing files so that one with its final name is always whole and synced.

mod direct;

use std::{
    collections::BTreeSet,
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

pub use direct::DirectWriter;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where a new version of the file belongs: behind any symbolic link. Only a plain file is ever replaced.
pub fn destination(path: &Path) -> Result<PathBuf> {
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

/// A temporary file that, like any other new file, is readable as far as the umask allows.
pub fn temporary_in(folder: &Path) -> Result<NamedTempFile> {
    let readable = std::fs::Permissions::from_mode(0o666);
    Ok(tempfile::Builder::new().prefix(".stowage-").permissions(readable).tempfile_in(folder)?)
}

/// Replaces the file in one step, making its folders. A file that has these bytes already is left alone.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_all([(path.to_owned(), bytes)])
}

/// [`write`] for many files. Syncs are slow and overlap well, so several run at once.
pub fn write_all<'a>(files: impl IntoIterator<Item = (PathBuf, &'a [u8])>) -> Result<()> {
    let files = files.into_iter().map(|(path, bytes)| Ok((destination(&path)?, bytes)));
    let mut files: Vec<_> = files.collect::<Result<_>>()?;
    files.retain(|(path, bytes)| !std::fs::read(path).is_ok_and(|present| present == *bytes));
    files.par_iter().try_for_each(|(path, bytes)| {
        fs_err::create_dir_all(folder_of(path))?;
        let mut file = temporary_in(folder_of(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|error| Error::from(error.error).about(path.display()))
    })?;
    files
        .iter()
        .map(|(path, _)| folder_of(path))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .try_for_each(sync_folder)
}

pub fn sync_folder(folder: &Path) -> Result<()> {
    Ok(fs_err::File::open(folder)?.sync_all()?)
}

/// Makes thousands of new files and links durable with one call.
pub fn sync_disk(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(fs_err::File::open(folder)?.file())?)
}

/// Copies into a new file that is going to be synced.
pub fn copy(from: impl Read, to: &Path, length: u64) -> io::Result<()> {
    let mut to = DirectWriter::open(to, 0, length)?;
    io::copy(&mut io::BufReader::with_capacity(128 << 10, from), &mut to)?;
    to.flush()
}

/// Refuses work that the disk under `folder` has no room for.
pub fn check_space(folder: &Path, needed: u64) -> Result<()> {
    let disk = rustix::fs::statvfs(folder).map_err(io::Error::from)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // Some network file systems report no size at all.
    if disk.f_blocks > 0 && needed > free {
        let [needed, free] = [needed, free].map(|bytes| bytesize::ByteSize(bytes).display().si());
        return Err(Error::failed(format!(
            "the disk is too full: {} needs {needed} and has {free}",
            folder.display()
        ))
        .hint("free some space and run the command again; `stowage prune` shrinks the cache"));
    }
    Ok(())
}

/// What tells a file from every other, under any link or spelling. `None` if it cannot be reached.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
