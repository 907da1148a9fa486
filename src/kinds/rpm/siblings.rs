//! Which of a repository's packages are tied to which.

use std::collections::BTreeSet;

use super::{
    catalog::Id,
    closure::Solver,
    dependency::{Dependency, EQUAL, GREATER, LESS},
    index::Link,
};
use crate::kinds::siblings::{SMALL, Ties};

impl Ties for Solver<'_> {
    fn siblings(&self, id: Id, carried: &BTreeSet<Id>) -> Vec<Id> {
        let (view, catalog) = (&self.view, self.view.catalog);
        let Ok(relations) = catalog.relations(id) else { return Vec::new() };
        let own = catalog.nevra(id);
        let mut siblings = Vec::new();
        // What keeps its version when the package's changes, such as an ABI, is no tie.
        for given in relations.provides.iter().filter(|given| given.version.version == own.version.version) {
            let is_tie =
                |it: &Dependency| matches!(it, Dependency::On(it) if it.sense == EQUAL && it.overlaps(given));
            let tied = catalog.linked(Link::RequiresExactly, &given.name);
            siblings.extend(tied.filter(|&other| {
                view.is_native(other) == view.is_native(id)
                    && catalog.relations(other).is_ok_and(|it| it.requires.iter().any(is_tie))
            }));
        }
        // A library's two architectures share files, so they move together.
        siblings
            .extend(catalog.named(&own.name).filter(|&other| catalog.nevra(other).version == own.version));
        for conflict in &relations.conflicts {
            let Dependency::On(old) = conflict else { continue };
            let ruled_out = view.providers(conflict);
            let is_recent = old.version.version == own.version.version || !ruled_out.is_empty();
            if old.sense & (LESS | GREATER) == LESS && is_recent {
                siblings.extend(
                    view.ranked(catalog.named(&old.name)).first().filter(|it| !ruled_out.contains(it)),
                );
            }
        }
        view.ranked(siblings.into_iter().filter(|&other| !self.has_version(other, carried)))
    }

    fn additions(&self, sibling: Id, carried: &BTreeSet<Id>) -> Option<Vec<Id>> {
        let (mut added, mut size, mut next) = (vec![sibling], 0, 0);
        while let Some(&id) = added.get(next) {
            next += 1;
            size += self.size(id);
            if size > SMALL {
                return None;
            }
            let requires = &self.view.catalog.relations(id).ok()?.requires;
            let mut waiting: Vec<_> = requires.iter().map(|dependency| (dependency, true)).collect();
            while let Some((dependency, is_certain)) = waiting.pop() {
                match dependency {
                    Dependency::If { then, otherwise, .. } => {
                        waiting.extend(then.iter().chain(otherwise).map(|branch| (&**branch, false)));
                    }
                    Dependency::And(a, b) => waiting.extend([(&**a, is_certain), (&**b, is_certain)]),
                    Dependency::Or(a, b) if !dependency.is_choice() => {
                        waiting.extend([(&**a, false), (&**b, false)])
                    }
                    _ => {
                        let providers = self.view.providers(dependency);
                        if providers.iter().any(|id| carried.contains(id) || added.contains(id)) {
                            continue;
                        }
                        // A second version would become the hosts' choice, in place of the one that was asked for.
                        match providers
                            .iter()
                            .find(|&&id| self.is_sound(id) && !self.has_version(id, carried))
                        {
                            Some(&provider) => added.push(provider),
                            None if is_certain => return None,
                            None => {}
                        }
                    }
                }
            }
        }
        Some(added)
    }

    fn size(&self, id: Id) -> u64 {
        self.view.catalog.entry(id).size
    }

    fn name(&self, id: Id) -> String {
        let nevra = self.view.catalog.nevra(id);
        if self.view.is_native(id) {
            nevra.name.clone()
        } else {
            format!("{}.{}", nevra.name, nevra.architecture)
        }
    }
}
