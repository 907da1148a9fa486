//! One upstream repository, read through the cache.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures_util::future::try_join_all;
use tokio::sync::OnceCell;

use crate::{
    base::{Blob, Class, Digest, Error, Result, Store},
    kinds::upstream::Upstream,
    net::Request,
    oci::{
        Access, Attachment, Found, ImageRef, MANIFEST_LIMIT, Manifest, Manifests, Platform, Registries,
        RegistryAddress, Remote,
    },
};

const DEEPEST_INDEX: usize = 8;
const MOST_MANIFESTS: usize = 10_000;
/// A longer list costs more than asking for each of an index's signatures would.
const MOST_TAG_PAGES: usize = 30;

/// What a look-up will most likely find.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Expect {
    /// Only a GET can say otherwise: a Nexus proxy answers HEAD with 404 for what it has yet to fetch.
    Present,
    Absent,
}

/// The manifests of one image and its attachments.
#[derive(Clone, Default)]
pub struct Graph(pub BTreeMap<Digest, Manifest>);

impl Graph {
    pub fn blobs(&self) -> BTreeSet<Blob> {
        self.0.values().flat_map(|manifest| manifest.pin.blobs.iter().copied()).collect()
    }

    pub fn add_to(&self, manifests: &mut Manifests) {
        manifests.0.extend(self.0.iter().map(|(digest, manifest)| (*digest, manifest.pin.clone())));
    }
}

type Lookup = Arc<OnceCell<Result<Option<Bytes>>>>;

/// What tags and digests have been found to mean, so that a repeated name resolves once, and alike.
type Lookups = Arc<Mutex<HashMap<(String, Expect), Lookup>>>;

type TagList = Arc<OnceCell<Option<HashSet<String>>>>;

/// The upstream registries of one run. Cheap to clone.
#[derive(Clone)]
pub struct Sources {
    upstream: Upstream,
    registries: Arc<Registries>,
    lookups: Lookups,
    /// By repository.
    tag_lists: Arc<Mutex<HashMap<String, TagList>>>,
    opened: Arc<AtomicU64>,
}

/// One upstream repository, read through the cache.
#[derive(Clone)]
pub struct Repository {
    pub(super) upstream: Upstream,
    lookups: Lookups,
    pub remote: Remote,
    listed: TagList,
    all_tags: Arc<OnceCell<Result<Vec<String>>>>,
    /// The tag that the image was found by.
    own_tag: Arc<OnceLock<String>>,
    /// The targets' copies of it, for what is pinned and upstream has lost.
    copies: Vec<Remote>,
}

impl Sources {
    pub fn new(upstream: &Upstream) -> Self {
        let registries = Arc::new(Registries::new(upstream.net.clone()));
        Self {
            upstream: upstream.clone(),
            registries,
            lookups: Arc::default(),
            tag_lists: Arc::default(),
            opened: Arc::default(),
        }
    }

    /// `name` is `HOST/PATH`, before any remap.
    pub fn open(&self, name: &str) -> Result<Repository> {
        let address: RegistryAddress = self.upstream.remapped(name).parse()?;
        let remote = self.registries.remote(&address, address.prefix.clone(), Access::Pull)?;
        Ok(Repository {
            upstream: self.upstream.clone(),
            listed: self.tag_lists.lock().unwrap().entry(remote.name()).or_default().clone(),
            remote: remote.ranked(self.opened.fetch_add(1, Relaxed)),
            lookups: self.lookups.clone(),
            all_tags: Arc::default(),
            own_tag: Arc::default(),
            copies: Vec::new(),
        })
    }
}

impl Repository {
    #[must_use]
    pub fn with_copies(self, copies: Vec<Remote>) -> Self {
        Self { copies, ..self }
    }

    /// The top manifest's bytes.
    pub async fn top(&self, image: &ImageRef) -> Result<Bytes> {
        let reference = reference_of(image);
        if image.digest.is_none() {
            self.own_tag.get_or_init(|| reference.clone());
        }
        self.find(&reference, Expect::Present).await?.ok_or_else(|| {
            let owner = image.name().rsplit_once('/').map(|(owner, _)| owner.to_owned()).unwrap_or_default();
            Error::missing(format!("{} has no such manifest (404)", self.remote.name()))
                .hint(format!("if it has moved, fetch it from elsewhere with --remap {owner}=HOST/PATH"))
        })
    }

    pub(super) async fn find(&self, reference: &str, expect: Expect) -> Result<Option<Bytes>> {
        let key = format!("manifest {} {reference}", self.remote.name());
        let lookup = self.lookups.lock().unwrap().entry((key.clone(), expect)).or_default().clone();
        let found = lookup.get_or_init(|| self.find_once(&key, reference, expect)).await.clone();
        match reference.parse() {
            Ok(digest) if !matches!(found, Ok(Some(_))) => {
                self.spare_manifest(digest).await?.map_or(found, |bytes| Ok(Some(bytes)))
            }
            _ => found,
        }
    }

