//! `--only`, `--skip`, `--shard` and `--lock`: which of the needs a run takes.

use std::{collections::BTreeSet, str::FromStr};

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::{
    base::{Digest, Error, Excuse, Result},
    families::reading::Uncarriable,
    kinds::{Group, Need, Want},
};

#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// Empty for all kinds.
    only: BTreeSet<Group>,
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
    pub(crate) fn new(only: &[Group], skip: &[String], shard: Option<Shard>) -> Result<Self> {
        let mut globs = GlobSetBuilder::new();
        for pattern in skip {
            globs.add(Glob::new(pattern).map_err(Error::input)?);
        }
        Ok(Self { only: only.iter().copied().collect(), skip: globs.build().map_err(Error::input)?, shard })
    }

    pub(crate) fn takes(&self, group: Group) -> bool {
        self.only.is_empty() || self.only.contains(&group)
    }

    /// Why `--only` or `--skip` leaves it out. A glob may match the whole name, or the name without its version.
    pub(crate) fn excludes_by_name(&self, need: &Need) -> Option<Excuse> {
        if !self.takes(need.group()) {
            Some(Excuse::Only)
        } else {
            self.skips(&need.want).then_some(Excuse::Skip)
        }
    }

    /// The same for something that cannot be carried at all.
    pub(crate) fn excuses(&self, gap: &Uncarriable) -> Option<Excuse> {
        if self.takes(gap.group) {
            self.skip.is_match(&gap.name).then_some(Excuse::Skip)
        } else {
            Some(Excuse::Only)
        }
    }

    pub(crate) fn is_shard(&self) -> bool {
        self.shard.is_some()
    }

    pub(crate) fn skips_name(&self, name: &str) -> bool {
        self.skip.is_match(name)
    }

    pub(crate) fn skips(&self, want: &Want) -> bool {
        self.skip.is_match(want.to_string()) || self.skip.is_match(want.bare_name())
    }

    /// A repository's shard depends on its name alone, so it stays as the list grows, and no two shards
    /// ever write to one repository.
    pub(crate) fn excludes(&self, need: &Need) -> Option<Excuse> {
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
