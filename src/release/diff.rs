//! The differences between what two locks pin.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::kinds::{Artifact, Label};

/// A digest or commit cut to 12 digits. A version stays whole.
pub(crate) fn short_pin(pin: &str) -> String {
    let hex = pin.trim_start_matches("sha256:");
    if hex.len() >= 40 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()) { &hex[..12] } else { pin }
        .to_owned()
}

/// An artifact that was added (no `from`), removed (no `to`) or moved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub kind: String,
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// Bytes that only one side has: the new side, or for a removal the old.
    pub bytes: u64,
}

impl Difference {
    pub fn verb(&self) -> &'static str {
        match (&self.from, &self.to) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "moved",
        }
    }
}

pub(crate) fn differences(old: &[Artifact], new: &[Artifact]) -> Vec<Difference> {
    let sides = [old, new];
    let held = sides.map(|side| side.iter().flat_map(|one| &one.blobs).collect::<BTreeSet<_>>());
    let mut by_name = BTreeMap::<_, [Vec<&Artifact>; 2]>::new();
    for (side, artifacts) in sides.into_iter().enumerate() {
        for artifact in artifacts {
            by_name.entry((artifact.kind.as_str(), &artifact.name)).or_default()[side].push(artifact);
        }
    }
    let mut found = Vec::new();
    for ((kind, name), pair) in by_name {
        let pins = pair.each_ref().map(|side| side.iter().map(|one| &one.pin[..]).collect::<BTreeSet<_>>());
        let [from, to] = pins
            .each_ref()
            .map(|pins| (!pins.is_empty()).then(|| Vec::from_iter(pins.iter().copied()).join(", ")));
        let side = usize::from(to.is_some());
        let own = pair[side].iter().flat_map(|one| &one.blobs).filter(|blob| !held[1 - side].contains(blob));
        let bytes = own.map(|blob| blob.size).sum();
        // An image that gained a signature keeps its digest. A commit that stays has not changed with its pack.
        if to.is_none() || !pins[1].is_subset(&pins[0]) || (bytes > 0 && kind != Label::Git.as_str()) {
            found.push(Difference { kind: kind.to_owned(), name: name.clone(), from, to, bytes });
        }
    }
    found
}
