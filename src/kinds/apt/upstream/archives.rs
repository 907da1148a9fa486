//! Reads every archive, and chooses from them all the packages that the needs ask for.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use futures_util::future::join_all;

use super::{
    kept::Kept,
    scope::{Options, Scope, distinct},
    suite::Suite,
};
use crate::{
    base::{Blob, Error, Problem, Result, Store, blocking},
    kinds::{
        apt::{
            index::{Listing, Universe},
            pins::{AptPin, ArchivePin},
            repository::{AptRepository, with_distinct_names},
            request::{Request, Want},
            resolve::{Fleet, Resolution, resolve as choose_versions},
        },
        downloaded::Earlier,
        label::Label,
        need::{Failure, Need, Outcome, Trouble},
        upstream::Upstream,
    },
    pgp::Keyring,
};

/// A repository with no packages chosen yet.
struct Opened {
    archive: ArchivePin,
    /// Uncompressed, in the cache.
    indexes: Vec<(Listing, Blob)>,
    warnings: Vec<Problem>,
}

/// Pins the packages that `needs` ask for, with their dependencies. A need that fails is absent from `requested`.
/// Of repositories that share a name, the first keeps it.
pub(crate) async fn resolve(
    upstream: &Upstream,
    repositories: &[AptRepository],
    needs: &[Need<Want>],
    options: &Options,
    fleet: Fleet,
    earlier: Option<&Earlier<'_, Option<AptPin>>>,
) -> Outcome<Option<AptPin>> {
    // A host gives apt the packages in the document's order, and apt's choices follow that order.
    let mut needs: Vec<_> = needs.iter().collect();
    needs.sort_by_key(|need| need.used_at.first());
    let requests: Vec<_> = needs.iter().map(|need| need.want.request.clone()).collect();
    let scope = Scope::new(upstream, options, &requests, &fleet);
    let hosts = fleet.installed.iter().map(|list| list.digest()).collect();

    let mut trouble = Trouble::default();
    let chosen =
        choose(&scope, &with_distinct_names(repositories), requests, fleet, earlier, &mut trouble).await;
    let (archives, mut resolution) = match chosen {
        Ok(chosen) => chosen,
        Err(error) => {
            trouble
                .failures
                .extend(needs.iter().map(|need| Failure::of(Label::Package, need, error.clone())));
            return Outcome { pins: None, trouble };
        }
    };

    let mut pin = AptPin {
        requested: Default::default(),
        archives,
        hosts,
        siblings_left: resolution.siblings_left,
        held_back: resolution.held_back,
    };
    for (place, need) in needs.into_iter().enumerate() {
        if let Some(error) = resolution.failed.remove(&place) {
            trouble.failures.push(Failure::of(Label::Package, need, error));
            continue;
        }
        if let Some(reason) = resolution.apart.get(&place)
            && !matches!(need.want.request, Request::IfPresent(_))
        {
            let message = format!(
                "{} is carried, but no host can install it with all the other packages: {reason}",
                need.want
            );
            trouble.warnings.push(Problem::warning(message).at(need.place()));
        }
        pin.requested.insert(need.want.to_string());
    }
    Outcome { pins: Some(pin).filter(|pin| !pin.requested.is_empty()), trouble }
}

