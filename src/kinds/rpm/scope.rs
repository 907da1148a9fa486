//! What a run asks of the repositories, as the documents and the settings make it up together.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    installed::{Installed, base_architecture},
    pins::RpmPin,
    remote::Remote,
    settings::{Declared, Options},
    sources::{RepoFile, Repository},
};
use crate::{
    base::{Error, Result},
    kinds::{downloaded::Earlier, hosts::HostSettings, upstream::Upstream},
};

pub(super) struct Scope<'a> {
    pub upstream: &'a Upstream,
    pub options: &'a Options,
    pub hosts: &'a HostSettings,
    pub declared: &'a Declared,
    pub earlier: Option<&'a Earlier<'a, Option<RpmPin>>>,
}

impl Scope<'_> {
    fn files(&self) -> impl Iterator<Item = &RepoFile> {
        self.declared.sources.iter().chain(&self.options.sources)
    }

    /// Each distinct list.
    pub(super) fn lists(&self) -> Vec<&Installed> {
        let all = self.declared.installed.iter().chain(&self.options.installed);
        all.map(|list| (list.digest(), list)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// A host with a list is served whatever `--arch` says.
    pub(super) fn architectures(&self) -> BTreeSet<String> {
        let variables = self.files().map(|file| &file.variables).chain([&self.options.variables]);
        let named = self.hosts.arch.iter().chain(variables.filter_map(|all| all.get("basearch")));
        let listed = self.lists().into_iter().filter_map(Installed::native);
        let all: BTreeSet<_> =
            named.map(|name| base_architecture(name)).chain(listed).map(str::to_owned).collect();
        if all.is_empty() { ["x86_64".to_owned()].into() } else { all }
    }

    pub(super) fn repositories(&self, architecture: &str) -> Result<Vec<Repository>> {
        let mut variables = self.options.variables.clone();
        variables.insert("basearch".to_owned(), architecture.to_owned());
        let mut all = Vec::<Repository>::new();
        for file in self.files() {
            for new in file.repositories(&variables, architecture)? {
                match all.iter().find(|known| known.id == new.id) {
                    None => all.push(new),
                    Some(known) if known.origin == new.origin => {}
                    Some(known) => {
                        let message =
                            format!("another repository is called {} too, at {}", new.id, known.place);
                        return Err(Error::input(message)
                            .about(&new.place)
                            .hint("give each an id of its own"));
                    }
                }
            }
        }
        Ok(all)
    }

    pub(super) fn remote<'a>(&'a self, repository: &'a Repository) -> Remote<'a> {
        let connections = &self.options.connections;
        Remote { upstream: self.upstream, connections, origin: &repository.origin, tls: &repository.tls }
    }
}
