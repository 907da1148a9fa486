//! The usual names of results, and those under which an incomplete result goes beside a complete one.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::base::Result;

pub(crate) const SUFFIX: &str = "-partial";

/// `site.tar.zst` gives `site-partial.tar.zst`, and `stowage.lock` gives `stowage-partial.lock`.
pub(crate) fn file_name(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let stem = name.strip_suffix(b".tar.zst").unwrap_or(path.file_stem().unwrap_or_default().as_bytes());
    path.with_file_name(OsStr::from_bytes(&[stem, SUFFIX.as_bytes(), &name[stem.len()..]].concat()))
}

/// The folder must exist, since it may be spelled `.` or `..`.
pub(crate) fn folder_name(folder: &Path) -> Result<PathBuf> {
    let named = if folder.file_name().is_some() { folder.to_owned() } else { fs_err::canonicalize(folder)? };
    let mut name = named.file_name().unwrap_or_default().to_owned();
    name.push(SUFFIX);
    Ok(named.with_file_name(name))
}

/// `bundles/NAME`, after the first document, with `suffix` added.
pub(crate) fn usual_name(documents: &[PathBuf], suffix: &str) -> PathBuf {
    let first = documents.first().and_then(|path| std::path::absolute(path).ok());
    let stem = match &first {
        Some(folder) if folder.is_dir() => folder.file_name(),
        Some(file) => file.file_stem(),
        None => None,
    };
    let stem = stem.filter(|stem| *stem != "-").unwrap_or("bundle".as_ref()).as_bytes();
    let stem = stem.strip_suffix(b".yaml").unwrap_or(stem);
    Path::new("bundles").join(OsStr::from_bytes(&[stem, suffix.as_bytes()].concat()))
}
