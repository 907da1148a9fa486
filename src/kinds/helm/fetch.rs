//! Finding a chart in an HTTP repository or an OCI registry, and bringing it into the cache.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    archive,
    pins::{ChartPin, Want},
};
use crate::{
    base::{Blob, Checksum, Error, Result, Store, blocking},
    kinds::{
        file,
        image::{self, Graph, Repository, Selection, Sources},
        upstream::Upstream,
        version,
    },
    net::parse_url,
    oci::{ImageRef, Manifest, chart_tag},
    text::yaml::yaml_to_json,
};

const CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";
const CONTENT: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

type Index = Arc<OnceCell<Result<Arc<Value>>>>;

/// The upstream chart repositories of one run.
pub(crate) struct ChartSources {
    upstream: Upstream,
    registries: Sources,
    /// Each repository's index, read once.
    indexes: Mutex<HashMap<String, Index>>,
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
    /// Upstream's own, for a chart that was asked for by `oci://`.
    manifest: Option<Manifest>,
    in_registry: Option<InRegistry>,
}

impl Found {
    fn plain(archive: Blob, digest_published: bool) -> Self {
        Self { archive, listed_as: None, digest_published, manifest: None, in_registry: None }
    }
}

impl ChartSources {
    pub(crate) fn new(upstream: &Upstream, registries: &Sources) -> Self {
        Self { upstream: upstream.clone(), registries: registries.clone(), indexes: Mutex::default() }
    }

    /// Pins the chart, and brings it and its OCI manifest into the cache.
    pub(crate) async fn fetch(
        &self,
        want: &Want,
        pinned: Option<&ChartPin>,
    ) -> Result<(ChartPin, Graph, Option<InRegistry>)> {
        let wanted =
            &Wanted { repository: &want.repository, name: &want.name, version: &want.version, pinned };
        let Found { archive, listed_as, digest_published, manifest, in_registry } =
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
                    layers: vec![archive.descriptor(CONTENT[0])],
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
        Ok(Found { archive, listed_as, digest_published: true, manifest: Some(manifest), in_registry })
    }

    async fn in_repository(&self, wanted: &Wanted<'_>) -> Result<Found> {
        if let Some(pin) = wanted.pinned
            && self.upstream.cache.holds(pin.archive.digest).await?.is_some()
        {
            return Ok(Found::plain(pin.archive, false));
        }
        let index = self.index(wanted.repository).await?;
        let entries = index["entries"][wanted.name].as_array();
        let entries = entries
            .ok_or_else(|| Error::missing(format!("the repository has no chart named {}", wanted.name)))?;
        let offered: Vec<_> =
            entries.iter().map(|entry| entry["version"].as_str().unwrap_or_default().to_owned()).collect();
        let chosen =
            version::choose(&offered, wanted.pinned.map_or(wanted.version, ChartPin::listed_version))?;
        let entry = &entries[chosen];
        let listed_as = Some(offered[chosen].clone());
        let base = parse_url(&format!("{}/", wanted.repository))?;
        let url = entry["urls"][0].as_str().and_then(|url| base.join(url).ok());
        let url = url.ok_or_else(|| Error::failed("the repository's index gives no URL for it"))?;
        if let Some(name) = url.as_str().strip_prefix("oci://") {
            let image = chart_tag(name).parse().map_err(Error::failed)?;
            return Ok(Found { manifest: None, listed_as, ..self.pull(image).await? });
        }
        let digest = entry["digest"].as_str().filter(|digest| !digest.is_empty() && wanted.pinned.is_none());
        let checksums =
            digest.map(str::parse::<Checksum>).transpose().map_err(Error::failed)?.into_iter().collect();
        let fetched =
            file::fetch(&self.upstream, url.as_str(), &checksums, wanted.pinned.map(|pin| pin.archive)).await;
        Ok(Found { listed_as, ..Found::plain(fetched?.blob, digest.is_some()) })
    }

    async fn index(&self, repository: &str) -> Result<Arc<Value>> {
        let index = self.indexes.lock().unwrap().entry(repository.to_owned()).or_default().clone();
        let read = || async {
            let url = format!("{repository}/index.yaml");
            let (cache, blob) = (
                self.upstream.cache.clone(),
                self.upstream.cache.download_latest(&self.upstream.net, self.upstream.get(&url)?).await?,
            );
            let parsed = blocking(move || yaml_to_json(&cache.read(blob)?)).await;
            parsed.map(Arc::new).map_err(|error| Error::failed(error.about(url)))
        };
        index.get_or_init(read).await.clone()
    }
}
