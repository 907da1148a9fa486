//! Freeing space in a cache that no run is using.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{FOLDERS, linked::Linked};
use crate::base::{Digest, Error, Result};

/// How much of a deleted bundle must be of no use before its entries are copied out: by `prune`, and by any run.
const WASTE_TO_PRUNE: u64 = 10;
const WASTE_TO_CLEAR: u64 = 50;

/// Entries to remove. It keeps other runs out of the cache until it is dropped.
pub(crate) struct Pruning {
    entries: Vec<(PathBuf, u64)>,
    /// The folders of deleted bundles whose other entries will be copied out, with the space that this frees.
    shrinking: Vec<(PathBuf, u64)>,
    pub kept_bytes: u64,
    root: PathBuf,
    _alone: fs_err::File,
}

/// Whether Stowage would give a file in the cache this name.
fn is_ours(folder: &str, path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    match folder {
        "scratch" => [".tmp", "stowage-", "parts-"].iter().any(|prefix| name.starts_with(prefix)),
        _ => Digest::from_hex(&name).is_ok(),
    }
}

fn remove(path: &Path) -> std::io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs_err::remove_dir_all(path) } else { fs_err::remove_file(path) }
}

/// Lets go of the deleted bundles of which more than `percent` is of no use.
fn shrink_bundles(root: &Path, percent: u64) {
    for linked in Linked::all(root).filter(|linked| linked.waste(percent).is_some()) {
        if let Err(error) = linked.shrink(root) {
            tracing::warn!("{} stays whole: {error}", linked.folder().display());
        }
    }
}

/// Removes what killed runs left, and deleted bundles that are mostly of no use. The caller must be alone in the cache.
pub(super) fn clear_leftovers(root: &Path) -> Result<()> {
    shrink_bundles(root, WASTE_TO_CLEAR);
    for entry in fs_err::read_dir(root.join("scratch"))? {
        let path = entry?.path();
        if is_ours("scratch", &path) {
            remove(&path)?;
        }
    }
    Ok(())
}

impl Pruning {
    /// Takes what has not been used for `older_than`, and then the longest unused until `max_size` is met.
    pub(crate) fn plan(root: &Path, older_than: Option<Duration>, max_size: Option<u64>) -> Result<Self> {
        let alone = fs_err::File::open(root.join("in-use"));
        let alone = alone.map_err(|_| Error::input(format!("{} is not a cache", root.display())))?;
        if alone.file().try_lock().is_err() {
            tracing::warn!("waiting for other runs to finish with {}", root.display());
            alone.file().lock()?;
        }
        let mut all = Vec::new();
        for folder in FOLDERS {
            for entry in fs_err::read_dir(root.join(folder))? {
                let path = entry?.path();
                if is_ours(folder, &path) {
                    let files = walkdir::WalkDir::new(&path)
                        .into_iter()
                        .filter_map(|file| file.ok()?.metadata().ok());
                    let (used, size) = files.fold((SystemTime::UNIX_EPOCH, 0), |(used, size), file| {
                        (used.max(file.modified().unwrap_or(used)), size + file.len())
                    });
                    all.push((used, path, size));
                }
            }
        }
        for (path, size) in Linked::all(root).flat_map(|linked| linked.entries()) {
            all.push((fs_err::metadata(&path)?.modified()?, path, size));
        }
        // Scratch comes first, so that nothing useful is removed to make room for it.
        all.sort_by_cached_key(|(used, path, _)| {
            (!path.starts_with(root.join("scratch")), *used, path.clone())
        });
        let (mut kept_bytes, mut entries) = (all.iter().map(|(.., size)| size).sum::<u64>(), Vec::new());
        for (used, path, size) in all {
            let old = older_than.is_some_and(|age| used.elapsed().unwrap_or_default() >= age);
            // No run is alive, so all scratch is a killed run's.
            let abandoned = path.starts_with(root.join("scratch"));
            if abandoned || old || max_size.is_some_and(|most| kept_bytes > most) {
                kept_bytes -= size;
                entries.push((path, size));
            }
        }
        let waste = |linked: Linked| Some((linked.folder().to_owned(), linked.waste(WASTE_TO_PRUNE)?));
        let shrinking = Linked::all(root).filter_map(waste).collect();
        Ok(Self { entries, shrinking, kept_bytes, root: root.to_owned(), _alone: alone })
    }

    /// What goes, each with the space that it frees.
    pub(crate) fn items(&self) -> impl Iterator<Item = &(PathBuf, u64)> {
        self.entries.iter().chain(&self.shrinking)
    }

    pub(crate) fn carry_out(&self) -> Result<()> {
        for (path, _) in &self.entries {
            remove(path)?;
        }
        for linked in Linked::all(&self.root) {
            linked.remove_if_unused();
        }
        shrink_bundles(&self.root, WASTE_TO_PRUNE);
        Ok(())
    }
}
