//! Reads every repository, and pins from them all the packages that the needs ask for.

use std::collections::BTreeMap;

use futures_util::future::{join_all, try_join_all};

use super::{
    catalog::{Catalog, Loaded},
    groups::Group,
    index::{Index, Metadata},
    kept, locked,
    modules::Modules,
    pins::{PackagePin, RepositoryPin, RpmPin, plain_name},
    remote::{INDEX_PATH, Remote},
    repomd::{self, Listed},
    request::Want,
    resolve::{self, Chosen, Resolution},
    scope::Scope,
    signature::vendor_keys,
    sources::Repository,
};
use crate::{
    base::{Blob, ChecksumKind, Digest, Error, Problem, Result, blocking},
    kinds::{
        label::Label,
        need::{Failure, Need, Outcome, Trouble},
        upstream::Probe,
    },
};

/// A need that fails is absent from `requested`.
pub(super) async fn resolve(scope: &Scope<'_>, needs: &[Need<Want>]) -> Outcome<Option<RpmPin>> {
    let (named, from_locks): (Vec<_>, Vec<_>) =
        needs.iter().partition(|it| matches!(it.want, Want::Named(_)));
    let requests: Vec<_> = named.iter().map(|need| need.want.to_string()).collect();
    let mut pin =
        RpmPin { hosts: scope.lists().iter().map(|list| list.digest()).collect(), ..RpmPin::default() };
    let (mut trouble, mut failed, mut repositories) = (Trouble::default(), BTreeMap::new(), Vec::new());
    for architecture in scope.architectures().into_iter().filter(|_| !named.is_empty()) {
        match choose(scope, &architecture, &requests, &mut trouble).await {
            Ok((chosen, mut resolution)) => {
                repositories.extend(chosen);
                failed.append(&mut resolution.failed);
                pin.siblings_left.append(&mut resolution.siblings_left);
                pin.held_back.append(&mut resolution.held_back);
                trouble.warnings.extend(resolution.fallbacks.iter().map(Problem::warning));
            }
            Err(error) => failed.extend((0..named.len()).map(|place| (place, error.clone()))),
        }
    }
    for (place, need) in named.into_iter().enumerate() {
        match failed.remove(&place) {
            Some(error) => trouble.failures.push(Failure::of(Label::Rpm, need, error)),
            None => drop(pin.requested.insert(need.want.to_string())),
        }
    }
    if pin.requested.is_empty() {
        repositories.clear();
    }
    pin.requested.extend(locked::add(scope, &from_locks, &mut repositories, &mut trouble).await);
    pin.repositories = named_apart(repositories);
    Outcome { pins: Some(pin).filter(|pin| !pin.requested.is_empty()), trouble }
}

/// Asks each repository for its `repomd.xml`, through its mirror list and with its own certificates.
pub(super) async fn probe(scope: &Scope<'_>) -> Vec<Probe> {
    let mut probes = Vec::new();
    for architecture in scope.architectures() {
        let repositories = match scope.repositories(&architecture) {
            Ok(repositories) => repositories,
            Err(error) => return vec![Probe { url: "the rpm repositories".to_owned(), answer: Err(error) }],
        };
        let asked = repositories.iter().map(async |repository| Probe {
            url: repository.origin.without_tokens().of_file(INDEX_PATH),
            answer: repomd::fetch(scope.remote(repository), None).await.map(|_| 0),
        });
        probes.extend(join_all(asked).await);
    }
    probes
}

/// A repository is named after its id, and after its architecture too unless that is x86_64. So its name does not
/// depend on what else a run takes.
fn named_apart(repositories: Vec<RepositoryPin>) -> BTreeMap<String, RepositoryPin> {
    let mut named = BTreeMap::new();
    for repository in repositories {
        let full = match &repository.architecture[..] {
            "x86_64" => repository.id.clone(),
            other => format!("{}-{other}", repository.id),
        };
        let plain = plain_name(&full);
        let mut name = format!("{:.80}", plain.trim_start_matches(['.', '-']));
        if name.is_empty() || named.contains_key(&name) {
            name = format!(
                "{name}_{}",
                Digest::of(format!("{} {}", repository.id, repository.architecture).as_bytes()).short()
            );
        }
        named.insert(name, repository);
    }
    named
}

