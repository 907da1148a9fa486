//! A flat list of what a lock pins, and the differences between two.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Change, Endorsements, Lock};
use crate::artifact::Blob;

/// One pinned thing, of any kind.
#[derive(Clone, Debug, Serialize)]
pub struct Artifact {
    pub kind: &'static str,
    /// The same from one night to the next.
    pub name: String,
    /// What the name meant: a digest, a commit or a version.
    pub pin: String,
    pub origin: String,
    pub assurance: Assurance,
    /// Anything else that a reader should know, such as a conversion.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Of all its blobs, shared ones included. A lock alone does not know a git repository's size.
    pub size: u64,
    #[serde(skip)]
    pub blobs: BTreeSet<Blob>,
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
    fn pinned_if(pinned: bool) -> Self {
        if pinned { Self::PinnedDigest } else { Self::FirstUse }
    }

    pub fn label(self) -> &'static str {
        ["signature", "pinned digest", "first use"][self as usize]
    }
}

impl Artifact {
    fn new(kind: &'static str, name: &str, pin: impl ToString, origin: &str, assurance: Assurance) -> Self {
        let (name, pin, origin) = (name.to_owned(), pin.to_string(), origin.to_owned());
        Self { kind, name, pin, origin, assurance, notes: Vec::new(), size: 0, blobs: BTreeSet::new() }
    }

    fn endorsed(mut self, endorsements: &Endorsements) -> Self {
        if !endorsements.signed_by.is_empty() {
            self.assurance = Assurance::Signature;
        }
        if !endorsements.attachments.is_empty() {
            self.notes.push(format!("signatures and attestations: {}", endorsements.attachments.len()));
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

impl Lock {
    pub fn artifacts(&self) -> Vec<Artifact> {
        let mut all = Vec::new();
        for (image, pin) in &self.images {
            let assurance = Assurance::pinned_if(image.digest.is_some());
            let mut artifact =
                Artifact::new("image", &image.to_string(), pin.digest, &image.name(), assurance);
            artifact.notes.extend(pin.change.map(|change| match change {
                Change::ConvertedFrom(digest) => format!("converted from schema 1 manifest {digest}"),
                Change::FilteredFrom(digest) => {
                    format!("some platforms of index {digest}, without its signature")
                }
            }));
            artifact.notes.extend(pin.discovered_in.iter().map(|chart| format!("discovered in {chart}")));
            all.push(artifact.endorsed(&pin.endorsements).with(self.content_under(pin.tops())));
        }
        for (location, repository) in &self.git {
            for (reference, pin) in &repository.references {
                let (name, assurance) =
                    (format!("{location}@{reference}"), Assurance::pinned_if(*reference == pin.commit));
                all.push(
                    Artifact::new("git", &name, &pin.commit, location, assurance)
                        .with(pin.archives.values().copied()),
                );
            }
        }
        for (name, chart) in &self.charts {
            let mut artifact =
                Artifact::new("helm", name, chart.archive.digest, &chart.repository, Assurance::FirstUse);
            artifact.notes.push(format!("version {}", chart.version));
            artifact
                .notes
                .extend(chart.digest_published.then(|| "matches its repository's digest".to_owned()));
            all.push(
                artifact
                    .endorsed(&chart.endorsements)
                    .with(self.content_under(chart.endorsements.tops(chart.manifest))),
            );
        }
        for (url, file) in &self.files {
            let assurance = Assurance::pinned_if(!file.checksums.is_empty());
            all.push(Artifact::new("file", url, file.blob.digest, url, assurance).with([file.blob]));
        }
        for (archive, package) in self.apt.iter().flat_map(|apt| apt.packages()) {
            let name = format!("{}:{}", package.name, package.architecture);
            let origin = format!("{}/{}", archive.url.trim_end_matches('/'), package.filename);
            all.push(
                Artifact::new("package", &name, &package.version, &origin, Assurance::Signature)
                    .with([package.blob]),
            );
        }
        all.sort_by(|a, b| (a.kind, &a.name, &a.pin).cmp(&(b.kind, &b.name, &b.pin)));
        all.dedup_by(|a, b| (a.kind, &a.name, &a.blobs) == (b.kind, &b.name, &b.blobs));
        all
    }
}

/// A digest or commit cut to 12 digits. A version stays whole.
pub fn short_pin(pin: &str) -> String {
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

pub fn differences(old: &[Artifact], new: &[Artifact]) -> Vec<Difference> {
    let sides = [old, new];
    let held = sides.map(|side| side.iter().flat_map(|one| &one.blobs).collect::<BTreeSet<_>>());
    let mut by_name = BTreeMap::<_, [Vec<&Artifact>; 2]>::new();
    for (side, artifacts) in sides.into_iter().enumerate() {
        for artifact in artifacts {
            by_name.entry((artifact.kind, &artifact.name)).or_default()[side].push(artifact);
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
        if to.is_none() || !pins[1].is_subset(&pins[0]) || (bytes > 0 && kind != "git") {
            found.push(Difference { kind: kind.to_owned(), name: name.clone(), from, to, bytes });
        }
    }
    found
}
