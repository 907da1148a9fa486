//! Whether a folder can be written to, and has room.

use std::{io, path::Path};

use rustix::fs::{Access, access, statvfs};

use super::Check;
use crate::base::{Error, Result, durable::check_space, size};

/// Few sets of images fit in less.
const LITTLE_ROOM: u64 = 1 << 30;

/// `needed` is the size of the downloads that are known to be coming.
pub(super) fn check(subject: &str, folder: &Path, needed: u64) -> Check {
    match free_space(folder, needed) {
        Ok(Some(free)) if free < needed + LITTLE_ROOM => {
            let message = format!("{} has only {} free", folder.display(), size(free));
            Check::warning(
                subject,
                Error::failed(message).hint("a bundle's content lies in the cache and in the bundle"),
            )
        }
        Ok(Some(free)) => Check::of(subject, Ok(format!("{} has {} free", folder.display(), size(free)))),
        Ok(None) => Check::of(subject, Ok(format!("{} can be written to", folder.display()))),
        Err(error) => Check::of(subject, Err(error)),
    }
}

/// `None` on a file system that reports no size. The folder need not exist yet.
fn free_space(folder: &Path, needed: u64) -> Result<Option<u64>> {
    let folder = std::path::absolute(folder)?;
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
    if !existing.is_dir() || access(existing, Access::WRITE_OK).is_err() {
        return Err(Error::failed(format!("{} is no folder that can be written to", existing.display()))
            .hint("choose another with --cache or -o"));
    }
    check_space(existing, needed)?;
    let disk = statvfs(existing).map_err(io::Error::from)?;
    Ok((disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize)))
}
