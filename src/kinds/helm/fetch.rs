//! Finding a chart in an HTTP repository or an OCI registry, and bringing it into the cache.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

use super::{
    archive,
    index::Index,
    pins::{ChartPin, Want},
};
use crate::{
    base::{Blob, Checksum, Class, Error, Result, SecretUrl, Store, blocking, without_tokens},
    kinds::{
        file,
        image::{self, Graph, Repository, Selection, Sources},
        upstream::Upstream,
        version,
    },
    net::{parse_url, shown},
    oci::{ImageRef, Manifest, chart_tag},
};

const CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";
const CONTENT: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const PROVENANCE: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
const PROVENANCE_LIMIT: u64 = 4 << 20;

type IndexCell = Arc<OnceCell<Result<Arc<Index>>>>;

/// The upstream chart repositories of one run.
pub(crate) struct ChartSources {
    upstream: Upstream,
    registries: Sources,
    /// Each repository's index, read once.
    indexes: Mutex<HashMap<String, IndexCell>>,
    /// An index is held whole while it is parsed, and more of those than cores would only take memory.
    parsed_at_once: Semaphore,
    /// What the policy demands of archives.
    policy: file::Options,
    demands_signatures: bool,
    takes_provenance: bool,
}

/// A chart to resolve. With `pinned`, it must be that very chart.
struct Wanted<'a> {
    repository: &'a str,
    name: &'a str,
    version: &'a str,
    pinned: Option<&'a ChartPin>,
}

/// Where a registry holds a chart, by digest.
pub(crate) type InRegistry = (Repository, ImageRef);

struct Found {
    archive: Blob,
    /// The tag, or the version in the index.
    listed_as: Option<String>,
    digest_published: bool,
    /// The `.prov` file beside an archive in an HTTP repository.
    provenance: Option<Blob>,
    /// Upstream's own, for a chart that was asked for by `oci://`.
    manifest: Option<Manifest>,
    in_registry: Option<InRegistry>,
}

impl Found {
    fn plain(archive: Blob, digest_published: bool) -> Self {
        Self {
            archive,
            listed_as: None,
            digest_published,
            provenance: None,
            manifest: None,
            in_registry: None,
        }
    }
}

impl ChartSources {
    pub(crate) fn new(upstream: &Upstream, registries: &Sources) -> Self {
        Self {
            upstream: upstream.clone(),
            registries: registries.clone(),
            indexes: Mutex::default(),
            parsed_at_once: Semaphore::new(rayon::current_num_threads()),
            policy: file::Options::default(),
            demands_signatures: false,
            takes_provenance: true,
        }
    }

    #[must_use]
    pub(crate) fn with_policy(
        self,
        policy: &file::Options,
        demands_signatures: bool,
        takes_provenance: bool,
    ) -> Self {
        Self { policy: policy.clone(), demands_signatures, takes_provenance, ..self }
    }

    /// Pins the chart, and brings it and its OCI manifest into the cache.
    pub(crate) async fn fetch(
        &self,
        want: &Want,
        pinned: Option<&ChartPin>,
    ) -> Result<(ChartPin, Graph, Option<InRegistry>)> {
        let wanted =
            &Wanted { repository: &want.repository, name: &want.name, version: &want.version, pinned };
        let Found { archive, listed_as, digest_published, provenance, manifest, in_registry } =
            match wanted.repository.strip_prefix("oci://") {
                Some(path) => self.pull(self.choose_tag(path, wanted).await?).await?,
                None => self.in_repository(wanted).await?,
            };
        if let Some(pin) = wanted.pinned.filter(|pin| pin.archive != archive) {
            return Err(Error::failed(format!(
                "it hashes to {}, where the lock has {}",
                archive.digest, pin.archive.digest
            )));
        }
        let cache = self.upstream.cache.clone();
        let metadata =
            blocking(move || Ok(archive::read(cache.open(archive)?, None)?.swap_remove(0).metadata)).await?;
        let manifest = match manifest {
            Some(manifest) => manifest,
            None => {
                let config = self.upstream.cache.put(Value::from(metadata.clone()).to_string().as_bytes())?;
                let manifest = OciImageManifest {
                    media_type: Some(OCI_IMAGE_MEDIA_TYPE.to_owned()),
                    config: config.descriptor(CONFIG),
                    layers: [archive.descriptor(CONTENT[0])]
                        .into_iter()
                        .chain(provenance.map(|blob| blob.descriptor(PROVENANCE)))
                        .collect(),
                    ..OciImageManifest::default()
                };
                let bytes = serde_json::to_vec(&manifest).map_err(Error::failed)?;
                self.upstream.cache.put(&bytes)?;
                Manifest::parse(bytes.into())?
            }
        };
        let version =
            metadata.get("version").and_then(Value::as_str).filter(|text| version::parse(text).is_some());
        let version =
            version.ok_or_else(|| Error::failed("its Chart.yaml gives no valid version"))?.to_owned();
        let listed_as = match wanted.pinned {
            Some(pin) if pin.listed_as.is_some() => pin.listed_as.clone(),
            // A lock from 0.1.0 does not say how the chart was listed.
            Some(_) if version::is_whole(wanted.version) => Some(wanted.version.to_owned()),
            _ => listed_as,
        };
        let pin = ChartPin {
            repository: wanted.repository.to_owned(),
            name: wanted.name.to_owned(),
            listed_as: listed_as.filter(|listed| *listed != version),
            version,
            archive,
            provenance,
            manifest: manifest.blob.digest,
            metadata,
            digest_published: wanted.pinned.map_or(digest_published, |pin| pin.digest_published),
            endorsements: wanted.pinned.map(|pin| pin.endorsements.clone()).unwrap_or_default(),
        };
        Ok((pin, Graph([(manifest.blob.digest, manifest)].into()), in_registry))
    }

