//! Whether a client that asks for a name, exactly as a document has it, gets it from the mirror.

use crate::{base::Place, kinds::Declared};
use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::{catalog::Catalog, lock::repositories, web::Web};
use crate::{
    base::{Blob, Checksum, ChecksumKind, Result},
    kinds::{
        Label, Meaning, Need, Pins, Resource, Target, Want,
        apt::{self, AptRepository},
        file, git, model,
        python::{self, Found},
    },
    oci::{ImageRef, Repository},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    AtMirror,
    Lacking,
    /// The mirror holds it, and the name leads upstream.
    Upstream,
    /// The same, but the generated node configuration would send the name to the mirror.
    #[serde(rename = "upstream")]
    Redirectable,
    /// The mirror holds it, and the name leads to a mirror at another address.
    OtherAddress,
}

/// All that a bundle or a site serves, from every release that it has.
pub(crate) struct Lookup<'a> {
    catalog: &'a Catalog,
    target: &'a Target,
    /// What names at the mirror start with, where the user has said so. Otherwise any address will do.
    registry_address: Option<String>,
    web_address: Option<String>,
    registry: HashMap<String, Vec<Repository>>,
    /// The upstream repositories that images came from. A short naming gives several of those one name.
    origins: HashSet<String>,
    web: Web,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(catalog: &'a Catalog, target: &'a Target, is_registry_given: bool) -> Result<Self> {
        let locks = || catalog.releases.iter().map(|release| (&release.lock, release.contents.naming));
        Ok(Self {
            catalog,
            target,
            registry_address: is_registry_given.then(|| target.registry.name("")),
            web_address: target.url("").ok().filter(|_| is_registry_given || target.web.is_some()),
            registry: repositories(locks()).into_iter().map(|(name, held)| (name, vec![held])).collect(),
            origins: locks().flat_map(|(lock, _)| lock.pins.images.keys()).map(ImageRef::name).collect(),
            web: catalog.web()?,
        })
    }

    fn pins(&self) -> impl Iterator<Item = &Pins> {
        self.catalog.releases.iter().map(|release| &release.lock.pins)
    }

    pub(crate) fn needs(&self, needs: &[Need], declared: &Declared) -> Vec<Presence> {
        let python = python::find(&declared.python, &Vec::from_iter(self.pins().map(|pins| &pins.python)));
        let models: Vec<_> = self.pins().flat_map(|pins| pins.models.values()).collect();
        let presence = |need: &Need| match &need.want {
            Want::Image(image) => self.image(image),
            Want::Git(want) => self.git(want),
            Want::File(want) => self.file(&want.url, need),
            Want::Package(_) if self.has_package(&need.want.to_string()) => Presence::AtMirror,
            Want::Python(want) => self.python(python.get(want).map_or(&[], Vec::as_slice)),
            // A model keeps its name, and no document says which hub it comes from.
            Want::Model(want) if model::is_served(want, &declared.models, &models) => Presence::AtMirror,
            Want::Model(_) => Presence::Lacking,
            other => self.by_meaning(other),
        };
        needs.iter().map(presence).collect()
    }

    /// For a name that the mirror has under that path.
    fn at(address: Option<&String>, name: &str) -> Presence {
        if address.is_none_or(|address| name.starts_with(address)) {
            Presence::AtMirror
        } else {
            Presence::OtherAddress
        }
    }

    fn image(&self, image: &ImageRef) -> Presence {
        let serves = |repository: &Repository| match (image.digest, &image.tag) {
            (Some(digest), _) => repository.manifests.contains_key(&digest),
            (None, tag) => tag.as_ref().is_some_and(|tag| repository.tags.contains_key(tag)),
        };
        let name = image.name();
        if self.origins.contains(&name) {
            if self.registry.get(&self.target.naming.repository(image)).is_some_and(|held| serves(&held[0])) {
                return Presence::Redirectable;
            }
            // Converting or filtering it has changed its digest, so only a rewritten name finds it.
            if self.pins().any(|pins| pins.images.contains_key(image)) {
                return Presence::Upstream;
            }
        }
        match self.target.find_repository(&name, &self.registry) {
            Some([repository]) if serves(repository) => Self::at(self.registry_address.as_ref(), &name),
            _ => Presence::Lacking,
        }
    }

    fn git(&self, want: &git::Want) -> Presence {
        let serves = |path: &str| match git::RefSet::of(&want.reference) {
            // Only the active release gives names.
            Some(set) => {
                let pins = &self.catalog.active().lock.pins.git;
                pins.iter().any(|(location, pin)| git::repository_path(location) == path && pin.covers(&set))
            }
            None => {
                self.web.git.get(path).is_some_and(|it| it.resolves(&want.reference, &*self.catalog.store))
            }
        };
        if let Some(server) = &self.target.git {
            let mut meant =
                self.pins().flat_map(|pins| pins.git.keys()).filter(|it| server.address(it) == want.location);
            if meant.any(|location| serves(&git::repository_path(location))) {
                return Presence::AtMirror;
            }
        }
        if serves(&git::repository_path(&want.location)) {
            let has_rule = self.catalog.active().contents.sealed.git.contains_key(&want.location);
            return if has_rule { Presence::Redirectable } else { Presence::Upstream };
        }
        if served_paths(&want.location, "git").any(|path| serves(path.trim_end_matches('/'))) {
            return Self::at(self.web_address.as_ref(), &want.location);
        }
        // With `--charts tar` there are archives, and no repository.
        let pin = self.catalog.active().lock.pins.git.get(&want.location);
        if pin.is_some_and(|pin| pin.holds(&want.reference)) { Presence::Upstream } else { Presence::Lacking }
    }

    fn file(&self, url: &str, need: &Need) -> Presence {
        let mut pins = self.pins().filter_map(|pins| pins.files.get(url)).peekable();
        let fits = |blob: Blob| need.checksums.iter().all(|checksum| self.has_checksum(blob, checksum));
        if pins.peek().is_some() {
            let on_disk =
                need.on_disk.as_ref().map(|file| std::fs::File::open(file).and_then(Blob::of_reader).ok());
            let is_held = pins.any(|pin| fits(pin.blob) && on_disk.is_none_or(|blob| blob == Some(pin.blob)));
            return match (is_held, file::is_local(url)) {
                (false, _) => Presence::Lacking,
                (true, true) => Presence::AtMirror,
                (true, false) => Presence::Upstream,
            };
        }
        let serves = |path: String| match self.web.tree.get(&path).map(|file| &file.resource) {
            Some(Resource::Blob(blob)) => fits(*blob),
            _ => path
                .strip_suffix('/')
                .is_some_and(|folder| self.web.tree.obstacle(folder).is_some_and(|it| it.starts_with(&path))),
        };
        if served_paths(url, "files").any(serves) {
            Self::at(self.web_address.as_ref(), url)
        } else {
            Presence::Lacking
        }
    }

    /// The worst of what the hosts meet.
    fn python(&self, found: &[Found]) -> Presence {
        let presence = |found: &Found| match found {
            Found::Lacking => Presence::Lacking,
            Found::Upstream => Presence::Upstream,
            Found::At(url) => Self::at(self.web_address.as_ref(), url),
        };
        let faults = found.iter().map(presence).filter(|it| *it != Presence::AtMirror);
        faults.max_by_key(|it| *it == Presence::Lacking).unwrap_or(Presence::AtMirror)
    }

    fn has_checksum(&self, blob: Blob, checksum: &Checksum) -> bool {
        if checksum.kind == ChecksumKind::Sha256 {
            return checksum.hex == blob.digest.hex();
        }
        let mut files = self.pins().flat_map(|pins| pins.files.values());
        files.any(|pin| pin.blob == blob && pin.checksums.contains(checksum))
            || (self.catalog.store.open(blob).ok())
                .is_some_and(|content| checksum.kind.hex_of(content).is_ok_and(|hex| hex == checksum.hex))
    }

    /// A package may have come as another's dependency.
    fn has_package(&self, argument: &str) -> bool {
        let packages = self.catalog.active().lock.pins.apt.iter().flat_map(|pin| pin.packages());
        let mut spellings = packages.flat_map(|(_, it)| {
            [
                it.name.clone(),
                format!("{}={}", it.name, it.version),
                format!("{}:{}", it.name, it.architecture),
            ]
        });
        spellings.any(|spelling| spelling == argument)
    }

    /// For the kinds whose names at the mirror are as exact as a client's request.
    fn by_meaning(&self, want: &Want) -> Presence {
        for release in &self.catalog.releases {
            let sections = release.sections();
            if sections.pins.holds(want) {
                // A package keeps its name. It is its repository that moves.
                let keeps_name = sections.address(want, self.target).is_ok_and(|it| it == want.to_string());
                return if keeps_name { Presence::AtMirror } else { Presence::Upstream };
            }
            if let [(_, Meaning::Pinned(_))] = sections.meanings(&[want], self.target)[..] {
                let name = want.to_string();
                return match name.strip_prefix("oci://") {
                    Some(name) => Self::at(self.registry_address.as_ref(), name),
                    None if want.label() == Label::Helm => Self::at(self.web_address.as_ref(), &name),
                    None => Presence::AtMirror,
                };
            }
        }
        Presence::Lacking
    }

    /// Each archive of packages that the documents name: its URL, where it is named, and whether it is here.
    pub(crate) fn archives(&self, declared: &Declared) -> Vec<(String, Place, Presence)> {
        let archives = declared.apt.archives.iter();
        archives.map(|archive| (archive.url.clone(), archive.place.clone(), self.archive(archive))).collect()
    }

    fn archive(&self, repository: &AptRepository) -> Presence {
        let pin = &self.catalog.active().lock.pins.apt;
        let has_suite = |suite: &String| {
            let mut archives = pin.iter().flat_map(|pin| pin.archives.values());
            archives.any(|archive| archive.url == repository.url && archive.suites.contains_key(suite))
        };
        if repository.suites.iter().all(has_suite) {
            return Presence::Redirectable;
        }
        let Some((name, id)) = apt::served_archive(&repository.url) else { return Presence::Lacking };
        let serves = |suite: &String| {
            let release = apt::suite_folder(suite)
                .map(|folder| format!("{}/{folder}Release", apt::archive_path(name, id)));
            release.is_ok_and(|path| self.web.tree.get(&path).is_some())
        };
        if repository.suites.iter().all(serves) {
            Self::at(self.web_address.as_ref(), &repository.url)
        } else {
            Presence::Lacking
        }
    }
}

/// The paths in the web tree's `folder` that `url` may ask for, at a mirror of any address.
fn served_paths(url: &str, folder: &str) -> impl Iterator<Item = String> + use<> {
    let path = percent_decode_str(url.split(['?', '#']).next().unwrap_or(url)).decode_utf8_lossy();
    let starts = path
        .match_indices(&format!("/{folder}/"))
        .map(|(start, _)| path[start + 1..].to_owned())
        .collect::<Vec<_>>();
    starts.into_iter()
}
