//! Keeps what a writer adds to a site as readable as the rest of it, whoever the writer is and whatever its umask.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};

use rustix::fs::{Mode, OFlags};

use crate::base::{Result, durable};

/// The user, the group and the permissions of the site's `blobs/`, or in a new site of its own folder.
pub(super) struct Owner {
    user: u32,
    group: u32,
    /// What the group and others may do with a folder.
    shared: u32,
}

impl Owner {
    pub(super) fn of(site: &Path) -> Result<Self> {
        let (folder, shared) = match site.join("blobs").metadata() {
            Ok(blobs) => (blobs.clone(), blobs.mode() & 0o075),
            Err(_) => (fs_err::metadata(site)?, 0),
        };
        Ok(Self { user: folder.uid(), group: folder.gid(), shared })
    }

    /// Hands over a new file or folder, and opens it to those who can read the site.
    pub(super) fn adopt(&self, path: &Path) -> io::Result<()> {
        let (file, found) = self.hand_over(path)?;
        let wanted = if found.is_dir() { self.shared } else { self.shared & 0o044 };
        if found.mode() & wanted != wanted {
            durable::set_mode(&file, found.mode() & 0o7777 | wanted)?;
        }
        Ok(())
    }

    /// Gives a new file the site's user and group, as far as this process may, and leaves its mode alone.
    pub(super) fn hand_over(&self, path: &Path) -> io::Result<(File, Metadata)> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let found = file.metadata()?;
        let has_owner = (found.uid(), found.gid()) == (self.user, self.group)
            || fchown(&file, Some(self.user), Some(self.group)).is_ok();
        if has_owner || self.shared & 0o004 != 0 {
            return Ok((file, found));
        }
        let has_group = found.gid() == self.group || fchown(&file, None, Some(self.group)).is_ok();
        let group_reads = self.shared & 0o040 != 0;
        if found.uid() != self.user && self.shared != 0 && !(has_group && group_reads) {
            return Err(io::Error::other(format!(
                "{} cannot be given to the site's user {} or group {}, so they could not read it",
                path.display(),
                self.user,
                self.group
            )));
        }
        Ok((file, found))
    }

    pub(super) fn make_folders(&self, path: &Path) -> io::Result<()> {
        if !path.is_dir() {
            self.make_folders(durable::folder_of(path))?;
            fs_err::create_dir(path)?;
            self.adopt(path)?;
        }
        Ok(())
    }
}
