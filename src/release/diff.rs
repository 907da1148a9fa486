//! The differences between what two locks pin.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    base::Blob,
    kinds::{Artifact, Label},
};

/// Between the pins of a name that has several, such as a package in two versions.
const SEPARATOR: &str = ", ";

/// A digest or commit cut to 12 digits. A version stays whole.
pub(crate) fn short_pin(pin: &str) -> String {
    let hex = pin.trim_start_matches("sha256:");
    let is_id = hex.len() >= 40 && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_id { hex[..12].to_owned() } else { pin.to_owned() }
}

/// A name that was added (no `from`), removed (no `to`) or pinned to something else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub kind: String,
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// For a kind whose pins are digests, and whose names may give only a range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to_version: Option<String>,
    /// Bytes that only one side has: the new side, or for a removal the old.
    pub bytes: u64,
}

impl Difference {
    /// The old pins, and the new.
    pub(super) fn pins(&self) -> [BTreeSet<&str>; 2] {
        [&self.from, &self.to].map(|pins| pins.iter().flat_map(|pins| pins.split(SEPARATOR)).collect())
    }

    /// Whether the name stays, and has only lost some of its pins.
    pub(crate) fn only_narrows(&self) -> bool {
        let [old, new] = self.pins();
        !new.is_empty() && new != old && new.is_subset(&old)
    }
}

pub(crate) fn differences(old: &[Artifact], new: &[Artifact]) -> Vec<Difference> {
    let mut by_name = BTreeMap::<_, (Side, Side)>::new();
    for artifact in old {
        by_name.entry((artifact.kind.as_str(), &artifact.name)).or_default().0.0.push(artifact);
    }
    for artifact in new {
        by_name.entry((artifact.kind.as_str(), &artifact.name)).or_default().1.0.push(artifact);
    }
    let (old_blobs, new_blobs) = (blobs(old), blobs(new));
    let mut found = Vec::new();
    for ((kind, name), (before, after)) in by_name {
        let (from, to) = (before.pins(), after.pins());
        let gained = after.bytes_beyond(&old_blobs);
        // An image that gained a signature keeps its digest. A commit that stays has not changed with its pack.
        if from == to && (gained == 0 || kind == Label::Git.as_str()) {
            continue;
        }
        let mut difference = Difference {
            kind: kind.to_owned(),
            name: name.clone(),
            from,
            to,
            from_version: before.version(),
            to_version: after.version(),
            bytes: gained,
        };
        if difference.to.is_none() || difference.only_narrows() {
            difference.bytes = before.bytes_beyond(&new_blobs);
        }
        found.push(difference);
    }
    found
}

/// The size of the blobs that only `new` has.
pub(crate) fn new_bytes(old: &[Artifact], new: &[Artifact]) -> u64 {
    blobs(new).difference(&blobs(old)).map(|blob| blob.size).sum()
}

fn blobs(artifacts: &[Artifact]) -> BTreeSet<Blob> {
    artifacts.iter().flat_map(|artifact| &artifact.blobs).copied().collect()
}

/// The artifacts that one lock has under one name.
#[derive(Default)]
struct Side<'a>(Vec<&'a Artifact>);

impl Side<'_> {
    fn pins(&self) -> Option<String> {
        let pins: BTreeSet<_> = self.0.iter().map(|artifact| &artifact.pin[..]).collect();
        (!pins.is_empty()).then(|| Vec::from_iter(pins).join(SEPARATOR))
    }

    fn version(&self) -> Option<String> {
        self.0.last()?.version.clone()
    }

    fn bytes_beyond(&self, others: &BTreeSet<Blob>) -> u64 {
        let own: BTreeSet<_> = self.0.iter().flat_map(|artifact| &artifact.blobs).collect();
        own.into_iter().filter(|blob| !others.contains(blob)).map(|blob| blob.size).sum()
    }
}
