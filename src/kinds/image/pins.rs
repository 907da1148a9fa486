//! The pin of an image.

use serde::{Deserialize, Serialize};

use crate::{
    base::Digest,
    kinds::target::Target,
    oci::{Endorsements, ImageRef},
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
    /// Whether an installation's rendering names it, and no document does.
    #[serde(default, rename = "rendered", skip_serializing_if = "std::ops::Not::not")]
    pub is_rendered: bool,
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

impl ImagePin {
    pub fn new(digest: Digest) -> Self {
        Self {
            digest,
            change: None,
            endorsements: Endorsements::default(),
            discovered_in: None,
            is_rendered: false,
        }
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

    /// The reference that replaces `image`. One that was pinned stays pinned, to the digest that travels.
    pub fn at_target(&self, image: &ImageRef, target: &Target) -> ImageRef {
        ImageRef {
            registry: target.registry.host.clone(),
            repository: target.registry.path(&target.naming.repository(image)),
            tag: image.tag.clone(),
            digest: (target.pin || image.digest.is_some()).then_some(self.digest),
        }
    }
}
