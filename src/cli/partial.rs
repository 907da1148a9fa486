//! The names under which an incomplete result goes beside a complete one.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{flags::Fetching, session::Session};
use crate::{artifact::Problem, error::Result, lock::Lock};

pub const SUFFIX: &str = "-partial";

/// Whether it lacks something that was wanted.
pub fn is_incomplete(lock: &Lock) -> bool {
    lock.left_out.iter().any(|left| left.failed)
}

/// `site.tar.zst` gives `site-partial.tar.zst`, and `stowage.lock` gives `stowage-partial.lock`.
pub fn file_name(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let stem = name.strip_suffix(b".tar.zst").unwrap_or(path.file_stem().unwrap_or_default().as_bytes());
    path.with_file_name(OsStr::from_bytes(&[stem, SUFFIX.as_bytes(), &name[stem.len()..]].concat()))
}

/// The folder must exist, since it may be spelled `.` or `..`.
pub fn folder_name(folder: &Path) -> Result<PathBuf> {
    let named = if folder.file_name().is_some() { folder.to_owned() } else { fs_err::canonicalize(folder)? };
    let mut name = named.file_name().unwrap_or_default().to_owned();
    name.push(SUFFIX);
    Ok(named.with_file_name(name))
}

impl Session {
    /// Whether the run may end with an incomplete result.
    pub fn keeps_going(&self, flags: &Fetching) -> bool {
        flags.keep_going || self.config.keep_going
    }

    pub fn tell_if_beside(&self, asked: &Path, written: &Path) {
        if asked != written {
            self.console.problem(Problem::warning(format!(
                "the result is incomplete, so it is in {}, and {} is left as it was",
                written.display(),
                asked.display()
            )));
        }
    }
}
