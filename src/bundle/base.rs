//! What the far side is known to hold, for `--since`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{BaseRecord, Bundle, Encoding, bundle_name};
use crate::{
    base::{Blob, Digest, Error, Result, parse_versioned, raw_frame},
    compact::{Listed, without_digits},
    kinds::{Artifact, git::GitPin},
    oci::Naming,
    release::{Lock, Release, differences, repositories},
};

/// What a site really holds. It is small enough to carry back out of the gap.
#[derive(Serialize, Deserialize)]
pub struct Inventory {
    pub format: u32,
    /// The active release.
    pub release: String,
    pub lock: Lock,
    #[serde(rename = "apt_key")]
    pub mirror_key: Option<String>,
    /// By location. Only commits whose whole history is intact.
    pub git: BTreeMap<String, GitPin>,
    pub blobs: BTreeSet<Blob>,
}

impl Inventory {
    pub const FORMAT: u32 = 1;

    /// `None` for a lock.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Either {
            release: Option<String>,
        }
        let either: Either = parse_versioned(bytes, "lock or inventory", u32::MAX)?;
        either.release.map(|_| parse_versioned(bytes, "inventory", Self::FORMAT)).transpose()
    }
}

#[derive(Default)]
pub(crate) struct Base {
    names: BTreeSet<String>,
    artifacts: Vec<Artifact>,
    /// A repository that holds each image blob.
    homes: BTreeMap<Digest, String>,
    pub blobs: BTreeSet<Blob>,
    pub git: BTreeMap<String, GitPin>,
    pub mirror_keys: BTreeSet<String>,
    /// The bases that are bundles, and the blobs that can be read from them.
    pub bundles: Vec<Arc<Bundle>>,
    pub readable: BTreeSet<Blob>,
}

impl Base {
    /// Each path is a bundle, a lock or an inventory. A bundle that a later, whole one builds on only lends its
    /// bytes: the far side may have pruned it since.
    pub(crate) fn read(paths: &[PathBuf], folders: &[PathBuf]) -> Result<Self> {
        let mut base = Self::default();
        for path in paths {
            match read_json(path)? {
                Some(bytes) => base.add_json(&bytes).map_err(|error| error.about(path.display()))?,
                None => base.bundles.push(Arc::new(Bundle::open(path, folders)?)),
            }
        }
        let name = |bundle: &Bundle| format!("release {}", bundle.root.contents.id());
        let mut superseded = BTreeSet::new();
        for bundle in base.bundles.clone().iter().rev() {
            let builds_on = bundle.root.base.iter().flat_map(|record| record.names.iter().cloned());
            if superseded.contains(&name(bundle)) {
                superseded.extend(builds_on);
                continue;
            }
            let release = bundle.release()?;
            if !release.lock.left_out.iter().any(|left| left.failed || left.is_by_flag()) {
                superseded.extend(builds_on);
            }
            base.add_release(name(bundle), &release);
        }
        Ok(base)
    }

    fn add_json(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(inventory) = Inventory::parse(bytes)? else {
            let lock = Lock::parse(bytes)?;
            self.names.insert(format!("lock {}", Digest::of(&lock.to_bytes()).short()));
            self.add_lock(&lock, lock.artifacts());
            return Ok(());
        };
        self.names.insert(format!("the site that held release {}", inventory.release));
        self.artifacts.extend(inventory.lock.artifacts());
        self.blobs.extend(inventory.blobs);
        self.mirror_keys.extend(inventory.mirror_key);
        self.add_git(&inventory.git);
        Ok(())
    }

    fn add_release(&mut self, name: String, release: &Release) {
        self.names.insert(name);
        self.add_lock(&release.lock, release.artifacts());
        let blobs = release.blobs();
        self.blobs.extend(&blobs);
        self.readable.extend(blobs);
        self.mirror_keys.extend(release.contents.sealed.signer().map(str::to_owned));
        self.add_homes(&release.lock, release.contents.naming);
    }

    fn add_homes(&mut self, lock: &Lock, naming: Naming) {
        for (name, repository) in repositories([(lock, naming)]) {
            self.homes.extend(repository.blobs().iter().map(|blob| (blob.digest, name.clone())));
        }
    }

    fn add_lock(&mut self, lock: &Lock, artifacts: Vec<Artifact>) {
        self.blobs.extend(artifacts.iter().flat_map(|artifact| &artifact.blobs));
        self.artifacts.extend(artifacts);
        self.add_git(&lock.pins.git);
    }

    fn add_git(&mut self, git: &BTreeMap<String, GitPin>) {
        for (location, pin) in git.iter().filter(|(_, pin)| pin.needs_history()) {
            self.git.entry(location.clone()).or_default().add_commits(pin);
        }
    }

    /// The base blobs that the `new` ones of a compact delta may build on.
    ///
    /// All that a registry holds are among them. Reading the others takes time, so they count only if a new blob is
    /// of their kind, and has either taken their place or nearly their name.
    pub(crate) fn lenders(&self, new: &[Listed], release: &Release) -> Vec<Listed> {
        let new_blobs: BTreeSet<_> = new.iter().map(|listed| listed.blob).collect();
        let mut changed = release.artifacts();
        changed.retain(|artifact| !artifact.blobs.is_disjoint(&new_blobs));
        let kinds: BTreeSet<_> = changed.iter().map(|artifact| artifact.kind).collect();
        let names: BTreeSet<_> =
            changed.iter().map(|artifact| without_digits(artifact.name.as_bytes())).collect();
        let current = release.blobs();
        let is_given = |blob: Blob| {
            self.bundles
                .iter()
                .any(|bundle| bundle.entry(blob).is_some_and(|entry| entry.encoding != Encoding::Base))
        };
        let mut lenders = Vec::new();
        for artifact in &self.artifacts {
            let is_namesake = names.contains(&without_digits(artifact.name.as_bytes()));
            for &blob in artifact.blobs.intersection(&self.readable) {
                let in_registry = self.homes.contains_key(&blob.digest);
                let is_related = kinds.contains(&artifact.kind) && (is_namesake || !current.contains(&blob));
                if in_registry || (is_related && is_given(blob)) {
                    lenders.push(Listed { blob, name: artifact.name.clone(), in_registry });
                }
            }
        }
        lenders
    }

    pub(crate) fn record(&self, release: &Release, read: impl Iterator<Item = Blob>) -> BaseRecord {
        BaseRecord {
            names: self.names.clone(),
            changes: differences(&self.artifacts, &release.artifacts()),
            repositories: read
                .filter_map(|blob| Some((blob.digest, self.homes.get(&blob.digest)?.clone())))
                .collect(),
        }
    }
}

/// The file's bytes, unless it is a bundle or a volume of one.
pub(crate) fn read_json(path: &Path) -> Result<Option<Vec<u8>>> {
    use std::io::Read;
    if bundle_name(path) != path || !path.is_file() {
        return Ok(None);
    }
    let (mut file, mut bytes) = (fs_err::File::open(path)?, Vec::new());
    file.by_ref().take(4).read_to_end(&mut bytes).map_err(Error::input)?;
    if bytes == raw_frame::HEADER[..4] {
        return Ok(None);
    }
    file.take(crate::base::METADATA_LIMIT).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
