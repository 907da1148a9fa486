//! Converting a schema 1 image, which takes its layers: only their content gives the new config.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::Repository;
use crate::{
    artifact::{Blob, Digest},
    catalog::Store,
    error::{Error, Result, blocking},
    net::Lane,
    registry::{Manifest, schema1},
};

impl Repository {
    pub(super) async fn convert(&self, manifest: &[u8]) -> Result<Manifest> {
        let old = schema1::Schema1::parse(manifest)?;
        let layers = try_join_all(old.layers().into_iter().map(|layer| self.measure(layer))).await?;
        let (manifest, config) = old.convert(&layers)?;
        self.upstream.cache.put(&config)?;
        self.upstream.cache.put(&manifest.bytes)?;
        Ok(manifest)
    }

    /// The layer's size and the digest of its content. They are noted, so a later run needs no layer.
    async fn measure(&self, digest: Digest) -> Result<(Blob, Digest)> {
        let (upstream, key) = (Arc::clone(&self.upstream), format!("diff-id {digest}"));
        // The result goes into a config, where a damaged note would go unnoticed; so the note holds its own check.
        let seal = |facts: &(Blob, Digest)| Digest::of(format!("{facts:?}").as_bytes());
        if let Some((facts, check)) = upstream.cache.note(&key)
            && seal(&facts) == check
        {
            return Ok(facts);
        }
        let blob = match upstream.cache.holds(digest).await? {
            Some(blob) => blob,
            None => {
                let size = self.remote.blob_size(digest).await?.flatten();
                Blob {
                    digest,
                    size: size.ok_or_else(|| {
                        Error::missing(format!("layer {digest} does not exist, or has no stated size"))
                    })?,
                }
            }
        };
        upstream
            .cache
            .download(&upstream.net, self.remote.blob_request(digest).lane(Lane::URGENT), blob)
            .await?;
        blocking(move || {
            let facts = (blob, schema1::diff_id(upstream.cache.open(blob)?)?);
            upstream.cache.set_note(&key, &(facts, seal(&facts)))?;
            Ok(facts)
        })
        .await
    }
}
