//! Fetching the manifests in a folder of a git revision or of an OCI artifact, so that the documents can be read on.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::Path,
};

use encoding_rs::UTF_8;
use serde_json::Value as Json;

use super::options::Options;
use crate::{
    base::{Blob, Error, Result, Store, blocking, join_relative, size},
    families::{KUSTOMIZATION_NAMES, reading::RemoteFolder},
    kinds::{
        Need, Upstream, Want,
        git::{self, Submodule},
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
///
/// `recurses` is whether whoever clones a git revision fetches its submodules.
pub(super) async fn fetch(
    upstream: &Upstream,
    options: &Options,
    remote: RemoteFolder,
    recurses: bool,
) -> Vec<u8> {
    if options.selection.skips(&remote.want) {
        return b"null".to_vec();
    }
    let read = async {
        let files = match &remote.want {
            Want::Git(want) => {
                let commit = git::Want {
                    location: want.location.clone(),
                    reference: revision(upstream, options, want).await?,
                };
                files_in_git(upstream, options, commit, &remote.folder, recurses).await?
            }
            Want::Image(image) => {
                let (cache, blob) = (upstream.cache.clone(), artifact(upstream, options, image).await?);
                blocking(move || texts(cache.open(blob)?)).await?
            }
            other => return Err(Error::failed(format!("{other} holds no folders"))),
        };
        let folder = remote.folder.clone();
        let files = blocking(move || Ok(needed(&files, &folder).0)).await?;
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

/// The text files of a commit, and of those of its submodules that the folder's manifests reach into.
async fn files_in_git(
    upstream: &Upstream,
    options: &Options,
    top: git::Want,
    folder: &str,
    recurses: bool,
) -> Result<BTreeMap<String, String>> {
    let (mut files, mut unread) = (BTreeMap::new(), Vec::<(String, String, Submodule, usize)>::new());
    let (mut next, mut total) = (vec![(String::new(), top, 0)], 0);
    while !next.is_empty() {
        for (place, commit, depth) in std::mem::take(&mut next) {
            let (blob, outside) =
                git::folder_archive(upstream, &commit.location, &commit.reference, ".").await?;
            let cache = upstream.cache.clone();
            let mut own = blocking(move || texts(cache.open(blob)?)).await?;
            own.extend(manifests_in_lfs(upstream, &commit.location, &outside).await?);
            total +=
                own.iter().map(|(path, text)| (place.len() + path.len() + text.len()) as u64).sum::<u64>();
            if total > MOST_TEXT {
                return Err(too_much_text());
            }
            files.extend(own.into_iter().map(|(path, text)| (format!("{place}{path}"), text)));
            for submodule in outside.submodules.into_values().flatten().filter(|it| recurses && it.is_cloned)
            {
                unread.push((
                    format!("{place}{}/", submodule.path),
                    commit.location.clone(),
                    submodule,
                    depth + 1,
                ));
            }
        }
        if unread.is_empty() {
            break;
        }
        let named = needed(&files, folder).1;
        let is_reached = |place: &str| {
            Path::new(place).starts_with(folder)
                || named.iter().any(|path| Path::new(path).starts_with(place))
        };
        for (place, parent, submodule, depth) in unread.extract_if(.., |(place, ..)| is_reached(place)) {
            // One that cannot travel is reported when the repository is pinned.
            let Ok(commit) = submodule.want(&parent, depth) else { continue };
            let is_skipped = options.selection.skips(&Want::Git(commit.clone()))
                || options.selection.skips_name(&git::lfs::file_name(&parent, &submodule.path));
            next.extend((!is_skipped).then_some((place, commit, depth)));
        }
    }
    Ok(files)
}

/// Large definitions are sometimes kept there.
async fn manifests_in_lfs(
    upstream: &Upstream,
    location: &str,
    outside: &git::Outside,
) -> Result<Vec<(String, String)>> {
    let all = outside.lfs.iter().filter_map(|(path, blobs)| Some((path.clone(), *blobs.first()?)));
    let mut wanted: Vec<_> =
        all.filter(|(path, blob)| is_manifest(path) && blob.size <= MAX_BYTES as u64).collect();
    if wanted.iter().map(|(_, blob)| blob.size).sum::<u64>() > MOST_TEXT {
        return Err(too_much_text());
    }
    let blobs = wanted.iter().map(|(_, blob)| *blob).collect();
    // Those too are reported when the repository is pinned.
    let failed = git::lfs::download(upstream, location, &outside.lfs_servers, blobs).await;
    wanted.retain(|(_, blob)| !failed.contains_key(blob));
    let cache = upstream.cache.clone();
    let read = move |(path, blob)| Ok((path, UTF_8.decode(&cache.read(blob)?).0.into_owned()));
    blocking(move || wanted.into_iter().map(read).collect()).await
}

/// The commit that the run will pin.
async fn revision(upstream: &Upstream, options: &Options, want: &git::Want) -> Result<String> {
    let pinned = options.pins().and_then(|pins| pins.git.get(&want.location));
    let (outcome, _) = git::resolve(
        upstream,
        &want.location,
        &[Need::new(Want::Git(want.clone())).with_want(want.clone())],
        pinned,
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
    Ok(pin.ok_or_else(|| Error::missing("no branch or tag has that name"))?.commit.clone())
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
        let Some(path) = path.filter(|_| is_small_file) else { continue };
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes)?;
        // A manifest that was saved as UTF-16 is deployed like any other.
        let text = if is_manifest(&path) {
            Ok(UTF_8.decode(&bytes).0.into_owned())
        } else {
            String::from_utf8(bytes)
        };
        if let Ok(text) = text {
            total += text.len() as u64;
            files.insert(path, text);
        }
        if total > MOST_TEXT {
            return Err(too_much_text());
        }
    }
    Ok(files)
}

fn too_much_text() -> Error {
    Error::failed(format!("its text is over the limit of {}", size(MOST_TEXT)))
}

fn is_manifest(path: &str) -> bool {
    [".yaml", ".yml", ".json", ".jsonnet"].iter().any(|end| path.ends_with(end))
}

/// The manifests under `folder`, and whatever a kustomization among them names. Beside them, the paths that were
/// looked for in vain.
fn needed(files: &BTreeMap<String, String>, folder: &str) -> (BTreeMap<String, String>, BTreeSet<String>) {
    let is_kustomization =
        |path: &str| KUSTOMIZATION_NAMES.contains(&path.rsplit('/').next().unwrap_or_default());
    let is_inside = |path: &str| Path::new(path).starts_with(folder);
    let mut queue: Vec<_> = files
        .keys()
        .filter(|path| is_inside(path) && (is_manifest(path) || is_kustomization(path)))
        .cloned()
        .collect();
    let (mut taken, mut absent) = (BTreeMap::new(), BTreeSet::from([folder.to_owned()]));
    while let Some(path) = queue.pop() {
        let Some(text) = files.get(&path) else {
            absent.insert(path);
            continue;
        };
        if taken.contains_key(&path) {
            continue;
        }
        if is_kustomization(&path) {
            let mut scalars = Vec::new();
            yaml::parse(text, 0)
                .unwrap_or_default()
                .iter()
                .for_each(|(root, _)| root.collect_scalars(&mut scalars));
            let here = path.rsplit_once('/').map_or("", |(here, _)| here);
            for named in scalars.iter().filter_map(|it| join_relative(here, it.text()?.rsplit('=').next()?)) {
                queue.extend(KUSTOMIZATION_NAMES.iter().filter_map(|name| join_relative(&named, name)));
                queue.push(named);
            }
        }
        taken.insert(path, text.clone());
    }
    (taken, absent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_in_utf_16_is_read_and_a_binary_file_is_not() {
        let utf16: Vec<u8> = "\u{feff}kind: Pod".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut tar = tar::Builder::new(Vec::new());
        for path in ["pod.yaml", "logo.png"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(utf16.len() as u64);
            tar.append_data(&mut header, path, &utf16[..]).unwrap();
        }
        let files = texts(&tar.into_inner().unwrap()[..]).unwrap();
        assert_eq!(Vec::from_iter(files), [("pod.yaml".to_owned(), "kind: Pod".to_owned())]);
    }
}