    async fn choose_tag(&self, path: &str, wanted: &Wanted<'_>) -> Result<ImageRef> {
        let mut image: ImageRef = format!("{path}/{}", wanted.name).parse()?;
        image.digest = wanted.pinned.map(|pin| pin.manifest);
        if image.digest.is_none() {
            let offered = if version::is_whole(wanted.version) {
                vec![wanted.version.to_owned()]
            } else {
                self.registries.open(&image.name())?.tags().await?
            };
            let offered: Vec<_> = offered.iter().map(|tag| tag.replace('_', "+")).collect();
            image.tag = Some(chart_tag(&offered[version::choose(&offered, wanted.version)?]));
        }
        Ok(image)
    }

    async fn pull(&self, image: ImageRef) -> Result<Found> {
        let source = self.registries.open(&image.name())?;
        let (pin, graph) = image::resolve(&source, source.top(&image).await?, Selection::All).await?;
        let manifest = graph.0[&pin.digest].clone();
        let content = manifest.layers().iter().position(|layer| CONTENT.contains(&&layer.media_type[..]));
        let archive = manifest.pin.blobs
            [1 + content.ok_or_else(|| Error::failed(format!("{image} is not a Helm chart")))?];
        futures_util::future::try_join_all(
            graph.blobs().into_iter().map(|blob| source.download(blob, &graph)),
        )
        .await?;
        let listed_as =
            image.tag.as_ref().filter(|_| image.digest.is_none()).map(|tag| tag.replace('_', "+"));
        let in_registry = Some((source, ImageRef { digest: Some(pin.digest), ..image }));
        Ok(Found {
            archive,
            listed_as,
            digest_published: true,
            provenance: None,
            manifest: Some(manifest),
            in_registry,
        })
    }

    async fn in_repository(&self, wanted: &Wanted<'_>) -> Result<Found> {
        let Some(pin) = wanted.pinned else { return self.through_index(wanted).await };
        let found = Found { provenance: pin.provenance, ..Found::plain(pin.archive, false) };
        let mut lacking = Vec::new();
        for blob in pin.provenance.into_iter().chain([pin.archive]) {
            if self.upstream.cache.holds(blob.digest).await?.is_none() {
                lacking.push(blob);
            }
        }
        // A policy goes by where the chart lies, which only the index says.
        if lacking.is_empty() && self.policy.checksums.is_empty() && !self.demands_signatures {
            return Ok(found);
        }
        let error = match self.through_index(wanted).await {
            Err(error) if error.class != Class::Forbidden => error,
            found => return found,
        };
        for blob in lacking {
            if !self.upstream.recover(&format!("{}/{}", pin.repository, pin.name), blob).await? {
                return Err(error);
            }
        }
        self.check_unlisted(pin).await?;
        Ok(found)
    }

    /// Holds a chart that its index no longer gives to the checksum of the URL that `helm repo index` would give it.
    async fn check_unlisted(&self, pin: &ChartPin) -> Result<()> {
        let url = self.locate(&pin.repository, &format!("{}-{}.tgz", pin.name, pin.listed_version()))?;
        let demanded = BTreeSet::from_iter(self.policy.checksums.get(&without_tokens(url.as_str())).cloned());
        let outcome = self.upstream.cache.check(pin.archive, &demanded).await;
        outcome.map_err(|error| Error { class: Class::Forbidden, ..error })
    }

