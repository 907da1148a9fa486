//! Entries that lie inside a bundle, so that a large download is written once and takes its room once.
//!
//! A folder under `bundles` holds a hard link to the bundle, and one small record for each entry, which says where
//! it is. The link keeps the entries when the user moves or deletes the bundle. Only the run that is making the
//! bundle ever writes to it.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::framed::{Extent, Framed};
use crate::base::{
    Digest, Result,
    durable::{self, Mode, check_space},
};

pub(super) const FOLDER: &str = "bundles";
const LINK: &str = "bundle";

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// The file in `partial` says how much of it is there.
    Begun,
    Whole,
}

/// The folder for one bundle.
#[derive(Clone)]
pub(super) struct Linked(PathBuf);

/// One entry's record.
pub(super) struct Record {
    pub path: PathBuf,
    pub content: Framed,
}

impl Linked {
    /// Fails where the bundle is on another disk, or the file system has no hard links.
    pub(super) fn create(root: &Path, bundle: &Path) -> Result<Self> {
        let file = fs_err::metadata(bundle)?;
        // No other file can have this number while the link lasts.
        let folder = root.join(FOLDER).join(file.ino().to_string());
        fs_err::create_dir_all(&folder)?;
        let linked = Self(folder);
        fs_err::hard_link(bundle, linked.0.join(LINK)).inspect_err(|_| linked.remove_if_unused())?;
        Ok(linked)
    }

    pub(super) fn all(root: &Path) -> impl Iterator<Item = Self> {
        let entries = std::fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten();
        let is_ours = |name: &str| name.parse::<u64>().is_ok();
        entries
            .filter(move |entry| is_ours(&entry.file_name().to_string_lossy()))
            .map(|entry| Self(entry.path()))
    }

    /// The record of that entry, in whichever bundle has it.
    pub(super) fn find(root: &Path, digest: Digest, stage: Stage) -> Option<(Self, Record)> {
        Self::all(root).find_map(|linked| {
            let record = linked.read(linked.record_path(digest, stage))?;
            Some((linked, record))
        })
    }

    fn record_path(&self, digest: Digest, stage: Stage) -> PathBuf {
        match stage {
            Stage::Begun => self.0.join(digest.hex()).with_extension("begun"),
            Stage::Whole => self.0.join(digest.hex()),
        }
    }

    fn read(&self, path: PathBuf) -> Option<Record> {
        let extent = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
        let file = fs_err::File::open(self.0.join(LINK)).ok()?;
        Some(Record { path, content: Framed::new(Arc::new(file), extent) })
    }

    pub(super) fn begin(&self, digest: Digest, extent: Extent) -> io::Result<()> {
        fs_err::write(self.record_path(digest, Stage::Begun), serde_json::to_vec(&extent)?)
    }

    pub(super) fn finish(&self, digest: Digest) -> io::Result<()> {
        fs_err::rename(self.record_path(digest, Stage::Begun), self.record_path(digest, Stage::Whole))
    }

    pub(super) fn abandon(&self, digest: Digest) {
        let _ = std::fs::remove_file(self.record_path(digest, Stage::Begun));
    }

    /// The paths of its records, each with the size of its entry.
    pub(super) fn entries(&self) -> Vec<(PathBuf, u64)> {
        let paths = std::fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let records = paths.filter(|path| !path.ends_with(LINK)).filter_map(|path| self.read(path));
        records.map(|record| (record.path, record.content.extent.size)).collect()
    }

    pub(super) fn remove_if_unused(&self) {
        if self.entries().is_empty() {
            // It may be another user's. `prune` will try again.
            let _ = std::fs::remove_dir_all(&self.0);
        }
    }

    /// The space that [`Self::shrink`] frees: all that is no entry, in a bundle that the user has deleted, if that is
    /// over `percent` of it.
    pub(super) fn waste(&self, percent: u64) -> Option<u64> {
        let file = std::fs::metadata(self.0.join(LINK)).ok().filter(|file| file.nlink() == 1)?;
        let taken = file.blocks() * 512;
        let waste = taken.saturating_sub(self.entries().iter().map(|(_, size)| size).sum());
        (waste > taken / 100 * percent).then_some(waste)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// Copies the entries to `blobs`, and removes the link. Holes cannot be cut in the bundle, since `serve` may still
    /// have it open. The caller must be alone in the cache.
    pub(super) fn shrink(&self, root: &Path) -> Result<()> {
        let mut whole = self.entries();
        whole.retain(|(path, _)| path.extension().is_none());
        check_space(root, whole.iter().map(|(_, size)| size).sum())?;
        for mut record in whole.into_iter().filter_map(|(path, _)| self.read(path)) {
            let mut copy = durable::temporary_in(&root.join("scratch"), Mode::USUAL)?;
            match io::copy(&mut io::BufReader::with_capacity(128 << 10, &mut record.content), &mut copy) {
                // The bundle was cut short, and this entry is lost.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => continue,
                copied => copied?,
            };
            copy.as_file().set_modified(fs_err::metadata(&record.path)?.modified()?)?;
            let name = record.path.file_name().unwrap_or_default();
            copy.persist(root.join("blobs").join(name)).map_err(io::Error::from)?;
        }
        Ok(fs_err::remove_dir_all(&self.0)?)
    }
}
