//! What a release consists of, by digest.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{artifact::Blob, layout::Naming};

/// It says nothing of where or how the bytes are kept, so it is the same in every kind of bundle and in a site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub naming: Naming,
    pub lock: Blob,
    /// The original documents, by relative path.
    pub documents: BTreeMap<String, Blob>,
    /// The settings with which the documents were read, so that `rewrite` reads them alike.
    pub reading: serde_json::Value,
    /// By location.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub git: BTreeMap<String, GitPack>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apt: Option<AptMirror>,
    /// `mirror --into` sent the images to a registry, so the site does not hold them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub images_elsewhere: bool,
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

/// The signed apt archives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AptMirror {
    pub fingerprint: String,
    /// Armoured.
    pub public_key: String,
    /// By repository name.
    pub archives: BTreeMap<String, AptArchive>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AptArchive {
    /// Follows from the archive's content and key. It is served at `layout::apt_path(name, id)`.
    pub id: String,
    /// Every file, packages included, by its path within the archive.
    pub files: BTreeMap<String, Blob>,
}
