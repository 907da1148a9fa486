//! Whether a client that asks for a name, exactly as a document has it, gets it from the mirror.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::{catalog::Catalog, lock::repositories, web::Web};
use crate::{
    base::Result,
    kinds::{Declared, Found, FoundRepository, Meaning, Need, Pins, Target, Want, git, served_paths},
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

    /// The presence of each need, and of each repository of packages that the documents declare.
    pub(crate) fn all(
        &self,
        needs: &[Need],
        declared: &Declared,
    ) -> (Vec<Presence>, Vec<(FoundRepository, Presence)>) {
        let releases = Vec::from_iter(self.pins());
        let (found, repositories) = declared.find(needs, &releases, &self.web.tree, &*self.catalog.store);
        let presence = |need: &Need| match &need.want {
            Want::Image(image) => self.image(image),
            Want::Git(want) => self.git(want),
            Want::Helm(_) => self.chart(&need.want),
            other => self.worst(&found[other]),
        };
        let repositories = repositories.into_iter().map(|repository| {
            let presence = self.worst(std::slice::from_ref(&repository.found));
            (repository, presence)
        });
        (needs.iter().map(presence).collect(), repositories.collect())
    }

    fn worst(&self, found: &[Found]) -> Presence {
        let presence = |found: &Found| match found {
            Found::Here => Presence::AtMirror,
            Found::At(url) => Self::at(self.web_address.as_ref(), url),
            Found::Upstream => Presence::Upstream,
            Found::Redirectable => Presence::Redirectable,
            Found::Lacking => Presence::Lacking,
        };
        let faults = found.iter().map(presence).filter(|it| *it != Presence::AtMirror);
        faults.max_by_key(|it| *it == Presence::Lacking).unwrap_or(Presence::AtMirror)
    }

    fn chart(&self, want: &Want) -> Presence {
        for release in &self.catalog.releases {
            let sections = release.sections();
            if sections.pins.holds(want) {
                return Presence::Upstream;
            }
            if let [(_, Meaning::Pinned(_))] = sections.meanings(&[want], self.target)[..] {
                let name = want.to_string();
                return match name.strip_prefix("oci://") {
                    Some(name) => Self::at(self.registry_address.as_ref(), name),
                    None => Self::at(self.web_address.as_ref(), &name),
                };
            }
        }
        Presence::Lacking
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
}
