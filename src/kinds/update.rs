//! `--update`: which of a lock's pins are kept, and which are found afresh.

use std::collections::BTreeSet;

use globset::{Glob, GlobSet, GlobSetBuilder};
use serde::{Serialize, de::DeserializeOwned};

use crate::base::{Error, Result};

/// The names to refresh. With none, it only lets new names in.
#[derive(Clone)]
pub struct Update(GlobSet);

impl Update {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut globs = GlobSetBuilder::new();
        for pattern in patterns.iter().filter(|pattern| !pattern.is_empty()) {
            globs.add(Glob::new(pattern).map_err(Error::input)?);
        }
        globs.build().map(Self).map_err(Error::input)
    }

    /// A glob may match the whole name, or the name without its version.
    pub fn refreshes(&self, name: &str) -> bool {
        self.0.is_match(name)
            || name.match_indices([':', '@', '=']).any(|(at, _)| self.0.is_match(&name[..at]))
    }

    /// A section of the lock without the pins to refresh, if it has one entry for each of the `held` names. `None`
    /// for a section that pins a set, from which no one name can be taken.
    pub(crate) fn without_refreshed<P: Serialize + DeserializeOwned>(
        &self,
        pins: &P,
        held: &[String],
    ) -> Option<P> {
        let mut section = serde_json::to_value(pins).ok()?;
        let entries = section.as_object_mut()?;
        if held.is_empty() || !held.iter().all(|name| entries.contains_key(name)) {
            return None;
        }
        let refreshed: BTreeSet<_> = held.iter().filter(|name| self.refreshes(name)).collect();
        entries.retain(|name, _| !refreshed.contains(name));
        serde_json::from_value(section).ok()
    }
}
