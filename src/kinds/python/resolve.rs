//! From the projects to pins: finds each host's files, fetches them, and proves each project closed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::future::join_all;

use super::{
    Python,
    choose::is_wheel,
    closure::{Lack, Member, Proof},
    compile,
    fetch::{Fetcher, Taken},
    host::Host,
    pins::{PackagePin, Pins},
    project::{Entry, Index, Marker, Project, Source},
};
use crate::{
    base::{Cause, Error, Problem, Result, on_all_cores},
    kinds::{
        downloaded::Order,
        label::Label,
        need::{Failure, Outcome},
        upstream::{Probe, Upstream},
    },
};

/// One project on one host.
struct Installation {
    host: Host,
    project: Project,
    /// By the index of their entries.
    taken: BTreeMap<usize, Result<Taken>>,
    members: Vec<Member>,
}

/// Where the project's packages are looked for, in order.
pub(super) fn indexes(order: &Order<Python>, project: &Project) -> Vec<Index> {
    let chosen = order.declared.choices.get(&project.path).and_then(|choice| choice.index.as_ref());
    let main = project.index.as_ref().or(order.options.index.as_ref()).or(chosen);
    let main = main.map(|url| Index { url: url.clone(), folder: None, is_flat: false });
    project.extra_indexes.iter().cloned().chain(main).collect()
}

/// Empty if they are this machine's.
pub(super) fn named_hosts<'a>(order: &Order<'a, Python>, project: &Project) -> &'a [Host] {
    match order.declared.choices.get(&project.path) {
        Some(choice) if order.options.hosts.is_empty() => &choice.hosts,
        _ => &order.options.hosts,
    }
}

pub(super) async fn resolve(order: &Order<'_, Python>) -> Outcome<Pins> {
    let mut outcome = Outcome::<Pins>::default();
    let selected: BTreeSet<_> = order.needs.iter().map(|need| need.want.to_string()).collect();
    let mut errors = BTreeMap::new();
    outcome.pins = match order.pinned {
        Some(pinned) => from_lock(order, pinned, &selected, &mut errors),
        None => afresh(order, &selected, &mut errors).await,
    };
    outcome.pins.wants = selected.into_iter().filter(|want| !errors.contains_key(want)).collect();
    outcome.pins.packages.retain(|key, _| !errors.contains_key(key));

    let places: BTreeMap<_, _> =
        order.needs.iter().map(|need| (need.want.to_string(), need.place())).collect();
    let mut fail = |key: &str, name: String, error: Error| {
        let place = places.get(key).cloned().flatten();
        outcome.trouble.failures.push(Failure { kind: Label::Python.as_str(), name, place, error });
    };
    for (key, error) in &errors {
        fail(key, key.clone(), error.clone());
    }
    for (key, package) in &outcome.pins.packages {
        for (name, reason) in &package.lacks {
            let hint =
                "make the lock again for these hosts; name build tools in a requirements file of their own";
            fail(key, name.clone(), Error::failed(reason).hint(hint));
        }
    }
    for (key, _) in outcome.pins.packages.iter().filter(|(_, package)| package.needs_unknown) {
        let message =
            format!("only building {key} would tell what it needs, so its dependencies may not travel");
        let doubt = Problem::doubt(Cause::Unread, message).at(places.get(key).cloned().flatten());
        outcome.trouble.warnings.push(doubt.hint("give a lock file that lists them, or publish a wheel"));
    }
    // No document names what uv added, so only the pins can tell a later run that it failed.
    for key in errors.into_keys().filter(|key| !places.contains_key(key)) {
        let reason = "it could not be fetched when the lock was made".to_owned();
        outcome.pins.packages.entry(key.clone()).or_default().lacks.insert(key, reason);
    }
    outcome
}

