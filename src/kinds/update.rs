//! `--update`: which of a lock's pins are kept, and which are found afresh.

use std::collections::BTreeSet;

use globset::{Glob, GlobMatcher};
use serde::{Serialize, de::DeserializeOwned};

use crate::base::{Error, Result};

/// The names to refresh. With none, it only lets new names in.
#[derive(Clone)]
pub struct Update(Vec<GlobMatcher>);

impl Update {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let globs = patterns.iter().filter(|pattern| !pattern.is_empty()).map(|pattern| Glob::new(pattern));
        globs.map(|glob| Ok(glob.map_err(Error::input)?.compile_matcher())).collect::<Result<_>>().map(Self)
    }

    pub fn refreshes(&self, name: &str) -> bool {
        self.0.iter().any(|glob| matches(glob, name))
    }

    /// Refuses a glob that matches none of the lock's names. It is mistyped, or it is a document that followed the flag.
    pub(crate) fn check_against(&self, names: &[String]) -> Result<()> {
        match self.0.iter().find(|glob| !names.iter().any(|name| matches(glob, name))) {
            None => Ok(()),
            Some(idle) => Err(Error::input(format!("--update {} matches nothing in the lock", idle.glob()))
                .hint("spell names in full, as in docker.io/library/nginx or '*/nginx', and give documents before --update")),
        }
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

/// A glob may match the whole name, or the name without its version.
fn matches(glob: &GlobMatcher, name: &str) -> bool {
    glob.is_match(name) || name.match_indices([':', '@', '=']).any(|(at, _)| glob.is_match(&name[..at]))
}
