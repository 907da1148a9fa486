//! The packages that `rpms.lock.yaml` names by URL. Upstream's index may have moved on, so their records are made
//! from the packages' own headers.

use std::{collections::BTreeSet, io::BufReader};

use futures_util::future::join_all;

use super::{
    header::Start,
    index::{Metadata, paths_in},
    modules::Modules,
    package::Relations,
    pins::{Origin, PackagePin, RepositoryPin},
    records::records,
    remote::Remote,
    request::{Locked, Want},
    scope::Scope,
    signature::vendor_keys,
    sources::{Repository, USUAL_PRIORITY},
};
use crate::{
    base::{Error, Result, Store, blocking},
    kinds::{
        label::Label,
        need::{Failure, Need, Trouble},
    },
    net::HostPolicy,
};

const MODULE_LABEL: u32 = 5096;

/// Adds each package to the repository of its `repoid`, and gives the URLs of those that were pinned.
pub(super) async fn add(
    scope: &Scope<'_>,
    needs: &[&Need<Want>],
    repositories: &mut Vec<RepositoryPin>,
    trouble: &mut Trouble,
) -> Vec<String> {
    let files = needs.iter().filter_map(|need| match &need.want {
        Want::Locked(file) => Some((file, *need)),
        Want::Named(_) => None,
    });
    let mut files: Vec<_> = files.collect();
    files.sort_by_key(|(file, _)| (&file.repository, &file.architecture));
    let mut pinned = Vec::new();
    for group in
        files.chunk_by(|(a, _), (b, _)| (&a.repository, &a.architecture) == (&b.repository, &b.architecture))
    {
        let results = match add_group(scope, group, repositories).await {
            Ok(results) => results,
            Err(error) => vec![Err(error); group.len()],
        };
        for ((file, need), result) in group.iter().zip(results) {
            match result {
                Ok(()) => pinned.push(file.url.clone()),
                Err(error) => trouble.failures.push(Failure::of(Label::Rpm, need, error)),
            }
        }
    }
    // The paths that these packages need were not known when the others were chosen.
    let required: BTreeSet<_> =
        repositories.iter().flat_map(|it| &it.packages).flat_map(required_paths).collect();
    for package in repositories.iter_mut().flat_map(|it| &mut it.packages).filter(|_| !pinned.is_empty()) {
        let own = paths_in(&package.files).filter(|path| required.contains(&**path));
        package.required_paths.extend(own.map(String::from).collect::<Vec<_>>());
    }
    pinned
}

fn required_paths(package: &PackagePin) -> Vec<String> {
    let mut paths = Vec::new();
    for dependency in Relations::parse(&package.record).iter().flat_map(|it| &it.requires) {
        dependency.each(&mut |it| paths.extend(it.name.starts_with('/').then(|| it.name.clone())));
    }
    paths
}

/// The files are all of one repository. Gives what became of each.
async fn add_group(
    scope: &Scope<'_>,
    files: &[(&Locked, &Need<Want>)],
    repositories: &mut Vec<RepositoryPin>,
) -> Result<Vec<Result<()>>> {
    let Locked { repository: id, architecture, .. } = files[0].0;
    let declared: Option<Repository> = scope.repositories(architecture)?.into_iter().find(|it| it.id == *id);
    let (origin, tls) =
        (Origin::default(), declared.as_ref().map_or_else(HostPolicy::default, |it| it.tls.clone()));
    let remote = Remote {
        upstream: scope.upstream,
        connections: &scope.options.connections,
        origin: &origin,
        tls: &tls,
    };
    let sources = declared.as_ref().map_or(&[][..], |it| &it.keys);
    let keys = vendor_keys(remote, sources, &scope.options.keyrings).await;
    let keys = keys.map_err(|error| {
        error
            .about(format!("the repository {id}"))
            .hint("give its .repo file with --rpm-sources, or its key with --rpm-keyring")
    })?;

    let mut modules = Vec::new();
    let is_its = |file: &Locked| (&file.repository, &file.architecture) == (id, architecture);
    for metadata in scope.declared.modules.iter().filter(|it| is_its(&it.file)) {
        let blob =
            remote.file(&metadata.file.url, &metadata.checksum.iter().cloned().collect(), None).await?;
        let (file, cache) =
            (Metadata { href: metadata.file.url.clone(), blob }, scope.upstream.cache.clone());
        modules.push(blocking(move || Modules::read(&file, &cache)).await?);
    }
    let packages = join_all(files.iter().map(|(file, need)| pin(remote, &file.url, need))).await;

    let known = repositories.iter().position(|it| (&it.id, &it.architecture) == (id, architecture));
    let place = known.unwrap_or_else(|| {
        let (id, architecture) = (id.clone(), architecture.clone());
        repositories.push(RepositoryPin {
            id,
            architecture,
            priority: declared.as_ref().map_or(USUAL_PRIORITY, |it| it.priority),
            module_hotfixes: declared.as_ref().is_some_and(|it| it.module_hotfixes),
            keys,
            ..RepositoryPin::default()
        });
        repositories.len() - 1
    });
    let repository = &mut repositories[place];
    repository.restricted |= remote.has_credentials();
    let mut results = Vec::new();
    for package in packages {
        results.push(package.map(|(package, is_modular)| {
            // dnf refuses a modular package that no stream lists, unless its repository is one of hotfixes.
            let (nevra, mut builds) = (package.nevra(), modules.iter().flat_map(|it: &Modules| &it.builds));
            repository.module_hotfixes |= is_modular && !builds.any(|build| build.packages.contains(&nevra));
            repository.packages.retain(|other| other.blob != package.blob || other.href.contains("://"));
            repository.packages.push(package);
        }));
    }
    repository.packages.sort_by_cached_key(PackagePin::path);
    let carried: BTreeSet<_> = repository.packages.iter().map(PackagePin::nevra).collect();
    for Modules { mut builds, defaults } in modules {
        builds.retain(|build| build.packages.iter().any(|package| carried.contains(package)));
        let defaults = defaults.iter().filter(|it| builds.iter().any(|build| build.module == it.module));
        for document in builds.iter().map(|build| &build.document).chain(defaults.map(|it| &it.document)) {
            if !repository.modules.contains(document) {
                repository.modules.push(document.clone());
            }
        }
    }
    Ok(results)
}

/// The package, and whether it belongs to a module.
async fn pin(remote: Remote<'_>, url: &str, need: &Need<Want>) -> Result<(PackagePin, bool)> {
    let blob = remote.file(url, &need.checksums, None).await?;
    let (cache, url) = (remote.upstream.cache.clone(), url.to_owned());
    blocking(move || {
        let Start { header, .. } = Start::read(&mut BufReader::new(cache.open(blob)?))?;
        let (record, files) = records(&header, blob).map_err(Error::failed)?;
        Ok((
            PackagePin::new(&header.nevra(), url, blob, record, files),
            !header.text(MODULE_LABEL).is_empty(),
        ))
    })
    .await
}
