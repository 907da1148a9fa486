//! The uploads that were opened to prove the right to write. Each is used for a blob if it can be, which spares the
//! registry two of its costliest requests.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use futures_util::future::join_all;

use crate::{
    base::Result,
    oci::{Remote, Session},
};

/// An older session may have expired, and not every registry says so plainly.
const FRESH: Duration = Duration::from_secs(60);

struct Upload {
    remote: Remote,
    session: Session,
    opened: Instant,
}

/// By repository.
#[derive(Default)]
pub(super) struct Opened(Mutex<HashMap<String, Upload>>);

impl Opened {
    pub(super) async fn check_writable(&self, remote: &Remote) -> Result<()> {
        let session = remote.check_writable().await?;
        let upload = Upload { remote: remote.clone(), session, opened: Instant::now() };
        self.0.lock().unwrap().insert(remote.name(), upload);
        Ok(())
    }

    pub(super) fn take(&self, remote: &Remote) -> Option<Session> {
        let (mut uploads, name) = (self.0.lock().unwrap(), remote.name());
        if uploads.get(&name)?.opened.elapsed() > FRESH {
            return None;
        }
        uploads.remove(&name).map(|upload| upload.session)
    }

    pub(super) async fn cancel_all(&self) {
        let unused = std::mem::take(&mut *self.0.lock().unwrap());
        join_all(
            unused.into_values().map(|upload| async move { upload.remote.cancel(upload.session).await }),
        )
        .await;
    }
}
