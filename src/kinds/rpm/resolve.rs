//! From requests to pins, for the hosts of one architecture. A request that cannot be met does not stop the others.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::{
    catalog::{Catalog, Id, Loaded},
    closure::{Present, Solver},
    errata::{self, Newest},
    index::{lossy, paths_in},
    installed::Installed,
    modules::{AllModules, Build, Streams},
    package::{Location, Nevra},
    request::{ModuleRequest, select},
    view::View,
};
use crate::{
    base::{Error, Result},
    kinds::{hosts::file_name, siblings::add_siblings},
};

/// Requests are named by their places.
#[derive(Default)]
pub(super) struct Resolution {
    /// One for each repository.
    pub shares: Vec<Share>,
    pub failed: BTreeMap<usize, Error>,
    /// Why some packages are not at their newest.
    pub held_back: BTreeSet<String>,
    /// Why a request got an older version than the newest.
    pub fallbacks: BTreeSet<String>,
    pub siblings_left: BTreeSet<String>,
}

/// What is carried of one repository.
#[derive(Default)]
pub(super) struct Share {
    pub packages: Vec<Chosen>,
    pub groups: Vec<String>,
    pub modules: Vec<String>,
    pub errata: Vec<String>,
}

pub(super) struct Chosen {
    pub nevra: Nevra,
    pub location: Location,
    pub record: String,
    pub files: String,
    pub required_paths: BTreeSet<String>,
}

#[derive(Default)]
struct Taken<'a> {
    packages: BTreeSet<Id>,
    groups: BTreeSet<&'a str>,
    builds: Vec<&'a Build>,
}

/// What `dnf install` would fetch on each host, and `dnf upgrade` too where it has a list.
pub(super) fn resolve(
    catalog: &Catalog,
    native: &str,
    requests: &[String],
    lists: &[Installed],
    may_have_packages: bool,
    kept: &HashSet<Nevra>,
) -> Result<Resolution> {
    let modules = AllModules::new(catalog.repositories.iter().map(|loaded| &loaded.modules));
    let mut named_streams = Streams::new();
    for request in requests.iter().filter_map(|text| ModuleRequest::parse(text, &modules)) {
        if let Some(stream) =
            request.stream.filter(|stream| modules.streams_of(request.module).contains(stream))
        {
            named_streams.entry(request.module.to_owned()).or_insert(stream.to_owned());
        }
    }
    let hosts: Vec<_> = if lists.is_empty() { vec![None] } else { lists.iter().map(Some).collect() };
    let (mut resolution, mut taken) = (Resolution::default(), Taken::default());
    let mut solvers = HashMap::new();
    for list in hosts {
        let own_streams = list.map(|list| modules.enabled_by(&list.packages)).unwrap_or_default();
        let mut streams = own_streams.clone();
        streams.extend(named_streams.clone());
        // A host may upgrade within its own stream before it changes to one that is named.
        let changes_stream = own_streams.iter().any(|(module, stream)| streams[module] != *stream);
        let rounds =
            [(streams, requests)].into_iter().chain(changes_stream.then_some((own_streams, &[][..])));
        for (streams, requests) in rounds {
            let new = || Solver::new(View::new(catalog, native, kept, &modules, streams.clone()));
            // Whether a package can be installed depends on the host, so each one starts afresh.
            let solver = solvers.entry(streams.clone()).or_insert_with(new);
            solver.forget_faults();
            let mut packages = resolution.serve(solver, &modules, requests, list, &mut taken);
            if list.is_none() && may_have_packages {
                resolution.siblings_left = add_siblings(solver, &mut packages);
            }
            taken.packages.extend(packages);
            taken.builds.extend(&solver.view.builds);
        }
    }
    catalog.check_file_lists()?;
    let mut newest = Newest::new();
    for nevra in taken.packages.iter().map(|&id| catalog.nevra(id)) {
        let known = newest.entry((&nevra.name, &nevra.architecture)).or_insert(&nevra.version);
        *known = std::cmp::max_by(*known, &nevra.version, |a, b| a.compare(b));
    }
    let shares = catalog.repositories.par_iter().enumerate().map(|(number, loaded)| {
        share(catalog, number, &taken, &newest).map_err(|error| error.about(&loaded.repository.id))
    });
    resolution.shares = shares.collect::<Result<_>>()?;
    Ok(resolution)
}

