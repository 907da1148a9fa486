//! One pinned set, with everything that was made from it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Contents, GitPack, Store};
use crate::{
    artifact::{Blob, Digest},
    error::{Error, Result},
    layout::check_relative,
    lock::{Artifact, GitPin, Lock},
};

#[derive(Clone, Debug)]
pub struct Release {
    pub contents: Contents,
    pub lock: Lock,
    /// In a site: the earlier packs that this release's own packs build on.
    pub git_support: Vec<GitSupport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitSupport {
    pub location: String,
    pub pin: GitPin,
    pub pack: GitPack,
}

impl Contents {
    pub fn id(&self) -> String {
        Digest::of(&serde_json::to_vec(self).expect("every key is a string")).short()
    }
}

impl Release {
    /// Reads the lock, and refuses any path that could lead out of its folder.
    pub fn open(contents: Contents, store: &dyn Store) -> Result<Self> {
        let lock = store.read(contents.lock).and_then(|bytes| Lock::parse(&bytes));
        let lock = lock.map_err(|error| Error::failed(error.about("the lock")))?;
        let archives = contents.apt.iter().flat_map(|apt| apt.archives.values());
        let mut paths = contents.documents.keys().chain(archives.flat_map(|archive| archive.files.keys()));
        paths.try_for_each(|path| check_relative(path))?;
        Ok(Self { contents, lock, git_support: Vec::new() })
    }

    /// The lock's artifacts, with each git repository's pack counted under its references.
    pub fn artifacts(&self) -> Vec<Artifact> {
        let with_pack = |artifact: Artifact| match self.contents.git.get(&artifact.origin) {
            Some(pack) if artifact.kind == "git" => artifact.with([pack.pack, pack.index]),
            _ => artifact,
        };
        self.lock.artifacts().into_iter().map(with_pack).collect()
    }

    /// The lock, the documents and apt's indexes, each with a name for messages.
    fn metadata(&self) -> impl Iterator<Item = (String, Blob)> + '_ {
        let documents =
            self.contents.documents.iter().map(|(path, blob)| (format!("document {path}"), *blob));
        let archives = self.contents.apt.iter().flat_map(|apt| &apt.archives);
        let indexes = archives.flat_map(|(name, archive)| {
            archive.files.values().map(move |blob| (format!("apt archive {name}"), *blob))
        });
        std::iter::once(("the lock".to_owned(), self.contents.lock)).chain(documents).chain(indexes)
    }

    /// All that a store must hold for this release.
    pub fn blobs(&self) -> BTreeSet<Blob> {
        let held = |artifact: &Artifact| !(self.contents.images_elsewhere && artifact.kind == "image");
        let support = self.git_support.iter().flat_map(|support| [support.pack.pack, support.pack.index]);
        let content = self.artifacts().into_iter().filter(held).flat_map(|artifact| artifact.blobs);
        content.chain(self.metadata().map(|(_, blob)| blob)).chain(support).collect()
    }

    /// The names of whatever cannot be used without these blobs.
    pub fn harmed_by(&self, lost: &BTreeSet<Digest>) -> BTreeSet<String> {
        if lost.is_empty() {
            return BTreeSet::new();
        }
        let mut names: BTreeSet<_> = (self.artifacts().iter())
            .filter(|artifact| artifact.blobs.iter().any(|blob| lost.contains(&blob.digest)))
            .map(|artifact| format!("{} {}", artifact.kind, artifact.name))
            .collect();
        names.extend(self.metadata().filter(|(_, blob)| lost.contains(&blob.digest)).map(|(name, _)| name));
        let support = self.git_support.iter();
        let broken = support
            .filter(|one| lost.contains(&one.pack.pack.digest) || lost.contains(&one.pack.index.digest));
        names.extend(broken.map(|support| format!("git {}", support.location)));
        names
    }
}

impl GitPin {
    /// With `--charts tar`, only the charts' own archives travel.
    pub fn needs_history(&self) -> bool {
        self.references.values().any(|reference| reference.archives.is_empty())
    }
}
