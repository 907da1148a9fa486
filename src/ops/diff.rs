//! Finds what was added, removed or moved between two locks, inventories, bundles or sites.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::input::BundleOrSite;
use crate::{
    base::{Error, Result},
    bundle::{Bundle, Inventory, read_json},
    kinds::Artifact,
    release::{Difference, Lock, differences, new_bytes, parse_stream},
    site::Site,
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
    let (a, b) = (Side::open(&request.a, &request.volumes)?, Side::open(&request.b, &request.volumes)?);
    if let Some(name) = &request.stream
        && !a.has_stream(name)
        && !b.has_stream(name)
    {
        let (a, b) = (request.a.display(), request.b.display());
        return Err(Error::input(format!("neither {a} nor {b} has a stream {name}")));
    }
    let stream = request.stream.or_else(|| b.own_stream()).or_else(|| a.own_stream());
    let (old, new) = (a.artifacts(stream.as_deref())?, b.artifacts(stream.as_deref())?);
    Ok(Diff { changes: differences(&old, &new), new_bytes: new_bytes(&old, &new) })
}

enum Side {
    /// An inventory's, too.
    Lock(Box<Lock>),
    Bundle(Arc<Bundle>),
    Site(Box<Site>),
}

impl Side {
    fn open(path: &Path, volumes: &[PathBuf]) -> Result<Self> {
        if !path.is_dir()
            && let Some(bytes) = read_json(path)?
        {
            let lock = lock_in(&bytes).map_err(|error| error.about(path.display()))?;
            return Ok(Self::Lock(Box::new(lock)));
        }
        Ok(match BundleOrSite::open(path, volumes)? {
            BundleOrSite::Bundle(bundle) => Self::Bundle(bundle),
            BundleOrSite::Site(site) => Self::Site(site),
        })
    }

    fn own_stream(&self) -> Option<String> {
        let Self::Bundle(bundle) = self else { return None };
        Some(bundle.root.contents.stream().to_owned())
    }

    fn has_stream(&self, name: &str) -> bool {
        match self {
            Self::Site(site) => site.state.stream(name).is_some(),
            _ => self.own_stream().is_some_and(|own| own == name),
        }
    }

    /// A site has nothing yet of a stream that is new to it.
    fn artifacts(self, stream: Option<&str>) -> Result<Vec<Artifact>> {
        match self {
            Self::Lock(lock) => Ok(lock.artifacts()),
            Self::Bundle(bundle) => Ok(bundle.release()?.artifacts()),
            Self::Site(site) if stream.is_some_and(|name| site.state.stream(name).is_none()) => {
                Ok(Vec::new())
            }
            Self::Site(site) => Ok(site.in_stream(stream).active()?.artifacts()),
        }
    }
}

fn lock_in(json: &[u8]) -> Result<Lock> {
    match Inventory::parse(json)? {
        Some(inventory) => Ok(inventory.lock),
        None => Lock::parse(json),
    }
}
