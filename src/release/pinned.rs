//! One pinned set, with everything that was made from it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    contents::Contents,
    lock::Lock,
    stream::{parse_stream, stream_folder},
};
use crate::{
    base::{Blob, Digest, Error, Result, Store, check_relative},
    kinds::{Artifact, Label, Sections, Target, git::GitSupport},
};

#[derive(Clone, Debug)]
pub struct Release {
    pub contents: Contents,
    pub lock: Lock,
    /// In a site: the earlier packs that this release's own packs build on.
    pub git_support: Vec<GitSupport>,
}

impl Release {
    /// Reads the lock, and refuses a document whose path could lead out of its folder.
    pub fn open(contents: Contents, store: &dyn Store) -> Result<Self> {
        let lock = store.read(contents.lock).and_then(|bytes| Lock::parse(&bytes));
        let lock = lock.map_err(|error| Error::failed(error.about("the lock")))?;
        contents.documents.keys().try_for_each(|path| check_relative(path))?;
        parse_stream(contents.stream())?;
        Ok(Self { contents, lock, git_support: Vec::new() })
    }

    pub fn sections(&self) -> Sections<'_> {
        Sections { pins: &self.lock.pins, sealed: &self.contents.sealed, naming: self.contents.naming }
    }

    pub fn artifacts(&self) -> Vec<Artifact> {
        self.sections().artifacts()
    }

    /// Clients of a named stream are sent to its own folder, where no other stream's release changes what they get.
    pub fn client_files(&self, target: &Target) -> Result<BTreeMap<String, String>> {
        let own = self.contents.stream.as_ref().and_then(|name| target.url(&stream_folder(name)).ok());
        self.sections().client_files(&Target { web: own.or_else(|| target.web.clone()), ..target.clone() })
    }

    /// The lock, the documents and the kinds' indexes, each with a name for messages.
    fn metadata(&self) -> impl Iterator<Item = (String, Blob)> + '_ {
        let documents =
            self.contents.documents.iter().map(|(path, blob)| (format!("document {path}"), *blob));
        std::iter::once(("the lock".to_owned(), self.contents.lock))
            .chain(documents)
            .chain(self.sections().metadata())
    }

    /// All that a store must hold for this release.
    pub fn blobs(&self) -> BTreeSet<Blob> {
        let held = |artifact: &Artifact| !(self.contents.images_elsewhere && artifact.kind == Label::Image);
        let support = self.git_support.iter().flat_map(|support| [support.pack.pack, support.pack.index]);
        let content = self.artifacts().into_iter().filter(held).flat_map(|artifact| artifact.blobs);
        content.chain(self.metadata().map(|(_, blob)| blob)).chain(support).collect()
    }

    /// Each blob with the name of an artifact that it belongs to, or of what else it is.
    pub fn blob_names(&self) -> Vec<(Digest, String)> {
        let mut names: Vec<_> = self.metadata().map(|(name, blob)| (blob.digest, name)).collect();
        for artifact in self.artifacts() {
            names.extend(artifact.blobs.iter().map(|blob| (blob.digest, artifact.name.clone())));
        }
        names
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

    /// The packs that together hold this release's history of a repository.
    pub fn git_chain(&self, location: &str) -> Vec<GitSupport> {
        let own = self.lock.pins.git.get(location).zip(self.contents.sealed.git.get(location));
        let own = own.map(|(pin, pack)| GitSupport {
            location: location.to_owned(),
            pin: pin.clone(),
            pack: pack.clone(),
        });
        own.into_iter()
            .chain(self.git_support.iter().filter(|link| link.location == location).cloned())
            .collect()
    }
}
