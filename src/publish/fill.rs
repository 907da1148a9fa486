//! Sending one repository the blobs and manifests that it lacks. A refusal holds up only what depends on it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures_util::future::join_all;

use super::{Gaps, Origin, Publisher};
use crate::{
    base::{Blob, Digest, Error, Phase, Result},
    oci::Manifest,
};

/// The manifests that did not arrive, each with the cause.
pub(super) type Refusals = BTreeMap<Digest, Error>;

impl Publisher {
    /// Sends all of it, or fails.
    pub async fn fill_whole(&self, gaps: &Gaps, origin: &Arc<dyn Origin>) -> Result<()> {
        let mut refusals = self.fill(gaps, origin).await?;
        if let Some(again) = self.doubted(gaps, &refusals, &**origin).await? {
            refusals = self.fill(&again, origin).await?;
        }
        refusals.into_values().next().map_or(Ok(()), Err)
    }

    pub(super) async fn fill(&self, gaps: &Gaps, origin: &Arc<dyn Origin>) -> Result<Refusals> {
        let _step = self.net.progress().tasks.step(Phase::Pushing, gaps.remote.name());
        let sent = join_all(gaps.blobs.iter().map(|blob| self.fill_blob(gaps, *blob, origin))).await;
        let failed = gaps.blobs.iter().zip(sent).filter_map(|(blob, sent)| Some((blob.digest, sent.err()?)));
        let mut refusals: Refusals = failed.collect();
        let manifests = gaps.manifests.iter().map(|(blob, ..)| Manifest::parse(origin.manifest(*blob)?));
        let manifests = manifests.collect::<Result<Vec<_>>>()?;
        for at in sending_order(&manifests) {
            let (manifest, (_, media_type, reference)) = (&manifests[at], &gaps.manifests[at]);
            let mut parts = manifest.pin.blobs.iter().map(|blob| &blob.digest).chain(&manifest.pin.manifests);
            let outcome = match parts.find_map(|part| refusals.get(part)) {
                Some(cause) => Err(cause.clone()),
                None => gaps.remote.put_manifest(reference, media_type, manifest.bytes.clone()).await,
            };
            match outcome {
                Ok(()) => self.written.manifests.add(1),
                Err(error) => drop(refusals.insert(manifest.blob.digest, explain(manifest, error))),
            }
        }
        Ok(refusals)
    }

    async fn fill_blob(&self, gaps: &Gaps, blob: Blob, origin: &Arc<dyn Origin>) -> Result<()> {
        self.send_blob(&gaps.remote, blob, origin).await?;
        if gaps.damaged.contains(&blob) && gaps.remote.blob_size(blob.digest).await? != Some(Some(blob.size))
        {
            return Err(Error::failed(format!("the registry keeps its damaged copy of {}", blob.digest))
                .hint("remove that blob from the registry's storage, and run this again"));
        }
        Ok(())
    }

    /// Artifactory can answer HEAD for a blob that it lacks, and then refuse the manifest. This gives what to send
    /// for a second try: the blobs that were passed over on its word.
    pub(super) async fn doubted(
        &self,
        gaps: &Gaps,
        refusals: &Refusals,
        origin: &dyn Origin,
    ) -> Result<Option<Gaps>> {
        let mut manifests = gaps.manifests.clone();
        manifests.retain(|(blob, ..)| refusals.contains_key(&blob.digest));
        let mut blobs = BTreeSet::new();
        for (blob, ..) in &manifests {
            if refusals[&blob.digest].message.to_ascii_lowercase().contains("blob") {
                blobs.extend(Manifest::parse(origin.manifest(*blob)?)?.pin.blobs);
            }
        }
        blobs.retain(|blob| !gaps.blobs.contains(blob));
        if blobs.is_empty() || gaps.blobs.iter().any(|blob| refusals.contains_key(&blob.digest)) {
            return Ok(None);
        }
        for blob in &blobs {
            self.holders(blob.digest).lock().await.clear();
        }
        Ok(Some(Gaps {
            remote: gaps.remote.clone(),
            blobs: Vec::from_iter(blobs),
            damaged: Vec::new(),
            manifests,
        }))
    }
}

/// The manifests' places, each after its children and its subject. GitLab refuses a referrer that comes first.
fn sending_order(manifests: &[Manifest]) -> Vec<usize> {
    let mut waiting: HashMap<_, _> =
        manifests.iter().enumerate().map(|(at, one)| (one.blob.digest, at)).collect();
    let mut stack: Vec<_> = (0..manifests.len()).rev().map(|at| (at, false)).collect();
    let mut order = Vec::new();
    while let Some((at, is_ready)) = stack.pop() {
        let manifest = &manifests[at];
        if is_ready {
            order.push(at);
        } else if waiting.remove(&manifest.blob.digest).is_some() {
            stack.push((at, true));
            let before = manifest.pin.manifests.iter().rev().chain(&manifest.subject);
            stack.extend(before.filter_map(|digest| Some((*waiting.get(digest)?, false))));
        }
    }
    order
}

fn explain(manifest: &Manifest, error: Error) -> Error {
    if error.hint.is_none() && manifest.layers().iter().any(|layer| layer.urls.is_some()) {
        return error.hint(
            "it has foreign layers, as Windows images do: let the registry take them (in distribution, \
             validation.manifests.urls.allow), or leave them out of the bundle with --platform",
        );
    }
    error
}
