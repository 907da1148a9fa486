//! Finding signatures, attestations and SBOMs, both as referrers and under cosign's tags.

use std::collections::BTreeSet;

use futures_util::future::{try_join, try_join_all};

use super::{Graph, Repository};
use crate::{
    artifact::Digest,
    error::{Error, Result},
    layout::referrers_tag,
    lock::Attachment,
    registry::Manifest,
};

impl Repository {
    /// Finds what is attached to the graph's manifests, and to those attachments in turn, and adds it all.
    /// `made_here` is a manifest that upstream has never seen.
    pub async fn attachments(
        &self,
        graph: &mut Graph,
        made_here: Option<Digest>,
    ) -> Result<BTreeSet<Attachment>> {
        let (mut asked, mut all) = (BTreeSet::from_iter(made_here), BTreeSet::new());
        loop {
            let subjects: Vec<_> = graph.0.keys().copied().filter(|digest| asked.insert(*digest)).collect();
            if subjects.is_empty() {
                return Ok(all);
            }
            let found = try_join_all(subjects.into_iter().map(|subject| self.attached_to(subject))).await;
            let found = found.map_err(|error| Error {
                hint: error.hint.clone().or(Some("--no-attachments takes images without them".to_owned())),
                ..error.about("cannot look for its signatures")
            })?;
            let found: BTreeSet<_> = found.into_iter().flatten().collect();
            self.add_attachments(&found, graph).await?;
            all.extend(found);
        }
    }

    pub async fn add_attachments(&self, attachments: &BTreeSet<Attachment>, graph: &mut Graph) -> Result<()> {
        let manifests =
            try_join_all(attachments.iter().map(|attachment| self.manifest(attachment.digest))).await?;
        self.descend(manifests, graph).await
    }

    pub(super) async fn attached_to(&self, subject: Digest) -> Result<Vec<Attachment>> {
        let (cache, key) = (&self.upstream.cache, format!("attached {} {subject}", self.remote.name()));
        let noted = cache.note(&key);
        if let (true, Some(noted)) = (self.upstream.net.settings().offline, &noted) {
            return Ok(Vec::clone(noted));
        }
        let tagged = try_join_all(["sig", "att", "sbom"].map(|suffix| async move {
            let tag = format!("{}.{suffix}", referrers_tag(subject));
            let found = self.find(&tag, false).await?;
            Ok(found.map(|bytes| Attachment { subject, digest: Digest::of(&bytes), tag: Some(tag) }))
        }));
        let (tagged, referrers) = try_join(tagged, self.referrers(subject)).await?;
        let referrers = referrers.into_iter().map(|digest| Attachment { subject, digest, tag: None });
        let found: Vec<_> = tagged.into_iter().flatten().chain(referrers).collect();
        if noted.as_ref() != Some(&found) {
            cache.set_note(&key, &found)?;
        }
        Ok(found)
    }

    async fn referrers(&self, subject: Digest) -> Result<Vec<Digest>> {
        if let Some(listed) = self.remote.referrers(subject).await? {
            return Ok(listed);
        }
        let fallback = self.find(&referrers_tag(subject), false).await?;
        Ok(fallback.map(Manifest::parse).transpose()?.map(|index| index.pin.manifests).unwrap_or_default())
    }
}
