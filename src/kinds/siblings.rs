//! Packages that are tied to the exact version of a carried one, as `libssl-dev` is to `libssl3`. A host that has
//! an older pair cannot take the one without the other, so the small ones travel, and the rest are named.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::{Cause, Problem};

/// The most that one sibling may add, with all that it needs.
pub(crate) const SMALL: u64 = 5_000_000;
/// All siblings together may add this much, or a quarter of the set if that is more.
const ALLOWANCE: u64 = 16_000_000;
const MOST_NAMED: usize = 20;

/// One kind's packages, each known by a number.
pub(crate) trait Ties {
    /// The siblings of a carried package, but for those that are carried in any version.
    fn siblings(&self, package: usize, carried: &BTreeSet<usize>) -> Vec<usize>;

    /// The sibling and all that it would add. `None` if it cannot be installed beside what is carried. It may give
    /// up once the total passes [`SMALL`].
    fn additions(&self, sibling: usize, carried: &BTreeSet<usize>) -> Option<Vec<usize>>;

    fn size(&self, package: usize) -> u64;

    fn name(&self, package: usize) -> String;
}

/// Adds the small siblings, the smallest first, and then theirs. Gives the names of those that stay behind.
pub(crate) fn add_siblings(ties: &impl Ties, carried: &mut BTreeSet<usize>) -> BTreeSet<String> {
    let total = |packages: &[usize]| packages.iter().map(|&package| ties.size(package)).sum::<u64>();
    let mut fresh = Vec::from_iter(carried.iter().copied());
    let mut allowance = ALLOWANCE.max(total(&fresh) / 4);
    let mut left = BTreeSet::new();
    while !fresh.is_empty() {
        let mut candidates = BTreeMap::new();
        for sibling in std::mem::take(&mut fresh).into_iter().flat_map(|one| ties.siblings(one, carried)) {
            candidates.entry(ties.name(sibling)).or_insert(sibling);
        }
        let mut candidates = Vec::from_iter(candidates.into_values());
        candidates
            .sort_by_cached_key(|&one| ties.additions(one, carried).map_or(u64::MAX, |all| total(&all)));
        for sibling in candidates {
            if carried.contains(&sibling) {
                continue;
            }
            match ties.additions(sibling, carried).map(|all| (total(&all), all)) {
                Some((size, all)) if size <= SMALL.min(allowance) => {
                    allowance -= size;
                    carried.extend(&all);
                    fresh.extend(all);
                }
                _ => drop(left.insert(ties.name(sibling))),
            }
        }
    }
    for &package in carried.iter() {
        left.remove(&ties.name(package));
    }
    left
}

/// The doubt about the siblings that stay behind. `flag` takes a host's list.
pub(crate) fn siblings_doubt(left: &BTreeSet<String>, flag: &str) -> Option<Problem> {
    if left.is_empty() {
        return None;
    }
    let mut names = Vec::from_iter(left.iter().take(MOST_NAMED).map(String::as_str)).join(", ");
    if left.len() > MOST_NAMED {
        names += &format!(" and {} more, under `siblings_left` in the lock", left.len() - MOST_NAMED);
    }
    let message = format!(
        "a host that has an older version of one of these packages cannot install from the mirror, since each is \
         tied to a carried version and is not carried itself: {names}"
    );
    let hint = format!("say what the hosts have with {flag} FILE, name the packages, or pass --empty-hosts");
    Some(Problem::doubt(Cause::NotCarried, message).hint(hint))
}
