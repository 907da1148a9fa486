//! Finds what was added, removed or moved between two locks, inventories, bundles or sites.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::input::BundleOrSite;
use crate::{
    base::{Blob, Result},
    bundle::{Bundle, Inventory, read_json},
    kinds::Artifact,
    release::{Difference, Lock, differences, parse_stream},
};

#[derive(Clone, clap::Args)]
pub struct Request {
    /// The earlier one
    pub a: PathBuf,
    /// The later one
    pub b: PathBuf,
    /// Another folder with volumes in it
    #[arg(long, value_name = "DIR")]
    pub volumes: Vec<PathBuf>,
    /// The stream of a site to compare [default: that of the bundle it is compared with]
    #[arg(long, value_name = "NAME", value_parser = parse_stream)]
    pub stream: Option<String>,
}

pub struct Diff {
    pub changes: Vec<Difference>,
    /// Images share layers, so the changes do not add up to this.
    pub new_bytes: u64,
}

pub fn run(request: Request) -> Result<Diff> {
    let stream_of =
        |path: &PathBuf| Some(Bundle::open(path, &request.volumes).ok()?.root.contents.stream().to_owned());
    let stream = request.stream.clone().or_else(|| stream_of(&request.b)).or_else(|| stream_of(&request.a));
    let old = artifacts(&request.a, &request.volumes, stream.as_deref())?;
    let new = artifacts(&request.b, &request.volumes, stream.as_deref())?;
    let new_bytes = blobs(&new).difference(&blobs(&old)).map(|blob| blob.size).sum();
    Ok(Diff { changes: differences(&old, &new), new_bytes })
}

fn artifacts(path: &Path, volumes: &[PathBuf], stream: Option<&str>) -> Result<Vec<Artifact>> {
    if !path.is_dir()
        && let Some(bytes) = read_json(path)?
    {
        let lock = lock_in(&bytes).map_err(|error| error.about(path.display()))?;
        return Ok(lock.artifacts());
    }
    match BundleOrSite::open(path, volumes)? {
        BundleOrSite::Site(site) if stream.is_some_and(|name| site.state.stream(name).is_none()) => {
            Ok(Vec::new())
        }
        BundleOrSite::Site(site) => Ok(site.in_stream(stream).active()?.artifacts()),
        BundleOrSite::Bundle(bundle) => Ok(bundle.release()?.artifacts()),
    }
}

fn lock_in(json: &[u8]) -> Result<Lock> {
    match Inventory::parse(json)? {
        Some(inventory) => Ok(inventory.lock),
        None => Lock::parse(json),
    }
}

fn blobs(artifacts: &[Artifact]) -> BTreeSet<Blob> {
    artifacts.iter().flat_map(|artifact| &artifact.blobs).copied().collect()
}
