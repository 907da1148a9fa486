//! Whether clients would get the active releases.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;

use super::view::View;
use crate::base::{Result, blocking};

/// A disk that takes longer than this has hung.
const LONGEST_CHECK: Duration = Duration::from_secs(5);
/// A result stands for this many times as long as it took, so that checks cannot keep the server busy.
const REST: u32 = 20;

#[derive(Default)]
pub(super) struct Health(Arc<Mutex<Option<Finding>>>);

struct Finding {
    view: std::sync::Weak<View>,
    fault: Option<String>,
    stands_until: Instant,
}

impl Health {
    /// Why they would not. The cause goes to the log, since anyone may ask.
    pub(super) async fn fault(&self, view: &Arc<View>) -> Option<&'static str> {
        let (last, view) = (self.0.clone(), view.clone());
        let check = async move {
            let mut last = last.lock_owned().await;
            // The lock goes along, so that a hung disk holds one thread, however often it is asked.
            blocking(move || {
                let stands = |it: &&Finding| {
                    it.view.as_ptr() == Arc::as_ptr(&view) && it.stands_until > Instant::now()
                };
                if let Some(finding) = last.as_ref().filter(stands) {
                    return Ok(finding.fault.is_none());
                }
                let start = Instant::now();
                let fault = probe(&view).err().map(|error| error.message);
                if let Some(fault) =
                    fault.as_ref().filter(|_| last.as_ref().is_none_or(|it| it.fault != fault))
                {
                    tracing::warn!("the health check fails: {fault}");
                }
                let stands_until = Instant::now() + (start.elapsed() * REST).min(Duration::from_secs(60));
                Ok(last.insert(Finding { view: Arc::downgrade(&view), fault, stands_until }).fault.is_none())
            })
            .await
        };
        match tokio::time::timeout(LONGEST_CHECK, check).await {
            Ok(Ok(true)) => None,
            Ok(_) => Some("content is missing, damaged or cannot be read"),
            Err(_) => Some("the disk does not answer"),
        }
    }
}

/// Reads each lock, opens every blob, and hashes again those that have failed on their way to a client.
fn probe(view: &View) -> Result<()> {
    let store = &view.content.store;
    view.catalog.actives().try_for_each(|release| store.verify(release.contents.lock))?;
    view.active_blobs.iter().try_for_each(|blob| store.open(*blob).map(drop))?;
    view.content.check_suspects(&view.active_blobs)
}
