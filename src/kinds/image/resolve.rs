//! From an image's top manifest to its pin.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::{
    convert::convert,
    pins::{Change, ImagePin},
    repository::{Graph, Repository},
};
use crate::{
    base::{Digest, Result},
    oci::{Manifest, Platform, schema1},
};

/// Which of an index's entries travel.
pub(crate) enum Selection<'a> {
    All,
    Platforms(&'a [Platform]),
    /// Those that a lock lists.
    Entries(BTreeSet<Digest>),
}

/// Pins the image whose top manifest is `top`, and brings all of its manifests into the cache.
pub(crate) async fn resolve(
    source: &Repository,
    top: Bytes,
    selection: Selection<'_>,
) -> Result<(ImagePin, Graph)> {
    let upstream_digest = Digest::of(&top);
    let (manifest, change) = if schema1::is_schema1(&top) {
        (convert(source, &top).await?, Change::ConvertedFrom(upstream_digest))
    } else {
        let whole = Manifest::parse(top)?;
        let kept = match selection {
            Selection::Platforms(platforms) if !platforms.is_empty() => Some(whole.entries_for(platforms)?),
            Selection::Entries(entries) => Some(entries),
            _ => None,
        };
        let shrunk = kept.filter(|kept| !whole.pin.manifests.iter().all(|entry| kept.contains(entry)));
        let manifest = shrunk.map(|kept| whole.keeping(&kept)).transpose()?.unwrap_or(whole);
        source.upstream.cache.put(&manifest.bytes)?;
        (manifest, Change::FilteredFrom(upstream_digest))
    };
    let mut pin = ImagePin::new(manifest.blob.digest);
    pin.change = (pin.digest != upstream_digest).then_some(change);
    let mut graph = Graph::default();
    source.descend(vec![manifest], &mut graph).await?;
    Ok((pin, graph))
}
