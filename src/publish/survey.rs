//! Asking a registry, by HEAD, what it lacks.

use futures_util::future::{try_join, try_join_all};
use oci_client::manifest::ImageIndexEntry;

use super::Publisher;
use crate::{
    base::{Blob, Digest, Error, Result},
    oci::{Access, Found, Referrers, Remote, Repository, TagChange, keeper_tag},
};

/// What one repository lacks, tags aside.
pub struct Gaps {
    pub remote: Remote,
    pub blobs: Vec<Blob>,
    /// Those of `blobs` that are there with the wrong size.
    pub damaged: Vec<Blob>,
    /// Children first, each with its media type and the reference to store it under.
    pub manifests: Vec<(Blob, String, String)>,
}

impl Gaps {
    pub fn is_empty(&self) -> bool {
        self.blobs.is_empty() && self.manifests.is_empty()
    }
}

impl Publisher {
    /// Every blob is asked for, since a manifest can outlive its layers.
    pub async fn gaps(&self, name: &str, repository: &Repository) -> Result<Gaps> {
        let remote = &self.remote(name)?;
        let blobs = try_join_all(repository.blobs().into_iter().map(|blob| async move {
            match remote.blob_size(blob.digest).await? {
                None => return Ok(Some((blob, false))),
                Some(Some(size)) if size != blob.size => return Ok(Some((blob, true))),
                Some(_) => {}
            }
            // While another task uploads it, this repository is not needed as a holder.
            if let Ok(mut holders) = self.holders(blob.digest).try_lock() {
                holders.push(remote.clone());
            }
            Ok::<_, Error>(None)
        }));
        let manifests = try_join_all(repository.manifests.iter().map(|(&digest, pin)| async move {
            // A tag of its own keeps a manifest from garbage collection, even as the child of an index.
            let reference = if self.access == Access::Push { keeper_tag(digest) } else { digest.to_string() };
            let is_held = match remote.look_up(&reference, |found| found == digest).await? {
                Found::Present(found, _) => found == digest,
                Found::Withheld => true,
                Found::Absent => false,
            };
            Ok((!is_held).then(|| (Blob { digest, size: pin.size }, pin.media_type.clone(), reference)))
        }));
        let (blobs, manifests) = try_join(blobs, manifests).await?;
        let found = || blobs.iter().flatten();
        Ok(Gaps {
            remote: remote.clone(),
            blobs: found().map(|(blob, _)| *blob).collect(),
            damaged: found().filter(|(_, damaged)| *damaged).map(|(blob, _)| *blob).collect(),
            manifests: manifests.into_iter().flatten().collect(),
        })
    }

    /// The tags that are absent, or mean something else.
    pub async fn tag_changes(&self, name: &str, repository: &Repository) -> Result<Vec<TagChange>> {
        let remote = &self.remote(name)?;
        let changes = try_join_all(repository.tags.iter().map(|(tag, &to)| async move {
            // A tag that cannot be read is set again, whatever it means now.
            let from = match remote.look_up(tag, |found| found == to).await? {
                Found::Present(found, _) => Some(found),
                Found::Absent | Found::Withheld => None,
            };
            Ok::<_, Error>((from != Some(to)).then(|| TagChange {
                repository: remote.name(),
                tag: tag.clone(),
                from,
                to,
            }))
        }));
        Ok(changes.await?.into_iter().flatten().collect())
    }

    /// For each subject whose fallback tag lacks some referrers: those, and the entries that it has.
    pub(super) async fn unlisted_referrers(
        &self,
        remote: &Remote,
        repository: &Repository,
    ) -> Result<Vec<(Digest, Vec<Digest>, Vec<ImageIndexEntry>)>> {
        let mut found = Vec::new();
        for (&subject, referrers) in &repository.referrers {
            // Some registries answer the API with an empty list, whatever they hold.
            if let Referrers::Listed(listed) = remote.referrers(subject).await?
                && referrers.iter().all(|referrer| listed.contains(referrer))
            {
                continue;
            }
            let listed = remote.referrers_index(subject).await?;
            let has =
                |digest: &Digest| listed.as_ref().is_some_and(|index| index.pin.manifests.contains(digest));
            let unlisted: Vec<_> = referrers.iter().copied().filter(|digest| !has(digest)).collect();
            if !unlisted.is_empty() {
                found.push((
                    subject,
                    unlisted,
                    listed.map(|index| index.entries().to_vec()).unwrap_or_default(),
                ));
            }
        }
        Ok(found)
    }
}
