//! The signatures and attestations of an image or a chart in a registry.

use std::collections::BTreeSet;

use super::run::Run;
use crate::{
    base::{Digest, Result},
    kinds::{
        Trouble,
        image::{Graph, Repository, find_attachments},
    },
    oci::{Attachment, Endorsements, ImageRef},
};

/// The keys that have been found to sign the manifest, now or when it was `locked`.
pub(crate) async fn enforce_policy(
    run: &Run,
    image: &ImageRef,
    digest: Digest,
    source: &Repository,
    locked: Option<&Endorsements>,
) -> Result<BTreeSet<String>> {
    let mut signed_by = locked.map(|locked| locked.signed_by.clone()).unwrap_or_default();
    for rule in run.options.signature_rules.iter().filter(|rule| rule.covers(image)) {
        rule.enforce(source, digest, locked).await?;
        signed_by.insert(rule.fingerprint());
    }
    Ok(signed_by)
}

/// Adds the attachments' manifests to the graph.
pub(crate) async fn attachments(
    run: &Run,
    source: &Repository,
    graph: &mut Graph,
    made_here: Option<Digest>,
    locked: Option<&Endorsements>,
) -> Result<BTreeSet<Attachment>> {
    match locked {
        Some(locked) => {
            source.add_attachments(&locked.attachments, graph).await.map(|()| locked.attachments.clone())
        }
        None if run.options.attachments => {
            let (found, warnings) = find_attachments(source, graph, made_here).await?;
            run.note(Trouble { failures: Vec::new(), warnings });
            Ok(found)
        }
        None => Ok(BTreeSet::new()),
    }
}
