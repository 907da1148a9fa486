//! Holding large downloads back for a moment, until the bundle has a place for them.
//!
//! Those places are known once every image's manifests are read. What arrives sooner is written twice, which costs time
//! only on a fast link. So the first downloads start at once, to keep a slow link busy, and the rest wait.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use tokio::sync::SetOnce;

use crate::{base::Blob, bundle::LEAST_TO_FETCH, cache::Cache};

/// One slow registry must not keep the others idle.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct LayoutWait {
    asked: Mutex<Asked>,
    ended: SetOnce<()>,
}

/// The downloads that have come here. Images share layers, and each counts once.
#[derive(Default)]
struct Asked {
    blobs: BTreeSet<Blob>,
    bytes: u64,
}

impl Asked {
    /// Notes more downloads, and says whether they come after the first ones.
    fn are_late(&mut self, blobs: &BTreeSet<Blob>, cache: &Cache) -> bool {
        let before = self.bytes;
        for &blob in blobs {
            if self.blobs.insert(blob) {
                self.bytes += cache.lacks(blob);
            }
        }
        before >= LEAST_TO_FETCH && blobs.iter().any(|blob| cache.lacks(*blob) > 0)
    }
}

impl LayoutWait {
    /// Returns when the blobs may be downloaded.
    pub(super) async fn before(&self, blobs: &BTreeSet<Blob>, cache: &Cache) {
        if self.asked.lock().unwrap().are_late(blobs, cache) {
            let _ = tokio::time::timeout(LONGEST_WAIT, self.ended.wait()).await;
        }
    }

    pub(super) fn end(&self) {
        let _ = self.ended.set(());
    }
}
