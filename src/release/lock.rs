//! The pinned set and its file form.
//!
//! A lock is JSON in a stable order, so the same pins give the same bytes and a small change gives a small
//! diff. It holds no time, ETag, remap or target.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::renderings::Renderings;
use crate::{
    base::{Doubt, LeftOut, Result, parse_versioned, to_json, without_tokens},
    kinds::{Artifact, Label, Pins, Sealed, Sections},
    oci::{ImageRef, Naming, Repositories},
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub format: u32,
    #[serde(flatten)]
    pub pins: Pins,
    /// What the documents name and the run did not take.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_out: BTreeSet<LeftOut>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub doubts: BTreeSet<Doubt>,
    /// Absent where there is no chart, and in a lock from 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renderings: Option<Renderings>,
    /// The origins of the artifacts that upstream gives only to those with a login.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub private: BTreeSet<String>,
}

impl Default for Lock {
    fn default() -> Self {
        Self {
            format: FORMAT,
            pins: Pins::default(),
            left_out: BTreeSet::new(),
            doubts: BTreeSet::new(),
            renderings: None,
            private: BTreeSet::new(),
        }
    }
}

impl Lock {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut lock: Self = parse_versioned(bytes, "lock", FORMAT)?;
        lock.pins.manifests.check_listed(lock.pins.tops())?;
        lock.drop_tokens();
        Ok(lock)
    }

    /// A lock from 0.1.0 names a file by its URL with any token in it.
    fn drop_tokens(&mut self) {
        let mut by_name = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (url, pin) in std::mem::take(&mut self.pins.files) {
            by_name.entry(without_tokens(&url)).or_default().insert(pin.blob.digest, pin);
        }
        for (url, pins) in by_name {
            // Files that only their tokens told apart are all kept, and none of them answers to the shared name.
            let is_shared = pins.len() > 1;
            for (digest, pin) in pins {
                let name = if is_shared { format!("{url}#{}", digest.short()) } else { url.clone() };
                self.pins.files.insert(name, pin);
            }
        }
        for mut left in std::mem::take(&mut self.left_out) {
            if left.kind == Label::File.as_str() {
                left.name = without_tokens(&left.name);
            }
            self.left_out.insert(left);
        }
    }

    /// What a reader must know, beyond the first release's format, to use this lock rightly.
    pub fn features(&self) -> Vec<&'static str> {
        let mut features = self.pins.features();
        if !self.doubts.is_empty() {
            features.push("doubts");
        }
        if self.renderings.is_some() {
            features.push("renderings");
        }
        if !self.private.is_empty() {
            features.push("private");
        }
        features
    }

    /// The images that it pins, and those that failed or that a flag left out.
    pub fn images_seen(&self) -> Vec<ImageRef> {
        let left = self
            .left_out
            .iter()
            .filter(|left| left.kind == Label::Image.as_str() && (left.failed || left.is_by_flag()));
        self.pins.images.keys().cloned().chain(left.filter_map(|left| left.name.parse().ok())).collect()
    }

    /// Whether it lacks something that was wanted.
    pub fn is_incomplete(&self) -> bool {
        self.left_out.iter().any(|left| left.failed)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        to_json(self)
    }

    /// A lock alone does not know the size of a git repository.
    pub fn artifacts(&self) -> Vec<Artifact> {
        Sections { pins: &self.pins, sealed: &Sealed::default(), naming: Naming::default() }.artifacts()
    }
}

/// The locks as a registry shows them. Where two give one tag, the earlier wins.
pub(crate) fn repositories<'a>(locks: impl IntoIterator<Item = (&'a Lock, Naming)>) -> Repositories {
    let mut registry = Repositories::new();
    for (lock, naming) in locks {
        lock.pins.add_to_registry(naming, &mut registry);
    }
    registry
}
