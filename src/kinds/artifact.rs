//! One pinned thing of any kind, as reports, differences and a bundle's list of blobs see it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::label::Label;
use crate::{base::Blob, oci::Endorsements};

/// One pinned thing, of any kind.
#[derive(Clone, Debug, Serialize)]
pub struct Artifact {
    pub kind: Label,
    /// The same from one night to the next.
    pub name: String,
    /// What the name meant: a digest, a commit or a version.
    pub pin: String,
    /// Where neither the name nor the pin is sure to say it.
    #[serde(skip)]
    pub version: Option<String>,
    pub origin: String,
    pub assurance: Assurance,
    /// Anything else that a reader should know, such as a conversion.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub licence: Option<String>,
    /// What an approver should weigh, such as pickled weights.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<String>,
    /// Its kind knows that strangers do not get it, which asking for its origin would not show.
    #[serde(skip)]
    pub restricted: bool,
    /// Of all its blobs, shared ones included. A lock alone does not know a git repository's size.
    pub size: u64,
    #[serde(skip)]
    pub blobs: BTreeSet<Blob>,
    /// Its paths in an exported folder, where those are not its paths in the served tree.
    #[serde(skip)]
    pub files: Vec<(String, Blob)>,
}

/// What vouched for an artifact when it was fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Assurance {
    Signature,
    PinnedDigest,
    /// Whatever the name meant at the time.
    FirstUse,
}

impl Assurance {
    pub fn pinned_if(pinned: bool) -> Self {
        if pinned { Self::PinnedDigest } else { Self::FirstUse }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Signature => "signature",
            Self::PinnedDigest => "pinned digest",
            Self::FirstUse => "first use",
        }
    }
}

impl Artifact {
    pub fn new(kind: Label, name: &str, pin: impl ToString, origin: &str, assurance: Assurance) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            pin: pin.to_string(),
            version: None,
            origin: origin.to_owned(),
            assurance,
            notes: Vec::new(),
            licence: None,
            cautions: Vec::new(),
            restricted: false,
            size: 0,
            blobs: BTreeSet::new(),
            files: Vec::new(),
        }
    }

    /// Of a git repository's artifacts, only these have a file's name.
    pub fn is_lfs_file(&self) -> bool {
        self.kind == Label::Git && !self.files.is_empty()
    }

    pub fn is_commit(&self) -> bool {
        self.kind == Label::Git && !self.is_lfs_file()
    }

    /// What a count calls it.
    pub fn noun(&self) -> &'static str {
        if self.is_lfs_file() { "LFS file" } else { self.kind.noun() }
    }

    #[must_use]
    pub fn endorsed(mut self, endorsements: &Endorsements) -> Self {
        if !endorsements.signed_by.is_empty() {
            self.assurance = Assurance::Signature;
        }
        if !endorsements.attachments.is_empty() {
            self.notes.push(format!("signatures and attestations: {}", endorsements.attachments.len()));
        }
        self
    }

    #[must_use]
    pub fn with_file(mut self, path: String, blob: Blob) -> Self {
        self.files.push((path, blob));
        if self.blobs.insert(blob) {
            self.size += blob.size;
        }
        self
    }

    #[must_use]
    pub fn with(mut self, blobs: impl IntoIterator<Item = Blob>) -> Self {
        self.blobs.extend(blobs);
        self.size = self.blobs.iter().map(|blob| blob.size).sum();
        self
    }
}
