//! The root: the one document that names everything in a bundle by digest. A signature covers it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::frames;
use crate::{
    base::{Blob, Digest, Error, Result, parse_versioned, raw_frame},
    compact::Recipe,
    kinds::Pins,
    release::{Contents, Difference},
};

pub(crate) const FORMAT: u32 = 1;
const FEATURES: &[&str] = &[
    "chart-folders",
    "compact",
    "compact-2",
    "delta",
    "doubts",
    "git-lfs",
    "git-refs",
    "git-submodules",
    "gitops",
    "helmfile",
    "k3s",
    "listed-versions",
    "local-files",
    "private",
    "renderings",
    "rivals",
    "stowage-yaml",
    "streams",
];
/// Keeps all arithmetic on sizes far from overflow.
const LARGEST_BLOB: u64 = 1 << 44;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub format: u32,
    pub features: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<u64>,
    pub contents: Contents,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<BaseRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compact: Option<Recipe>,
    pub entries: Vec<Entry>,
    pub trailer: Blob,
}

/// What a delta says about its base.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BaseRecord {
    /// Such as `release 1a2b3c4d5e6f` or `lock 0f1e2d3c4b5a`.
    pub names: BTreeSet<String>,
    pub changes: Vec<Difference>,
    /// For each base blob that the recipe reads, a repository that holds it once the base is pushed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub repositories: BTreeMap<Digest, String>,
}

impl BaseRecord {
    pub fn name(&self) -> String {
        Vec::from_iter(self.names.iter().cloned()).join(" and ")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub blob: Blob,
    #[serde(flatten)]
    pub encoding: Encoding,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "encoding", rename_all = "lowercase")]
pub enum Encoding {
    Stored,
    Zstd { frames: Vec<u32>, stored: Digest },
    Rebuilt,
    Base,
}

impl Entry {
    pub fn is_present(&self) -> bool {
        matches!(self.encoding, Encoding::Stored | Encoding::Zstd { .. })
    }

    pub(super) fn content_length(&self) -> u64 {
        match &self.encoding {
            Encoding::Stored => raw_frame::length(self.blob.size),
            Encoding::Zstd { frames, .. } => frames.iter().copied().map(u64::from).sum(),
            Encoding::Rebuilt | Encoding::Base => 0,
        }
    }

    /// The bytes that it takes in the bundle.
    pub fn length(&self) -> u64 {
        if self.is_present() {
            frames::HEAD + self.content_length() + frames::tail_length(self.blob.size)
        } else {
            0
        }
    }
}

impl Root {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Needs {
            features: Vec<String>,
        }
        let needs: Needs = parse_versioned(bytes, "bundle", FORMAT)?;
        let is_known = |feature: &str| FEATURES.contains(&feature) || Pins::KEYS.contains(&feature);
        if let Some(unknown) = needs.features.iter().find(|feature| !is_known(feature)) {
            return Err(Error::input(format!(
                "the bundle needs the feature {unknown:?}, which this Stowage lacks"
            ))
            .hint("install the version of Stowage that wrote it, or a later one"));
        }
        let invalid = |cause: &dyn std::fmt::Display| Error::failed(format!("not a valid bundle: {cause}"));
        let root: Self = serde_json::from_slice(bytes).map_err(|cause| invalid(&cause))?;
        for entry in &root.entries {
            let sound = match &entry.encoding {
                Encoding::Stored => true,
                Encoding::Zstd { frames: sizes, .. } => {
                    sizes.len() as u64 == entry.blob.size.div_ceil(frames::FRAME)
                        && sizes.iter().all(|size| u64::from(*size) <= 2 * frames::FRAME)
                }
                Encoding::Rebuilt => root.compact.is_some(),
                Encoding::Base => root.base.is_some(),
            };
            if !sound || entry.blob.size > LARGEST_BLOB {
                return Err(invalid(&format!("the entry for {} contradicts itself", entry.blob.digest)));
            }
        }
        Ok(root)
    }

    pub fn blobs_in(&self, encoding: &Encoding) -> BTreeSet<Blob> {
        self.entries.iter().filter(|entry| entry.encoding == *encoding).map(|entry| entry.blob).collect()
    }
}
