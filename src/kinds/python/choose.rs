//! Picks the one file of a package that a host would install.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use pep440_rs::Version;

use super::{
    host::Host,
    project::{Link, Project, normalise},
};

const SOURCE_SUFFIXES: [&str; 5] = [".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip"];

pub(super) struct Preferences {
    /// The host's tags, each with its place in the order of preference.
    places: HashMap<String, usize>,
    from_source: BTreeSet<String>,
}

impl Preferences {
    pub(super) fn of(host: &Host, project: &Project) -> Self {
        Self { places: host.tags().into_iter().zip(0..).collect(), from_source: project.from_source.clone() }
    }

    /// The best wheel of the highest version, or else its source package. Versions differ only in a local part.
    pub(super) fn choose<'a>(&self, package: &str, links: &'a [Link]) -> Option<&'a Link> {
        let allowed =
            links.iter().filter(|link| !(is_wheel(&link.name) && self.from_source.contains(package)));
        let usable = allowed.filter_map(|link| {
            let wheel = if is_wheel(&link.name) { Some(self.rank(&link.name)?) } else { None };
            Some(((link.yanked.is_none(), version_in(package, &link.name), wheel, &link.name), link))
        });
        usable.max_by(|(a, _), (b, _)| a.cmp(b)).map(|(_, link)| link)
    }

    /// Higher is better: the best of its compound tags, and then its build number.
    fn rank(&self, wheel: &str) -> Option<(Reverse<usize>, u64)> {
        let parts: Vec<_> = wheel.strip_suffix(".whl")?.split('-').collect();
        let [_, _, build @ .., pythons, abis, platforms] = &parts[..] else { return None };
        let mut places: Vec<&usize> = Vec::new();
        for python in pythons.split('.') {
            for abi in abis.split('.') {
                let place = |platform| self.places.get(&format!("{python}-{abi}-{platform}"));
                places.extend(platforms.split('.').filter_map(place));
            }
        }
        let build =
            build.first().and_then(|tag| tag.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        Some((Reverse(*places.into_iter().min()?), build.unwrap_or(0)))
    }
}

pub(super) fn is_wheel(file: &str) -> bool {
    file.ends_with(".whl")
}

/// The version in a file's name, if it is a wheel or a source package of `package`.
pub(super) fn version_in(package: &str, file: &str) -> Option<Version> {
    let is_package = |name: &str| normalise(name).is_ok_and(|name| name == package);
    if is_wheel(file) {
        let (name, rest) = file.split_once('-')?;
        return rest.split('-').next().filter(|_| is_package(name))?.replace('_', "-").parse().ok();
    }
    // An old source package has dashes in its name as well.
    let stem = SOURCE_SUFFIXES.iter().find_map(|suffix| file.strip_suffix(suffix))?;
    let (dash, _) = stem.match_indices('-').find(|(dash, _)| is_package(&stem[..*dash]))?;
    stem[dash + 1..].parse().ok()
}
