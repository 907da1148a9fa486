//! From requests to pins, for each architecture. A request that cannot be met does not stop the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{Seek, Write},
    ops::Range,
    sync::Arc,
};

use super::{
    host::{Host, Offer},
    index::{Id, Listing, Universe},
    installed::Installed,
    pins::PackagePin,
    release::ORDINARY_PRIORITY,
    request::Request,
    search::{Impasse, search},
};
use crate::{
    base::{Error, Result},
    kinds::{
        hosts::{HostSettings, file_name},
        siblings::add_siblings,
    },
};

/// What apt gives the installed version of a package.
const INSTALLED_PRIORITY: u16 = 100;

/// The hosts that a set is for.
#[derive(Default)]
pub(crate) struct Fleet {
    pub architectures: Vec<String>,
    pub installed: Vec<Installed>,
    /// Whether the hosts of an architecture that has no list may have packages already.
    pub may_have_packages: bool,
}

impl Fleet {
    /// A host with a list is served whatever `--arch` says.
    pub(crate) fn new(settings: &HostSettings, installed: Vec<Installed>) -> Self {
        let named = settings.arch.iter().map(String::as_str);
        let mut architectures: BTreeSet<_> =
            named.chain(installed.iter().filter_map(Installed::native)).collect();
        if architectures.is_empty() {
            architectures.insert("amd64");
        }
        let architectures = architectures.into_iter().map(str::to_owned).collect();
        Self { architectures, installed, may_have_packages: !settings.empty_hosts }
    }
}

/// Requests are named by their places.
#[derive(Default)]
pub(crate) struct Resolution {
    pub packages: Vec<(Arc<Listing>, PackagePin)>,
    pub failed: BTreeMap<usize, Error>,
    /// Requests that are met, but that no host can install along with all the others, and why.
    pub apart: BTreeMap<usize, String>,
    /// Why some installed packages cannot be upgraded or kept.
    pub held_back: BTreeSet<String>,
    pub siblings_left: BTreeSet<String>,
}

#[derive(Clone, Copy)]
struct Root<'a> {
    /// `None` for the candidate of an installed package.
    request: Option<usize>,
    offer: Offer<'a>,
    exact: bool,
}

/// A host with a list, or all the hosts of an architecture that has none.
struct Machine<'a> {
    native: &'a str,
    list: Option<&'a Installed>,
    installed: Range<Id>,
}

/// What `apt-get install --no-install-recommends` would fetch on each host, and `apt-get dist-upgrade` too where
/// it has a list. As for apt, the order of the requests can decide between alternatives.
pub(crate) fn resolve(mut universe: Universe, requests: &[Request], fleet: &Fleet) -> Result<Resolution> {
    let archived = universe.entries().len();
    let machines = machines(&mut universe, fleet)?;
    let universe = &universe;
    let is_native = |name: &str| fleet.architectures.iter().any(|native| native == name);
    let requested: Vec<_> =
        requests.iter().filter_map(Request::architecture).filter(|name| !is_native(name)).collect();
    let mut resolution = Resolution::default();
    // A request that fails late has already brought packages in, so the rest are resolved again without it.
    loop {
        let (mut pins, mut served) = (BTreeMap::new(), BTreeSet::new());
        resolution = Resolution { failed: resolution.failed, ..Resolution::default() };
        for Machine { native, list, installed } in &machines {
            let mut foreign = requested.clone();
            foreign.extend(list.iter().flat_map(|list| list.architectures()));
            let host = Host { universe, native, foreign: &foreign, archived, installed };
            let applies = |request: &Request| {
                request.architecture().is_none_or(|name| name == *native || !is_native(name))
            };
            let mut roots =
                resolution.roots(&host, requests.iter().enumerate().filter(|(_, request)| applies(request)));
            let mut packages = Vec::new();
            if let Some(list) = list {
                packages = resolution.upgrades(host, &mut roots, list)?;
            }
            packages.extend(resolution.solve(host, roots, *list));
            if list.is_none() && fleet.may_have_packages {
                let needed: BTreeSet<_> = packages.iter().map(|(id, _)| *id).collect();
                let mut carried = needed.clone();
                resolution.siblings_left.extend(add_siblings(&host, &mut carried));
                packages.extend(carried.difference(&needed).map(|&id| (id, None)));
            }
            for (id, request) in packages {
                served.extend(request);
                if host.has(universe.package(id)?) {
                    continue;
                }
                match (universe.pin(id), request) {
                    (Ok(pin), _) => _ = pins.entry(id).or_insert(pin).only_for.insert((*native).to_owned()),
                    (Err(error), Some(request)) => drop(resolution.failed.insert(request, error)),
                    (Err(error), None) => return Err(error),
                }
            }
        }
        if resolution.failed.keys().all(|request| !served.contains(request)) {
            resolution.packages = merged(universe, pins, fleet.architectures.len());
            return Ok(resolution);
        }
    }
}

