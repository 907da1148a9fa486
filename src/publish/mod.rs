//! From any origin to a registry. `push` and `mirror` share this, and `verify --live` uses its survey.
//!
//! Blobs go first, then children, then their index, then what refers to it. Tags move last, in a step of their own,
//! so that a run which fails before that has changed no name.

mod fill;
mod git;
mod gitea;
mod live;
mod names;
mod opened;
mod origin;
mod push;
mod retag;
mod survey;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures_util::{StreamExt, TryStreamExt};
pub(crate) use git::{GitPublisher, GitPushed, GitSource, Restore, git_sources};
pub(crate) use live::missing_live;
pub(crate) use names::Named;
pub(crate) use origin::{Origin, RegistryStore, StoreOrigin, fetch_stream};
pub(crate) use push::{cannot_write, push};
use serde::Serialize;
pub(crate) use survey::Gaps;

use crate::{
    base::{Blob, ByteStream, Counter, Digest, Phase, Result},
    net::{Gate, Lane, Net},
    oci::{Access, Registries, RegistryAddress, Remote},
};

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
    opened: opened::Opened,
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
            opened: opened::Opened::default(),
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
            self.net.progress().tasks.expect(Phase::Pushing, 1);
            let _turn = gate.enter(blob.size).await;
            let _task = self.net.progress().tasks.start(Phase::Pushing, remote.name());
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
        let offered = if holder.is_none() { self.opened.take(remote) } else { None };
        let sent = remote.put_blob(blob, holder, offered, Arc::new(open)).await;
        let sent = sent.map_err(|error| error.about(format!("blob {}", blob.digest.short())))?;
        if sent { &self.written.uploaded } else { &self.written.mounted }.add(1);
        Ok(())
    }
}
