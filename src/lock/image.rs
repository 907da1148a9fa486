//! Pins of images, and the graph of manifests below them.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::Lock;
use crate::{
    artifact::{Blob, Digest},
    error::{Error, Result},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImagePin {
    /// The manifest or index that travels.
    pub digest: Digest,
    /// Set when that is not the manifest which upstream holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    #[serde(flatten)]
    pub endorsements: Endorsements,
    /// The chart whose values name it, when no document does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discovered_in: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsements {
    /// Signatures, attestations and SBOMs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub attachments: BTreeSet<Attachment>,
    /// The fingerprints of the cosign keys that a policy demanded and found.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub signed_by: BTreeSet<String>,
}

impl Endorsements {
    /// The manifest that they belong to, then the attachments' own.
    pub fn tops(&self, own: Digest) -> impl Iterator<Item = Digest> + '_ {
        std::iter::once(own).chain(self.attachments.iter().map(|attachment| attachment.digest))
    }
}

/// Why a digest differs from upstream's, which it gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// It was schema 1.
    ConvertedFrom(Digest),
    /// `--platform` shrank the index.
    FilteredFrom(Digest),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attachment {
    pub subject: Digest,
    pub digest: Digest,
    /// cosign's `sha256-HEX.sig` and the like. A referrer has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManifestPin {
    pub media_type: String,
    pub size: u64,
    /// An index's entries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<Digest>,
    /// The config, then the layers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blobs: Vec<Blob>,
}

impl ImagePin {
    pub fn new(digest: Digest) -> Self {
        Self { digest, change: None, endorsements: Endorsements::default(), discovered_in: None }
    }

    pub fn upstream_digest(&self) -> Digest {
        match self.change {
            Some(Change::ConvertedFrom(digest) | Change::FilteredFrom(digest)) => digest,
            None => self.digest,
        }
    }

    /// The image's own manifest, then its attachments.
    pub fn tops(&self) -> impl Iterator<Item = Digest> + '_ {
        self.endorsements.tops(self.digest)
    }
}

impl Lock {
    /// The manifests under `tops`, each once, children before their index.
    pub fn manifests_under(&self, tops: impl IntoIterator<Item = Digest>) -> Vec<(Digest, &ManifestPin)> {
        let mut stack: Vec<_> = tops.into_iter().map(|top| (top, false)).collect();
        stack.reverse();
        let (mut seen, mut order) = (HashSet::new(), Vec::new());
        while let Some((digest, expanded)) = stack.pop() {
            let Some(pin) = self.manifests.get(&digest) else { continue };
            if expanded {
                order.push((digest, pin));
            } else if seen.insert(digest) {
                stack.push((digest, true));
                stack.extend(pin.manifests.iter().rev().map(|&child| (child, false)));
            }
        }
        order
    }

    /// Every manifest, config and layer under `tops`.
    pub fn content_under(&self, tops: impl IntoIterator<Item = Digest>) -> BTreeSet<Blob> {
        let mut content = BTreeSet::new();
        for (digest, pin) in self.manifests_under(tops) {
            content.insert(Blob { digest, size: pin.size });
            content.extend(&pin.blobs);
        }
        content
    }

    fn tops(&self) -> impl Iterator<Item = Digest> + '_ {
        self.images
            .values()
            .flat_map(ImagePin::tops)
            .chain(self.charts.values().flat_map(|chart| chart.endorsements.tops(chart.manifest)))
    }

    pub(super) fn check_manifests(&self) -> Result<()> {
        let children = self.manifests.values().flat_map(|pin| pin.manifests.iter().copied());
        match self.tops().chain(children).find(|digest| !self.manifests.contains_key(digest)) {
            Some(digest) => {
                Err(Error::input(format!("not a valid lock: manifest {digest} is used but not listed")))
            }
            None => Ok(()),
        }
    }
}
