//! Finds the earlier git packs that a release's own build on.

use std::sync::Arc;

use super::Site;
use crate::{kinds::git::GitSupport, release::Release};

impl Site {
    /// For each repository of each release and each salvage, the packs that hold its history.
    pub(super) fn git_chains(&self) -> Vec<Vec<GitSupport>> {
        let mut chains = chains_of(&self.readable().releases);
        chains.extend(self.salvaged().into_iter().flat_map(|salvage| salvage.git));
        chains
    }
}

fn chains_of(releases: &[Arc<Release>]) -> Vec<Vec<GitSupport>> {
    let mut chains = Vec::new();
    for release in releases {
        chains.extend(release.contents.sealed.git.keys().map(|location| release.git_chain(location)));
    }
    chains
}

/// Gives the release the packs that its own build on, from `earlier` releases. Counts the commits that none has.
pub(crate) fn git_support(release: &mut Release, earlier: &[Arc<Release>]) -> usize {
    support_from(release, &chains_of(earlier))
}

pub(super) fn support_from(release: &mut Release, chains: &[Vec<GitSupport>]) -> usize {
    let (mut support, mut absent) = (Vec::<GitSupport>::new(), 0);
    for (location, pack) in &release.contents.sealed.git {
        for commit in &pack.needs {
            let holds =
                |link: &GitSupport| link.location == *location && link.pin.ids().any(|id| id == commit);
            // A pack that itself needs the commit adds nothing to it, so the shortest chain is the one to keep.
            let holders = chains.iter().filter(|chain| chain.iter().any(holds));
            let Some(shortest) = holders.min_by_key(|chain| chain.len()) else {
                absent += 1;
                continue;
            };
            for link in shortest {
                if !support.contains(link) {
                    support.push(link.clone());
                }
            }
        }
    }
    release.git_support = support;
    absent
}
