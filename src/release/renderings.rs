//! What rendering a site's charts and building its kustomizations showed. It holds references, and nothing else of a rendering.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::overrides::Override;
use crate::{
    base::{Cause, Digest},
    oci::{ImageRef, Naming},
};

/// The `kind` of a gap that a rendering shows.
pub(crate) const RENDERING: &str = "rendering";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Renderings {
    /// By the name that each has in its documents.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub installations: BTreeMap<String, InstallationPin>,
    /// By the name that each has in messages.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub builds: BTreeMap<String, BuildPin>,
    /// How many charts travel with no document that gives their values.
    pub without_values: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InstallationPin {
    pub chart: String,
    pub inputs: Fingerprint,
    pub helm: String,
    pub kubernetes: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_versions: Vec<String>,
    /// The overrides hold for this naming alone.
    pub naming: Naming,
    pub images: BTreeMap<ImageRef, Use>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    /// The images that no value moves and a post-renderer does, by the name that the chart gives each.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub post_rendered: BTreeMap<String, ImageRef>,
    /// The images that still point upstream in the rendering of the output.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub upstream: BTreeSet<ImageRef>,
    /// What else is wrong with that rendering.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub doubts: BTreeSet<(Cause, String)>,
}

/// One run of kustomize on the documents, and one on the output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BuildPin {
    /// Tells whether its files have changed. No secret goes into it.
    pub inputs: Digest,
    /// The proof holds for this naming alone.
    pub naming: Naming,
    /// The images that still point upstream in the build of the output.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub upstream: BTreeMap<ImageRef, Use>,
    /// Whether a build failed, or the two differ in more than images.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gap: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

/// Tells whether an installation has changed. No secret goes into it, so it cannot be used to guess one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// With the names of the release and the namespace.
    pub chart: Digest,
    pub values: Digest,
    /// Of the values that are about images.
    pub images: Digest,
}

/// How sure it is that the site will pull an image, from the surest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    Deployed,
    /// It is in a test hook, or in text that a program may fill in.
    Possible,
    /// `Chart.yaml` lists it. It needs no moving.
    Listed,
}

impl Renderings {
    /// The images that the renderings name.
    pub(crate) fn rendered_images(&self) -> BTreeSet<&ImageRef> {
        let all = self.installations.values().flat_map(|pin| &pin.images);
        all.filter(|(_, usage)| **usage != Use::Listed).map(|(image, _)| image).collect()
    }

    pub(crate) fn upstream_images(&self) -> BTreeSet<&ImageRef> {
        self.installations.values().flat_map(|pin| &pin.upstream).collect()
    }
}
