//! Finding what a name stands for when an earlier rewrite has already pointed it at a mirror. That mirror may
//! have had another address, or an older release.

use std::collections::HashMap;

use crate::{
    artifact::{Digest, ImageRef, Want},
    layout::{self, Naming, RegistryAddress, Target},
    lock::Lock,
};

pub enum Meaning {
    /// It is no name at a mirror.
    Upstream,
    /// It is, and the release has nothing that it could stand for.
    Lacking,
    /// The pinned want that it stands for.
    Pinned(Want),
}

pub struct MirrorNames<'a> {
    lock: &'a Lock,
    target: &'a Target,
    /// The images and OCI charts, by their repository at a mirror.
    repositories: HashMap<String, Vec<Want>>,
}

impl<'a> MirrorNames<'a> {
    pub fn new(lock: &'a Lock, target: &'a Target) -> Self {
        let mut repositories = HashMap::<_, Vec<_>>::new();
        let charts = charts(lock).filter(|(repository, _)| repository.starts_with("oci://"));
        for want in lock.images.keys().cloned().map(Want::Image).chain(charts.map(|(_, want)| want)) {
            if let Some((repository, _)) = target.naming.of_want(&want) {
                repositories.entry(repository).or_default().push(want);
            }
        }
        Self { lock, target, repositories }
    }

    /// `want` is not in the lock under its own name.
    pub fn meaning(&self, want: &Want) -> Meaning {
        match want {
            Want::Image(image) => self.image(image),
            Want::Git { location, reference } => self.commit(location, reference),
            Want::Helm { repository, name, version } => self.chart(repository, name, version),
            Want::File { url } => self.file(url),
            Want::Package(_) => Meaning::Upstream,
        }
    }

    /// What the mirror's repository `HOST/PATH` holds. `None` if that is no repository at a mirror.
    fn repository(&self, name: &str) -> Option<&[Want]> {
        let usual = RegistryAddress::default();
        let known = [&self.target.registry, &usual].into_iter().chain(&self.target.earlier);
        let inside: Vec<_> = known.filter_map(|address| name.strip_prefix(&address.name(""))).collect();
        if let Some(wants) = inside.iter().find_map(|path| self.repositories.get(*path)) {
            return Some(wants);
        }
        // A full name holds its origin, so it tells at any address what it stands for. A shorter one could as
        // well be another image on another registry.
        if self.target.naming == Naming::Full {
            let mut paths = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
            if let Some(wants) = paths.find_map(|path| self.repositories.get(path)) {
                return Some(wants);
            }
        }
        if inside.is_empty() { None } else { Some(&[]) }
    }

    fn image(&self, named: &ImageRef) -> Meaning {
        let Some(wants) = self.repository(&named.name()) else { return Meaning::Upstream };
        let images =
            wants.iter().filter_map(|want| if let Want::Image(image) = want { Some(image) } else { None });
        let tagged: Vec<_> = images.filter(|image| image.tag == named.tag).collect();
        let same_digest = tagged.iter().find(|image| Some(self.lock.images[**image].digest) == named.digest);
        // `--pin` adds a digest to a plain tag, which a newer release may have moved. With no digest, the name
        // means what the mirror's tag does.
        let by_tag = tagged.iter().find(|image| image.digest.is_none() || named.digest.is_none());
        same_digest
            .or(by_tag)
            .map_or(Meaning::Lacking, |image| Meaning::Pinned(Want::Image((*image).clone())))
    }

    fn commit(&self, url: &str, reference: &str) -> Meaning {
        let mut found = Vec::new();
        for (location, pin) in &self.lock.git {
            if leads_to(url, &layout::git_path(location)) {
                found.extend(pin.references.iter().map(|(name, pin)| (location, name, pin)));
            }
        }
        let same = found.iter().find(|(_, name, pin)| pin.commit == reference || *name == reference);
        // A rewrite leaves only the commit. If the release follows one branch or tag here, that has moved.
        let is_commit = reference.len() == 40 && reference.bytes().all(|digit| digit.is_ascii_hexdigit());
        let moved = only(&found).filter(|(_, _, pin)| is_commit && pin.name.is_some());
        match same.or(moved) {
            Some((location, name, _)) => {
                Meaning::Pinned(Want::Git { location: (*location).clone(), reference: (*name).clone() })
            }
            None => self.unknown(url, "git/", !found.is_empty()),
        }
    }

