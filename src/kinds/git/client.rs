//! A repository's address at the site, and git's `insteadOf` rules, which send other addresses there.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    lfs,
    pins::{GitPin, repository_path},
    submodule::{is_relative, joined, locate},
};
use crate::{base::Result, kinds::target::Target};

/// On the site's own git server if it has one, and otherwise in the served tree.
pub(crate) fn repository_url(location: &str, target: &Target) -> Result<String> {
    match &target.git {
        Some(server) => Ok(server.address(location)),
        None => target.url(&repository_path(location)),
    }
}

/// Whether git, in a clone of the site's copy of `parent`, finds the site's copy of `location` at a submodule's `url`.
pub(crate) fn leads_to_mirror(parent: &str, url: &str, location: &str, target: &Target) -> bool {
    let (Ok(parent), Ok(own)) = (repository_url(parent, target), repository_url(location, target)) else {
        // The served tree keeps whole paths, at whatever address it gets.
        return is_relative(url);
    };
    joined(&parent, url).is_some_and(|asked| asked.trim_end_matches(".git") == own.trim_end_matches(".git"))
}

/// The relative submodule URLs, in the repository and below it, that do not lead to their repositories at the site.
/// A server with only an owner and a name changes how deep a path is.
///
/// Each is given as the address that it does lead to, with the location that it means.
pub(crate) fn stray_submodules(
    pins: &BTreeMap<String, GitPin>,
    top: &str,
    target: &Target,
) -> Result<BTreeMap<String, String>> {
    let (mut strays, mut seen, mut parents) = (BTreeMap::new(), BTreeSet::new(), vec![top.to_owned()]);
    while let Some(parent) = parents.pop() {
        for url in pins.get(&parent).into_iter().flat_map(|pin| &pin.submodules) {
            let Some(location) = locate(&parent, url).ok().filter(|it| pins.contains_key(it)) else {
                continue;
            };
            let own = repository_url(&location, target)?;
            if let Some(asked) = joined(&repository_url(&parent, target)?, url).filter(|_| is_relative(url))
                && asked.trim_end_matches(".git") != own.trim_end_matches(".git")
            {
                strays.insert(asked, location.clone());
            }
            parents.extend(seen.insert(location.clone()).then_some(location));
        }
    }
    Ok(strays)
}

pub(crate) fn config<'a>(
    locations: impl Iterator<Item = &'a String> + Clone,
    pins: &BTreeMap<String, GitPin>,
    target: &Target,
) -> Result<String> {
    target.git.iter().try_for_each(|server| server.check_distinct(locations.clone()))?;
    let mut mirrored = BTreeMap::new();
    for location in locations {
        let url = repository_url(location, target)?;
        for server in pins.get(location).into_iter().flat_map(|pin| &pin.lfs_servers) {
            mirrored.insert(server.clone(), lfs::endpoint(&url));
        }
        for (asked, meant) in stray_submodules(pins, location, target)? {
            mirrored.insert(asked, repository_url(&meant, target)?);
        }
        let written = location.trim_end_matches('/');
        let other = written.strip_suffix(".git").map_or_else(|| format!("{written}.git"), str::to_owned);
        mirrored.entry(other).or_insert(url.clone());
        mirrored.insert(written.to_owned(), url);
    }
    let mut text = "# Use with: git config --system include.path THIS-FILE\n".to_owned();
    for (address, url) in &mirrored {
        text += &format!("[url {}]\n\tinsteadOf = {}\n", quoted(url), quoted(address));
    }
    text +=
        "\n# Git takes the longest rule that an address starts with. These leave other repositories alone.\n";
    for address in mirrored.keys() {
        for next in ('0'..='9').chain('A'..='Z').chain('a'..='z').chain(['-', '.', '_']) {
            let longer = format!("{address}{next}");
            if !mirrored.contains_key(&longer) {
                text += &format!("[url {0}] insteadOf = {0}\n", quoted(&longer));
            }
        }
    }
    Ok(text)
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
