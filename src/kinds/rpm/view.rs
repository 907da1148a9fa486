//! The packages as one host sees them: which are hidden from it, and which it prefers.

use std::{
    cell::RefCell,
    cmp::Ordering,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use super::{
    catalog::{Catalog, Id},
    dependency::{Capability, Dependency, EQUAL},
    index::Link,
    modules::{AllModules, Build, Streams},
    package::Nevra,
};

/// The other architectures whose packages a host can install.
const COMPATIBLE: [(&str, &[&str]); 5] = [
    ("x86_64", &["x86_64_v2", "i686", "i586", "i486", "i386"]),
    ("i386", &["i686", "i586", "i486"]),
    ("armhfp", &["armv7hnl", "armv7hl", "armv6hl"]),
    ("ppc64", &["ppc"]),
    ("s390x", &["s390"]),
];

pub(super) fn can_install(native: &str, architecture: &str) -> bool {
    architecture == "noarch"
        || architecture == native
        || COMPATIBLE.iter().any(|(host, others)| *host == native && others.contains(&architecture))
}

pub(super) struct View<'a> {
    pub catalog: &'a Catalog,
    pub native: &'a str,
    /// Under `--update`, the versions to stay with.
    kept: &'a HashSet<Nevra>,
    pub builds: Vec<&'a Build>,
    modular: HashSet<&'a Nevra>,
    active: HashSet<&'a Nevra>,
    /// An active stream hides the ordinary packages of the same names.
    taken_names: HashSet<&'a str>,
    providers: RefCell<HashMap<Dependency, Rc<[Id]>>>,
}

impl<'a> View<'a> {
    pub(super) fn new(
        catalog: &'a Catalog,
        native: &'a str,
        kept: &'a HashSet<Nevra>,
        modules: &AllModules<'a>,
        streams: Streams,
    ) -> Self {
        let builds = modules.active(streams);
        let active: HashSet<_> = builds.iter().flat_map(|build| &build.packages).collect();
        let binaries = active.iter().filter(|package| package.architecture != "src");
        let mut taken_names: HashSet<_> = binaries.map(|package| &package.name[..]).collect();
        for name in builds.iter().flat_map(|build| &build.released) {
            taken_names.remove(&name[..]);
        }
        Self {
            catalog,
            native,
            kept,
            builds,
            modular: modules.packages(),
            active,
            taken_names,
            providers: RefCell::default(),
        }
    }

    pub(super) fn shows(&self, id: Id) -> bool {
        let (nevra, repository) = (self.catalog.nevra(id), self.catalog.repository(id));
        let passes_modules = if self.modular.contains(nevra) {
            self.active.contains(nevra)
        } else {
            !self.taken_names.contains(&nevra.name[..])
        };
        can_install(self.native, &nevra.architecture)
            && (passes_modules || repository.module_hotfixes)
            && repository.offers(nevra)
    }

    /// Best first: by the repository's priority, the architecture, the name as dnf goes by it, and the version. A
    /// kept version goes before newer ones.
    pub(super) fn ranked(&self, ids: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let mut ids: Vec<_> = ids.into_iter().filter(|&id| self.shows(id)).collect();
        ids.sort_by(|&a, &b| self.compare(a, b));
        ids.dedup();
        ids
    }

    fn compare(&self, a: Id, b: Id) -> Ordering {
        let rank =
            |id| (self.catalog.repository(id).priority, !self.is_native(id), &self.catalog.nevra(id).name);
        let newer = || self.catalog.nevra(b).version.compare(&self.catalog.nevra(a).version);
        let is_new = |id| !self.kept.contains(self.catalog.nevra(id));
        rank(a).cmp(&rank(b)).then_with(|| is_new(a).cmp(&is_new(b))).then_with(newer).then(a.cmp(&b))
    }

    pub(super) fn is_native(&self, id: Id) -> bool {
        ["noarch", self.native].contains(&&self.catalog.nevra(id).architecture[..])
    }

    /// The versions that could stand in a package's place, best first.
    pub(super) fn versions(&self, package: &Nevra) -> Vec<Id> {
        self.ranked(
            self.catalog.named(&package.name).filter(|&id| self.catalog.nevra(id).shares_place_with(package)),
        )
    }

    /// The packages that replace this one, best first.
    pub(super) fn successors(&self, package: &Nevra) -> Vec<Id> {
        let own = package.capability();
        self.ranked(self.catalog.linked(Link::Obsoletes, &package.name).filter(|&id| {
            self.catalog.nevra(id).name != package.name
                && self
                    .catalog
                    .relations(id)
                    .is_ok_and(|it| it.obsoletes.iter().any(|old| old.overlaps(&own)))
        }))
    }

    /// The packages that go only with this very version of a package, best first.
    pub(super) fn tied(&self, id: Id) -> Vec<Id> {
        let catalog = self.catalog;
        let Ok(relations) = catalog.relations(id) else { return Vec::new() };
        let own = catalog.nevra(id);
        let mut tied = Vec::new();
        // What keeps its version when the package's changes, such as an ABI, is no tie.
        for given in relations.provides.iter().filter(|given| given.version.version == own.version.version) {
            let is_tie =
                |it: &Dependency| matches!(it, Dependency::On(it) if it.sense == EQUAL && it.overlaps(given));
            tied.extend(catalog.linked(Link::RequiresExactly, &given.name).filter(|&other| {
                self.is_native(other) == self.is_native(id)
                    && catalog.relations(other).is_ok_and(|it| it.requires.iter().any(is_tie))
            }));
        }
        // A library's two architectures share files, so they move together.
        tied.extend(catalog.named(&own.name).filter(|&other| catalog.nevra(other).version == own.version));
        self.ranked(tied)
    }

    /// The packages that meet it alone, best first.
    pub(super) fn providers(&self, dependency: &Dependency) -> Rc<[Id]> {
        if let Some(known) = self.providers.borrow().get(dependency) {
            return known.clone();
        }
        let sifted = |a, b, keep| {
            let others = self.providers(b);
            self.providers(a).iter().copied().filter(|id| others.contains(id) == keep).collect()
        };
        let found: Rc<[Id]> = match dependency {
            Dependency::On(capability) => self.having(capability).into(),
            Dependency::Or(a, b) => self.ranked([self.providers(a), self.providers(b)].concat()).into(),
            Dependency::With(a, b) | Dependency::And(a, b) => sifted(a, b, true),
            Dependency::Without(a, b) => sifted(a, b, false),
            Dependency::If { .. } => Rc::default(),
        };
        self.providers.borrow_mut().insert(dependency.clone(), found.clone());
        found
    }

    fn having(&self, capability: &Capability) -> Vec<Id> {
        // A record that cannot be read counts, so that the run fails with that cause if it needs the package.
        let provides = |&id: &Id| {
            self.shows(id)
                && self
                    .catalog
                    .relations(id)
                    .map_or(true, |it| it.provides.iter().any(|own| own.overlaps(capability)))
        };
        let found = self.ranked(self.catalog.linked(Link::Provides, &capability.name).filter(provides));
        if found.is_empty() && capability.name.starts_with('/') {
            return self.ranked(self.catalog.owners(&capability.name).iter().copied());
        }
        found
    }
}
