//! The long-lived folder: releases, and one atomic switch between them. `docs/sites.md` gives its layout.

mod load;
mod state;
mod upkeep;

use std::{
    collections::BTreeSet,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;
use state::Record;

use crate::{
    base::{Blob, Content, Digest, Error, Progress, Result, Store, durable::Mode},
    bundle::{Root, Signers, signature},
    release::{Catalog, Release},
};

pub(crate) use load::{Incoming, Overrides, git_support};
pub(crate) use state::{Loaded, State};

/// Marks a folder as a site. Whoever changes the site holds a lock on it.
const MARKER: &str = "stowage-site";

/// Emptied by every writer.
const SCRATCH: &str = ".stowage-tmp";

/// A site as it was at one moment.
#[derive(Clone)]
pub struct Site {
    folder: PathBuf,
    pub state: State,
    /// Of the `current` link. Unlike the state's number, it differs in a site that was made afresh.
    stamp: Option<(u64, i64, i64)>,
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
        let stamp = stamp(folder);
        Ok(Self { folder: folder.to_owned(), state: State::read(folder)?, stamp })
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
        stamp(&self.folder) == self.stamp
    }

    fn blob_path(&self, digest: Digest) -> PathBuf {
        self.folder.join("blobs").join(digest.hex())
    }

    /// The mode for a copy of these blobs: no more open than the site, or than any of them.
    pub fn mode_of(&self, blobs: &[Blob]) -> Mode {
        let paths = blobs.iter().map(|blob| self.blob_path(blob.digest)).chain([self.folder.clone()]);
        let files = paths.filter_map(|path| path.metadata().ok());
        files.fold(Mode::USUAL, |mode, file| mode.within(Mode::of(&file)))
    }

    pub fn release(&self, id: &str) -> Result<Release> {
        let open = || {
            let Record { contents, git_support, .. } = Record::read(&self.folder, id)?;
            Ok(Release { git_support, ..Release::open(contents, self)? })
        };
        open().map_err(|error: Error| {
            Error::failed(error.about(format!("release {id}")))
                .hint("load its bundle again, or another one and prune this")
        })
    }

    pub fn active(&self) -> Result<Release> {
        self.release(&self.state.active)
    }

    /// The active release, then the others from the newest. One that cannot be read must not block the rest.
    fn readable_releases(&self) -> Vec<Arc<Release>> {
        let mut ids: Vec<_> = self.state.releases.iter().rev().map(|loaded| &loaded.id).collect();
        ids.sort_by_key(|id| **id != self.state.active);
        let read =
            |id: &String| self.release(id).inspect_err(|error| tracing::warn!("{error}")).ok().map(Arc::new);
        ids.into_par_iter().filter_map(read).collect()
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let releases = self.readable_releases();
        if releases.first().is_none_or(|first| first.contents.id() != self.state.active) {
            self.active()?;
        }
        Ok(Catalog { releases, store: Arc::new(self.clone()) })
    }

    /// Fails unless the catalog has every release.
    fn check_all_in(&self, catalog: &Catalog) -> Result<()> {
        let unread =
            self.state.releases.iter().filter(|_| catalog.releases.len() < self.state.releases.len());
        unread.map(|loaded| &loaded.id).try_for_each(|id| self.release(id).map(drop))
    }

    /// The signed root of a release that came from a bundle.
    pub fn root_of(&self, id: &str) -> Result<Option<String>> {
        Ok(Record::read(&self.folder, id)?.root)
    }

    /// The active release's signer. With `trusted`, every release must be signed by one of them. Without,
    /// the active one is checked against those whom the site remembers.
    pub fn provenance(&self, trusted: Option<&Signers>) -> Result<signature::Provenance> {
        for loaded in
            self.state.releases.iter().filter(|loaded| trusted.is_some() && loaded.id != self.state.active)
        {
            let hint =
                "keep its signer's key in the file, with valid-before if it is retired, or prune the release";
            self.signer_of(loaded, trusted).map_err(|error| error.hint(hint))?;
        }
        let remembered = self.state.trusted.clone().map(Signers::parse).transpose()?;
        self.signer_of(self.state.loaded(&self.state.active)?, trusted.or(remembered.as_ref()))
    }

    /// A key counts if it was valid when the release was loaded, so that a site outlives its keys.
    fn signer_of(&self, loaded: &Loaded, trusted: Option<&Signers>) -> Result<signature::Provenance> {
        let check = || {
            let Record { root, signature, contents, .. } = Record::read(&self.folder, &loaded.id)?;
            let (root, at) = (root.unwrap_or_default(), loaded.at.parse().map_err(Error::failed)?);
            let provenance = signature::check(root.as_bytes(), signature.as_deref(), trusted, at)?;
            if trusted.is_some() && Root::parse(root.as_bytes())?.contents != contents {
                return Err(Error::failed("it is not what was signed"));
            }
            Ok(provenance)
        };
        check().map_err(|error| error.about(format!("release {} of {}", loaded.id, self.folder.display())))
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

fn stamp(site: &Path) -> Option<(u64, i64, i64)> {
    site.join("current").symlink_metadata().ok().map(|link| (link.ino(), link.ctime(), link.ctime_nsec()))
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
