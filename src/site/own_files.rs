//! The files that an operator has put into the published tree. They go along from one state to the next.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashSet},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{Locked, Site, owner::Owner};
use crate::{
    base::{
        Blob, Result,
        durable::{self, Author, Guard, Inputs},
    },
    release::Catalog,
};

/// Tells a state's published files from other people's.
pub(super) struct Published {
    site: PathBuf,
    public: PathBuf,
    paths: BTreeSet<String>,
}

impl Published {
    pub(super) fn of(site: &Site, catalog: &Catalog) -> Result<Self> {
        let paths = catalog.web()?.tree.files().keys().cloned().collect();
        Ok(Self { site: site.folder.clone(), public: site.state_folder().join("public"), paths })
    }

    /// Other people's files, links and empty folders, by their paths in the tree.
    pub(super) fn others(&self) -> Vec<PathBuf> {
        // A link to a blob is Stowage's, even if the release that published it can no longer be read.
        let blobs = LazyCell::new(|| {
            let entries = std::fs::read_dir(self.site.join("blobs")).into_iter().flatten().flatten();
            entries.filter_map(|entry| Some(entry.metadata().ok()?.ino())).collect::<HashSet<_>>()
        });
        let mut found = Vec::new();
        for entry in walkdir::WalkDir::new(&self.public).min_depth(1).into_iter().flatten() {
            let Ok(path) = entry.path().strip_prefix(&self.public) else { continue };
            let is_ours = if entry.file_type().is_dir() {
                let inside = format!("{}/", path.display());
                self.paths.range(inside.clone()..).next().is_some_and(|next| next.starts_with(&inside))
                    || std::fs::read_dir(entry.path()).is_ok_and(|mut entries| entries.next().is_some())
            } else {
                path.to_str().is_some_and(|path| self.paths.contains(path))
                    || entry
                        .path()
                        .symlink_metadata()
                        .is_ok_and(|file| file.nlink() > 1 && blobs.contains(&file.ino()))
            };
            if !is_ours {
                found.push(path.to_owned());
            }
        }
        found
    }
}

/// Other people's files, on their way into the next tree.
pub(super) struct OwnFiles {
    from: Published,
    to: PathBuf,
    /// Those that are in the next tree already, each with its inode.
    linked: Vec<(PathBuf, u64)>,
    /// Whether a file that is in a release's way may be dropped.
    force: bool,
}

impl Locked {
    /// Links other people's files into the `next` tree, and refuses to replace one.
    pub(super) fn link_own_files(&self, next: &Path) -> Result<OwnFiles> {
        let catalog = self.site.readable();
        // The indexes of a release that cannot be read look like anyone's, and must not block its repair.
        let force = catalog.releases.len() < self.site.state.releases.len();
        let from = Published::of(&self.site, &catalog)?;
        let mut files = OwnFiles { from, to: next.to_owned(), linked: Vec::new(), force };
        let guard = Guard { inputs: &Inputs::default(), force };
        for path in files.from.others() {
            let (present, place) = (self.site.folder.join("public").join(&path), next.join(&path));
            let Ok(file) = present.symlink_metadata() else { continue };
            if place.exists() && !file.is_dir() {
                guard
                    .claim(&present, "a published file", || Author::stowage_if(are_equal(&present, &place)))
                    .map_err(|error| error.hint("move it away: the release has a file of that name"))?;
            } else if !file.is_dir() {
                files.make_folder(durable::folder_of(&path), &self.owner)?;
                match fs_err::hard_link(present, place) {
                    Ok(()) => files.linked.push((path, file.ino())),
                    // The kernel may refuse a link to another user's file. That one is moved after the switch.
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(files)
    }
}

impl OwnFiles {
    /// After the switch: carries over what was written, replaced or removed in the old tree since it was linked.
    pub(super) fn catch_up(self, owner: &Owner) -> Result<()> {
        let inode = |path: PathBuf| path.symlink_metadata().ok().map(|file| file.ino());
        for (path, linked) in &self.linked {
            if inode(self.from.public.join(path)) != Some(*linked)
                && inode(self.to.join(path)) == Some(*linked)
            {
                fs_err::remove_file(self.to.join(path))?;
            }
        }
        let linked: HashSet<_> = self.linked.iter().map(|(path, inode)| (path, Some(*inode))).collect();
        for path in self.from.others() {
            let (late, mut place) = (self.from.public.join(&path), self.to.join(&path));
            let is_taken = inode(place.clone()).is_some();
            if linked.contains(&(&path, inode(late.clone())))
                || is_taken && (self.force || late.is_dir() || are_equal(&late, &place))
            {
                continue;
            }
            if is_taken {
                place.add_extension("kept");
                tracing::warn!("the release has a public/{}, so yours is kept as .kept", path.display());
            }
            self.make_folder(durable::folder_of(&path), owner)?;
            fs_err::rename(late, place)?;
        }
        Ok(())
    }

    /// Makes a folder of the old tree in the new one, with its owner and its permissions.
    fn make_folder(&self, path: &Path, owner: &Owner) -> io::Result<()> {
        let place = self.to.join(path);
        if place.is_dir() {
            return Ok(());
        }
        self.make_folder(durable::folder_of(path), owner)?;
        owner.make_folders(&place)?;
        let Ok(old) = self.from.public.join(path).metadata() else { return Ok(()) };
        // Only root may give a folder away.
        let _ = std::os::unix::fs::lchown(&place, Some(old.uid()), Some(old.gid()));
        fs_err::set_permissions(place, old.permissions())
    }
}

fn are_equal(a: &Path, b: &Path) -> bool {
    let content = |path: &Path| std::fs::File::open(path).and_then(Blob::of_reader).ok();
    content(a) == content(b)
}
