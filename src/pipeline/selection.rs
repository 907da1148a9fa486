//! `--only`, `--skip`, `--shard` and `--lock`: which of the needs a run takes.

use std::{collections::BTreeSet, str::FromStr};

use globset::{Glob, GlobSet, GlobSetBuilder};

use super::Options;
use crate::{
    artifact::{Digest, Kind, Need, Want},
    error::{Error, Result},
    lock::Excuse,
};

#[derive(Clone, Default)]
pub struct Selection {
    /// Empty for all kinds.
    only: BTreeSet<Kind>,
    skip: GlobSet,
    shard: Option<Shard>,
}

/// `I/N`, counted from 0 as Kubernetes counts the pods of an Indexed Job.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard =
            numbers.filter(|(index, count)| index < count).map(|(index, count)| Self { index, count });
        shard.ok_or_else(|| Error::input("a shard is written I/N, with I from 0 to N-1"))
    }
}

impl Selection {
    pub fn new(only: &[Kind], skip: &[String], shard: Option<Shard>) -> Result<Self> {
        let mut globs = GlobSetBuilder::new();
        for pattern in skip {
            globs.add(Glob::new(pattern).map_err(Error::input)?);
        }
        Ok(Self { only: only.iter().copied().collect(), skip: globs.build().map_err(Error::input)?, shard })
    }

    pub fn takes(&self, kind: Kind) -> bool {
        self.only.is_empty() || self.only.contains(&kind)
    }

    /// Why `--only` or `--skip` leaves it out. A glob may match the whole name, or the name without its version.
    pub fn excludes_by_name(&self, need: &Need) -> Option<Excuse> {
        let bare = match &need.want {
            Want::Image(image) => image.name(),
            Want::Git { location, .. } => location.clone(),
            Want::Helm { repository, name, .. } => format!("{repository}/{name}"),
            Want::File { url } => url.clone(),
            Want::Package(argument) => argument.split(['=', '/', ':']).next().unwrap_or_default().to_owned(),
        };
        if !self.takes(need.kind()) {
            Some(Excuse::Only)
        } else {
            (self.skip.is_match(need.want.to_string()) || self.skip.is_match(bare)).then_some(Excuse::Skip)
        }
    }

    /// A repository's shard depends on its name alone, so it stays as the list grows, and no two shards
    /// ever write to one repository.
    pub fn excludes(&self, need: &Need) -> Option<Excuse> {
        let elsewhere = |shard: &Shard| match &need.want {
            Want::Image(image) => {
                let hash = Digest::of(image.name().as_bytes()).0;
                u64::from_be_bytes(hash.as_chunks().0[0]) % shard.count != shard.index
            }
            _ => false,
        };
        self.excludes_by_name(need).or(self.shard.filter(elsewhere).map(|_| Excuse::Shard))
    }
}

impl Options {
    /// Why the need is left out, if it is. It is an error if `--lock` cannot supply it.
    pub(super) fn reason_to_leave(&self, need: &Need) -> Result<Option<Excuse>> {
        if let Some(excuse) = self.selection.excludes(need) {
            return Ok(Some(excuse));
        }
        let Some(lock) = self.pinned.as_ref().filter(|lock| !lock.holds(&need.want)) else { return Ok(None) };
        let (kind, name) = (need.want.label(), need.want.to_string());
        let renew = "make the lock again with `stowage lock`";
        match lock.left_out.iter().find(|left| left.kind == kind && left.name == name) {
            Some(left) if left.failed => {
                Err(Error::failed("it could not be fetched when the lock was made").hint(renew))
            }
            Some(left) if left.is_by_flag() => Ok(left.excuse()),
            _ => Err(Error::input("it is not in the lock").hint(renew)),
        }
    }
}
