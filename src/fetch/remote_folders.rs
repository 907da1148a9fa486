//! Fetching the manifests in a folder of a git revision or of an OCI artifact, so that the documents can be read on.

use std::{collections::BTreeMap, io::Read};

use serde_json::Value as Json;

use super::options::Options;
use crate::{
    base::{Blob, Error, Result, Store, blocking, join_relative, size},
    families::{KUSTOMIZATION_NAMES, reading::RemoteFolder},
    kinds::{
        Need, Upstream, Want, git,
        helm::archive,
        image::{self, Selection, Sources},
        version,
    },
    oci::ImageRef,
    text::yaml::{self, MAX_BYTES},
};

/// Of the text in a whole revision or artifact.
const MOST_TEXT: u64 = 512 << 20;

/// The document that stands for the folder. A failure is a part of it, so that the rest of the site can travel.
pub(super) async fn fetch(upstream: &Upstream, options: &Options, remote: RemoteFolder) -> Vec<u8> {
    if options.selection.skips(&remote.want) {
        return b"null".to_vec();
    }
    let read = async {
        let blob = match &remote.want {
            Want::Git(want) => revision(upstream, options, want).await?,
            Want::Image(image) => artifact(upstream, options, image).await?,
            other => return Err(Error::failed(format!("{other} holds no folders"))),
        };
        let cache = upstream.cache.clone();
        let files = blocking(move || Ok(needed(texts(cache.open(blob)?)?, &remote.folder))).await?;
        let document = Json::from_iter(files).to_string();
        if document.len() > MAX_BYTES {
            return Err(Error::failed(format!(
                "its manifests are over the limit of {}",
                size(MAX_BYTES as u64)
            )));
        }
        Ok(document)
    };
    read.await
        .unwrap_or_else(|error| {
            // An error's text can name a remap, which a bundle must not hold.
            tracing::warn!("{}: {error}", remote.want);
            Json::from("fetching it failed").to_string()
        })
        .into_bytes()
}

async fn revision(upstream: &Upstream, options: &Options, want: &git::Want) -> Result<Blob> {
    let pinned = options.pins().and_then(|pins| pins.git.get(&want.location));
    let outcome = git::resolve(
        upstream,
        &want.location,
        &[Need::new(Want::Git(want.clone())).with_want(want.clone())],
        pinned,
        false,
    )
    .await;
    if let Some(failure) = outcome.trouble.failures.into_iter().next() {
        return Err(failure.error);
    }
    let newest = outcome
        .pins
        .refs
        .iter()
        .max_by_key(|(name, _)| version::parse(name.trim_start_matches("refs/tags/")));
    let pin = outcome.pins.get(&want.reference).or(newest.map(|(_, pin)| pin));
    let commit = &pin.ok_or_else(|| Error::missing("no branch or tag has that name"))?.commit;
    git::chart_archive(upstream, &want.location, commit, ".").await
}

/// Flux takes the first layer.
pub(super) async fn artifact(upstream: &Upstream, options: &Options, image: &ImageRef) -> Result<Blob> {
    let source = Sources::new(upstream).open(&image.name())?;
    let locked = options.pins().and_then(|pins| pins.images.get(image)).map(|pin| pin.upstream_digest());
    let top = source.top(&ImageRef { digest: locked.or(image.digest), ..image.clone() }).await?;
    let (pin, graph) = image::resolve(&source, top, Selection::All).await?;
    let layer = *graph.0[&pin.digest].pin.blobs.get(1).ok_or_else(|| Error::failed("it has no layer"))?;
    source.download(layer, &graph).await?;
    Ok(layer)
}

/// The files of an archive that are text, by path.
fn texts(content: impl Read) -> Result<BTreeMap<String, String>> {
    let (mut files, mut total) = (BTreeMap::new(), 0);
    for entry in archive::open(content)?.entries()? {
        let mut entry = entry?;
        let path = join_relative("", &entry.path()?.to_string_lossy());
        let is_small_file = entry.header().entry_type().is_file() && entry.size() <= MAX_BYTES as u64;
        let mut text = String::new();
        if let Some(path) = path.filter(|_| is_small_file && entry.read_to_string(&mut text).is_ok()) {
            total += text.len() as u64;
            files.insert(path, text);
        }
        if total > MOST_TEXT {
            return Err(Error::failed(format!("its text is over the limit of {}", size(MOST_TEXT))));
        }
    }
    Ok(files)
}

/// The manifests under `folder`, and whatever a kustomization among them names.
fn needed(mut files: BTreeMap<String, String>, folder: &str) -> BTreeMap<String, String> {
    let is_kustomization =
        |path: &str| KUSTOMIZATION_NAMES.contains(&path.rsplit('/').next().unwrap_or_default());
    let is_manifest =
        |path: &str| [".yaml", ".yml", ".json", ".jsonnet"].iter().any(|end| path.ends_with(end));
    let is_inside = |path: &str| std::path::Path::new(path).starts_with(folder);
    let mut queue: Vec<_> = files
        .keys()
        .filter(|path| is_inside(path) && (is_manifest(path) || is_kustomization(path)))
        .cloned()
        .collect();
    let mut taken = BTreeMap::new();
    while let Some(path) = queue.pop() {
        let Some(text) = files.remove(&path) else { continue };
        if is_kustomization(&path) {
            let mut scalars = Vec::new();
            yaml::parse(&text, 0)
                .unwrap_or_default()
                .iter()
                .for_each(|(root, _)| root.collect_scalars(&mut scalars));
            let here = path.rsplit_once('/').map_or("", |(here, _)| here);
            for named in scalars.iter().filter_map(|it| join_relative(here, it.text()?.rsplit('=').next()?)) {
                queue.extend(KUSTOMIZATION_NAMES.iter().filter_map(|name| join_relative(&named, name)));
                queue.push(named);
            }
        }
        taken.insert(path, text);
    }
    taken
}
