//! Images: from a reference to the manifests below it, and from those to blobs.

mod attachments;
mod convert;
pub mod follow;
pub mod policy;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::future::try_join_all;
use tokio::sync::OnceCell;

use super::Upstream;
use crate::{
    artifact::{Blob, Digest, ImageRef, Platform},
    catalog::Store,
    error::{Class, Error, Result},
    layout::RegistryAddress,
    lock::{Change, ImagePin, Lock},
    net::Request,
    registry::{Access, MANIFEST_LIMIT, Manifest, Remote, schema1},
};

const DEEPEST_INDEX: usize = 8;
const MOST_MANIFESTS: usize = 10_000;

/// The manifests of one image and its attachments.
#[derive(Clone, Default)]
pub struct Graph(pub BTreeMap<Digest, Manifest>);

impl Graph {
    pub fn blobs(&self) -> BTreeSet<Blob> {
        self.0.values().flat_map(|manifest| manifest.pin.blobs.iter().copied()).collect()
    }

    pub fn add_to(&self, lock: &mut Lock) {
        lock.manifests.extend(self.0.iter().map(|(digest, manifest)| (*digest, manifest.pin.clone())));
    }
}

type Lookup = Arc<OnceCell<Result<Option<Bytes>>>>;

/// What tags and digests have been found to mean, so that a repeated name resolves once, and alike.
#[derive(Default)]
pub(super) struct Lookups(Mutex<HashMap<String, Lookup>>);

/// One upstream repository, read through the cache.
#[derive(Clone)]
pub struct Repository {
    upstream: Arc<Upstream>,
    pub remote: Remote,
    listed: Arc<OnceCell<Result<Vec<String>>>>,
}

/// Which of an index's entries travel.
pub enum Selection<'a> {
    All,
    Platforms(&'a [Platform]),
    /// Those that a lock lists.
    Entries(BTreeSet<Digest>),
}

impl Repository {
    /// `name` is `HOST/PATH`, before any remap.
    pub fn new(upstream: &Arc<Upstream>, name: &str) -> Result<Self> {
        let address: RegistryAddress = upstream.remapped(name).parse()?;
        let remote = upstream.registries.remote(&address, address.prefix.clone(), Access::Pull)?;
        Ok(Self { upstream: upstream.clone(), remote, listed: Arc::default() })
    }

    /// The top manifest's bytes. A digest wins over the tag beside it.
    pub async fn top(&self, image: &ImageRef) -> Result<Bytes> {
        let reference =
            image.digest.map(|digest| digest.to_string()).or(image.tag.clone()).unwrap_or_default();
        self.find(&reference, true).await?.ok_or_else(|| {
            let owner = image.name().rsplit_once('/').map(|(owner, _)| owner.to_owned()).unwrap_or_default();
            Error::missing(format!("{} has no such manifest (404)", self.remote.name()))
                .hint(format!("if it has moved, fetch it from elsewhere with --remap {owner}=HOST/PATH"))
        })
    }

    /// `likely` says that the reference is expected to exist, so that with nothing cached a HEAD would be wasted.
    async fn find(&self, reference: &str, likely: bool) -> Result<Option<Bytes>> {
        let key = format!("manifest {} {reference}", self.remote.name());
        let lookup = self.upstream.lookups.0.lock().unwrap().entry(key.clone()).or_default().clone();
        lookup.get_or_init(|| self.find_once(&key, reference, likely)).await.clone()
    }

    async fn find_once(&self, key: &str, reference: &str, likely: bool) -> Result<Option<Bytes>> {
        let cache = &self.upstream.cache;
        let pinned = reference.parse::<Digest>().ok();
        let last = pinned.or_else(|| cache.note(key));
        let cached = match last.map(|digest| cache.find(digest)).transpose()?.flatten() {
            Some(blob) => Some(Bytes::from(cache.read(blob)?)),
            None => None,
        };
        if cached.is_some() && (pinned.is_some() || self.upstream.net.settings().offline) {
            return Ok(cached);
        }
        let fetched = if cached.is_none() && likely {
            match self.remote.manifest(reference).await {
                Err(error) if error.class == Class::Missing => None,
                bytes => Some(bytes?),
            }
        } else {
            match self.remote.look_up(reference, |digest| cached.is_some() && Some(digest) == last).await? {
                Some((_, None)) => return Ok(cached),
                found => found.and_then(|(_, bytes)| bytes),
            }
        };
        if let Some(bytes) = &fetched {
            let blob = cache.put(bytes)?;
            if pinned.is_none() {
                cache.set_note(key, &blob.digest)?;
            }
        }
        Ok(fetched)
    }