/// Every repository must be readable: without one, such as the updates, other versions would be chosen.
async fn choose(
    scope: &Scope<'_>,
    architecture: &str,
    requests: &[String],
    trouble: &mut Trouble,
) -> Result<(Vec<RepositoryPin>, Resolution)> {
    let repositories = scope.repositories(architecture)?;
    let opened = join_all(repositories.iter().map(|repository| open(scope, repository))).await;
    let (mut loaded, mut keys, mut broken) = (Vec::new(), Vec::new(), None);
    for (Repository { id, place, .. }, opened) in repositories.iter().zip(opened) {
        match opened {
            Ok((one, its_keys)) => {
                loaded.push(one);
                keys.push(its_keys);
            }
            Err(error) => {
                broken.get_or_insert(Error::new(
                    error.class,
                    format!("the rpm repository {id} could not be read"),
                ));
                trouble.failures.push(Failure {
                    kind: "repository",
                    name: id.clone(),
                    place: Some(place.clone()),
                    error,
                });
            }
        }
    }
    if let Some(error) = broken {
        return Err(error);
    }
    let lists = scope.lists().into_iter().filter(|list| list.native().is_none_or(|own| own == architecture));
    let (lists, requests): (Vec<_>, _) = (lists.cloned().collect(), requests.to_vec());
    let (cache, native) = (scope.upstream.cache.clone(), architecture.to_owned());
    let may_have_packages = !scope.hosts.empty_hosts;
    let kept = scope.earlier.map(kept::versions).unwrap_or_default();
    let mut resolution = blocking(move || {
        let paths = requests.iter().filter(|text| text.starts_with('/')).cloned().collect();
        let catalog = Catalog::new(loaded, cache, paths);
        kept::solve(&catalog, kept, |kept| {
            resolve::resolve(&catalog, &native, &requests, &lists, may_have_packages, kept)
        })
    })
    .await?;

    let mut pins = Vec::new();
    for ((repository, keys), share) in
        repositories.iter().zip(keys).zip(std::mem::take(&mut resolution.shares))
    {
        let remote = scope.remote(repository);
        let mut packages =
            try_join_all(share.packages.into_iter().map(|chosen| package_pin(remote, chosen))).await?;
        packages.sort_by_cached_key(PackagePin::path);
        pins.push(RepositoryPin {
            id: repository.id.clone(),
            architecture: architecture.to_owned(),
            origin: repository.origin.without_tokens(),
            restricted: remote.is_restricted().await?,
            priority: repository.priority,
            module_hotfixes: repository.module_hotfixes,
            keys,
            packages,
            groups: share.groups,
            modules: share.modules,
            errata: share.errata,
        });
    }
    Ok((pins, resolution))
}

/// A package that its index lists by another hash than SHA-256 has to be fetched in order to be pinned.
async fn package_pin(remote: Remote<'_>, chosen: Chosen) -> Result<PackagePin> {
    let Chosen { nevra, location, record, files, required_paths } = chosen;
    let blob = match location.checksum.kind {
        ChecksumKind::Sha256 => {
            Blob { digest: Digest::from_hex(&location.checksum.hex)?, size: location.size }
        }
        _ => remote
            .file_at(&location.href, location.checksum, None)
            .await
            .map_err(|error| error.about(&nevra))?,
    };
    Ok(PackagePin { required_paths, ..PackagePin::new(&nevra, location.href, blob, record, files) })
}

/// The repository with its metadata read, and the vendor's keys.
async fn open(scope: &Scope<'_>, repository: &Repository) -> Result<(Loaded, Vec<String>)> {
    let (remote, cache) = (scope.remote(repository), &scope.upstream.cache);
    let keys = vendor_keys(remote, &repository.keys, &scope.options.keyrings).await?;
    let files = repomd::fetch(remote, repository.signs_index.then_some(&keys)).await?;
    let fetch = async |types: &[&str]| {
        let Some(Listed { href, checksum, size }) = types.iter().find_map(|name| files.get(*name)) else {
            return Ok::<_, Error>(None);
        };
        let blob = remote.file_at(href, checksum.clone(), *size).await.map_err(|error| error.about(href))?;
        Ok(Some(Metadata { href: href.clone(), blob }))
    };
    // The primary index is read while the others still download.
    let index = async {
        let (primary, cache) = (fetch(&["primary"]).await?.expect("it is listed"), cache.clone());
        blocking(move || Index::read(&primary, &cache)).await
    };
    let (index, file_lists, errata, comps, modules) = tokio::try_join!(
        index,
        fetch(&["filelists"]),
        fetch(&["updateinfo"]),
        fetch(&["group_xz", "group_gz", "group"]),
        fetch(&["modules"]),
    )?;
    let (repository, cache) = (repository.clone(), cache.clone());
    let loaded = blocking(move || {
        let groups = comps.map(|comps| Group::read(&comps, &cache)).transpose()?.unwrap_or_default();
        let modules = modules.map(|file| Modules::read(&file, &cache)).transpose()?.unwrap_or_default();
        Ok(Loaded { repository, index, file_lists, errata, groups, modules })
    });
    Ok((loaded.await?, keys))
}