    fn chart(&self, repository: &str, name: &str, version: &str) -> Meaning {
        let is_it =
            |want: &Want| matches!(want, Want::Helm { name: n, version: v, .. } if n == name && v == version);
        if let Some(path) = repository.strip_prefix("oci://") {
            let Some(wants) = self.repository(&format!("{path}/{name}")) else { return Meaning::Upstream };
            return wants.iter().find(|want| is_it(want)).cloned().map_or(Meaning::Lacking, Meaning::Pinned);
        }
        let here =
            charts(self.lock).filter(|(upstream, _)| leads_to(repository, &layout::helm_path(upstream)));
        let here: Vec<_> = here.map(|(_, want)| want).collect();
        match here.iter().find(|want| is_it(want)) {
            Some(want) => Meaning::Pinned(want.clone()),
            None => self.unknown(repository, "charts/", !here.is_empty()),
        }
    }

    fn file(&self, url: &str) -> Meaning {
        let Some(digest) = served_file(url) else { return self.unknown(url, "files/", false) };
        let is_named = |path: String| leads_to(url, &path);
        let mut files = self.lock.files.iter().collect::<Vec<_>>();
        files.retain(|(upstream, _)| is_named(layout::file_path(upstream, digest)));
        // In a newer release the one file of that name has other content.
        let same = files.iter().find(|(_, pin)| pin.blob.digest == digest);
        if let Some((upstream, _)) = same.or(only(&files)) {
            return Meaning::Pinned(Want::File { url: (*upstream).clone() });
        }
        Meaning::Lacking
    }

    /// The path in this release of the archive that `--charts tar` made, and that `url` names in any release.
    pub fn chart_archive(&self, url: &str) -> Option<String> {
        let digest = served_file(url)?;
        let references = self.lock.git.values().flat_map(|pin| pin.references.values());
        let mut archives: Vec<_> = references.flat_map(|pin| &pin.archives).collect();
        archives.retain(|(subpath, _)| leads_to(url, &layout::chart_archive_path(subpath, digest)));
        let same = archives.iter().find(|(_, blob)| blob.digest == digest);
        same.or(only(&archives)).map(|(subpath, blob)| layout::chart_archive_path(subpath, blob.digest))
    }

    /// For a URL that stands for nothing in the release. `is_ours` says that its path shows it to be a mirror's.
    fn unknown(&self, url: &str, folder: &str, is_ours: bool) -> Meaning {
        let at_target = self.target.url(folder).is_ok_and(|prefix| url.starts_with(&prefix));
        if is_ours || at_target { Meaning::Lacking } else { Meaning::Upstream }
    }
}

/// Each chart's repository, and the want that it was pinned for.
fn charts(lock: &Lock) -> impl Iterator<Item = (&str, Want)> {
    lock.charts.iter().map(|(key, chart)| (&chart.repository[..], chart.want(key)))
}

fn only<T>(items: &[T]) -> Option<&T> {
    if let [item] = items { Some(item) } else { None }
}

/// Whether `url` is that path under some web address.
fn leads_to(url: &str, path: &str) -> bool {
    url.trim_end_matches('/').ends_with(&format!("/{}", layout::encode_path(path)))
}

/// The digest in `.../files/DIGEST/NAME`.
fn served_file(url: &str) -> Option<Digest> {
    let [_, digest, "files"] = url.rsplit('/').take(3).collect::<Vec<_>>()[..] else { return None };
    Digest::from_hex(digest).ok()
}

/// The name and the id in `.../apt/NAME/ID`, where the id is a hash or `current`.
pub fn served_archive(url: &str) -> Option<(&str, &str)> {
    let parts: Vec<_> = url.trim_end_matches('/').rsplit('/').take(3).collect();
    let [id, name, "apt"] = parts[..] else { return None };
    (id == "current" || id.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some((name, id))
}
