//! The graph of manifests below the images and charts that a lock pins.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::base::{Blob, Digest, Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsements {
    /// Signatures, attestations and SBOMs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub attachments: BTreeSet<Attachment>,
    /// The fingerprints of the cosign keys, and the keyless identities, that a policy demanded and found.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub signed_by: BTreeSet<String>,
}

impl Endorsements {
    /// The manifest that they belong to, then the attachments' own.
    pub fn tops(&self, own: Digest) -> impl Iterator<Item = Digest> + '_ {
        std::iter::once(own).chain(self.attachments.iter().map(|attachment| attachment.digest))
    }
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

/// Every manifest and index that an image, an attachment or a chart leads to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifests(pub BTreeMap<Digest, ManifestPin>);

impl Manifests {
    /// The manifests under `tops`, each once, children before their index.
    pub fn under(&self, tops: impl IntoIterator<Item = Digest>) -> Vec<(Digest, &ManifestPin)> {
        let mut stack: Vec<_> = tops.into_iter().map(|top| (top, false)).collect();
        stack.reverse();
        let (mut seen, mut order) = (HashSet::new(), Vec::new());
        while let Some((digest, expanded)) = stack.pop() {
            let Some(pin) = self.0.get(&digest) else { continue };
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
        for (digest, pin) in self.under(tops) {
            content.insert(Blob { digest, size: pin.size });
            content.extend(&pin.blobs);
        }
        content
    }

    pub fn blobs(&self) -> impl Iterator<Item = Blob> + '_ {
        self.0.iter().map(|(&digest, pin)| Blob { digest, size: pin.size })
    }

    /// Fails unless the `tops`, and the children of every index, are listed.
    pub fn check_listed(&self, tops: impl Iterator<Item = Digest>) -> Result<()> {
        let children = self.0.values().flat_map(|pin| pin.manifests.iter().copied());
        match tops.chain(children).find(|digest| !self.0.contains_key(digest)) {
            Some(digest) => {
                Err(Error::input(format!("not a valid lock: manifest {digest} is used but not listed")))
            }
            None => Ok(()),
        }
    }
}
