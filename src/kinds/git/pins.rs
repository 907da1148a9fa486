//! A repository's wants, its pins, its packs and its paths at the mirror.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::base::{Blob, Digest, path_segment};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Want {
    pub location: String,
    /// A commit, a branch, a tag or a full ref name.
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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReferencePin {
    /// All 40 digits.
    pub commit: String,
    /// The full ref name, unless the reference was a commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// With `--charts tar`: for each subpath, a `.tgz` that holds the chart at that same subpath.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub archives: BTreeMap<String, Blob>,
}

impl ReferencePin {
    pub fn of(commit: impl ToString, name: Option<String>) -> Self {
        Self { commit: commit.to_string(), name, archives: BTreeMap::new() }
    }
}

impl GitPin {
    /// With `--charts tar`, only the charts' own archives travel.
    pub fn needs_history(&self) -> bool {
        self.references.values().any(|reference| reference.archives.is_empty())
    }

    /// Adds the other pin's commits, each under its own id.
    pub fn add_commits(&mut self, other: &Self) {
        self.references.extend(other.references.values().map(|pin| (pin.commit.clone(), pin.clone())));
    }
}

/// The history behind a repository's pinned commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitPack {
    pub pack: Blob,
    pub index: Blob,
    /// The pack's own SHA-1 trailer, which git puts in its file name.
    pub name: String,
    /// Commits of the base whose history the pack leaves out.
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
    format!("git/{}", crate::base::location_path(location))
}
