//! Whether the mirror has a file that each host would install, and where a lock tells the host to get it.

use std::collections::{BTreeMap, BTreeSet};

use pep440_rs::VersionSpecifiers;

use super::{
    choose::{Preferences, version_in},
    host::Host,
    pins::{FilePin, Pins, Want, index_path, links_path},
    project::{Declared, Entry, Link, Project, Source},
};
use crate::{
    base::{Checksum, ChecksumKind},
    kinds::{presence::Found, target::leads_to},
};

type Files<'a> = BTreeMap<&'a str, Vec<&'a FilePin>>;

/// `releases` begin with the active one. A want has nothing here if no host needs it, or if the mirror holds it and
/// its lock leaves the index to the installer's settings.
pub(crate) fn find(declared: &Declared, releases: &[&Pins]) -> BTreeMap<Want, Vec<Found>> {
    let mut files = Files::new();
    let packages = releases.iter().flat_map(|pins| pins.packages.values());
    for package in packages.filter(|package| package.lacks.is_empty()) {
        files.entry(&package.name).or_default().extend(&package.files);
    }
    let latest = releases.iter().find(|pins| !pins.hosts.is_empty());
    let usual: Vec<Host> =
        latest.iter().flat_map(|pins| &pins.hosts).filter_map(|it| it.parse().ok()).collect();

    let mut all = BTreeMap::<_, Vec<_>>::new();
    for project in &declared.projects {
        let named = declared.choices.get(&project.path).map(|choice| &choice.hosts);
        let hosts = named.filter(|hosts| !hosts.is_empty()).unwrap_or(&usual);
        if hosts.is_empty() {
            all.extend(project.entries.iter().map(|entry| (entry.want.clone(), vec![Found::Lacking])));
        }
        for host in hosts {
            let preferences = Preferences::of(host, project);
            for entry in project.needed_on(host).into_iter().map(|index| &project.entries[index]) {
                let held = files.get(&entry.want.name[..]).map_or(&[][..], Vec::as_slice);
                all.entry(entry.want.clone()).or_default().extend(one(project, entry, held, &preferences));
            }
        }
    }
    all
}

fn one(project: &Project, entry: &Entry, held: &[&FilePin], preferences: &Preferences) -> Vec<Found> {
    let name = &entry.want.name;
    match &entry.source {
        Source::Links(links) => {
            let found = preferences.choose(name, links).and_then(|link| {
                let file = held.iter().find(|file| file.name == link.name && allows(&link.hashes, file))?;
                Some(asking(&link.url, &file.path()))
            });
            vec![found.unwrap_or(Found::Lacking)]
        }
        Source::Index { url, hashes } => {
            let versions: Option<VersionSpecifiers> = entry.want.versions.parse().ok();
            let is_searched = |file: &FilePin| {
                file.index == entry.want.index
                    || project.extra_indexes.iter().any(|it| it.folder == file.index)
            };
            let fits = |file: &FilePin| {
                version_in(name, &file.name).zip(versions.as_ref()).is_some_and(|(it, all)| all.contains(&it))
            };
            let usable = held.iter().filter(|file| is_searched(file) && fits(file) && allows(hashes, file));
            let links: Vec<_> = usable.map(|file| Link::new(file.path())).collect();
            match (preferences.choose(name, &links), url) {
                (None, _) => vec![Found::Lacking],
                (_, Some(url)) => vec![asking(url, &index_path(entry.want.index.as_deref()))],
                (_, None) if project.has_fixed_index => vec![Found::Upstream],
                (_, None) => indexes(project),
            }
        }
        // The file or the repository is a want of its own.
        Source::File { .. } | Source::Tree => Vec::new(),
    }
}

/// An installer asks every index for every package.
fn indexes(project: &Project) -> Vec<Found> {
    let others = project.extra_indexes.iter().map(|index| match index.folder.as_deref() {
        Some(folder) if index.is_flat => asking(&index.url, &links_path(folder)),
        folder => asking(&index.url, &index_path(folder)),
    });
    others.chain(project.index.iter().map(|url| asking(url, &index_path(None)))).collect()
}

/// `path` is where a mirror serves it.
fn asking(url: &str, path: &str) -> Found {
    if leads_to(url, path) { Found::At(url.to_owned()) } else { Found::Upstream }
}

/// A pin has only a SHA-256, so hashes of other kinds rule nothing out.
fn allows(hashes: &BTreeSet<Checksum>, file: &FilePin) -> bool {
    let mut comparable = hashes.iter().filter(|hash| hash.kind == ChecksumKind::Sha256).peekable();
    comparable.peek().is_none() || comparable.any(|hash| hash.hex == file.blob.digest.hex())
}
