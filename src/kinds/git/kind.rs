//! Git repositories as a kind. Their packs are served through a hook, since a site's may build on earlier ones.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    client::{self, repository_url},
    lfs,
    pins::{GitPack, GitPin, ReferencePin, Want, archive_path, full_names, repository_path},
    ref_set::RefSet,
    repository::{Part, Repository, Role},
    submodule::locate,
};
use crate::{
    base::{Blob, Digest, LeftOut, Result, Store, count, location_path, path_segment},
    kinds::{
        artifact::{Artifact, Assurance},
        component::{Bill, Component, last_segment, purl},
        file::served_digest,
        history::{History, successor},
        kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
        label::Label,
        target::{Target, leads_to},
        tree::{Served, Tree},
    },
};

pub struct Git;

/// By location.
type Pins = BTreeMap<String, GitPin>;

/// Each single want, and each member of a set, with its pin.
fn references(pins: &Pins) -> impl Iterator<Item = (Want, &ReferencePin)> {
    pins.iter().flat_map(|(location, repository)| {
        let members = repository.refs.iter().filter(|(name, _)| !repository.references.contains_key(*name));
        let references = repository.references.iter().chain(members);
        references
            .map(|(reference, pin)| (Want { location: location.clone(), reference: reference.clone() }, pin))
    })
}

impl Kind for Git {
    const LABEL: Label = Label::Git;
    const FOLDER: Option<&'static str> = Some("git");

    type Want = Want;
    type Pins = Pins;
    /// By location.
    type Sealed = BTreeMap<String, GitPack>;

    fn bare_name(want: &Want) -> String {
        want.location.clone()
    }

    fn holds(pins: &Pins, want: &Want) -> bool {
        pins.get(&want.location).is_some_and(|pin| pin.holds(&want.reference))
    }

    fn held(pins: &Pins) -> Vec<String> {
        references(pins).map(|(want, _)| want.to_string()).collect()
    }

    fn features(pins: &Pins) -> Vec<&'static str> {
        let mut features =
            Vec::from_iter(pins.values().any(|pin| !pin.sets.is_empty()).then_some("git-refs"));
        let has_submodules = |pin: &GitPin| !pin.submodules.is_empty() || !pin.embedded.is_empty();
        features.extend(pins.values().any(has_submodules).then_some("git-submodules"));
        features.extend(pins.values().any(|pin| !pin.lfs.is_empty()).then_some("git-lfs"));
        features
    }

    /// A repository's pack counts under each of its references.
    fn artifacts(section: &Section<Self>) -> Vec<Artifact> {
        let mut all = Vec::new();
        for (want, pin) in references(section.pins) {
            let assurance = Assurance::pinned_if(want.reference == pin.commit);
            let pack =
                section.sealed.get(&want.location).into_iter().flat_map(|pack| [pack.pack, pack.index]);
            let artifact =
                Artifact::new(Self::LABEL, &want.to_string(), &pin.commit, &want.location, assurance);
            all.push(artifact.with(pin.archives.values().copied().chain(pack)));
        }
        for (location, pin) in section.pins {
            all.extend(pin.lfs.iter().map(|(path, blobs)| lfs_artifact(location, path, blobs)));
        }
        all
    }

    fn metadata(_: &Section<Self>) -> Vec<(String, Blob)> {
        Vec::new()
    }

    fn bill(_: &Section<Self>, artifacts: &[Artifact]) -> Bill {
        let component = |commit: &Artifact| {
            if commit.is_lfs_file() {
                let name = last_segment(&commit.name[commit.origin.len() + 1..]);
                return Component::new("file", commit, purl("generic", name, &commit.pin, &[]));
            }
            let name = last_segment(&commit.origin).trim_end_matches(".git");
            let url = format!("git+{}@{}", commit.origin, commit.pin);
            Component::new("library", commit, purl("generic", name, &commit.pin, &[("vcs_url", &url)]))
        };
        artifacts.iter().map(component).collect()
    }

    fn publish(sections: &[Section<Self>], tree: &mut Tree) -> Result<()> {
        for (_, pin) in sections.iter().flat_map(|section| references(section.pins)) {
            for (subpath, blob) in &pin.archives {
                tree.add(archive_path(subpath, blob.digest), Served::blob(*blob));
            }
        }
        let pins = sections.iter().flat_map(|section| section.pins.values());
        for blob in pins.flat_map(|pin| pin.lfs.values().flatten()) {
            tree.add(lfs::object_path(blob.digest), Served::blob(*blob));
        }
        Ok(())
    }

    fn check(_: &Section<Self>, _: &dyn Store) -> Result<()> {
        Ok(())
    }

    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut> {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for (location, pin) in section.pins {
            let part = section.sealed.get(location).map(|pack| Part { pin, pack, role: Role::Active });
            folders.entry(repository_path(location)).or_default().extend(part);
        }
        let served: BTreeMap<_, _> =
            folders.into_iter().map(|(path, parts)| (path, Repository::new(parts))).collect();

        let mut gaps = Vec::new();
        for (want, pin) in references(section.pins) {
            let path = repository_path(&want.location);
            let fault = if pin.archives.is_empty() {
                (!served[&path].offers(pin)).then(|| format!("in {path}, its name means another commit"))
            } else {
                pin.archives
                    .iter()
                    .find_map(|(subpath, blob)| mirror.tree.fault(&archive_path(subpath, blob.digest), *blob))
            };
            gaps.extend(fault.map(|fault| LeftOut::gap(Self::LABEL.as_str(), want.to_string(), &fault)));
        }
        for (location, pin) in section.pins {
            for (path, blobs) in &pin.lfs {
                let fault =
                    blobs.iter().find_map(|blob| mirror.tree.fault(&lfs::object_path(blob.digest), *blob));
                gaps.extend(
                    fault.map(|fault| LeftOut::gap(lfs::KIND, lfs::file_name(location, path), &fault)),
                );
            }
        }
        gaps
    }

    fn address(_: &Section<Self>, want: &Want, target: &Target) -> Result<String> {
        repository_url(&want.location, target)
    }

    fn meanings(section: &Section<Self>, wants: &[&Want], target: &Target) -> Vec<Meaning<Want>> {
        wants.iter().map(|want| meaning(section.pins, want, target)).collect()
    }

    fn client_files(section: &Section<Self>, target: &Target) -> Result<ClientFiles> {
        let mut files = ClientFiles::new();
        if !section.sealed.is_empty() {
            files.insert(
                "node/gitconfig".to_owned(),
                client::config(section.sealed.keys(), section.pins, target)?,
            );
        }
        Ok(files)
    }
}