impl Resolution {
    /// The packages that one host needs.
    fn serve<'a>(
        &mut self,
        solver: &mut Solver<'a>,
        modules: &AllModules<'a>,
        requests: &[String],
        list: Option<&Installed>,
        taken: &mut Taken<'a>,
    ) -> BTreeSet<Id> {
        let (present, upgrades) = list.map(|list| survey(&solver.view, list)).unzip();
        let mut asked = Vec::new();
        for (place, text) in requests.iter().enumerate() {
            match select(text, &solver.view, modules) {
                Ok(selected) => {
                    taken.groups.extend(selected.groups.iter().map(|group| &group.id[..]));
                    asked.extend(selected.roots.into_iter().map(|options| (Some(place), options)));
                }
                Err(error) => drop(self.failed.entry(place).or_insert(error)),
            }
        }
        asked.extend(upgrades.into_iter().flatten().map(|options| (None, options)));
        let roots: Vec<_> = asked.iter().map(|(_, options)| options.clone()).collect();
        let packages = solver.close(&roots, present.as_ref());
        for (place, options) in asked.iter().filter(|(_, options)| !solver.is_sound(options[0])) {
            let reason = solver.explain(options[0]);
            match (place, options.iter().find(|&&id| solver.is_sound(id))) {
                (Some(place), None) => {
                    let hint = "enable the repository that has it, or ask for another version";
                    self.failed.entry(*place).or_insert(Error::failed(reason).hint(hint));
                }
                (Some(_), Some(&other)) => {
                    let other = solver.view.catalog.nevra(other);
                    self.fallbacks
                        .insert(format!("{other} is taken, as a better one cannot be installed: {reason}"));
                }
                (None, _) => {
                    let file = list.map_or("", |list| file_name(&list.file));
                    self.held_back.insert(format!("the host of {file} cannot take an upgrade: {reason}"));
                }
            }
        }
        packages
    }
}

/// What the host has that needs no upgrade, and the options for each upgrade.
fn survey<'l>(view: &View, list: &'l Installed) -> (Present<'l>, Vec<Vec<Id>>) {
    let catalog = view.catalog;
    let (mut present, mut upgrades) = (Present::default(), Vec::new());
    for listed in &list.packages {
        present.listed.entry(&listed.name).or_default().push(listed);
        let is_it = |id: &Id| catalog.nevra(*id).without_epoch() == listed.without_epoch();
        let same: Vec<_> = catalog.named(&listed.name).filter(is_it).collect();
        // `rpm -qa` leaves the epoch out. Where no repository tells it, it counts as 0, which errs towards carrying.
        let own = same.first().map_or(listed, |&id| catalog.nevra(id));
        let versions = view.versions(own);
        let top_priority = versions.first().map(|&id| catalog.repository(id).priority);
        let is_upgrade = |&id: &Id| {
            catalog.nevra(id).version.compare(&own.version).is_gt()
                && Some(catalog.repository(id).priority) == top_priority
        };
        let newer: Vec<_> = versions.into_iter().filter(is_upgrade).collect();
        // One package may be split into several.
        let mut successors = BTreeMap::<_, Vec<_>>::new();
        for id in view.successors(own) {
            successors.entry(&catalog.nevra(id).name).or_default().push(id);
        }
        if newer.is_empty() && successors.is_empty() {
            present.current.extend(&same);
            present.unmatched.extend(same.is_empty().then_some(&listed.name[..]));
        }
        present.had.extend(same);
        upgrades.extend(successors.into_values().chain([newer]).filter(|options| !options.is_empty()));
    }
    (present, upgrades)
}

fn share(catalog: &Catalog, number: usize, taken: &Taken, newest: &Newest) -> Result<Share> {
    let loaded = &catalog.repositories[number];
    let mut packages = BTreeMap::new();
    for (_, place) in taken.packages.iter().map(|&id| catalog.locate(id)).filter(|(own, _)| *own == number) {
        let nevra = loaded.index.entries[place].nevra.clone();
        let location = loaded.index.location(place).map_err(|error| error.about(&nevra))?;
        let record = loaded.index.record(place)?;
        packages.insert(
            place,
            Chosen { nevra, location, record, files: String::new(), required_paths: BTreeSet::new() },
        );
    }
    if let Some(lists) = loaded.file_lists.as_ref().filter(|_| !packages.is_empty()) {
        loaded.index.file_lists(lists, &catalog.cache, |places, record| {
            for place in places {
                let Some(chosen) = packages.get_mut(place) else { continue };
                chosen.files = lossy(record).into_owned();
                let required =
                    paths_in(&chosen.files).filter(|path| catalog.required_paths.contains(&**path));
                chosen.required_paths = required.map(Into::into).collect();
            }
            Ok(())
        })?;
    }
    let groups = loaded.groups.iter().filter(|group| taken.groups.contains(&group.id[..]));
    let errata = loaded.errata.as_ref().map(|errata| errata::fulfilled(errata, &catalog.cache, newest));
    Ok(Share {
        packages: packages.into_values().collect(),
        groups: groups.map(|group| group.record.clone()).collect(),
        modules: module_documents(catalog, loaded, taken),
        errata: errata.transpose()?.unwrap_or_default(),
    })
}

/// The builds that hold a carried package, and the newest of each stream that a host sees, with their defaults.
fn module_documents(catalog: &Catalog, loaded: &Loaded, taken: &Taken) -> Vec<String> {
    let carried: HashSet<_> = taken.packages.iter().map(|&id| catalog.nevra(id)).collect();
    let mut newest = HashMap::new();
    for build in &taken.builds {
        let version = newest.entry((&build.module, &build.stream, &build.context)).or_insert(build.version);
        *version = build.version.max(*version);
    }
    let builds = loaded.modules.builds.iter().filter(|build| {
        newest.get(&(&build.module, &build.stream, &build.context)) == Some(&build.version)
            || build.packages.iter().any(|package| carried.contains(package))
    });
    let defaults =
        loaded.modules.defaults.iter().filter(|it| newest.keys().any(|(module, ..)| **module == it.module));
    builds.map(|build| build.document.clone()).chain(defaults.map(|it| it.document.clone())).collect()
}
