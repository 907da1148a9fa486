//! From any origin to a registry. `push` and `mirror` share this, and `verify --live` uses its survey.
//!
//! Blobs go first, then children, then their index. Tags move last, in a step of their own, so that a
//! run which fails has changed no name.

mod live;
mod origin;
mod push;
mod retag;
mod survey;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all};
use serde::Serialize;

use crate::{
    base::{Blob, ByteStream, Counter, Digest, Error, Result},
    net::{Gate, Lane, Net},
    oci::{
        Access, Manifest, Registries, RegistryAddress, Remote, Repository, TagChange, index_of, referrers_tag,
    },
};

pub(crate) use live::missing_live;
pub(crate) use origin::{Origin, RegistryStore, StoreOrigin, fetch_stream};
pub(crate) use push::push;
pub(crate) use survey::Gaps;

/// Uploads at once, of blobs under 4 MiB. Larger ones follow `--jobs`.
const SMALL_UPLOADS: usize = 16;

/// The repositories known to hold a blob. Whoever has the lock while it is empty does the upload.
type Holders = Arc<tokio::sync::Mutex<Vec<Remote>>>;

pub struct Publisher {
    pub address: RegistryAddress,
    pub written: Written,
    net: Net,
    registries: Registries,
    access: Access,
    holders: Mutex<HashMap<Digest, Holders>>,
    /// These are entered before a session is opened, so that none expires in a queue.
    bulk: Arc<Gate>,
    small: Arc<Gate>,
}

#[derive(Default, Serialize)]
pub struct Written {
    pub uploaded: Counter,
    pub mounted: Counter,
    pub manifests: Counter,
    pub tags: Counter,
}

impl Publisher {
    pub fn new(net: &Net, address: RegistryAddress, access: Access) -> Self {
        Self {
            address,
            written: Written::default(),
            net: net.clone(),
            registries: Registries::new(net.clone()),
            access,
            holders: Mutex::default(),
            bulk: Gate::new(net.settings().jobs),
            small: Gate::new(SMALL_UPLOADS),
        }
    }

    pub fn remote(&self, repository: &str) -> Result<Remote> {
        self.registries.remote(&self.address, self.address.path(repository), self.access)
    }

    fn holders(&self, digest: Digest) -> Holders {
        self.holders.lock().unwrap().entry(digest).or_default().clone()
    }

    /// Those of the blobs that no repository at the target is known to have, or is being sent.
    pub fn unheld(&self, blobs: &[Blob]) -> Vec<Blob> {
        let unheld =
            |blob: &Blob| self.holders(blob.digest).try_lock().is_ok_and(|holders| holders.is_empty());
        blobs.iter().copied().filter(unheld).collect()
    }

    /// Sends the missing blobs and manifests.
    pub async fn fill(&self, gaps: &Gaps, origin: &Arc<dyn Origin>) -> Result<()> {
        try_join_all(gaps.blobs.iter().map(|blob| self.send_blob(&gaps.remote, *blob, origin))).await?;
        for blob in &gaps.damaged {
            if gaps.remote.blob_size(blob.digest).await? != Some(Some(blob.size)) {
                return Err(Error::failed(format!("the registry keeps its damaged copy of {}", blob.digest))
                    .hint("remove that blob from the registry's storage, and run this again"));
            }
        }
        for (blob, media_type, reference) in &gaps.manifests {
            gaps.remote.put_manifest(reference, media_type, origin.manifest(*blob)?).await?;
            self.written.manifests.add(1);
        }
        Ok(())
    }

    async fn send_blob(&self, remote: &Remote, blob: Blob, origin: &Arc<dyn Origin>) -> Result<()> {
        let slot = self.holders(blob.digest);
        let mut holders = slot.lock().await;
        if holders.iter().any(|holder| holder.name() == remote.name()) {
            return Ok(());
        }
        if let Some(holder) = holders.first().cloned() {
            drop(holders);
            let turn = self.small.enter(u64::MAX).await;
            self.transfer(remote, blob, Some(&holder), origin).await?;
            drop(turn);
            holders = slot.lock().await;
        } else {
            self.net.progress().expected.add(blob.size);
            let gate =
                if matches!(Lane::for_size(blob.size), Lane::Bulk(_)) { &self.bulk } else { &self.small };
            let _turn = gate.enter(blob.size).await;
            self.transfer(remote, blob, None, origin).await?;
        }
        holders.push(remote.clone());
        Ok(())
    }

    async fn transfer(
        &self,
        remote: &Remote,
        blob: Blob,
        holder: Option<&Remote>,
        origin: &Arc<dyn Origin>,
    ) -> Result<()> {
        let (origin, net) = (origin.clone(), self.net.clone());
        // If a mount is refused, the target's own copy spares a second download, or stands in for a delta's base.
        let copy = holder.map(|holder| holder.blob_request(blob.digest).lane(Lane::Nested));
        let open = move || -> ByteStream {
            let progress = net.progress().clone();
            match &copy {
                Some(copy) if !origin.has_locally(blob) => fetch_stream(&net, copy.clone(), blob),
                Some(_) => origin.open(blob),
                None => {
                    origin.open(blob).inspect_ok(move |chunk| progress.done.add(chunk.len() as u64)).boxed()
                }
            }
        };
        let sent = remote.put_blob(blob, holder, Arc::new(open)).await;
        let sent = sent.map_err(|error| error.about(format!("blob {}", blob.digest.short())))?;
        if sent { &self.written.uploaded } else { &self.written.mounted }.add(1);
        Ok(())
    }

    /// Sets the tags, and lists referrers under their fallback tag if the registry has no API for them.
    pub async fn name(
        &self,
        name: &str,
        repository: &Repository,
        changes: &[TagChange],
        origin: &dyn Origin,
    ) -> Result<()> {
        let remote = self.remote(name)?;
        let read =
            |digest: Digest| origin.manifest(Blob { digest, size: repository.manifests[&digest].size });
        for (subject, unlisted, mut entries) in self.unlisted_referrers(&remote, repository).await? {
            for digest in unlisted {
                entries.push(Manifest::parse(read(digest)?)?.as_referrer());
            }
            let media_type = oci_client::manifest::OCI_IMAGE_INDEX_MEDIA_TYPE;
            remote.put_manifest(&referrers_tag(subject), media_type, index_of(entries).into()).await?;
            self.written.tags.add(1);
        }
        try_join_all(changes.iter().map(|change| async {
            remote
                .put_manifest(&change.tag, &repository.manifests[&change.to].media_type, read(change.to)?)
                .await?;
            self.written.tags.add(1);
            Ok(())
        }))
        .await
        .map(drop)
    }
}
