//! Converting a schema 1 image, which takes its layers: only their content gives the new config.

use futures_util::future::try_join_all;

use super::repository::Repository;
use crate::{
    base::{Blob, Digest, Error, Result, Store, blocking},
    net::Lane,
    oci::{Manifest, schema1},
};

pub(super) async fn convert(source: &Repository, manifest: &[u8]) -> Result<Manifest> {
    let old = schema1::Schema1::parse(manifest)?;
    let layers = try_join_all(old.layers().into_iter().map(|layer| measure(source, layer))).await?;
    let (manifest, config) = old.convert(&layers)?;
    source.upstream.cache.put(&config)?;
    source.upstream.cache.put(&manifest.bytes)?;
    Ok(manifest)
}

/// The layer's size and the digest of its content. They are noted, so a later run needs no layer.
async fn measure(source: &Repository, digest: Digest) -> Result<(Blob, Digest)> {
    let (upstream, key) = (source.upstream.clone(), format!("diff-id {digest}"));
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
            let size = source.remote.blob_size(digest).await?.flatten();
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
        .download(&upstream.net, source.remote.blob_request(digest).lane(Lane::URGENT), blob)
        .await?;
    blocking(move || {
        let facts = (blob, schema1::diff_id(upstream.cache.open(blob)?)?);
        upstream.cache.set_note(&key, &(facts, seal(&facts)))?;
        Ok(facts)
    })
    .await
}
