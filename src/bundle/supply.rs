//! Blobs in their original form, from whatever is at hand: bundles of any kind, a site, a cache or a registry.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use tempfile::TempDir;

use super::{Bundle, Encoding};
use crate::{
    base::{Blob, Class, Content, Error, Phase, Progress, Result, Store, durable::check_space},
    compact,
};

pub(crate) struct Supply {
    bundles: Vec<Arc<Bundle>>,
    /// Asked first, before anything is rebuilt.
    stores: Vec<Arc<dyn Store>>,
    scratch: PathBuf,
    /// Made only if something has to be rebuilt.
    restored: OnceLock<TempDir>,
}

impl Supply {
    pub(crate) fn new(bundles: Vec<Arc<Bundle>>, stores: Vec<Arc<dyn Store>>, scratch: &Path) -> Self {
        Self { bundles, stores, scratch: scratch.to_owned(), restored: OnceLock::new() }
    }

    /// Rebuilds whichever of `wanted` only a compact bundle holds. Gives those that nothing here has.
    pub(crate) fn prepare(&self, wanted: &BTreeSet<Blob>, progress: &Progress) -> Result<BTreeSet<Blob>> {
        self.prepare_from(&self.bundles, wanted, progress)
    }

    fn lacking(&self, wanted: &BTreeSet<Blob>) -> Result<BTreeSet<Blob>> {
        let mut lacking = BTreeSet::new();
        for &blob in wanted {
            match self.open(blob) {
                Err(error) if error.class == Class::Missing => drop(lacking.insert(blob)),
                other => drop(other?),
            }
        }
        Ok(lacking)
    }

    fn prepare_from(
        &self,
        bundles: &[Arc<Bundle>],
        wanted: &BTreeSet<Blob>,
        progress: &Progress,
    ) -> Result<BTreeSet<Blob>> {
        let mut lacking = self.lacking(wanted)?;
        for bundle in bundles {
            let here = &lacking & &bundle.root.blobs_in(&Encoding::Rebuilt);
            let Some(recipe) = bundle.root.compact.as_ref().filter(|_| !here.is_empty()) else { continue };
            let others: Vec<_> =
                bundles.iter().filter(|other| !Arc::ptr_eq(other, bundle)).cloned().collect();
            let digests = here.iter().map(|blob| blob.digest).collect();
            let absent =
                self.prepare_from(&others, &compact::needs(recipe, &**bundle, &digests)?, progress)?;
            if !absent.is_empty() {
                return Err(bundle.base_missing(absent.len()));
            }
            let (folder, size) = (self.folder()?, here.iter().map(|blob| blob.size).sum());
            check_space(folder, size)?;
            progress.expected.add(size);
            progress.tasks.expect(Phase::Rebuilding, here.len());
            let _step = progress.tasks.step(Phase::Rebuilding, bundle.path.display());
            compact::restore(recipe, &**bundle, self, &digests, folder, &|blob, file| {
                progress.done.add(blob.size);
                progress.tasks.finish_one(Phase::Rebuilding);
                file.persist(folder.join(blob.digest.hex())).map(drop).map_err(|error| error.error.into())
            })?;
            lacking = self.lacking(&lacking)?;
        }
        Ok(lacking)
    }

    /// Hashes those of the blobs that were not rebuilt, and so have not been checked yet.
    pub(crate) fn check(&self, blobs: &BTreeSet<Blob>) -> Result<()> {
        use rayon::prelude::*;
        let unchecked = blobs.par_iter().filter(|blob| self.restored_path(**blob).is_none());
        unchecked.try_for_each(|blob| self.verify(*blob))
    }

    fn folder(&self) -> Result<&Path> {
        if self.restored.get().is_none() {
            fs_err::create_dir_all(&self.scratch)?;
            let _ = self.restored.set(TempDir::with_prefix_in("stowage-", &self.scratch)?);
        }
        Ok(self.restored.get().expect("just set").path())
    }

    /// Where a rebuilt blob lies. It has been verified, and the caller may move it away.
    pub(crate) fn restored_path(&self, blob: Blob) -> Option<PathBuf> {
        Some(self.restored.get()?.path().join(blob.digest.hex())).filter(|path| path.exists())
    }
}

impl Store for Supply {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        if let Some(path) = self.restored_path(blob) {
            return Ok(Box::new(fs_err::File::open(path)?));
        }
        let bundles = self.bundles.iter().map(|bundle| &**bundle as &dyn Store);
        for store in bundles.chain(self.stores.iter().map(|store| &**store)) {
            match store.open(blob) {
                Err(error) if error.class == Class::Missing => {}
                found => return found,
            }
        }
        Err(Error::missing(format!("{} is not at hand", blob.digest)))
    }
}

impl Bundle {
    /// The error for a delta whose base is not there.
    pub fn base_missing(&self, pieces: usize) -> Error {
        let base = self.root.base.as_ref().map(super::BaseRecord::name).unwrap_or_default();
        let absent = if pieces == 1 { "1 piece is".to_owned() } else { format!("{pieces} pieces are") };
        Error::failed(format!("{} is a delta on {base}, of which {absent} not here", self.path.display()))
            .hint("load or push that base first, or give its bundles or site with --base (or --since, when bundling)")
    }
}
