//! A release, described for whoever has to approve it: as facts, a bill of materials or a page.

mod cyclonedx;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

pub use cyclonedx::cyclonedx;
use serde::Serialize;

use crate::{
    artifact::{Blob, Digest},
    bundle::{Bundle, Encoding, signature::Provenance},
    catalog::{Release, Store, Verdict},
    error::{Error, Result},
    lock::{Artifact, Difference, LeftOut},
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
    pub apt_key: Option<String>,
    pub base: Option<String>,
    pub changes: Vec<Difference>,
    pub shares: Vec<Share>,
    pub artifacts: Vec<Artifact>,
    pub documents: Vec<String>,
    pub left_out: BTreeSet<LeftOut>,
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
        let form = bundle.map_or("site".to_owned(), |bundle| {
            let compact = if bundle.root.compact.is_some() { "compact " } else { "" };
            let kind = base.map_or("bundle".to_owned(), |base| format!("delta on {}", base.name()));
            let volumes = Some(bundle.files().count()).filter(|count| *count > 1);
            format!(
                "{compact}{kind}{}",
                volumes.map(|count| format!(" in {count} volumes")).unwrap_or_default()
            )
        });
        Ok(Self {
            name: bundle
                .map_or(path, |bundle| &bundle.path)
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            release: release.contents.id(),
            form,
            size: shares.iter().map(|share| share.stored).sum(),
            root: bundle.map(|bundle| Digest::of(&bundle.root_bytes)),
            serial: bundle.and_then(|bundle| bundle.root.serial),
            signature,
            apt_key: release.contents.apt.as_ref().map(|apt| apt.fingerprint.clone()),
            base: base.map(|base| base.name()),
            changes: base.map(|base| base.changes.clone()).unwrap_or_default(),
            shares,
            artifacts,
            documents: release.contents.documents.keys().cloned().collect(),
            left_out: release.lock.left_out.clone(),
            verdict: Verdict::of(release, store)?,
        })
    }
}

fn shares(release: &Release, artifacts: &[Artifact], bundle: Option<&Bundle>) -> Vec<Share> {
    const LABELS: [&str; 8] =
        ["images", "git", "Helm charts", "files", "packages", "compacted", "in the base", "metadata"];
    let [compacted, in_base, metadata] = [5, 6, 7];
    let mut owners = BTreeMap::<Blob, usize>::new();
    for artifact in artifacts {
        let at = ["image", "git", "helm", "file", "package"].iter().position(|kind| *kind == artifact.kind);
        owners.extend(artifact.blobs.iter().map(|blob| (*blob, at.unwrap_or(metadata))));
    }
    let mut shares = LABELS.map(|label| Share { label, content: 0, stored: 0 });
    let mut add = |at: usize, content: u64, stored: u64| {
        shares[at].content += content;
        shares[at].stored += stored;
    };
    let owner = |blob: &Blob| owners.get(blob).copied().unwrap_or(metadata);
    let Some(bundle) = bundle else {
        release.blobs().iter().for_each(|blob| add(owner(blob), blob.size, blob.size));
        return shares.into_iter().filter(|share| share.content > 0).collect();
    };
    let parts: BTreeSet<_> = bundle.root.compact.iter().flat_map(|recipe| &recipe.parts).collect();
    for entry in &bundle.root.entries {
        match entry.encoding {
            Encoding::Rebuilt => add(compacted, entry.blob.size, 0),
            Encoding::Base => add(in_base, entry.blob.size, 0),
            _ if parts.contains(&entry.blob) => add(compacted, 0, entry.length()),
            _ => add(owner(&entry.blob), entry.blob.size, entry.length()),
        }
    }
    let container = bundle.size() - bundle.root.entries.iter().map(|entry| entry.length()).sum::<u64>();
    add(metadata, container, container);
    shares.into_iter().filter(|share| share.content + share.stored > 0).collect()
}

/// One page that loads nothing else. The template escapes every value.
pub fn html(description: &Description) -> Result<String> {
    let mut templates = minijinja::Environment::new();
    templates.add_filter("size", |bytes: u64| bytesize::ByteSize(bytes).display().si().to_string());
    templates.add_filter("short", |pin: &str| crate::lock::short_pin(pin));
    let context = serde_json::json!({ "it": description, "signature": description.signature.to_string(), "verdict": description.verdict.to_string() });
    let page =
        templates.render_named_str("page.html", include_str!("page.html"), minijinja::value::Serde(context));
    page.map_err(Error::failed)
}
