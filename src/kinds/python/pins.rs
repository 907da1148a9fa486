//! A Python package's want, its pin, and the paths of indexes and files at the mirror.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::base::{Blob, Digest, location_path, path_segment};

const OTHER_INDEXES: &str = "pypi/indexes/";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Want {
    /// Normalised.
    pub name: String,
    /// `==VERSION` from a lock. A loose requirement has a range, or nothing.
    pub versions: String,
    /// The [`index_folder`] of its index, unless that is its lock's main one.
    pub index: Option<String>,
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.versions)?;
        match &self.index {
            Some(index) => write!(f, " from {index}"),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pins {
    pub hosts: BTreeSet<String>,
    /// What the documents name. One that no host needs has no package.
    pub wants: BTreeSet<String>,
    /// By the name of the want that pins each, or that would.
    pub packages: BTreeMap<String, PackagePin>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackagePin {
    pub name: String,
    pub version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub licence: Option<String>,
    /// A package that travels as git or as a file has none.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub files: BTreeSet<FilePin>,
    /// Why it cannot be installed from the mirror, by what it lacks. Each is a gap.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lacks: BTreeMap<String, String>,
    /// Neither it nor the project's lock says what it needs. That is a doubt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_unknown: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FilePin {
    pub name: String,
    pub url: String,
    #[serde(flatten)]
    pub blob: Blob,
    /// As in [`Want`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    /// Whether the project's own lock gave its hash.
    pub locked: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires_python: Option<String>,
    /// The reason, which may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
    /// Its link held a token.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restricted: bool,
}

impl FilePin {
    pub fn path(&self) -> String {
        file_path(&self.name, Some(self.blob.digest))
    }
}

/// A lock also lists the files of other platforms. They get a path too, so that it names no host outside the site.
pub(crate) fn file_path(name: &str, digest: Option<Digest>) -> String {
    let folder = digest.map_or("absent".to_owned(), |digest| digest.hex());
    format!("pypi/files/{folder}/{}", path_segment(name))
}

pub(crate) fn is_mirrored_index(url: &str) -> bool {
    url.contains(&format!("/{OTHER_INDEXES}"))
}

/// The one folder for an index, whether `url` is upstream's or a mirror's.
pub(crate) fn index_folder(url: &str) -> String {
    match url.rsplit_once(&format!("/{OTHER_INDEXES}")) {
        Some((_, rest)) => {
            path_segment(&percent_decode_str(rest.split('/').next().unwrap_or(rest)).decode_utf8_lossy())
        }
        // One segment, so that no index lies inside another.
        None => path_segment(&location_path(url).replace('/', "-")),
    }
}

pub(crate) fn index_path(folder: Option<&str>) -> String {
    folder.map_or("pypi/simple".to_owned(), |folder| format!("{OTHER_INDEXES}{folder}"))
}

/// The page with all of an index's files, for `--find-links`. No project can have this name.
pub(crate) fn links_path(folder: &str) -> String {
    format!("{OTHER_INDEXES}{folder}/_files.html")
}
