//! `--update`: keeping a lock's versions while a new set is chosen.

use std::collections::HashSet;

use super::{catalog::Catalog, dependency::Dependency, package::Nevra, pins::RpmPin, resolve::Resolution};
use crate::{base::Result, kinds::downloaded::Earlier};

/// The packages that are not to be refreshed.
pub(super) fn versions(earlier: &Earlier<Option<RpmPin>>) -> HashSet<Nevra> {
    let packages = earlier.pins.iter().flat_map(RpmPin::packages).map(|(_, package)| package);
    packages.filter(|it| !earlier.update.refreshes(&it.versioned_name())).map(|it| it.nevra()).collect()
}

/// Solves with the `kept` versions. One is given up if the set needs another version of that package, or of one
/// that it goes only with, since no host could install both.
pub(super) fn solve(
    catalog: &Catalog,
    mut kept: HashSet<Nevra>,
    solve: impl Fn(&HashSet<Nevra>) -> Result<Resolution>,
) -> Result<Resolution> {
    loop {
        let resolution = solve(&kept)?;
        let chosen = resolution.shares.iter().flat_map(|share| &share.packages).map(|it| &it.nevra);
        let new: Vec<_> = chosen.filter(|nevra| !kept.contains(nevra)).collect();
        let before = kept.len();
        kept.retain(|old| !new.iter().any(|new| displaces(catalog, new, old)));
        if kept.len() == before {
            return Ok(resolution);
        }
    }
}

fn displaces(catalog: &Catalog, new: &Nevra, old: &Nevra) -> bool {
    if new.name == old.name {
        return new.shares_place_with(old);
    }
    let Some(id) = catalog.named(&old.name).find(|&id| catalog.nevra(id) == old) else { return false };
    let rules_out_new = |needed: &Dependency| matches!(needed, Dependency::On(it) if it.name == new.name && !it.overlaps(&new.capability()));
    catalog.relations(id).is_ok_and(|relations| relations.requires.iter().any(rules_out_new))
}
