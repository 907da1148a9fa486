//! Which of an archive's packages are tied to which.

use std::collections::BTreeSet;

use super::{
    host::{Host, Offer},
    index::Id,
    package::Package,
};
use crate::kinds::siblings::{SMALL, Ties};

/// An entry that cannot be read is no sibling: nobody asked for it, so it must not fail the run.
impl Ties for Host<'_> {
    fn siblings(&self, id: Id, carried: &BTreeSet<Id>) -> Vec<Id> {
        let Ok(package) = self.universe.package(id) else { return Vec::new() };
        let tied =
            self.universe.bounding(&package.name).iter().filter_map(|&id| self.offers([id].into_iter()).ok());
        let mut siblings: Vec<_> = tied.flatten().filter(|(_, other)| self.is_tied(other, package)).collect();
        siblings.extend(self.mending_breaks(package));
        siblings.retain(|(_, other)| self.carried_version(other, carried).is_none());
        siblings.into_iter().map(|(id, _)| id).collect()
    }

    fn additions(&self, sibling: Id, carried: &BTreeSet<Id>) -> Option<Vec<Id>> {
        let (mut added, mut size, mut next) = (vec![sibling], 0, 0);
        while let Some(&id) = added.get(next) {
            next += 1;
            size += self.universe.pin(id).ok()?.blob.size;
            if size > SMALL {
                return None;
            }
            let package = self.universe.package(id).ok()?;
            for alternatives in &package.depends {
                let all = self.options(package, alternatives, |_| true).ok()?;
                if all.iter().any(|(id, _)| carried.contains(id) || added.contains(id)) {
                    continue;
                }
                // A second version would become the hosts' candidate, in place of the one that was asked for.
                let candidates = self.options(package, alternatives, |_| false).ok()?;
                added.push(candidates.iter().find(|(_, it)| self.carried_version(it, carried).is_none())?.0);
            }
        }
        Some(added)
    }

    fn size(&self, id: Id) -> u64 {
        self.universe.pin(id).map_or(0, |pin| pin.blob.size)
    }

    fn name(&self, id: Id) -> String {
        let Ok(package) = self.universe.package(id) else { return String::new() };
        match package.architecture_on(self.native) {
            own if own == self.native => package.name.clone(),
            foreign => format!("{}:{foreign}", package.name),
        }
    }
}

impl<'a> Host<'a> {
    fn is_tied(&self, sibling: &Package, package: &Package) -> bool {
        let mut relations = sibling.depends.iter().flatten();
        relations.any(|relation| {
            relation.name == package.name
                && relation.is_tie_to(&package.version)
                && package.satisfies(relation, sibling, self.native)
        })
    }

    /// The candidates of packages whose earlier versions `package` breaks. Most `Breaks` are about versions that
    /// are long gone, so only those count that move with `package`, or that an archive still lists.
    fn mending_breaks(&self, package: &Package) -> Vec<Offer<'a>> {
        let mut candidates = Vec::new();
        for relation in package.conflicts.iter().filter(|relation| relation.version().is_some()) {
            let versions = self.versions(&relation.name, self.native).unwrap_or_default();
            let is_broken = |(_, other): &Offer| relation.admits(Some(&other.version));
            if relation.is_tie_to(&package.version) || versions.iter().any(is_broken) {
                candidates.extend(versions.first().filter(|candidate| !is_broken(candidate)));
            }
        }
        candidates
    }

    fn carried_version(&self, package: &Package, carried: &BTreeSet<Id>) -> Option<Id> {
        let versions = self.versions(&package.name, package.architecture_on(self.native)).ok()?;
        versions.into_iter().map(|(id, _)| id).find(|id| carried.contains(id))
    }
}
