//! `--update`: keeping a lock's versions while a new set is chosen.

use std::collections::BTreeMap;

use crate::{
    base::{Blob, Result},
    cache::Cache,
    kinds::{
        apt::{index::Listing, pins::AptPin},
        downloaded::Earlier,
    },
};

/// Indexes of the packages to keep, whether upstream still lists them or not. They outrank all of the `current`
/// ones, so that the solver takes another version only where a dependency demands it.
pub(super) fn indexes(
    earlier: &Earlier<Option<AptPin>>,
    current: &[(Listing, Blob)],
    cache: &Cache,
) -> Result<Vec<(Listing, Blob)>> {
    let mut stanzas = BTreeMap::<_, String>::new();
    for (repository, archive) in earlier.pins.iter().flat_map(|pin| &pin.archives) {
        for (name, suite) in &archive.suites {
            for package in &suite.packages {
                if !earlier.update.refreshes(&format!("{}={}", package.name, package.version)) {
                    let text = stanzas.entry((repository, name, &package.component)).or_default();
                    *text += &format!("{}\n", package.stanza);
                }
            }
        }
    }
    let mut indexes = Vec::new();
    for (listing, _) in current {
        if let Some(text) = stanzas.remove(&(&listing.repository, &listing.suite, &listing.component)) {
            let listing = Listing { architecture: "all".to_owned(), priority: u16::MAX, ..listing.clone() };
            indexes.push((listing, cache.put(text.as_bytes())?));
        }
    }
    Ok(indexes)
}
