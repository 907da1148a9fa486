//! From requests to pins, for each architecture. A request that cannot be met does not stop the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    host::{Host, Offer},
    index::{Id, Listing, Universe},
    pins::PackagePin,
    release::ORDINARY_PRIORITY,
    request::Request,
    search::{Impasse, search},
};
use crate::base::Error;

/// Requests are named by their places.
#[derive(Default)]
pub(crate) struct Resolution {
    pub packages: Vec<(Arc<Listing>, PackagePin)>,
    pub failed: BTreeMap<usize, Error>,
    /// Requests that are met, but that no host can install along with all the others, and why.
    pub apart: BTreeMap<usize, String>,
}

struct Root<'a> {
    request: usize,
    offer: Offer<'a>,
    exact: bool,
}

/// What `apt-get install --no-install-recommends` would fetch on an empty host of each architecture.
/// As for apt, the order of the requests can decide between alternatives.
pub(crate) fn resolve(universe: &Universe, requests: &[Request], architectures: &[String]) -> Resolution {
    let is_native = |name: &str| architectures.iter().any(|native| native == name);
    let foreign: Vec<_> =
        requests.iter().filter_map(Request::architecture).filter(|name| !is_native(name)).collect();
    let mut resolution = Resolution::default();
    // A request that fails late has already brought packages in, so the rest are resolved again without it.
    loop {
        let (mut pins, mut served) = (BTreeMap::new(), BTreeSet::new());
        resolution.apart.clear();
        for native in architectures {
            let host = Host { universe, native, foreign: &foreign };
            let applies = |request: &Request| {
                request.architecture().is_none_or(|name| name == native || !is_native(name))
            };
            let roots =
                resolution.roots(&host, requests.iter().enumerate().filter(|(_, request)| applies(request)));
            for (id, request) in resolution.solve(host, roots) {
                served.insert(request);
                match universe.pin(id) {
                    Ok(pin) => _ = pins.entry(id).or_insert(pin).only_for.insert(native.clone()),
                    Err(error) => drop(resolution.failed.insert(request, error)),
                }
            }
        }
        if resolution.failed.keys().all(|request| !served.contains(request)) {
            resolution.packages = merged(universe, pins, architectures.len());
            return resolution;
        }
    }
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
                    request: place,
                    offer,
                    exact: request.is_exact(),
                })),
                Err(error) => drop(self.failed.insert(place, error)),
            }
        }
        roots
    }

    /// Each package that the roots need, with a request that needs it. Roots that exclude each other are solved
    /// in turn, since they may be meant for different hosts.
    fn solve(&mut self, host: Host, mut roots: Vec<Root>) -> Vec<(Id, usize)> {
        let (mut packages, mut later) = (Vec::new(), Vec::new());
        while !roots.is_empty() || !later.is_empty() {
            match attempt(host, &roots) {
                Ok(found) => {
                    packages.extend(found.into_iter().map(|(id, root)| (id, roots[root].request)));
                    roots = std::mem::take(&mut later);
                }
                Err(Impasse { roots: culprits, error }) => {
                    let root = roots.remove(*culprits.last().expect("an impasse has a cause"));
                    if culprits.len() == 1 {
                        self.failed.insert(root.request, error);
                    } else {
                        self.apart.entry(root.request).or_insert(error.message);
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