/// Adds each distinct list to the universe, as an index that only its own host sees.
fn machines<'a>(universe: &mut Universe, fleet: &'a Fleet) -> Result<Vec<Machine<'a>>> {
    let (mut machines, mut seen) = (Vec::new(), BTreeSet::new());
    let mut ranges = Vec::new();
    let lists: Vec<_> = fleet.installed.iter().filter(|list| seen.insert(list.digest())).collect();
    // All in one file, since a fleet can have more hosts than a process has descriptors.
    let mut file = tempfile::tempfile()?;
    let mut start = universe.entries().len();
    for list in &lists {
        file.write_all(list.index().as_bytes())?;
        ranges.push(start..start + list.len());
        start += list.len();
    }
    file.rewind()?;
    let repository = "the installed packages".to_owned();
    let architecture = "all".to_owned();
    universe.add(
        Listing { repository, architecture, priority: INSTALLED_PRIORITY, ..Listing::default() },
        Box::new(fs_err::File::from_parts(file, "a temporary file")),
    )?;
    for native in &fleet.architectures {
        let before = machines.len();
        for (list, range) in lists.iter().zip(&ranges) {
            if list.native().is_none_or(|own| own == native) {
                machines.push(Machine { native, list: Some(list), installed: range.clone() });
            }
        }
        if machines.len() == before {
            machines.push(Machine { native, list: None, installed: 0..0 });
        }
    }
    Ok(machines)
}

impl Resolution {
    fn roots<'a, 'r>(
        &mut self,
        host: &Host<'a>,
        requests: impl Iterator<Item = (usize, &'r Request)>,
    ) -> Vec<Root<'a>> {
        let mut roots = Vec::new();
        for (place, request) in requests {
            match request.select(host) {
                _ if self.failed.contains_key(&place) => {}
                Ok(offers) => roots.extend(offers.into_iter().map(|offer| Root {
                    request: Some(place),
                    offer,
                    exact: request.is_exact(),
                })),
                Err(error) => drop(self.failed.insert(place, error)),
            }
        }
        roots
    }

