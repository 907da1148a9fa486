//! All the repositories of one architecture, with their packages numbered through.

use std::{
    collections::{HashMap, HashSet},
    sync::OnceLock,
};

use rayon::prelude::*;

use super::{
    groups::Group,
    index::{Entry, Index, Link, Metadata},
    modules::Modules,
    package::{Nevra, Relations},
    sources::Repository,
};
use crate::{
    base::{Error, Result},
    cache::Cache,
};

pub(super) type Id = usize;

/// A repository whose metadata is in the cache.
pub(super) struct Loaded {
    pub repository: Repository,
    pub index: Index,
    pub file_lists: Option<Metadata>,
    pub errata: Option<Metadata>,
    pub groups: Vec<Group>,
    pub modules: Modules,
}

pub(super) struct Catalog {
    pub repositories: Vec<Loaded>,
    pub cache: Cache,
    /// The paths that a package or a request depends on.
    pub required_paths: HashSet<String>,
    /// Each repository's first id.
    starts: Vec<Id>,
    /// Who holds each required path. The file lists are long, so they are read only if a path is not found without.
    owners: OnceLock<Result<HashMap<String, Vec<Id>>>>,
}

impl Catalog {
    pub(super) fn new(
        mut repositories: Vec<Loaded>,
        cache: Cache,
        mut required_paths: HashSet<String>,
    ) -> Self {
        let (mut starts, mut next) = (Vec::new(), 0);
        for loaded in &mut repositories {
            starts.push(next);
            next += loaded.index.entries.len();
            required_paths.extend(loaded.index.required_paths.drain());
        }
        Self { repositories, cache, required_paths, starts, owners: OnceLock::new() }
    }

    pub(super) fn ids(&self) -> std::ops::Range<Id> {
        0..self.repositories.iter().map(|loaded| loaded.index.entries.len()).sum()
    }

    /// The number of its repository, and its place there.
    pub(super) fn locate(&self, id: Id) -> (usize, usize) {
        let number = self.starts.partition_point(|start| *start <= id) - 1;
        (number, id - self.starts[number])
    }

    pub(super) fn repository(&self, id: Id) -> &Repository {
        &self.repositories[self.locate(id).0].repository
    }

    pub(super) fn entry(&self, id: Id) -> &Entry {
        let (number, place) = self.locate(id);
        &self.repositories[number].index.entries[place]
    }

    pub(super) fn nevra(&self, id: Id) -> &Nevra {
        &self.entry(id).nevra
    }

    pub(super) fn relations(&self, id: Id) -> Result<&Relations, &Error> {
        let (number, place) = self.locate(id);
        self.repositories[number].index.relations(place)
    }

    /// The packages that may be so linked to `name`.
    pub(super) fn linked(&self, link: Link, name: &str) -> impl Iterator<Item = Id> {
        let all = self.repositories.iter().zip(&self.starts);
        all.flat_map(move |(loaded, start)| loaded.index.linked(link, name).map(move |place| start + place))
    }

    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = Id> {
        self.linked(Link::Is, name).filter(move |&id| self.nevra(id).name == name)
    }

    /// Nobody, if the file lists cannot be read: [`Self::check_file_lists`] then fails the run.
    pub(super) fn owners(&self, path: &str) -> &[Id] {
        let owners = self.owners.get_or_init(|| self.read_owners());
        owners.as_ref().ok().and_then(|owners| owners.get(path)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn check_file_lists(&self) -> Result<()> {
        self.owners.get().and_then(|owners| owners.as_ref().err()).cloned().map_or(Ok(()), Err)
    }

    fn read_owners(&self) -> Result<HashMap<String, Vec<Id>>> {
        let found = self.repositories.par_iter().map(|loaded| match &loaded.file_lists {
            Some(lists) => loaded.index.owners(lists, &self.cache, &self.required_paths),
            None => Ok(HashMap::new()),
        });
        let mut all = HashMap::<_, Vec<_>>::new();
        for (owners, start) in found.collect::<Result<Vec<_>>>()?.into_iter().zip(&self.starts) {
            for (path, places) in owners {
                all.entry(path).or_default().extend(places.into_iter().map(|place| start + place));
            }
        }
        Ok(all)
    }
}
