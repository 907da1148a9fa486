//! Holding large downloads back for a moment, until the bundle has a place for them.
//!
//! Those places are known once every image's manifests are read. What arrives sooner is written twice, which costs time
//! only on a fast link. So the first downloads start at once, to keep a slow link busy, and the rest wait.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use tokio::sync::SetOnce;

use crate::bundle::LEAST_TO_FETCH;

/// One slow registry must not keep the others idle.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct LayoutWait {
    /// The bytes of all the downloads that have come here.
    asked: AtomicU64,
    ended: SetOnce<()>,
}

impl LayoutWait {
    /// Returns when downloads of that size may start.
    pub(super) async fn before(&self, bytes: u64) {
        if bytes > 0 && self.asked.fetch_add(bytes, Ordering::Relaxed) >= LEAST_TO_FETCH {
            let _ = tokio::time::timeout(LONGEST_WAIT, self.ended.wait()).await;
        }
    }

    pub(super) fn end(&self) {
        let _ = self.ended.set(());
    }
}
