//! The pinned set and its file form.
//!
//! A lock is JSON in a stable order, so the same pins give the same bytes and a small change gives a small
//! diff. It holds no time, ETag, remap or target.

mod apt;
mod diff;
mod git;
mod image;
mod left_out;

use std::collections::{BTreeMap, BTreeSet};

pub use apt::{AptPin, ArchivePin, PackagePin, SuitePin};
pub use diff::{Artifact, Assurance, Difference, differences, short_pin};
pub use git::{GitPin, ReferencePin};
pub use image::{Attachment, Change, Endorsements, ImagePin, ManifestPin};
pub use left_out::{Doubt, Excuse, LeftOut};
use serde::{Deserialize, Serialize};

use crate::{
    artifact::{Blob, Checksum, Digest, ImageRef, Want, without_tokens},
    error::{Error, Result},
};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub format: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<ImageRef, ImagePin>,
    /// Every manifest and index that an image, an attachment or a chart leads to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub manifests: BTreeMap<Digest, ManifestPin>,
    /// By location.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub git: BTreeMap<String, GitPin>,
    /// By the name of the want.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub charts: BTreeMap<String, ChartPin>,
    /// By URL.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, FilePin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apt: Option<AptPin>,
    /// What the documents name and the run did not take.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_out: BTreeSet<LeftOut>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub doubts: BTreeSet<Doubt>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePin {
    #[serde(flatten)]
    pub blob: Blob,
    /// The published hashes that it matched. With none, it was pinned on first use.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub checksums: BTreeSet<Checksum>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChartPin {
    pub repository: String,
    pub name: String,
    /// As `Chart.yaml` spells it.
    pub version: String,
    /// The tag, or the version in the repository's index, where that is spelled otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed_as: Option<String>,
    pub archive: Blob,
    /// The OCI manifest: upstream's own, or one built for a chart from an HTTP repository.
    pub manifest: Digest,
    /// `Chart.yaml`, as a repository's index repeats it.
    pub metadata: serde_json::Map<String, serde_json::Value>,
    /// False when the repository's index gave no digest, so that the chart was pinned on first use.
    pub digest_published: bool,
    #[serde(flatten)]
    pub endorsements: Endorsements,
}

impl ChartPin {
    /// The version or the range that the document gives. `key` is the pin's key in the lock.
    pub fn asked<'a>(&'a self, key: &'a str) -> &'a str {
        key.strip_prefix(&format!("{}/{}:", self.repository, self.name)).unwrap_or(&self.version)
    }

    pub fn want(&self, key: &str) -> Want {
        Want::Helm {
            repository: self.repository.clone(),
            name: self.name.clone(),
            version: self.asked(key).to_owned(),
        }
    }

    /// The version by which a client asks for it.
    pub fn listed_version(&self) -> &str {
        self.listed_as.as_ref().unwrap_or(&self.version)
    }
}

impl Default for Lock {
    fn default() -> Self {
        Self {
            format: FORMAT,
            images: BTreeMap::new(),
            manifests: BTreeMap::new(),
            git: BTreeMap::new(),
            charts: BTreeMap::new(),
            files: BTreeMap::new(),
            apt: None,
            left_out: BTreeSet::new(),
            doubts: BTreeSet::new(),
        }
    }
}

impl Lock {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut lock: Self = parse_versioned(bytes, "lock", FORMAT)?;
        lock.check_manifests()?;
        lock.drop_tokens();
        Ok(lock)
    }

    /// A lock from 0.1.0 names a file by its URL with any token in it.
    fn drop_tokens(&mut self) {
        let files = std::mem::take(&mut self.files);
        self.files = files.into_iter().map(|(url, pin)| (without_tokens(&url), pin)).collect();
        for mut left in std::mem::take(&mut self.left_out) {
            if left.kind == "file" {
                left.name = without_tokens(&left.name);
            }
            self.left_out.insert(left);
        }
    }

    /// What a reader must know, beyond the first release's format, to use this lock rightly.
    pub fn features(&self) -> Vec<&'static str> {
        let mut features = Vec::new();
        if !self.doubts.is_empty() {
            features.push("doubts");
        }
        if self.charts.values().any(|chart| chart.listed_as.is_some()) {
            features.push("listed-versions");
        }
        features
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        to_json(self)
    }

    pub fn holds(&self, want: &Want) -> bool {
        match want {
            Want::Image(image) => self.images.contains_key(image),
            Want::Git { location, reference } => {
                self.git.get(location).is_some_and(|pin| pin.references.contains_key(reference))
            }
            Want::Helm { .. } => self.charts.contains_key(&want.to_string()),
            Want::File { url } => self.files.contains_key(url),
            Want::Package(argument) => self.apt.as_ref().is_some_and(|apt| apt.requested.contains(argument)),
        }
    }
}

/// Reads one of Stowage's JSON documents, and tells a newer format from a damaged one.
pub fn parse_versioned<T: serde::de::DeserializeOwned>(bytes: &[u8], what: &str, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    // A lock is kept in version control, where an editor may have given it a byte-order mark.
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let invalid = |cause| Error::input(format!("not a valid {what}: {cause}"));
    let Versioned { format } = serde_json::from_slice(bytes).map_err(invalid)?;
    if format > newest {
        return Err(Error::input(format!(
            "the {what} has format {format}, and this Stowage reads up to {newest}"
        ))
        .hint("install the version of Stowage that wrote it, or a later one"));
    }
    serde_json::from_slice(bytes).map_err(|cause| {
        if cause.to_string().starts_with("unknown ") {
            Error::input(format!("the {what} holds something that this Stowage does not know: {cause}"))
                .hint("if a later version of Stowage wrote it, upgrade to that one")
        } else {
            invalid(cause)
        }
    })
}

/// The file form of Stowage's JSON documents.
pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("every key is a string");
    bytes.push(b'\n');
    bytes
}