    async fn through_index(&self, wanted: &Wanted<'_>) -> Result<Found> {
        let index = self.index(wanted.repository).await?;
        let version = wanted.pinned.map_or(wanted.version, ChartPin::listed_version);
        let entry = index.choose(wanted.name, version)?;
        let listed_as = Some(entry.version.clone());
        let link = entry.url.as_ref();
        let link = link.ok_or_else(|| Error::failed("the repository's index gives no URL for it"))?;
        let url = self.locate(wanted.repository, link)?;
        if let Some(name) = url.as_str().strip_prefix("oci://") {
            let image = chart_tag(name).parse().map_err(Error::failed)?;
            return Ok(Found { manifest: None, listed_as, ..self.pull(image).await? });
        }
        let found = self.archive(&url, entry.digest.clone(), wanted.pinned).await?;
        Ok(Found { listed_as, provenance: self.provenance(url, wanted.pinned).await?, ..found })
    }

    /// The policy's checksum overrides the index's, which helm never checks and which so goes stale unnoticed.
    async fn archive(&self, url: &Url, listed: Option<Checksum>, pinned: Option<&ChartPin>) -> Result<Found> {
        let name = without_tokens(url.as_str());
        let demanded = self.policy.checksums.get(&name);
        let listed =
            listed.filter(|listed| pinned.is_none() && demanded.is_none_or(|demanded| demanded == listed));
        let checksums = BTreeSet::from_iter(demanded.or(listed.as_ref()).cloned());
        match file::fetch(&self.upstream, url.as_str(), &checksums, pinned.map(|pin| pin.archive)).await {
            Ok(file) => Ok(Found::plain(file.blob, listed.is_some())),
            Err(error) if error.class != Class::Changed => Err(error),
            Err(error) if demanded.is_some() => Err(Error { class: Class::Forbidden, ..error }),
            Err(error) if listed.is_some() => Err(error.hint(format!(
                "if the index is stale and the chart is right, give {name:?} its checksum under [policy.checksums]"
            ))),
            Err(error) => Err(error),
        }
    }

    async fn provenance(&self, mut url: Url, pinned: Option<&ChartPin>) -> Result<Option<Blob>> {
        let Upstream { cache, net, .. } = &self.upstream;
        url.set_path(&format!("{}.prov", url.path()));
        if let Some(pin) = pinned {
            if let Some(blob) = pin.provenance {
                self.upstream.download(url.as_str(), blob).await?;
            }
            return Ok(pin.provenance);
        }
        if !self.takes_provenance {
            return Ok(None);
        }
        let (request, note) =
            (self.upstream.get(url.as_str())?, format!("provenance {}", without_tokens(url.as_str())));
        if net.settings().offline {
            return Ok(cache.note(&note).flatten());
        }
        // Servers say "none" with any refusal, with a web page, and even with the chart itself.
        let text = net.retry(|| async {
            let reply = net.send(&request).await?;
            let is_plausible = reply.length().is_none_or(|length| length <= PROVENANCE_LIMIT);
            if reply.status() == 200 && is_plausible {
                return Ok(reply.collect(PROVENANCE_LIMIT).await?.body);
            }
            Ok(Default::default())
        });
        let text = text
            .await
            .map_err(|error| error.hint("--no-attachments takes charts without their .prov files"))?;
        let blob =
            text.starts_with(b"-----BEGIN PGP SIGNED MESSAGE").then(|| cache.put(&text)).transpose()?;
        cache.set_note(&note, &blob)?;
        Ok(blob)
    }

    /// Where a link in the repository leads. As for helm, a relative one keeps the repository's query.
    fn locate(&self, repository: &str, link: &str) -> Result<Url> {
        if let Ok(absolute) = Url::parse(link) {
            return Ok(absolute);
        }
        let secret = self
            .upstream
            .with_token(repository)
            .or_else(|| self.upstream.with_token(&format!("{repository}/")));
        let mut base = parse_url(secret.as_ref().map_or(repository, SecretUrl::reveal))?;
        base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        let mut url =
            base.join(link).map_err(|_| Error::failed("the repository's index gives no URL for it"))?;
        if base.query().is_some() && url.origin() == base.origin() {
            url.set_query(base.query());
        }
        Ok(url)
    }

    async fn index(&self, repository: &str) -> Result<Arc<Index>> {
        let index = self.indexes.lock().unwrap().entry(repository.to_owned()).or_default().clone();
        let read = || async {
            let url = self.locate(repository, "index.yaml")?;
            let cache = self.upstream.cache.clone();
            let blob = cache.download_latest(&self.upstream.net, self.upstream.get(url.as_str())?).await?;
            let _turn = self.parsed_at_once.acquire().await;
            let parsed = blocking(move || Index::parse(&cache.read(blob)?)).await;
            parsed.map(Arc::new).map_err(|error| Error::failed(error.about(shown(&url))))
        };
        index.get_or_init(read).await.clone()
    }
}