/// Asks each host for one thing that a project needs of it.
pub(super) async fn probe(order: &Order<'_, Python>) -> Vec<Probe> {
    let mut by_host = BTreeMap::new();
    for project in &order.declared.projects {
        let main = indexes(order, project).pop();
        for entry in &project.entries {
            let url = match &entry.source {
                Source::Links(links) => links.first().map(|link| link.url.clone()),
                Source::File { url, .. } => Some(url.clone()),
                Source::Index { url: Some(url), .. } => {
                    Some(Index { url: url.clone(), folder: None, is_flat: false }.page_of(&entry.want))
                }
                Source::Index { url: None, .. } => main.as_ref().map(|index| index.page_of(&entry.want)),
                Source::Tree => None,
            };
            if let Some(url) = url {
                let host = url.split('/').nth(2).unwrap_or_default().to_owned();
                by_host.entry(host).or_insert(url);
            }
        }
    }
    join_all(by_host.values().map(|url| order.upstream.probe(url))).await
}

fn from_lock(
    order: &Order<Python>,
    pinned: &Pins,
    selected: &BTreeSet<String>,
    errors: &mut BTreeMap<String, Error>,
) -> Pins {
    let mut pins = pinned.clone();
    pins.packages.retain(|key, _| selected.contains(key) || !pinned.wants.contains(key));
    let mut allowed = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in order.declared.projects.iter().flat_map(|project| &project.entries) {
        let hashes = allowed.entry(entry.want.to_string()).or_default();
        match &entry.source {
            Source::Links(links) => {
                hashes.extend(links.iter().flat_map(|link| &link.hashes).map(ToString::to_string))
            }
            Source::Index { hashes: own, .. } => hashes.extend(own.iter().map(ToString::to_string)),
            Source::File { .. } | Source::Tree => {}
        }
    }
    for (key, package) in &pins.packages {
        let Some(hashes) = allowed.get(key).filter(|all| all.iter().any(|it| it.starts_with("sha256:")))
        else {
            continue;
        };
        if package.files.iter().any(|file| file.locked && !hashes.contains(&file.blob.digest.to_string())) {
            let error = Error::input("its hashes have changed since the lock was made");
            errors.insert(key.clone(), error.hint("make the lock again with `stowage lock`"));
        }
    }
    pins
}

async fn afresh(
    order: &Order<'_, Python>,
    selected: &BTreeSet<String>,
    errors: &mut BTreeMap<String, Error>,
) -> Pins {
    let projects = &order.declared.projects;
    let needs_local = projects.iter().any(|project| named_hosts(order, project).is_empty());
    let local = if needs_local { Some(Host::local().await) } else { None };
    let mut jobs = Vec::new();
    for project in projects {
        match (named_hosts(order, project), &local) {
            ([], Some(local)) => jobs.push((project, local.clone())),
            (hosts, _) => jobs.extend(hosts.iter().map(|host| (project, Ok(host.clone())))),
        }
    }
    let results =
        join_all(jobs.iter().map(|(project, host)| install(order, selected, project, host.clone()))).await;

    let mut installations = Vec::new();
    for ((project, _), result) in jobs.iter().zip(results) {
        match result {
            Ok(installation) => installations.push(installation),
            Err(error) => {
                let wants = project.entries.iter().map(|entry| entry.want.to_string());
                errors.extend(wants.filter(|want| selected.contains(want)).map(|want| (want, error.clone())));
            }
        }
    }
    let mut pins = Pins::default();
    for installation in &installations {
        installation.add_to(&mut pins, errors);
        // Build tools come from the mirror's index, which has every project's packages.
        let same_host = installations.iter().filter(|other| other.host == installation.host);
        let overridden = BTreeSet::new();
        let mirror = Proof::new(&installation.host, same_host.flat_map(|other| &other.members), &overridden);
        let to_build = installation.members.iter().flat_map(|member| mirror.to_build(member));
        for Lack { key, name, reason } in installation.lacks().into_iter().chain(to_build) {
            pins.packages.entry(key).or_default().lacks.entry(name).or_insert(reason);
        }
    }
    pins
}

