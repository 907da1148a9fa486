//! A chart's archive, with the content of its submodules and LFS files in place.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io::{Read, Write},
    path::{Path, PathBuf},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use super::origin::folder_archive;
use crate::{
    base::{Blob, Error, Result, Store, blocking},
    cache::Cache,
    kinds::{
        git::{lfs, pins::Want, submodule::Submodule},
        need::Failure,
        upstream::Upstream,
    },
};

/// Ten levels of submodules that each name one commit many times over could stand for billions.
const MOST_PARTS: usize = 1000;

pub(crate) struct ChartArchive {
    pub blob: Blob,
    /// The submodules' locations.
    pub embedded: BTreeSet<String>,
    /// What it had to do without. They have no place yet.
    pub failures: Vec<Failure>,
}

/// What one repository gives.
struct Part {
    folder: PathBuf,
    archive: Blob,
    /// Those of its LFS objects that are in the cache.
    objects: BTreeSet<Blob>,
}

/// A reproducible `.tgz` in the cache that holds the chart at `subpath` at that same path, with whatever its
/// links and `file://` dependencies need. A submodule that it reaches into is taken whole.
pub(crate) async fn chart_archive(
    upstream: &Upstream,
    location: &str,
    commit: &str,
    subpath: &str,
) -> Result<ChartArchive> {
    let (mut parts, mut embedded, mut failures) = (Vec::new(), BTreeSet::new(), Vec::new());
    let top = Want { location: location.to_owned(), reference: commit.to_owned() };
    let mut queue = VecDeque::from([(top, PathBuf::new(), 0)]);
    while let Some((want, folder, depth)) = queue.pop_front() {
        let mut fail = |kind, path: &Path, error| {
            failures.push(Failure {
                kind,
                name: lfs::file_name(location, &path.to_string_lossy()),
                place: None,
                error,
            });
        };
        let taken =
            folder_archive(upstream, &want.location, &want.reference, if depth == 0 { subpath } else { "." });
        let (archive, outside) = match taken.await {
            Err(error) if depth > 0 => {
                fail(Submodule::KIND, &folder, error.about(&want));
                continue;
            }
            taken => taken?,
        };
        for submodule in outside.submodules.values().flatten() {
            let path = folder.join(&submodule.path);
            match submodule.want(&want.location, depth + 1) {
                Ok(inner) => queue.push_back((inner, path, depth + 1)),
                Err(error) => fail(Submodule::KIND, &path, error),
            }
        }
        if parts.len() + queue.len() > MOST_PARTS {
            return Err(Error::failed(format!(
                "the subpath {subpath} is over the limit of {MOST_PARTS} submodules"
            )));
        }
        let paths: BTreeMap<_, _> = outside
            .lfs
            .iter()
            .flat_map(|(path, blobs)| blobs.iter().map(move |blob| (*blob, path)))
            .collect();
        let mut objects: BTreeSet<_> = paths.keys().copied().collect();
        if !objects.is_empty() {
            for (blob, error) in
                lfs::download(upstream, &want.location, &outside.lfs_servers, objects.clone()).await
            {
                objects.remove(&blob);
                fail(lfs::KIND, &folder.join(paths[&blob]), error);
            }
        }
        embedded.extend((depth > 0).then_some(want.location));
        parts.push(Part { folder, archive, objects });
    }
    let cache = upstream.cache.clone();
    let blob = match &parts[..] {
        [only] if only.objects.is_empty() => only.archive,
        _ => blocking(move || join(&parts, &cache)).await?,
    };
    Ok(ChartArchive { blob, embedded, failures })
}

fn join(parts: &[Part], cache: &Cache) -> Result<Blob> {
    let mut tar = tar::Builder::new(GzEncoder::new(cache.writer()?, Compression::default()));
    parts.iter().try_for_each(|part| append(part, cache, &mut tar))?;
    tar.into_inner()?.finish()?.finish()
}

fn append(part: &Part, cache: &Cache, tar: &mut tar::Builder<impl Write>) -> Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(cache.open_verified(part.archive)?)).entries()? {
        let mut entry = entry?;
        let (mut header, path) = (entry.header().clone(), part.folder.join(entry.path()?));
        header.as_old_mut().name.fill(0);
        if let Some(target) = entry.link_name()? {
            tar.append_link(&mut header, path, target)?;
        } else if entry.size() >= lfs::POINTER_LIMIT {
            tar.append_data(&mut header, path, entry)?;
        } else {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            match lfs::pointed_at(&content).filter(|blob| part.objects.contains(blob)) {
                Some(blob) => {
                    header.set_size(blob.size);
                    tar.append_data(&mut header, path, cache.open_verified(blob)?)?;
                }
                None => tar.append_data(&mut header, path, &content[..])?,
            }
        }
    }
    Ok(())
}
