//! Pinning sets of branches and tags as upstream has them, with their tag objects.

use std::collections::BTreeSet;

use git2::{ObjectType, Oid};

use super::{fetch, replica::Replica};
use crate::{
    base::{Error, Result},
    cache::Cache,
    kinds::{
        git::{
            pins::{GitPin, ReferencePin},
            ref_set::RefSet,
            transport::Remote,
        },
        listings::Refs,
    },
    net::Net,
};

/// Where one repository's sets are looked for.
pub(super) struct Search<'a> {
    pub net: &'a Net,
    pub cache: &'a Cache,
    pub address: &'a str,
    pub replica: &'a Replica,
}

impl Search<'_> {
    /// A pin for each set, which holds that set alone. Afterwards the replica has all that they lead to.
    pub(super) fn find(&self, sets: &[RefSet]) -> Result<Vec<Result<GitPin>>> {
        let mut remote = Remote::new(&self.replica.repository, self.net, self.address)?;
        let key = |set: &RefSet| format!("git set {:?} {set}", self.address);
        if !remote.is_reachable() {
            let recalled: Option<Vec<GitPin>> = sets.iter().map(|set| self.cache.note(&key(set))).collect();
            if let Some(pins) = recalled {
                return Ok(pins.into_iter().map(|pin| self.take(&pin).map(|()| pin)).collect());
            }
        }
        let refs = self.replica.refs(&mut remote)?;
        let head = head_branch(refs);
        let chosen: Vec<_> = sets.iter().map(|set| members(set, refs, head)).collect();

        let objects = self.replica.repository.odb()?;
        let names: BTreeSet<_> = chosen.iter().flatten().flatten().copied().collect();
        let lacking = names.iter().filter(|name| !objects.exists(target(refs, name)));
        let mut refspecs: Vec<_> = lacking.map(|name| (*name).to_owned()).collect();
        let branches =
            || names.iter().filter(|name| name.starts_with("refs/heads/")).map(|name| refs.tips[*name]);
        if !refspecs.is_empty() {
            // libgit2 holds every ref against every refspec.
            if sets.contains(&RefSet::all()) {
                refspecs.retain(|name| !name.starts_with("refs/heads/") && !name.starts_with("refs/tags/"));
                refspecs.extend(fetch::BRANCHES_AND_TAGS.iter().map(|&pattern| pattern.to_owned()));
            }
            self.replica.remember(branches())?;
            remote.download(&refspecs, u32::MAX)?;
        }
        self.replica.remember(branches().chain(names.iter().rev().map(|name| refs.tips[*name])))?;

        let mut pins = Vec::new();
        for (set, names) in sets.iter().zip(chosen) {
            let pin = names.and_then(|names| self.pin(set, &names, refs, head));
            pin.iter().try_for_each(|pin| self.cache.set_note(&key(set), pin))?;
            pins.push(pin);
        }
        Ok(pins)
    }

    /// Brings all that a pin leads to into the replica.
    pub(super) fn take(&self, pin: &GitPin) -> Result<()> {
        fetch::hold(self.net, self.cache, self.address, self.replica, &pin.tips()?)
    }

    fn pin(&self, set: &RefSet, names: &[&str], refs: &Refs, head: Option<&str>) -> Result<GitPin> {
        let mut pin = GitPin::default();
        for &name in names {
            let id = target(refs, name);
            let mut object = self.replica.repository.find_object(id, None).map_err(|error| {
                Error::from(error).about(name).hint("it may have been rewritten during this run; run again")
            })?;
            let tag = (object.kind() == Some(ObjectType::Tag)).then(|| id.to_string());
            if tag.is_some() {
                object = object.peel(ObjectType::Any)?;
            }
            let reference = ReferencePin { tag, ..ReferencePin::of(object.id(), Some(name.to_owned())) };
            pin.refs.insert(name.to_owned(), reference);
        }
        pin.head = head.filter(|head| pin.refs.contains_key(*head)).map(str::to_owned);
        pin.sets.insert(set.to_string());
        Ok(pin)
    }
}

/// The object that a ref names itself.
fn target(refs: &Refs, name: &str) -> Oid {
    *refs.tags.get(name).unwrap_or(&refs.tips[name])
}

/// Where a server does not say which branch `HEAD` means, git's clone takes one with the same commit.
fn head_branch(refs: &Refs) -> Option<&str> {
    refs.head.as_deref().or_else(|| {
        let head = refs.tips.get("HEAD")?;
        let alike = refs.tips.iter().filter(|(name, id)| *id == head && name.starts_with("refs/heads/"));
        alike.map(|(name, _)| name.as_str()).min_by_key(|name| *name != "refs/heads/master")
    })
}

fn members<'a>(set: &RefSet, refs: &'a Refs, head: Option<&str>) -> Result<Vec<&'a str>> {
    let matches = set.matcher(head)?;
    let names: Vec<_> = refs.tips.keys().map(String::as_str).filter(|name| matches(name)).collect();
    if !names.is_empty() {
        return Ok(names);
    }
    let error = Error::missing(match set {
        RefSet::Matching(pattern) => format!("the repository has no branch or tag that matches {pattern:?}"),
        RefSet::Semver(range) => format!("the repository has no tag in the range {range:?}"),
    });
    let default = head.and_then(|head| head.strip_prefix("refs/heads/"));
    Err(Error { hint: default.map(|branch| format!("its default branch is {branch}")), ..error })
}
