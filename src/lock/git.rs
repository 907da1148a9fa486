//! Pins of git repositories.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::artifact::Blob;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitPin {
    /// By the reference as the document wrote it.
    pub references: BTreeMap<String, ReferencePin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReferencePin {
    /// All 40 digits.
    pub commit: String,
    /// The full ref name, unless the reference was a commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// With `--charts tar`: for each subpath, a `.tgz` that holds the chart at that same subpath.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub archives: BTreeMap<String, Blob>,
}

impl ReferencePin {
    pub fn of(commit: impl ToString, name: Option<String>) -> Self {
        Self { commit: commit.to_string(), name, archives: BTreeMap::new() }
    }
}
