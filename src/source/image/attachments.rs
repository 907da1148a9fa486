//! Finding signatures, attestations and SBOMs, both as referrers and under cosign's tags.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::future::{try_join, try_join_all};

use super::{Graph, Repository};
use crate::{
    artifact::{Digest, Problem},
    error::{Class, Error, Result},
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
                hint: Some("check the login; --no-attachments takes images without them".to_owned()),
                ..error.about("cannot look for its signatures")
            })?;
            let found: BTreeSet<_> = found.into_iter().flatten().collect();
            self.add_attachments(&found, graph).await?;
            all.extend(found);
        }
    }

    pub async fn add_attachments(&self, attachments: &BTreeSet<Attachment>, graph: &mut Graph) -> Result<()> {
        let manifests =
            try_join_all(attachments.iter().map(|attachment| self.attachment(attachment))).await?;
        self.descend(manifests, graph).await
    }

    /// Some registries give a signature by its tag alone.
    async fn attachment(&self, attachment: &Attachment) -> Result<Manifest> {
        if let (None, Some(tag)) = (self.find(&attachment.digest.to_string(), true).await?, &attachment.tag)
            && let Some(bytes) =
                self.find(tag, true).await?.filter(|bytes| Digest::of(bytes) == attachment.digest)
        {
            return Manifest::parse(bytes);
        }
        self.manifest(attachment.digest).await
    }

    /// Some registries answer 403 for a tag that they lack. Then their list of tags decides.
    async fn optional_tag(&self, tag: &str) -> Result<Option<Bytes>> {
        match self.find(tag, false).await {
            Err(error) if error.class == Class::Denied => {
                let absent = self
                    .listed
                    .get_or_init(|| self.tags())
                    .await
                    .as_ref()
                    .is_ok_and(|all| all.iter().all(|it| it != tag));
                if absent { Ok(None) } else { Err(error) }
            }
            found => found,
        }
    }

    pub(super) async fn attached_to(&self, subject: Digest) -> Result<Vec<Attachment>> {
        let (cache, key) = (&self.upstream.cache, format!("attached {} {subject}", self.remote.name()));
        let noted = cache.note(&key);
        if let (true, Some(noted)) = (self.upstream.net.settings().offline, &noted) {
            return Ok(Vec::clone(noted));
        }
        let tagged = try_join_all(["sig", "att", "sbom"].map(|suffix| async move {
            let tag = format!("{}.{suffix}", referrers_tag(subject));
            let found = self.optional_tag(&tag).await?;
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
        if let Some(listed) = self.remote.referrers(subject).await?.filter(|listed| !listed.is_empty()) {
            return Ok(listed);
        }
        let Some(fallback) = self.optional_tag(&referrers_tag(subject)).await? else { return Ok(Vec::new()) };
        let mut present = Vec::new();
        // Clients keep that index, and deleting a referrer does not take it off.
        for digest in Manifest::parse(fallback)?.pin.manifests {
            match self.find(&digest.to_string(), true).await? {
                Some(_) => present.push(digest),
                None => self.upstream.warn(Problem::warning(format!(
                    "{} lists referrer {digest}, which is gone",
                    self.remote.name()
                ))),
            }
        }
        Ok(present)
    }
}