/// One path, with the object that it has in each pinned commit.
fn lfs_artifact(location: &str, path: &str, blobs: &BTreeSet<Blob>) -> Artifact {
    let digests = Vec::from_iter(blobs.iter().map(|blob| blob.digest.to_string()));
    let pin = match &digests[..] {
        [only] => only.clone(),
        all => Digest::of(all.concat().as_bytes()).to_string(),
    };
    let mut artifact =
        Artifact::new(Label::Git, &lfs::file_name(location, path), pin, location, Assurance::PinnedDigest);
    artifact.notes.push(format!("in LFS, {}", count(blobs.len(), "version")));
    let plain = Vec::from_iter(path.split('/').map(path_segment)).join("/");
    let exported = format!("lfs/{}/{plain}", location_path(location));
    for &blob in blobs {
        // The second copy is for git-lfs, without which a clone of the exported repository fails.
        let in_repository = format!("{}/{}", repository_path(location), lfs::path_in_repository(blob.digest));
        artifact = artifact.with_file(exported.clone(), blob).with_file(in_repository, blob);
    }
    artifact
}

/// Whether a document names a single commit, as it does for a chart. A submodule's commit is not one.
pub(crate) fn may_hold_charts(pins: &Pins) -> bool {
    let urls = pins.iter().flat_map(|(parent, pin)| pin.submodules.iter().map(move |url| (parent, url)));
    let submodules: BTreeSet<_> = urls.filter_map(|(parent, url)| locate(parent, url).ok()).collect();
    pins.iter().any(|(location, pin)| {
        pin.references.values().any(|reference| reference.name.is_some() || !submodules.contains(location))
    })
}

fn meaning(pins: &Pins, named: &Want, target: &Target) -> Meaning<Want> {
    let stands_for = |location: &str| {
        leads_to(&named.location, &repository_path(location))
            || target.git.as_ref().is_some_and(|server| server.address(location) == named.location)
    };
    let is_there = |want: &Want| stands_for(&want.location);
    let there: Vec<_> = references(pins).filter(|(want, _)| is_there(want)).collect();
    if let Some(set) = RefSet::of(&named.reference) {
        // A set is written as its repository's address, which any of its refs gives.
        let covering = there.iter().map(|(want, _)| &want.location).collect::<BTreeSet<_>>();
        let location = covering.into_iter().find(|location| pins[*location].covers(&set));
        return match there.iter().find(|(want, _)| Some(&want.location) == location) {
            Some((want, _)) => Meaning::Pinned(want.clone()),
            None => Meaning::unknown(!there.is_empty() || target.serves(&named.location, "git/")),
        };
    }
    let same =
        there.iter().find(|(want, pin)| pin.commit == named.reference || want.reference == named.reference);
    let same = same.or_else(|| {
        full_names(&named.reference).find_map(|name| there.iter().find(|(want, _)| want.reference == name))
    });
    let is_of_this_repository = |name: &&str| {
        // A location may hold an `@`, and so may a branch.
        name.match_indices('@').any(|(at, _)| stands_for(&name[..at]))
    };
    let earlier = target.history.wants(&named.reference).filter(is_of_this_repository);
    let held = earlier.map(|name| there.iter().find(|(want, _)| want.to_string() == name));
    let moved = successor(held, |(_, pin)| pin.commit.clone());
    match same.or(moved) {
        Some((want, _)) => Meaning::Pinned(want.clone()),
        None => Meaning::unknown(!there.is_empty() || target.serves(&named.location, "git/")),
    }
}

/// The path in this release of the archive that `--charts tar` made, and that `url` names in any release.
pub(crate) fn moved_archive(pins: &Pins, url: &str, history: &History) -> Option<String> {
    let digest = served_digest(url)?;
    let mut there = archives(pins);
    there.retain(|_, (subpath, _)| leads_to(url, &archive_path(subpath, digest)));
    let same = there.values().find(|(_, blob)| blob.digest == digest);
    let moved = successor(history.wants(&digest.to_string()).map(|name| there.get(name)), |(_, blob)| *blob);
    same.or(moved).map(|(subpath, blob)| archive_path(subpath, blob.digest))
}

/// Each archive with its subpath, by its name in a history.
fn archives(pins: &Pins) -> BTreeMap<String, (&str, Blob)> {
    let mut all = BTreeMap::new();
    for (want, pin) in references(pins) {
        for (subpath, blob) in &pin.archives {
            all.insert(format!("{want} {subpath}"), (subpath.as_str(), *blob));
        }
    }
    all
}

pub(crate) fn add_to_history(pins: &Pins, history: &mut History) {
    references(pins).for_each(|(want, pin)| history.add(&pin.commit, want));
    archives(pins).into_iter().for_each(|(name, (_, blob))| history.add(blob.digest, name));
}
