//! Finds what was added, removed or moved between two locks, inventories, bundles or sites.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::input::BundleOrSite;
use crate::{
    base::{Blob, Result},
    bundle::{Inventory, read_json},
    kinds::Artifact,
    release::{Difference, Lock, differences},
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
}

pub struct Diff {
    pub changes: Vec<Difference>,
    /// Images share layers, so the changes do not add up to this.
    pub new_bytes: u64,
}

pub fn run(request: Request) -> Result<Diff> {
    let old = artifacts(&request.a, &request.volumes)?;
    let new = artifacts(&request.b, &request.volumes)?;
    let new_bytes = blobs(&new).difference(&blobs(&old)).map(|blob| blob.size).sum();
    Ok(Diff { changes: differences(&old, &new), new_bytes })
}

fn artifacts(path: &Path, volumes: &[PathBuf]) -> Result<Vec<Artifact>> {
    if !path.is_dir()
        && let Some(bytes) = read_json(path)?
    {
        let lock = lock_in(&bytes).map_err(|error| error.about(path.display()))?;
        return Ok(lock.artifacts());
    }
    Ok(BundleOrSite::open(path, volumes)?.active()?.artifacts())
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
