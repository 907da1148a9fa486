//! Where pinned content can still be had once upstream has lost it: the base of a delta, or the site.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, Mutex},
};

use crate::{
    base::{Blob, Class, Digest, Problem, Result, Store},
    cache::Cache,
};

/// One place that holds earlier releases.
#[derive(Clone)]
pub(crate) struct Spare {
    /// Such as `the base`.
    pub name: &'static str,
    pub store: Arc<dyn Store>,
    /// Each repository's packs with their indexes, by location.
    pub git_packs: Vec<(String, SparePack)>,
}

#[derive(Clone)]
pub(crate) struct SparePack {
    pub pack: Blob,
    pub index: Blob,
}

#[derive(Default)]
pub(crate) struct Spares {
    places: Mutex<Vec<Spare>>,
    /// The sizes of the manifests that a lock or the base pins.
    manifests: Mutex<BTreeMap<Digest, u64>>,
    /// What was lost, and where it came from instead.
    taken: Mutex<BTreeSet<(String, String)>>,
}

impl Spares {
    pub(crate) fn add(&self, spare: Spare) {
        self.places.lock().unwrap().push(spare);
    }

    pub(crate) fn places(&self) -> Vec<Spare> {
        self.places.lock().unwrap().clone()
    }

    pub(crate) fn add_pinned_manifests(&self, manifests: impl Iterator<Item = Blob>) {
        self.manifests.lock().unwrap().extend(manifests.map(|blob| (blob.digest, blob.size)));
    }

    pub(crate) fn pinned_manifest(&self, digest: Digest) -> Option<Blob> {
        self.manifests.lock().unwrap().get(&digest).map(|&size| Blob { digest, size })
    }

    /// Copies a part of `subject` into the cache. False if no place has it. It blocks.
    pub(crate) fn copy(&self, subject: &str, blob: Blob, cache: &Cache) -> Result<bool> {
        for place in self.places() {
            let mut content = match place.store.open_verified(blob) {
                Err(error) if error.class == Class::Missing => continue,
                content => content?,
            };
            let mut writer = cache.writer()?;
            io::copy(&mut content, &mut writer)?;
            writer.finish()?;
            self.note_taken(subject, place.name);
            return Ok(true);
        }
        Ok(false)
    }

    pub(crate) fn note_taken(&self, subject: &str, place: &str) {
        self.taken.lock().unwrap().insert((subject.to_owned(), place.to_owned()));
    }

    pub(crate) fn warnings(&self) -> Vec<Problem> {
        let warning = |(subject, place): &(String, String)| {
            Problem::warning(format!(
                "upstream no longer gives {subject} as it is pinned, so it came from {place}"
            ))
            .hint("keep that copy, or name something that upstream still has")
        };
        self.taken.lock().unwrap().iter().map(warning).collect()
    }
}
