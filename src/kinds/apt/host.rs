//! The packages as one kind of host sees them: which version apt would take, and which provider it prefers.

use std::{cmp::Reverse, ops::Range};

use super::{
    index::{Id, Universe},
    package::Package,
    relation::Relation,
};
use crate::base::Result;

#[derive(Clone, Copy)]
pub(crate) struct Host<'a> {
    pub universe: &'a Universe,
    pub native: &'a str,
    /// What `dpkg --add-architecture` would have added.
    pub foreign: &'a [&'a str],
    /// The entries before this one are the archives'. The rest are the hosts' installed packages.
    pub archived: Id,
    /// This host's own.
    pub installed: &'a Range<Id>,
}

/// A package, with its place in the universe.
pub(crate) type Offer<'a> = (Id, &'a Package);

impl<'a> Host<'a> {
    fn takes(&self, architecture: &str) -> bool {
        architecture == "all" || architecture == self.native || self.foreign.contains(&architecture)
    }

    /// Those of `ids` that the host can install.
    pub(crate) fn offers(&self, ids: impl Iterator<Item = Id>) -> Result<Vec<Offer<'a>>> {
        let mut offers = Vec::new();
        let ids = ids.filter(|id| *id < self.archived || self.installed.contains(id));
        for id in ids.filter(|&id| self.takes(&self.universe.listing(id).architecture)) {
            let package = self.universe.package(id)?;
            if self.takes(&package.architecture) {
                offers.push((id, package));
            }
        }
        Ok(offers)
    }

    /// The versions of a package, best first: by their suite's priority, then newest. Unasked, apt never goes
    /// back from an installed version.
    pub(crate) fn versions(&self, name: &str, architecture: &str) -> Result<Vec<Offer<'a>>> {
        let mut offers = self.offers(self.universe.named(name))?;
        offers.retain(|(_, package)| package.architecture_on(self.native) == architecture);
        let installed = offers.iter().find(|(id, _)| self.installed.contains(id)).map(|&(_, it)| &it.version);
        offers.sort_by_key(|&(id, package)| {
            Reverse((
                Some(&package.version) >= installed,
                self.universe.listing(id).priority,
                &package.version,
            ))
        });
        Ok(offers)
    }

    /// Whether this very version is installed.
    pub(crate) fn has(&self, package: &Package) -> bool {
        let versions = self.versions(&package.name, package.architecture_on(self.native)).unwrap_or_default();
        versions.iter().any(|(id, other)| self.installed.contains(id) && other.version == package.version)
    }

    /// Every version of every package that has or provides `name`, in apt's order of preference. The flag marks
    /// each package's candidate, the one version that apt takes unasked.
    pub(crate) fn providers(&self, name: &str) -> Result<Vec<(Offer<'a>, bool)>> {
        let mut packages = self.offers(self.universe.answering_to(name).iter().copied())?;
        packages.sort_by_key(|&(_, package)| (&package.name, package.architecture_on(self.native)));
        packages.dedup_by_key(|&mut (_, package)| (&package.name, package.architecture_on(self.native)));
        let mut providers = Vec::new();
        for (_, package) in packages {
            let versions = self.versions(&package.name, package.architecture_on(self.native))?;
            providers.extend(versions.into_iter().enumerate().map(|(place, offer)| (offer, place == 0)));
        }
        providers.retain(|((_, package), _)| package.names().any(|given| given == name));
        providers.sort_by_key(|&((id, package), _)| {
            let entry = &self.universe.entries()[id];
            let foreign = package.architecture_on(self.native) != self.native;
            (
                package.name != name,
                !entry.essential,
                !package.protected,
                foreign,
                entry.importance,
                Reverse(entry.seniority),
            )
        });
        Ok(providers)
    }

    /// What could meet a dependency of `owner`, best first: candidates, then the other versions that `allowed` admits.
    pub(crate) fn options(
        &self,
        owner: &Package,
        alternatives: &[Relation],
        allowed: impl Fn(Id) -> bool,
    ) -> Result<Vec<Offer<'a>>> {
        let mut options = Vec::new();
        for relation in alternatives {
            options.extend(self.providers(&relation.name)?.into_iter().filter(
                |&((id, package), candidate)| {
                    (candidate || allowed(id)) && package.satisfies(relation, owner, self.native)
                },
            ));
        }
        options.sort_by_key(|&(_, candidate)| !candidate);
        Ok(options.into_iter().map(|(offer, _)| offer).collect())
    }
}

/// A list for a message, without repeats and cut short.
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    const MOST: usize = 40;
    let items: indexmap::IndexSet<_> = items.into_iter().map(|item| item.to_string()).collect();
    let shown = items.iter().take(MOST).map(String::as_str).collect::<Vec<_>>().join(", ");
    if items.len() > MOST { format!("{shown} and {} more", items.len() - MOST) } else { shown }
}