    async fn manifest(&self, digest: Digest) -> Result<Manifest> {
        let missing = || Error::missing(format!("{} lacks manifest {digest} (404)", self.remote.name()));
        Manifest::parse(self.find(&digest.to_string(), true).await?.ok_or_else(missing)?)
    }

    /// Pins the image whose top manifest is `top`, and brings all of its manifests into the cache.
    pub async fn resolve(&self, top: Bytes, selection: Selection<'_>) -> Result<(ImagePin, Graph)> {
        let upstream_digest = Digest::of(&top);
        let (manifest, change) = if schema1::is_schema1(&top) {
            (self.convert(&top).await?, Change::ConvertedFrom(upstream_digest))
        } else {
            let whole = Manifest::parse(top)?;
            let kept = match selection {
                Selection::Platforms(platforms) if !platforms.is_empty() => {
                    Some(whole.entries_for(platforms)?)
                }
                Selection::Entries(entries) => Some(entries),
                _ => None,
            };
            let shrunk = kept.filter(|kept| !whole.pin.manifests.iter().all(|entry| kept.contains(entry)));
            let manifest = shrunk.map(|kept| whole.keeping(&kept)).transpose()?.unwrap_or(whole);
            self.upstream.cache.put(&manifest.bytes)?;
            (manifest, Change::FilteredFrom(upstream_digest))
        };
        let mut pin = ImagePin::new(manifest.blob.digest);
        pin.change = (pin.digest != upstream_digest).then_some(change);
        let mut graph = Graph::default();
        self.descend(vec![manifest], &mut graph).await?;
        Ok((pin, graph))
    }

    /// Adds `level`, and everything below it, to the graph.
    async fn descend(&self, mut level: Vec<Manifest>, graph: &mut Graph) -> Result<()> {
        for _ in 0..DEEPEST_INDEX {
            let mut below: BTreeSet<_> =
                level.iter().flat_map(|manifest| manifest.pin.manifests.clone()).collect();
            graph.0.extend(level.into_iter().map(|manifest| (manifest.blob.digest, manifest)));
            below.retain(|digest| !graph.0.contains_key(digest));
            if graph.0.len() + below.len() > MOST_MANIFESTS {
                return Err(Error::failed(format!(
                    "it has more than the limit of {MOST_MANIFESTS} manifests"
                )));
            }
            if below.is_empty() {
                return Ok(());
            }
            level = try_join_all(below.into_iter().map(|digest| self.manifest(digest))).await?;
        }
        Err(Error::failed(format!("its indexes nest deeper than the limit of {DEEPEST_INDEX}")))
    }

    /// The platform of an image that is no index.
    pub async fn platform(&self, top: Digest, graph: &Graph) -> Result<Option<Platform>> {
        let Some(&config) = graph.0[&top].pin.blobs.first().filter(|config| config.size <= MANIFEST_LIMIT)
        else {
            return Ok(None);
        };
        self.download(config, graph).await?;
        let config =
            serde_json::from_slice::<oci_client::manifest::Platform>(&self.upstream.cache.read(config)?);
        Ok(config.ok().as_ref().map(Platform::from))
    }

    /// Where the blob can be had: the registry, then any URLs that a foreign layer names.
    pub fn blob_requests(&self, blob: Blob, graph: &Graph) -> Vec<Request> {
        let digest = blob.digest.to_string();
        let layers = graph.0.values().flat_map(Manifest::layers).filter(|layer| layer.urls.is_some());
        let urls =
            layers.filter(|layer| layer.digest == digest).flat_map(|layer| layer.urls.iter().flatten());
        let foreign = urls.filter_map(|url| self.upstream.get(url).ok());
        std::iter::once(self.remote.blob_request(blob.digest)).chain(foreign).collect()
    }

    pub async fn download(&self, blob: Blob, graph: &Graph) -> Result<()> {
        let mut outcome = Ok(());
        for request in self.blob_requests(blob, graph) {
            outcome = self.upstream.cache.download(&self.upstream.net, request, blob).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}
