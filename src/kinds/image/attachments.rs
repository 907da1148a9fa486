//! Finding signatures, attestations and SBOMs, both as referrers and under cosign's tags.

use std::collections::BTreeSet;

use futures_util::future::{try_join, try_join_all};

use super::repository::{Graph, Repository};
use crate::{
    base::{Digest, Error, Problem, Result},
    oci::{Attachment, Manifest, referrers_tag},
};

/// Finds what is attached to the graph's manifests, and to those attachments in turn, and adds it all.
/// `made_here` is a manifest that upstream has never seen.
pub(crate) async fn find_attachments(
    source: &Repository,
    graph: &mut Graph,
    made_here: Option<Digest>,
) -> Result<(BTreeSet<Attachment>, Vec<Problem>)> {
    let (mut asked, mut all) = (BTreeSet::from_iter(made_here), BTreeSet::new());
    let mut warnings = Vec::new();
    loop {
        let subjects: Vec<_> = graph.0.keys().copied().filter(|digest| asked.insert(*digest)).collect();
        if subjects.is_empty() {
            return Ok((all, warnings));
        }
        let found = try_join_all(subjects.into_iter().map(|subject| attached_to(source, subject))).await;
        let found = found.map_err(|error| Error {
            hint: Some("check the login; --no-attachments takes images without them".to_owned()),
            ..error.about("cannot look for its signatures")
        })?;
        let (found, noticed): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        warnings.extend(noticed.into_iter().flatten());
        let found: BTreeSet<_> = found.into_iter().flatten().collect();
        source.add_attachments(&found, graph).await?;
        all.extend(found);
    }
}

/// It also gives a warning for each referrer that is listed and gone.
pub(super) async fn attached_to(
    source: &Repository,
    subject: Digest,
) -> Result<(Vec<Attachment>, Vec<Problem>)> {
    let (cache, key) = (&source.upstream.cache, format!("attached {} {subject}", source.remote.name()));
    let noted = cache.note(&key);
    if let (true, Some(noted)) = (source.upstream.net.settings().offline, &noted) {
        return Ok((Vec::clone(noted), Vec::new()));
    }
    let tagged = try_join_all(["sig", "att", "sbom"].map(|suffix| async move {
        let tag = format!("{}.{suffix}", referrers_tag(subject));
        let found = source.optional_tag(&tag).await?;
        Ok(found.map(|bytes| Attachment { subject, digest: Digest::of(&bytes), tag: Some(tag) }))
    }));
    let (tagged, (referrers, warnings)) = try_join(tagged, referrers(source, subject)).await?;
    let referrers = referrers.into_iter().map(|digest| Attachment { subject, digest, tag: None });
    let found: Vec<_> = tagged.into_iter().flatten().chain(referrers).collect();
    if noted.as_ref() != Some(&found) {
        cache.set_note(&key, &found)?;
    }
    Ok((found, warnings))
}

async fn referrers(source: &Repository, subject: Digest) -> Result<(Vec<Digest>, Vec<Problem>)> {
    if let Some(listed) = source.remote.referrers(subject).await?.filter(|listed| !listed.is_empty()) {
        return Ok((listed, Vec::new()));
    }
    let Some(fallback) = source.optional_tag(&referrers_tag(subject)).await? else {
        return Ok(Default::default());
    };
    let (mut present, mut warnings) = (Vec::new(), Vec::new());
    // Clients keep that index, and deleting a referrer does not take it off.
    for digest in Manifest::parse(fallback)?.pin.manifests {
        match source.find(&digest.to_string(), true).await? {
            Some(_) => present.push(digest),
            None => warnings.push(Problem::warning(format!(
                "{} lists referrer {digest}, which is gone",
                source.remote.name()
            ))),
        }
    }
    Ok((present, warnings))
}
