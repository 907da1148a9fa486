//! Removing a draft's folder.

use std::path::Path;

use crate::base::Result;

/// An empty file that tells a draft's folder from anyone else's. It is made first, and removed last.
pub(super) const MARKER: &str = "stowage-draft";

pub(super) fn empty(folder: &Path) -> Result<()> {
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name() != MARKER {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Removes a draft's folder in such an order that a later run still knows what is left of it.
pub(super) fn discard(folder: &Path) -> Result<()> {
    empty(folder)?;
    if folder.join(MARKER).exists() {
        fs_err::remove_file(folder.join(MARKER))?;
    }
    Ok(fs_err::remove_dir(folder)?)
}
