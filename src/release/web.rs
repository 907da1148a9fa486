//! What a mirror serves beside its registry: the tree of static files, and git's smart HTTP.

use std::collections::{BTreeMap, HashSet};

use super::pinned::Release;
use crate::{
    base::{Error, Result, check_relative},
    kinds::{
        Sections, Tree,
        git::{self, GitSupport, Part, Role},
    },
};

pub struct Web {
    pub tree: Tree,
    /// By the path of their folder.
    pub git: BTreeMap<String, git::Repository>,
}

impl Web {
    /// The first release of each stream is its active one.
    pub fn of<'a>(releases: impl IntoIterator<Item = &'a Release>) -> Result<Self> {
        let releases: Vec<_> = releases.into_iter().collect();
        let mut tree = Tree::default();
        Sections::publish(&releases.iter().map(|release| release.sections()).collect::<Vec<_>>(), &mut tree)?;

        let git = git_repositories(&releases, git::repository_path)?;
        // Gerrit and cgit allow a repository `x/config` beside `x`. The inner one goes first, and git does without
        // the file of that name.
        for (folder, repository) in git.iter().rev() {
            for (name, file) in repository.static_files() {
                let path = format!("{folder}/{name}");
                if name != "config" || tree.obstacle(&path).is_none() {
                    tree.add(path, file);
                }
            }
        }
        tree.files().keys().try_for_each(|path| check_relative(path))?;
        Ok(Self { tree, git })
    }

    /// Adds all that `other` serves, inside `folder`.
    pub fn mount(&mut self, folder: &str, other: Self) {
        self.tree.mount(folder, other.tree);
        self.git
            .extend(other.git.into_iter().map(|(path, repository)| (format!("{folder}/{path}"), repository)));
    }
}

/// By what `place` gives for a location. Several spellings of one location share a place.
pub(crate) fn git_repositories(
    releases: &[&Release],
    place: impl Fn(&str) -> String,
) -> Result<BTreeMap<String, git::Repository>> {
    let mut folders = BTreeMap::<String, Vec<Part>>::new();
    let mut streams = HashSet::new();
    for (number, release) in releases.iter().enumerate() {
        let role = match streams.insert(release.contents.stream()) {
            true if number == 0 => Role::Active,
            true => Role::Beside,
            false => Role::Earlier,
        };
        for (location, pin) in release.lock.pins.git.iter().filter(|(_, pin)| pin.needs_history()) {
            let absent = || Error::failed(format!("the lock pins {location}, and there is no pack for it"));
            let pack = release.contents.sealed.git.get(location).ok_or_else(absent)?;
            folders.entry(place(location)).or_default().push(Part { pin, pack, role });
        }
        for GitSupport { location, pin, pack } in &release.git_support {
            let part = Part { pin, pack, role: Role::Support };
            folders.entry(place(location)).or_default().push(part);
        }
    }
    Ok(folders.into_iter().map(|(folder, parts)| (folder, git::Repository::new(parts))).collect())
}
