//! A release, described for whoever has to approve it: as facts, a bill of materials or a page.

mod cyclonedx;
mod page;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

pub(crate) use cyclonedx::cyclonedx;
pub(crate) use page::html;
use serde::Serialize;

use crate::{
    base::{Blob, Digest, LeftOut, Result, Store},
    bundle::{Bundle, Encoding, signature::Provenance},
    kinds::{Artifact, Label},
    release::{Difference, Release, Verdict},
};

#[derive(Serialize)]
pub struct Description {
    pub name: String,
    pub release: String,
    /// Such as `compact bundle in 3 volumes`.
    pub form: String,
    pub size: u64,
    /// The SHA-256 of the root, which ties this description to one bundle.
    pub root: Option<Digest>,
    pub serial: Option<u64>,
    pub signature: Provenance,
    #[serde(rename = "apt_key")]
    pub mirror_key: Option<String>,
    pub base: Option<String>,
    pub changes: Vec<Difference>,
    pub shares: Vec<Share>,
    pub artifacts: Vec<Artifact>,
    pub documents: Vec<String>,
    pub left_out: BTreeSet<LeftOut>,
    /// The origins that needed a login.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub private: BTreeSet<String>,
    pub verdict: Verdict,
}

/// Where some of the bytes are. Each blob is counted once.
#[derive(Serialize)]
pub struct Share {
    pub label: &'static str,
    /// In its original form.
    pub content: u64,
    pub stored: u64,
}

impl Description {
    /// With no `bundle`, the release is a site's.
    pub fn new(
        path: &Path,
        release: &Release,
        store: &dyn Store,
        bundle: Option<&Bundle>,
        signature: Provenance,
    ) -> Result<Self> {
        let artifacts = release.artifacts();
        let shares = shares(release, &artifacts, bundle);
        let base = bundle.and_then(|bundle| bundle.root.base.as_ref());
        let path = bundle.map_or(path, |bundle| &bundle.path);
        Ok(Self {
            name: path.file_name().unwrap_or_default().display().to_string(),
            release: release.contents.id(),
            form: bundle.map_or("site".to_owned(), form_of),
            size: shares.iter().map(|share| share.stored).sum(),
            root: bundle.map(|bundle| Digest::of(&bundle.root_bytes)),
            serial: bundle.and_then(|bundle| bundle.root.serial),
            signature,
            mirror_key: release.contents.sealed.signer().map(str::to_owned),
            base: base.map(|base| base.name()),
            changes: base.map(|base| base.changes.clone()).unwrap_or_default(),
            shares,
            artifacts,
            documents: release.contents.documents.keys().cloned().collect(),
            left_out: release.lock.left_out.clone(),
            private: release.lock.private.clone(),
            verdict: Verdict::of(release, store)?,
        })
    }
}

fn form_of(bundle: &Bundle) -> String {
    let mut form = if bundle.root.compact.is_some() { "compact " } else { "" }.to_owned();
    match &bundle.root.base {
        Some(base) => form += &format!("delta on {}", base.name()),
        None => form += "bundle",
    }
    let volumes = bundle.files().count();
    if volumes > 1 {
        form += &format!(" in {volumes} volumes");
    }
    form
}

/// Whose bytes they are, in the order in which shares are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Kind(Label),
    Compacted,
    Base,
    Metadata,
}

impl Owner {
    fn label(self) -> &'static str {
        match self {
            Self::Kind(kind) => kind.share(),
            Self::Compacted => "compacted",
            Self::Base => "in the base",
            Self::Metadata => "metadata",
        }
    }
}

fn shares(release: &Release, artifacts: &[Artifact], bundle: Option<&Bundle>) -> Vec<Share> {
    let mut kinds = BTreeMap::new();
    for artifact in artifacts {
        kinds.extend(artifact.blobs.iter().map(|blob| (*blob, artifact.kind)));
    }
    let owner = |blob: &Blob| kinds.get(blob).map_or(Owner::Metadata, |kind| Owner::Kind(*kind));
    let mut shares = BTreeMap::new();
    let mut add = |owner: Owner, content: u64, stored: u64| {
        let share = shares.entry(owner).or_insert(Share { label: owner.label(), content: 0, stored: 0 });
        share.content += content;
        share.stored += stored;
    };
    if let Some(bundle) = bundle {
        let parts: BTreeSet<_> = bundle.root.compact.iter().flat_map(|recipe| &recipe.parts).collect();
        for entry in &bundle.root.entries {
            match entry.encoding {
                Encoding::Rebuilt => add(Owner::Compacted, entry.blob.size, 0),
                Encoding::Base => add(Owner::Base, entry.blob.size, 0),
                _ if parts.contains(&entry.blob) => add(Owner::Compacted, 0, entry.length()),
                _ => add(owner(&entry.blob), entry.blob.size, entry.length()),
            }
        }
        let container = bundle.size() - bundle.root.entries.iter().map(|entry| entry.length()).sum::<u64>();
        add(Owner::Metadata, container, container);
    } else {
        for blob in release.blobs() {
            add(owner(&blob), blob.size, blob.size);
        }
    }
    shares.into_values().filter(|share| share.content + share.stored > 0).collect()
}
