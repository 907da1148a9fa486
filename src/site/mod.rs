//! The long-lived folder: releases, and one atomic switch between them. `docs/sites.md` gives its layout.

mod load;
mod state;
mod upkeep;

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use load::{Incoming, Overrides, git_support};
use rayon::prelude::*;
use state::Record;
pub use state::{Loaded, State};

use crate::{
    artifact::{Blob, Digest},
    bundle::{Root, Signers, signature},
    catalog::{Catalog, Content, Release, Store},
    error::{Error, Result},
    progress::Progress,
};

/// Marks a folder as a site. Whoever changes the site holds a lock on it.
const MARKER: &str = "stowage-site";

/// A site as it was at one moment.
#[derive(Clone)]
pub struct Site {
    folder: PathBuf,
    pub state: State,
}

/// A site that this process alone may change.
pub struct Locked {
    pub site: Site,
    _lock: fs_err::File,
}

impl Site {
    pub fn open(folder: &Path) -> Result<Self> {
        let site = Self::open_or_empty(folder)?;
        if site.state.releases.is_empty() {
            return Err(Error::input(format!("{} is not a site with a release in it", folder.display()))
                .hint("make one with `stowage load BUNDLE --into SITE`"));
        }
        Ok(site)
    }

    /// A folder that is absent or empty is a site with no releases.
    pub fn open_or_empty(folder: &Path) -> Result<Self> {
        if folder.exists() {
            let mut entries = fs_err::read_dir(folder).map_err(Error::input)?;
            // The marker is looked for last: a run that is making the site just now writes it first.
            if entries.any(|entry| !entry.is_ok_and(|entry| entry.file_name() == "lost+found"))
                && !folder.join(MARKER).exists()
            {
                return Err(Error::input(format!(
                    "{} holds other files, and is not a site",
                    folder.display()
                )));
            }
        }
        Ok(Self { folder: folder.to_owned(), state: State::read(folder)? })
    }

    /// Waits for any other writer, and reads the state again. It makes the folder if need be.
    pub fn lock(&self) -> Result<Locked> {
        fs_err::create_dir_all(&self.folder)?;
        let lock = fs_err::OpenOptions::new().create(true).append(true).open(self.folder.join(MARKER))?;
        if lock.file().try_lock().is_err() {
            tracing::warn!("waiting for another run to finish with {}", self.folder.display());
            lock.file().lock()?;
        }
        let locked = Locked { site: Self::open_or_empty(&self.folder)?, _lock: lock };
        locked.tidy().map(|()| locked)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether nothing has been loaded, activated or pruned since this was read. It costs one system call.
    pub fn is_current(&self) -> bool {
        state::generation(&self.folder).is_ok_and(|generation| generation == self.state.generation)
    }

    fn blob_path(&self, digest: Digest) -> PathBuf {
        self.folder.join("blobs").join(digest.hex())
    }

    pub fn release(&self, id: &str) -> Result<Release> {
        let Record { contents, git_support, .. } = Record::read(&self.folder, id)?;
        let release = Release::open(contents, self).map_err(|error| error.about(format!("release {id}")))?;
        Ok(Release { git_support, ..release })
    }

    pub fn active(&self) -> Result<Release> {
        self.release(&self.state.active)
    }

    /// The active release, then the others from the newest.
    fn releases(&self) -> Result<Vec<Arc<Release>>> {
        let mut ids: Vec<_> = self.state.releases.iter().rev().map(|loaded| &loaded.id).collect();
        ids.sort_by_key(|id| **id != self.state.active);
        ids.into_par_iter().map(|id| self.release(id).map(Arc::new)).collect()
    }

    pub fn catalog(&self) -> Result<Catalog> {
        Ok(Catalog { releases: self.releases()?, store: Arc::new(self.clone()) })
    }

    /// The signed root of a release that came from a bundle.
    pub fn root_of(&self, id: &str) -> Result<Option<String>> {
        Ok(Record::read(&self.folder, id)?.root)
    }

    /// The active release's signer. With `trusted`, every release's signature is checked again; without, this
    /// is what was found when it was loaded.
    pub fn provenance(&self, trusted: Option<&Signers>) -> Result<signature::Provenance> {
        let Some(trusted) = trusted else {
            return Ok(self.state.loaded(&self.state.active)?.signature.clone());
        };
        let mut active = signature::Provenance::Unsigned;
        for Loaded { id, .. } in &self.state.releases {
            let record = Record::read(&self.folder, id)?;
            let root = record.root.unwrap_or_default();
            let about = |error: Error| error.about(format!("release {id} of {}", self.folder.display()));
            let provenance = signature::check(root.as_bytes(), record.signature.as_deref(), Some(trusted))
                .map_err(about)?;
            if Root::parse(root.as_bytes())?.contents != record.contents {
                return Err(about(Error::failed("it is not what was signed")));
            }
            if *id == self.state.active {
                active = provenance;
            }
        }
        Ok(active)
    }

    /// Those of the blobs that are absent or damaged.
    pub fn lacking(&self, blobs: &BTreeSet<Blob>, progress: &Progress) -> BTreeSet<Blob> {
        let lacking = largest_first(blobs).filter(|blob| {
            let Ok(content) = self.open(*blob) else { return true };
            progress.expected.add(blob.size);
            let intact = Blob::of_reader(content).is_ok_and(|found| found == *blob);
            progress.done.add(blob.size);
            !intact
        });
        lacking.collect()
    }
}

/// One blob takes one core, so the largest must start first.
fn largest_first(blobs: &BTreeSet<Blob>) -> impl ParallelIterator<Item = Blob> {
    let mut blobs = Vec::from_iter(blobs.iter().copied());
    blobs.sort_by_key(|blob| std::cmp::Reverse(blob.size));
    blobs.into_iter().par_bridge()
}

impl Store for Site {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        match fs_err::File::open(self.blob_path(blob.digest)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::missing(format!("{} is not in {}", blob.digest, self.folder.display())))
            }
            file => Ok(Box::new(file?)),
        }
    }
}
