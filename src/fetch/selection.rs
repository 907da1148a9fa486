//! `--only`, `--skip`, `--shard` and `--lock`: which of the needs a run takes.

use std::{
    collections::BTreeSet,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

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
    /// Each pattern of `skip`, and whether it has matched a name yet.
    patterns: Arc<[(String, AtomicBool)]>,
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
        let patterns = skip.iter().map(|pattern| (pattern.clone(), AtomicBool::new(false))).collect();
        Ok(Self {
            only: only.iter().copied().collect(),
            skip: globs.build().map_err(Error::input)?,
            patterns,
            shard,
        })
    }

    pub(crate) fn takes(&self, group: Group) -> bool {
        self.only.is_empty() || self.only.contains(&group)
    }

    /// Why `--only` or `--skip` leaves it out. A glob may match the whole name, or the name without its version.
    pub(crate) fn excludes_by_name(&self, need: &Need) -> Option<Excuse> {
        self.excuse(need.group(), self.skips(&need.want))
    }

    /// The same for something that cannot be carried at all.
    pub(crate) fn excuses(&self, gap: &Uncarriable) -> Option<Excuse> {
        self.excuse(gap.group, self.skips_name(&gap.name))
    }

    fn excuse(&self, group: Group, is_skipped: bool) -> Option<Excuse> {
        if self.takes(group) { is_skipped.then_some(Excuse::Skip) } else { Some(Excuse::Only) }
    }

    pub(crate) fn is_shard(&self) -> bool {
        self.shard.is_some()
    }

    pub(crate) fn skips_name(&self, name: &str) -> bool {
        let matched = self.skip.matches(name);
        matched.iter().for_each(|&index| self.patterns[index].1.store(true, Relaxed));
        !matched.is_empty()
    }

    /// The patterns that have matched none of the names that were asked about.
    pub(crate) fn unmatched(&self) -> impl Iterator<Item = &String> {
        self.patterns.iter().filter(|(_, has_matched)| !has_matched.load(Relaxed)).map(|(pattern, _)| pattern)
    }

    pub(crate) fn skips(&self, want: &Want) -> bool {
        // Both are asked about, since each may be matched by another pattern.
        self.skips_name(&want.to_string()) | self.skips_name(&want.bare_name())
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