/// Takes the project as it is if that is enough. Requirements that leave something open are pinned first.
async fn install(
    order: &Order<'_, Python>,
    selected: &BTreeSet<String>,
    project: &Project,
    host: Result<Host>,
) -> Result<Installation> {
    let (host, indexes) = (host?, indexes(order, project));
    let mut skipped = BTreeSet::new();
    for want in
        project.entries.iter().map(|entry| &entry.want).filter(|want| !selected.contains(&want.to_string()))
    {
        // A range that is skipped stays so once it is pinned.
        skipped.insert(if project.requirements.is_some() { want.name.clone() } else { want.to_string() });
    }
    let take = |project| Installation::take(order.upstream, project, &indexes, &host, &skipped);
    let has_loose = project.entries.iter().any(Entry::is_loose);
    let mut fixed = project.clone();
    fixed.entries.iter_mut().filter(|entry| entry.is_loose()).for_each(|it| it.marker = Marker::NEVER);
    let as_it_is = take(fixed).await;
    if !has_loose && (project.requirements.is_none() || as_it_is.lacks().is_empty()) {
        return Ok(as_it_is);
    }
    let pinned = compile::pinned(order, project, &indexes, &host, &as_it_is.without_wheels()).await;
    match pinned {
        Ok(pinned) => Ok(take(pinned).await),
        Err(error) if has_loose => Err(error),
        // What it lacks says more than uv's failure does.
        Err(error) => {
            tracing::warn!(
                "{}: {error}; {}",
                project.path,
                error.hint.as_deref().unwrap_or("it is taken as it is")
            );
            Ok(as_it_is)
        }
    }
}

impl Installation {
    async fn take(
        upstream: &Upstream,
        project: Project,
        indexes: &[Index],
        host: &Host,
        skipped: &BTreeSet<String>,
    ) -> Self {
        let mut needed = project.needed_on(host);
        needed.retain(|&index| {
            let entry = &project.entries[index];
            let is_skipped = skipped.contains(&entry.want.name) || skipped.contains(&entry.want.to_string());
            !is_skipped && !matches!(entry.source, Source::Tree)
        });
        let fetcher = Arc::new(Fetcher::new(upstream, &project, indexes, host));
        let results = on_all_cores(&needed, |&index| {
            let (fetcher, entry) = (fetcher.clone(), project.entries[index].clone());
            async move { fetcher.take(&entry).await }
        })
        .await;
        let taken: BTreeMap<_, _> = needed.into_iter().zip(results).collect();

        let mut members = Vec::new();
        for (index, extras) in project.needed(&host.latest_environment()) {
            let want = &project.entries[index].want;
            let metadata = taken.get(&index).and_then(|taken| Some(taken.as_ref().ok()?.metadata.clone()));
            members.push(Member { key: want.to_string(), name: want.name.clone(), extras, metadata });
        }
        Self { host: host.clone(), project, taken, members }
    }

    /// The members that are no wheel in an index: source packages, and requirements by URL or by git.
    fn without_wheels(&self) -> Vec<&Member> {
        let mut keys = BTreeSet::new();
        for (index, entry) in self.project.entries.iter().enumerate() {
            let file = self.taken.get(&index).and_then(|taken| taken.as_ref().ok()?.file.as_ref());
            if !matches!(entry.source, Source::Index { .. }) || file.is_some_and(|it| !is_wheel(&it.name)) {
                keys.insert(entry.want.to_string());
            }
        }
        self.members.iter().filter(|member| keys.contains(&member.key)).collect()
    }

    fn lacks(&self) -> Vec<Lack> {
        Proof::new(&self.host, &self.members, &self.project.overridden).to_run(&self.members)
    }

    fn add_to(&self, pins: &mut Pins, errors: &mut BTreeMap<String, Error>) {
        pins.hosts.insert(self.host.to_string());
        for (&index, taken) in &self.taken {
            let want = &self.project.entries[index].want;
            match taken {
                Ok(Taken { file, metadata }) => {
                    let package = pins.packages.entry(want.to_string()).or_insert_with(|| PackagePin {
                        name: want.name.clone(),
                        version: metadata.version.clone(),
                        licence: metadata.licence.clone(),
                        ..PackagePin::default()
                    });
                    package.files.extend(file.clone());
                    package.needs_unknown |= metadata.is_dynamic && self.project.requirements.is_some();
                }
                Err(error) => drop(errors.insert(want.to_string(), error.clone())),
            }
        }
    }
}
