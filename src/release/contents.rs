//! What a release consists of, by digest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stream::DEFAULT_STREAM;
use crate::{
    base::{Blob, Digest},
    kinds::Sealed,
    oci::Naming,
};

/// It says nothing of where or how the bytes are kept, so it is the same in every kind of bundle and in a site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub naming: Naming,
    pub lock: Blob,
    /// The original documents, by relative path.
    pub documents: BTreeMap<String, Blob>,
    /// The settings with which the documents were read, so that `rewrite` reads them alike.
    pub reading: serde_json::Value,
    #[serde(flatten)]
    pub sealed: Sealed,
    /// `mirror --into` sent the images to a registry, so the site does not hold them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub images_elsewhere: bool,
    /// Absent for the default stream.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
}

impl Contents {
    pub fn stream(&self) -> &str {
        self.stream.as_deref().unwrap_or(DEFAULT_STREAM)
    }

    pub fn set_stream(&mut self, name: Option<&str>) {
        self.stream = name.filter(|name| *name != DEFAULT_STREAM).map(str::to_owned);
    }

    /// What a reader must know in order to rewrite the documents rightly.
    pub fn reading_features(&self) -> impl Iterator<Item = &str> {
        self.reading["features"].as_array().into_iter().flatten().filter_map(serde_json::Value::as_str)
    }

    pub fn id(&self) -> String {
        Digest::of(&serde_json::to_vec(self).expect("every key is a string")).short()
    }
}
