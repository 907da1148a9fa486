//! The part of a served tree that only those with a login may see.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::pinned::Release;
use crate::{
    base::Blob,
    kinds::{Resource, Tree},
};

/// The paths of private artifacts, and of the indexes that stand over nothing else. `releases` says of each whether
/// its private content is open to all. Content that is also a public artifact's is no secret.
pub(crate) fn private_paths<'a>(
    releases: impl IntoIterator<Item = (&'a Release, bool)>,
    tree: &Tree,
) -> BTreeSet<String> {
    let (mut private, mut public) = (HashSet::<Blob>::new(), HashSet::new());
    for (release, is_open) in releases {
        let artifacts = release.artifacts().into_iter().map(|it| (it.origin, Vec::from_iter(it.blobs)));
        let support = release.git_support.iter();
        let support = support.map(|link| (link.location.clone(), vec![link.pack.pack, link.pack.index]));
        for (origin, blobs) in artifacts.chain(support) {
            if !is_open && release.lock.private.contains(&origin) { &mut private } else { &mut public }
                .extend(blobs);
        }
    }
    if private.is_empty() {
        return BTreeSet::new();
    }

    let (mut hidden, mut indexes) = (BTreeSet::new(), Vec::new());
    let mut holds_public = HashMap::<&str, bool>::new();
    for (path, file) in tree.files() {
        let is_public = match &file.resource {
            Resource::Blob(blob) if public.contains(blob) => true,
            Resource::Blob(blob) if private.contains(blob) => false,
            _ => {
                indexes.push(path);
                continue;
            }
        };
        for folder in folders_above(path) {
            *holds_public.entry(folder).or_default() |= is_public;
        }
        if !is_public {
            hidden.insert(path.clone());
        }
    }
    for path in indexes {
        if folders_above(path).find_map(|folder| holds_public.get(folder)) == Some(&false) {
            hidden.insert(path.clone());
        }
    }
    hidden
}

/// The nearest first.
fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}
