//! All that is needed to answer requests, for one state of a catalog.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Mutex,
    time::Instant,
};

use super::{content::Checked, spool::Spools};
use crate::{
    base::{Blob, Digest, Result},
    oci::Repository,
    release::{Catalog, Web},
};

pub(super) struct View {
    pub catalog: Catalog,
    pub repositories: BTreeMap<String, Listed>,
    pub web: Web,
    pub content: Checked,
    pub spools: Spools,
    /// What clients of the active releases may ask for.
    pub active_blobs: BTreeSet<Blob>,
    /// When a client last asked for something of it.
    used: Mutex<Option<Instant>>,
}

/// A repository of the registry.
pub(super) struct Listed {
    pub repository: Repository,
    pub blobs: HashMap<Digest, Blob>,
}

impl View {
    pub(super) fn new(catalog: Catalog) -> Result<Self> {
        let mut repositories = BTreeMap::new();
        for (name, repository) in catalog.repositories() {
            let blobs = repository.blobs().into_iter().map(|blob| (blob.digest, blob)).collect();
            repositories.insert(name, Listed { repository, blobs });
        }
        let mut active_blobs = BTreeSet::new();
        for release in catalog.actives() {
            let documents: BTreeSet<_> = release.contents.documents.values().copied().collect();
            active_blobs.extend(release.blobs().difference(&documents));
        }
        Ok(Self {
            repositories,
            web: catalog.web()?,
            content: Checked::new(catalog.store.clone()),
            spools: Spools::default(),
            active_blobs,
            used: Mutex::default(),
            catalog,
        })
    }

    /// Git hosts answer with and without `.git`, and `insteadOf` passes on whichever was written.
    pub(super) fn git_folder(&self, name: &str) -> Option<String> {
        let spellings = [name.to_owned(), name.trim_end_matches(".git").to_owned(), format!("{name}.git")];
        spellings.into_iter().find(|folder| self.web.git.contains_key(folder))
    }

    pub(super) fn mark_used(&self) {
        *self.used.lock().unwrap() = Some(Instant::now());
    }

    pub(super) fn last_used(&self) -> Option<Instant> {
        *self.used.lock().unwrap()
    }
}