    /// Adds the candidates of the installed packages to the requests' `roots`, so that what the host has meets
    /// their dependencies. A request for a version decides that package's upgrade, and those of what it needs.
    /// Gives what those requests need.
    fn upgrades<'a>(
        &mut self,
        host: Host<'a>,
        roots: &mut Vec<Root<'a>>,
        list: &Installed,
    ) -> Result<Vec<(Id, Option<usize>)>> {
        let exact = roots.iter().copied().filter(|root| root.exact).collect();
        let decided = self.solve(host, exact, Some(list));
        let mut versions = BTreeMap::new();
        for (id, package) in host.offers(decided.iter().map(|(id, _)| *id))? {
            versions.insert((&package.name, package.architecture_on(host.native)), (id, package));
        }
        roots.retain(|root| root.request.is_none_or(|request| !self.failed.contains_key(&request)));
        for (_, package) in host.offers(host.installed.clone())? {
            let architecture = package.architecture_on(host.native);
            let offer = match versions.get(&(&package.name, architecture)) {
                Some(offer) => *offer,
                None => host.versions(&package.name, architecture)?[0],
            };
            let exact =
                offer.0 < host.archived && host.universe.listing(offer.0).priority < ORDINARY_PRIORITY;
            roots.push(Root { request: None, offer, exact });
        }
        Ok(decided)
    }

    /// Each package that the roots need, with a request that needs it. Roots that exclude each other are solved
    /// in turn, since they may be meant for different hosts.
    fn solve(
        &mut self,
        host: Host,
        mut roots: Vec<Root>,
        list: Option<&Installed>,
    ) -> Vec<(Id, Option<usize>)> {
        let (mut packages, mut later) = (Vec::new(), Vec::new());
        while !roots.is_empty() || !later.is_empty() {
            let Impasse { roots: culprits, error } = match attempt(host, &roots) {
                Ok(found) => {
                    packages.extend(found.into_iter().map(|(id, root)| (id, roots[root].request)));
                    roots = std::mem::take(&mut later);
                    continue;
                }
                Err(impasse) => impasse,
            };
            let root = roots.remove(*culprits.last().expect("an impasse has a cause"));
            let is_alone = culprits.len() == 1;
            match (root.request, list) {
                (Some(request), _) if is_alone => drop(self.failed.insert(request, error)),
                (Some(request), _) => {
                    self.apart.entry(request).or_insert(error.message);
                    later.push(root);
                }
                // What is wrong with a host already is no matter for the mirror.
                (None, _) if is_alone && host.has(root.offer.1) => {}
                (None, list) => {
                    let file = list.map_or("", |list| file_name(&list.file));
                    let (name, verb) = (&root.offer.1.name, if is_alone { "upgrade" } else { "keep" });
                    self.held_back.insert(format!("the host of {file} cannot {verb} {name}: {error}"));
                    if !is_alone && !host.has(root.offer.1) {
                        later.push(root);
                    }
                }
            }
        }
        packages
    }
}

/// Candidates alone come first. A request for a version or a suite may then bring in other versions of what it
/// needs, from ordinary suites and from its own.
fn attempt(host: Host, roots: &[Root]) -> Result<Vec<(Id, usize)>, Impasse> {
    let offers: Vec<_> = roots.iter().map(|root| root.offer).collect();
    match search(host, &offers, |_| false) {
        Err(impasse) if impasse.roots.iter().any(|&place| roots[place].exact) => {
            let suite = |id| (&host.universe.listing(id).repository, &host.universe.listing(id).suite);
            let asked: BTreeSet<_> =
                roots.iter().filter(|root| root.exact).map(|root| suite(root.offer.0)).collect();
            search(host, &offers, |id| {
                host.universe.listing(id).priority == ORDINARY_PRIORITY || asked.contains(&suite(id))
            })
        }
        outcome => outcome,
    }
}

/// One pin for each package in each component, sorted. An `all` package is in the index of every architecture.
fn merged(
    universe: &Universe,
    pins: BTreeMap<Id, PackagePin>,
    hosts: usize,
) -> Vec<(Arc<Listing>, PackagePin)> {
    let mut files = BTreeMap::new();
    for (id, pin) in pins {
        let listing = universe.listing(id);
        // One file can be listed under several architectures or versions, and each host looks for its own.
        let listed_as = (pin.architecture.clone(), pin.version.clone());
        let key = (
            &listing.repository,
            &listing.suite,
            pin.name.clone(),
            pin.filename.clone(),
            &listing.component,
            listed_as,
        );
        let mut wanted_by = pin.only_for.clone();
        files.entry(key).or_insert((listing.clone(), pin)).1.only_for.append(&mut wanted_by);
    }
    for (_, pin) in files.values_mut() {
        if pin.architecture != "all" || pin.only_for.len() == hosts {
            pin.only_for.clear();
        }
    }
    files.into_values().collect()
}