    /// A pinned manifest that upstream no longer gives, from the base, the site or a target.
    async fn spare_manifest(&self, digest: Digest) -> Result<Option<Bytes>> {
        let (upstream, name) = (&self.upstream, self.remote.name());
        let Some(blob) = upstream.spares.pinned_manifest(digest) else { return Ok(None) };
        if upstream.recover(&name, blob).await? {
            return Ok(Some(upstream.cache.read(blob)?.into()));
        }
        for copy in &self.copies {
            if let Ok(bytes) = copy.manifest(&digest.to_string()).await {
                upstream.cache.put(&bytes)?;
                upstream.spares.note_taken(&name, &copy.name());
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    async fn find_once(&self, key: &str, reference: &str, expect: Expect) -> Result<Option<Bytes>> {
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
        let found = if cached.is_none() && expect == Expect::Present {
            Found::Absent
        } else {
            self.remote.look_up(reference, |digest| cached.is_some() && Some(digest) == last).await?
        };
        let fetched = match found {
            Found::Present(_, None) => return Ok(cached),
            Found::Present(_, bytes) => bytes,
            _ if expect == Expect::Absent => None,
            _ => match self.remote.manifest(reference).await {
                Err(error) if error.class == Class::Missing => None,
                bytes => Some(bytes?),
            },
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
        Manifest::parse(self.find(&digest.to_string(), Expect::Present).await?.ok_or_else(missing)?)
    }

    pub async fn tags(&self) -> Result<Vec<String>> {
        let (cache, key) = (&self.upstream.cache, format!("tags {}", self.remote.name()));
        if let (true, Some(tags)) = (self.upstream.net.settings().offline, cache.note(&key)) {
            return Ok(tags);
        }
        let tags = self.remote.tags().await?;
        cache.set_note(&key, &tags)?;
        Ok(tags)
    }

    /// The tags, read once in a run, if they are few enough to read and the image's own is among them.
    pub(super) async fn listed_tags(&self) -> Option<&HashSet<String>> {
        let read =
            || async { Some(HashSet::from_iter(self.remote.tags_within(MOST_TAG_PAGES).await.ok()??)) };
        let tags = self.listed.get_or_init(read).await.as_ref()?;
        self.own_tag.get().map_or(!tags.is_empty(), |own| tags.contains(own)).then_some(tags)
    }

    /// Whether the list of tags, however long, is without this one.
    pub(super) async fn lacks_tag(&self, tag: &str) -> bool {
        if let Some(Some(tags)) = self.listed.get() {
            return !tags.contains(tag);
        }
        let all = self.all_tags.get_or_init(|| self.tags()).await;
        all.as_ref().is_ok_and(|all| all.iter().all(|listed| listed != tag))
    }

    /// Whether upstream has dropped the image's name, at the cost of a HEAD.
    pub async fn has_lost(&self, image: &ImageRef) -> bool {
        let reference = reference_of(image);
        matches!(self.remote.look_up(&reference, |_| true).await, Ok(Found::Absent))
            && matches!(self.remote.manifest(&reference).await, Err(Error { class: Class::Missing, .. }))
    }

    pub async fn add_attachments(&self, attachments: &BTreeSet<Attachment>, graph: &mut Graph) -> Result<()> {
        let manifests =
            try_join_all(attachments.iter().map(|attachment| self.attachment(attachment))).await?;
        self.descend(manifests, graph).await
    }

    /// Some registries give a signature by its tag alone.
    async fn attachment(&self, attachment: &Attachment) -> Result<Manifest> {
        if let (None, Some(tag)) =
            (self.find(&attachment.digest.to_string(), Expect::Present).await?, &attachment.tag)
            && let Some(bytes) =
                self.find(tag, Expect::Present).await?.filter(|bytes| Digest::of(bytes) == attachment.digest)
        {
            return Manifest::parse(bytes);
        }
        self.manifest(attachment.digest).await
    }

    /// Adds `level`, and everything below it, to the graph.
    pub(super) async fn descend(&self, mut level: Vec<Manifest>, graph: &mut Graph) -> Result<()> {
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
        let manifest = &graph.0[&top];
        let Some(&config) = manifest
            .pin
            .blobs
            .first()
            .filter(|config| config.size <= MANIFEST_LIMIT && !manifest.layers().is_empty())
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
                return outcome;
            }
        }
        if self.upstream.recover(&self.remote.name(), blob).await? {
            return Ok(());
        }
        outcome
    }
}

/// What a registry is asked for. A digest wins over the tag beside it.
fn reference_of(image: &ImageRef) -> String {
    image.digest.map(|digest| digest.to_string()).or(image.tag.clone()).unwrap_or_default()
}
