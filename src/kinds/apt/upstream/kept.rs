//! `--update`: keeping a lock's versions while a new set is chosen.

use std::collections::BTreeMap;

use crate::{
    base::{Blob, Result},
    cache::Cache,
    kinds::{
        apt::{index::Listing, package::Package, pins::AptPin, resolve::Resolution},
        downloaded::Earlier,
    },
};

type Indexes = Vec<(Listing, Blob)>;

/// The packages to keep, whether upstream still lists them or not.
pub(super) struct Kept(Vec<KeptPackage>);

struct KeptPackage {
    /// Its repository, suite and component.
    listed_in: [String; 3],
    stanza: String,
    package: Package,
}

impl Kept {
    pub(super) fn new(earlier: &Earlier<Option<AptPin>>) -> Result<Self> {
        let mut kept = Vec::new();
        for (repository, archive) in earlier.pins.iter().flat_map(|pin| &pin.archives) {
            for (name, suite) in &archive.suites {
                for pin in &suite.packages {
                    if !earlier.update.refreshes(&pin.versioned_name()) {
                        let listed_in = [repository, name, &pin.component].map(String::clone);
                        let package = Package::parse(&pin.stanza)?;
                        kept.push(KeptPackage { listed_in, stanza: pin.stanza.clone(), package });
                    }
                }
            }
        }
        Ok(Self(kept))
    }

    /// Solves with these versions. If that fails, it gives up those that stand in the way, and solves again.
    pub(super) fn solve(
        mut self,
        current: Indexes,
        cache: &Cache,
        solve: impl Fn(Indexes) -> Result<Resolution>,
    ) -> Result<Resolution> {
        let resolution = solve(self.with(&current, cache)?)?;
        if resolution.failed.is_empty() {
            return Ok(resolution);
        }
        let newest = solve(current.clone())?.packages;
        let newest = newest.iter().map(|(_, pin)| Package::parse(&pin.stanza)).collect::<Result<Vec<_>>>()?;
        loop {
            let before = self.0.len();
            let is_kept = |new: &Package| self.0.iter().any(|old| old.package.name == new.name);
            let moving: Vec<_> = newest.iter().filter(|new| !is_kept(new)).collect();
            self.0.retain(|old| {
                !moving.iter().any(|new| rules_out(new, &old.package) || rules_out(&old.package, new))
            });
            if self.0.len() == before {
                return solve(self.with(&current, cache)?);
            }
        }
    }

    /// The `current` indexes, and indexes of the kept packages that outrank them.
    fn with(&self, current: &Indexes, cache: &Cache) -> Result<Indexes> {
        let mut texts = BTreeMap::<_, String>::new();
        for kept in &self.0 {
            *texts.entry(&kept.listed_in).or_default() += &format!("{}\n", kept.stanza);
        }
        let mut indexes = current.clone();
        for (listing, _) in current {
            let listed_in = [&listing.repository, &listing.suite, &listing.component].map(String::clone);
            if let Some(text) = texts.get_mut(&listed_in).map(std::mem::take).filter(|text| !text.is_empty())
            {
                let listing =
                    Listing { architecture: "all".to_owned(), priority: u16::MAX, ..listing.clone() };
                indexes.push((listing, cache.put(text.as_bytes())?));
            }
        }
        Ok(indexes)
    }
}

/// Whether `package` needs another version of `other`, or breaks this one.
fn rules_out(package: &Package, other: &Package) -> bool {
    let mut depends = package.depends.iter().flatten().filter(|relation| relation.name == other.name);
    let mut conflicts = package.conflicts.iter().filter(|relation| relation.name == other.name);
    depends.any(|relation| !relation.admits(Some(&other.version)))
        || conflicts.any(|relation| relation.admits(Some(&other.version)))
}
