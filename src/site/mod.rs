//! The long-lived folder: releases, and one atomic switch between them. `docs/sites.md` gives its layout.

mod history;
mod load;
mod own_files;
mod owner;
mod prune;
mod rebuild;
mod salvage;
mod staging;
mod state;
mod switch;
mod trust;
mod upkeep;

use std::{
    collections::BTreeSet,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use history::git_support;
pub(crate) use load::Incoming;
use rayon::prelude::*;
pub(crate) use state::{Loaded, State};
pub(crate) use switch::{LONGEST_HOLD, Notice};
pub(crate) use trust::Overrides;

use self::{owner::Owner, state::Record};
use crate::{
    base::{Blob, Content, Digest, Error, Phase, Progress, Result, Store, durable::Mode},
    kinds::Served,
    release::{Catalog, DEFAULT_STREAM, Release, private_paths},
};

/// Marks a folder as a site. Whoever changes the site holds a lock on it.
const MARKER: &str = "stowage-site";

/// Emptied by every writer.
const SCRATCH: &str = ".stowage-tmp";

/// A site as it was at one moment.
#[derive(Clone)]
pub struct Site {
    folder: PathBuf,
    pub state: State,
    /// The stream that a command is about, if it named one.
    chosen: Option<String>,
    stamp: Stamp,
}

/// Of the `current` link. Unlike the state's number, it differs in a site that was made afresh.
pub(crate) type Stamp = Option<(u64, i64, i64)>;

/// A site that this process alone may change.
pub struct Locked {
    pub site: Site,
    owner: Owner,
    _lock: fs_err::File,
}

impl Site {
    pub fn open(folder: &Path) -> Result<Self> {
        let site = Self::open_or_empty(folder)?;
        site.check_not_empty().map(|()| site)
    }

    fn check_not_empty(&self) -> Result<()> {
        if self.state.releases.is_empty() {
            return Err(Error::input(format!(
                "{} is not a site with a release in it",
                self.folder.display()
            ))
            .hint("make one with `stowage load BUNDLE --into SITE`"));
        }
        Ok(())
    }

    /// Makes the site answer for that stream, which need not have a release yet.
    #[must_use]
    pub fn in_stream(self, name: Option<&str>) -> Self {
        Self { chosen: name.map(str::to_owned), ..self }
    }

    /// [`Self::in_stream`] for a stream that must be there.
    pub fn in_known_stream(self, name: Option<&str>) -> Result<Self> {
        match name.filter(|name| self.state.stream(name).is_none()) {
            Some(name) => {
                Err(Error::input(format!("the site has no stream {name}")).hint(self.list_streams()))
            }
            None => Ok(self.in_stream(name)),
        }
    }

    fn list_streams(&self) -> String {
        let names: Vec<_> = self.state.streams().map(|(name, _)| name).collect();
        format!("pass --stream with one of: {}", names.join(", "))
    }

    /// The stream that was chosen, or else the first.
    pub fn stream(&self) -> &str {
        let first = self.state.streams().next().map(|(name, _)| name);
        self.chosen.as_deref().or(first).unwrap_or(DEFAULT_STREAM)
    }

    /// The id of that stream's active release. It is empty if there is none.
    pub fn active_id(&self) -> &str {
        self.state.stream(self.stream()).map_or("", |stream| &stream.active)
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
        Ok(Self { folder: folder.to_owned(), state: State::read(folder)?, chosen: None, stamp })
    }

    /// Waits for any other writer, and reads the state again. It makes the folder if need be.
    pub fn lock(&self) -> Result<Locked> {
        fs_err::create_dir_all(&self.folder)?;
        let lock = lock_marker(&self.folder)?;
        let site = Self::open_or_empty(&self.folder)?.in_stream(self.chosen.as_deref());
        let locked = Locked { site, owner: Owner::of(&self.folder)?, _lock: lock };
        locked.tidy().map(|()| locked)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp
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

    /// It refuses to guess between named streams.
    pub fn active(&self) -> Result<Release> {
        if self.chosen.is_none() && self.stream() != DEFAULT_STREAM && self.state.streams().count() > 1 {
            return Err(Error::input("the site has several streams").hint(self.list_streams()));
        }
        self.release(self.active_id())
    }

    /// Leaves out a release that cannot be read, which must not block the rest. So it may lack an active one.
    fn readable(&self) -> Catalog {
        let actives = self.state.streams().map(|(_, stream)| &stream.active);
        let others = self.state.releases.iter().rev().map(|loaded| &loaded.id);
        let ids: Vec<_> = actives.chain(others.filter(|id| !self.state.is_active(id))).collect();
        let releases: Vec<_> =
            ids.into_par_iter().filter_map(|id| self.release(id).ok().map(Arc::new)).collect();
        let chosen = releases.iter().position(|release| release.contents.stream() == self.stream());
        Catalog { releases, chosen: chosen.unwrap_or(0), store: Arc::new(self.clone()) }
    }

    /// Fails if an active release cannot be read, and warns of any other.
    pub fn catalog(&self) -> Result<Catalog> {
        let catalog = self.readable();
        if catalog.releases.len() < self.state.releases.len() {
            for loaded in &self.state.releases {
                match self.release(&loaded.id) {
                    Err(error) if self.state.is_active(&loaded.id) => return Err(error),
                    Err(error) if self.is_current() => tracing::warn!("{error}"),
                    _ => {}
                }
            }
        }
        Ok(catalog)
    }

    /// What `public/` holds: the served tree, less what is private.
    fn published(&self, catalog: &Catalog) -> Result<Vec<(String, Served)>> {
        let (tree, mut private) = (catalog.web()?.tree, BTreeSet::new());
        if !catalog.private().is_empty() {
            let is_open = |id: String| self.state.loaded(&id).is_ok_and(|loaded| loaded.anonymous);
            private =
                private_paths(catalog.all().map(|release| (release, is_open(release.contents.id()))), &tree);
        }
        let files = tree.files().iter().filter(|(path, _)| !private.contains(*path));
        Ok(files.map(|(path, file)| (path.clone(), file.clone())).collect())
    }

    /// How many files `public/` leaves out because they are private.
    pub fn withheld(&self, catalog: &Catalog) -> Result<usize> {
        if catalog.private().is_empty() {
            return Ok(0);
        }
        Ok(catalog.web()?.tree.files().len() - self.published(catalog)?.len())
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

    /// Those of the blobs that are absent or damaged.
    pub fn lacking(&self, blobs: &BTreeSet<Blob>, progress: &Progress) -> BTreeSet<Blob> {
        progress.tasks.expect(Phase::Verifying, blobs.len());
        let lacking = largest_first(blobs).filter(|blob| {
            let _task = progress.tasks.start_blob(Phase::Verifying, blob.digest);
            let Ok(content) = self.open(*blob) else { return true };
            progress.expected.add(blob.size);
            let intact = Blob::of_reader(content).is_ok_and(|found| found == *blob);
            progress.done.add(blob.size);
            !intact
        });
        lacking.collect()
    }
}

fn lock_marker(site: &Path) -> Result<fs_err::File> {
    let is_new = !site.join(MARKER).exists();
    let lock = fs_err::OpenOptions::new().create(true).append(true).open(site.join(MARKER))?;
    if is_new {
        Owner::of(site)?.hand_over(lock.path())?;
    }
    if lock.file().try_lock().is_err() {
        tracing::warn!("waiting for another run to finish with {}", site.display());
        lock.file().lock()?;
    }
    Ok(lock)
}

pub(crate) fn stamp(site: &Path) -> Stamp {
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