/// The archives, with the chosen packages in their suites, and what became of each request.
/// Every repository must be readable: without one, such as the security archive, other versions would be chosen.
async fn choose(
    scope: &Scope<'_>,
    repositories: &[AptRepository],
    requests: Vec<Request>,
    fleet: Fleet,
    earlier: Option<&Earlier<'_, Option<AptPin>>>,
    trouble: &mut Trouble,
) -> Result<(BTreeMap<String, ArchivePin>, Resolution)> {
    if repositories.is_empty() {
        return Err(Error::input("no apt archive is named to take it from")
            .hint("give apt's .list or .sources file with --apt-sources FILE"));
    }
    let opened = join_all(repositories.iter().map(|repository| open(scope, repository))).await;
    let (mut archives, mut indexes, mut broken) = (BTreeMap::new(), Vec::new(), None);
    for (AptRepository { name, place, .. }, opened) in repositories.iter().zip(opened) {
        match opened {
            Ok(Opened { archive, indexes: listed, warnings }) => {
                trouble.warnings.extend(warnings);
                archives.insert(name.clone(), archive);
                indexes.extend(listed);
            }
            Err(mut error) => {
                if let Some(hint) = error.hint.as_mut().filter(|hint| *hint == Keyring::KEY_HINT) {
                    hint.push_str(", in Signed-By, gpgkey or --apt-keyring");
                }
                broken.get_or_insert(Error::new(
                    error.class,
                    format!("the apt archive {name} could not be read"),
                ));
                trouble.failures.push(Failure {
                    kind: "archive",
                    name: name.clone(),
                    place: Some(place.clone()),
                    error,
                });
            }
        }
    }
    if let Some(error) = broken {
        return Err(error);
    }
    let cache = scope.upstream.cache.clone();
    let solve = move |indexes: Vec<(Listing, Blob)>| {
        let mut universe = Universe::default();
        for (listing, blob) in indexes {
            let subject = format!("the index of {} {}", listing.repository, listing.suite);
            universe.add(listing, cache.open(blob)?).map_err(|error| error.about(subject))?;
        }
        choose_versions(universe, &requests, &fleet)
    };
    let (kept, cache) = (earlier.map(Kept::new).transpose()?, scope.upstream.cache.clone());
    let resolution = blocking(move || match kept {
        Some(kept) => kept.solve(indexes, &cache, solve),
        None => solve(indexes),
    });
    let mut resolution = resolution.await?;
    for (listing, package) in resolution.packages.drain(..) {
        let Listing { repository, suite, .. } = &*listing;
        let suite = archives.get_mut(repository).and_then(|archive| archive.suites.get_mut(suite));
        let suite = suite.expect("names are distinct, so each index's archive is here");
        suite.packages.push(package);
    }
    super::sha512::add_digests(scope.upstream, archives.values_mut()).await?;
    Ok((archives, resolution))
}

async fn open(scope: &Scope<'_>, repository: &AptRepository) -> Result<Opened> {
    let (keys, keyrings) = (repository.keys.clone(), scope.options.keyrings.clone());
    let keyring = Arc::new(
        blocking(move || Keyring::parse(&if keys.is_empty() { read_keyrings(keyrings)? } else { keys }))
            .await?,
    );
    let own = distinct(repository.architectures.iter().map(String::as_str).filter(|name| *name != "all"));
    let mut archive = ArchivePin {
        url: scope.expanded(&repository.url)?,
        architectures: if own.is_empty() { scope.architectures.clone() } else { own },
        components: distinct(repository.components.iter().map(String::as_str)),
        suites: BTreeMap::new(),
    };
    let names = distinct(repository.suites.iter().map(String::as_str));
    let names = names.iter().map(|name| scope.expanded(name)).collect::<Result<Vec<_>>>()?;
    let suites = names
        .iter()
        .map(|name| Suite { scope, repository, archive: &archive, name, keyring: &keyring }.open());
    let suites = join_all(suites).await;
    let (mut indexes, mut warnings) = (Vec::new(), Vec::new());
    for (name, opened) in names.into_iter().zip(suites) {
        let suite = opened?;
        archive.suites.insert(name, suite.pin);
        indexes.extend(suite.indexes);
        warnings.extend(suite.warnings);
    }
    Ok(Opened { archive, indexes, warnings })
}

/// The files given, or else those that this machine's apt trusts for every archive.
fn read_keyrings(mut paths: Vec<PathBuf>) -> Result<Vec<Vec<u8>>> {
    if paths.is_empty() {
        let parts = std::fs::read_dir("/etc/apt/trusted.gpg.d").into_iter().flatten().flatten();
        paths = parts.map(|entry| entry.path()).chain(["/etc/apt/trusted.gpg".into()]).collect();
        paths.retain(|path| {
            path.is_file() && path.extension().is_some_and(|kind| kind == "gpg" || kind == "asc")
        });
    }
    paths.iter().map(|path| fs_err::read(path).map_err(Error::input)).collect()
}
