//! A model's want and its pin.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::base::{Blob, Error, Result, check_relative, encode_path};

/// By the name of the want.
pub(super) type Pins = BTreeMap<String, ModelPin>;

/// For each want, the globs of each entry that names it. An entry with none takes the usual files.
pub(super) type Declared = BTreeMap<Want, BTreeSet<Vec<String>>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Want {
    /// `ORG/NAME`.
    pub name: String,
    /// A branch, a tag or a commit.
    pub revision: String,
}

impl Want {
    pub fn new(name: &str, revision: &str) -> Result<Self> {
        if !is_name(name) {
            return Err(Error::input(format!("{name:?} is not the name of a model")).hint("write ORG/NAME"));
        }
        if check_relative(revision).is_err() || revision.contains(|c: char| c.is_control() || c == ' ') {
            return Err(Error::input(format!("{revision:?} is not a branch, a tag or a commit")));
        }
        Ok(Self { name: name.to_owned(), revision: revision.to_owned() })
    }
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.revision)
    }
}

/// The oldest models have no organisation.
pub(super) fn is_name(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    text.split('/').count() <= 2 && text.split('/').all(is_part)
}

pub(super) fn is_git_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelPin {
    #[serde(flatten)]
    pub want: Want,
    pub commit: String,
    pub endpoint: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub licence: Option<String>,
    /// It is private or gated upstream.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restricted: bool,
    /// What chose the files.
    pub include: BTreeSet<Vec<String>>,
    pub files: BTreeMap<String, FilePin>,
    /// How many of the repository's files were not chosen.
    pub others: usize,
    /// The models that it cannot be loaded without, each with the file that names it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub needs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePin {
    #[serde(flatten)]
    pub blob: Blob,
    /// Git's id for the file, or for its LFS pointer.
    pub git_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lfs_pointer_size: Option<u64>,
}

pub(super) fn file_url(endpoint: &str, name: &str, commit: &str, path: &str) -> String {
    format!("{endpoint}/{}", encode_path(&format!("{name}/resolve/{commit}/{path}")))
}
