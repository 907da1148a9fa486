//! The files of a run.

use super::{Options, Run};
use crate::{
    artifact::{Blob, Need, Want},
    error::{Class, Error, Result},
    lock::FilePin,
    source::{self, Failure, Upstream},
};

impl Run {
    pub(super) async fn file(&self, need: &Need) -> Option<Blob> {
        let Want::File { url } = &need.want else { return None };
        let pin = self.options.fetch_file(&self.upstream, url, need).await;
        let pin = pin.map_err(|error| self.upstream.fail(Failure::of(need, error))).ok()?;
        Some(self.lock.lock().unwrap().files.entry(url.clone()).or_insert(pin).blob)
    }
}

impl Options {
    pub(super) async fn fetch_file(&self, upstream: &Upstream, url: &str, need: &Need) -> Result<FilePin> {
        let pinned = self.pinned.as_ref().and_then(|lock| lock.files.get(url));
        let known = need
            .checksums
            .iter()
            .chain(self.checksums.get(url))
            .chain(pinned.iter().flat_map(|pin| &pin.checksums));
        let fetched =
            source::file::fetch(upstream, url, &known.cloned().collect(), pinned.map(|pin| pin.blob)).await;
        fetched.map_err(|error| match error.class {
            Class::Changed if self.checksums.contains_key(url) => Error { class: Class::Forbidden, ..error },
            _ => error,
        })
    }
}
