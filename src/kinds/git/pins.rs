//! A repository's wants, its pins, its packs and its paths at the mirror.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::{lfs, object::Id, ref_set::RefSet};
use crate::base::{Blob, Digest, Result, location_path, path_segment};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Want {
    pub location: String,
    /// A commit, a branch, a tag, a full ref name, or a [`RefSet`].
    pub reference: String,
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.location, self.reference)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitPin {
    /// By the reference as the document wrote it.
    pub references: BTreeMap<String, ReferencePin>,
    /// The wanted [`RefSet`]s.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sets: BTreeSet<String>,
    /// Their members, by full name. These are served exactly as upstream has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub refs: BTreeMap<String, ReferencePin>,
    /// Upstream's default branch, if it is among `refs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
    /// The URLs of the submodules that travel, as `.gitmodules` writes them. Each is a repository of the lock.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub submodules: BTreeSet<String>,
    /// With `--charts tar`: the locations of the submodules whose files are in the archives.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub embedded: BTreeSet<String>,
    /// The LFS objects of the pinned commits.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lfs: lfs::Files,
    /// The LFS servers that `.lfsconfig` names in those commits.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lfs_servers: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReferencePin {
    /// All 40 digits. For the rare tag of a tree or a blob, it is that object's id.
    pub commit: String,
    /// The id of the annotated tag that leads to it, if that travels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// The full ref name, unless the reference was a commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// With `--charts tar`: for each subpath, a `.tgz` that holds the chart at that same subpath.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub archives: BTreeMap<String, Blob>,
}

impl ReferencePin {
    pub fn of(commit: impl ToString, name: Option<String>) -> Self {
        Self { commit: commit.to_string(), tag: None, name, archives: BTreeMap::new() }
    }
}

impl GitPin {
    /// With `--charts tar`, only the charts' own archives travel.
    pub fn needs_history(&self) -> bool {
        self.all().any(|reference| reference.archives.is_empty())
    }

    /// The pins of the single references, and then of the sets' members.
    pub fn all(&self) -> impl Iterator<Item = &ReferencePin> {
        self.references.values().chain(self.refs.values())
    }

    pub fn holds(&self, reference: &str) -> bool {
        self.references.contains_key(reference) || self.sets.contains(reference)
    }

    /// The pin of a single reference, or of a set's member by its full name.
    pub fn get(&self, reference: &str) -> Option<&ReferencePin> {
        self.references.get(reference).or_else(|| self.refs.get(reference))
    }

    /// Whether the whole set is here, though it may have been asked for in other words.
    pub fn covers(&self, set: &RefSet) -> bool {
        let is_within = set.is_one_name() || self.sets.contains(&RefSet::all().to_string());
        self.sets.contains(&set.to_string())
            || is_within && self.only(set).is_ok_and(|part| !part.refs.is_empty())
    }

    /// The part that one set stands for.
    pub(super) fn only(&self, set: &RefSet) -> Result<Self> {
        let matches = set.matcher(self.head.as_deref())?;
        let refs = self.refs.iter().filter(|(name, _)| matches(name));
        Ok(Self {
            sets: BTreeSet::from([set.to_string()]),
            refs: refs.map(|(name, pin)| (name.clone(), pin.clone())).collect(),
            head: self.head.clone().filter(|head| matches(head)),
            ..Self::default()
        })
    }

    pub(super) fn add_sets(&mut self, other: Self) {
        self.sets.extend(other.sets);
        self.refs.extend(other.refs);
        self.head = self.head.take().or(other.head);
    }

    /// Adds what the same run pinned of the repository before it turned out to be a submodule too.
    pub fn add_earlier(&mut self, earlier: Self) {
        self.references.extend(earlier.references);
        self.submodules.extend(earlier.submodules);
        self.embedded.extend(earlier.embedded);
        (self.sets, self.refs, self.head) = (earlier.sets, earlier.refs, earlier.head);
        (self.lfs, self.lfs_servers) = (earlier.lfs, earlier.lfs_servers);
    }

    /// The commits that a reference or a set stands for.
    pub fn commits_of(&self, reference: &str) -> Result<Vec<String>> {
        Ok(match RefSet::of(reference) {
            Some(set) => self.only(&set)?.refs.into_values().map(|pin| pin.commit).collect(),
            None => Vec::from_iter(self.references.get(reference).map(|pin| pin.commit.clone())),
        })
    }

    /// The ids of the pinned commits and tags.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.all().flat_map(|pin| pin.tag.iter().chain([&pin.commit]))
    }

    /// The same, distinct and in order.
    pub(super) fn tips(&self) -> Result<Vec<Id>> {
        Ok(Vec::from_iter(self.ids().map(|id| id.parse()).collect::<Result<BTreeSet<Id>>>()?))
    }

    /// Adds the other pin's commits and tags, each under its own id.
    pub fn add_commits(&mut self, other: &Self) {
        self.references
            .extend(other.all().map(|pin| (pin.tag.as_ref().unwrap_or(&pin.commit).clone(), pin.clone())));
    }
}

/// The history behind a repository's pinned commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitPack {
    pub pack: Blob,
    pub index: Blob,
    /// The pack's own SHA-1 trailer, which git puts in its file name.
    pub name: String,
    /// Commits of the base whose history the pack leaves out, and tags of the base that it leaves out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<String>,
}

/// In a site: an earlier pack that a release's own pack builds on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitSupport {
    pub location: String,
    pub pin: GitPin,
    pub pack: GitPack,
}

/// The archive that `--charts tar` makes of a chart's folder.
pub(crate) fn archive_path(subpath: &str, digest: Digest) -> String {
    let name = subpath.rsplit('/').find(|part| !matches!(*part, "" | ".")).unwrap_or("chart");
    format!("files/{}/{}.tgz", digest.hex(), path_segment(name))
}

pub(crate) fn repository_path(location: &str) -> String {
    format!("git/{}", location_path(location))
}

/// Whether that top folder of the served tree holds only what a git server can.
pub(crate) fn is_git_folder(name: &str) -> bool {
    matches!(name, "git" | "lfs")
}

/// The refs that a name may mean, in the order in which git tries them.
pub(super) fn full_names(name: &str) -> impl Iterator<Item = String> {
    ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"]
        .into_iter()
        .map(move |prefix| format!("{prefix}{name}"))
}
