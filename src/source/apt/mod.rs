//! Pins apt packages from their upstream archives, and fetches them.

mod index;
mod suite;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use futures_util::future::join_all;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use suite::Suite;

use super::{Failure, Upstream};
use crate::{
    apt::{self, Keyring, Listing, Request, Resolution, Universe},
    artifact::{AptRepository, Blob, Need, Problem},
    error::{Error, Result, blocking},
    lock::{AptPin, ArchivePin, PackagePin, SuitePin},
    net,
};

/// `+` is escaped, as apt does, because S3 reads it as a space.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The hosts' architectures. Empty means amd64.
    pub architectures: Vec<String>,
    /// Accept a Release, a signature or a key that has expired.
    pub allow_expired: bool,
    /// For repositories that give no key. When empty, the machine's own apt keyrings are used.
    pub keyrings: Vec<PathBuf>,
}

/// What a run asks of each repository.
struct Scope<'a> {
    upstream: &'a Upstream,
    options: &'a Options,
    natives: Vec<String>,
    /// The natives, and those that a request names.
    architectures: Vec<String>,
}

/// A repository with no packages chosen yet, and its uncompressed indexes, which are in the cache.
type Opened = (ArchivePin, Vec<(Listing, Blob)>);

/// Pins the packages that `needs` ask for, with their dependencies. Each need that fails is reported to
/// `upstream`, and is absent from `requested`. None when nothing could be pinned. Of repositories that share a
/// name, the first keeps it.
pub async fn resolve(
    upstream: &Upstream,
    repositories: &[AptRepository],
    needs: &[Need],
    options: &Options,
) -> Option<AptPin> {
    // A host gives apt the packages in the document's order, and apt's choices follow that order.
    let mut needs: Vec<_> = needs.iter().collect();
    needs.sort_by_key(|need| need.used_at.first());
    let (needs, requests): (Vec<_>, Vec<Request>) = needs
        .into_iter()
        .filter_map(|need| {
            let request =
                need.want.to_string().parse().map_err(|error| upstream.fail(Failure::of(need, error)));
            Some((need, request.ok()?))
        })
        .unzip();
    if needs.is_empty() {
        return None;
    }
    let scope = Scope::new(upstream, options, &requests);
    let repositories = apt::with_distinct_names(repositories);
    let (archives, mut resolution) = match scope.resolve(&repositories, requests).await {
        Ok(resolved) => resolved,
        Err(error) => {
            needs.iter().for_each(|need| upstream.fail(Failure::of(need, error.clone())));
            return None;
        }
    };
    let mut pin = AptPin { archives, ..AptPin::default() };
    for (place, need) in needs.into_iter().enumerate() {
        if let Some(error) = resolution.failed.remove(&place) {
            upstream.fail(Failure::of(need, error));
            continue;
        }
        if let Some(reason) = resolution.apart.get(&place) {
            let message = format!(
                "{} is carried, but no host can install it with all the other packages: {reason}",
                need.want
            );
            upstream.warn(Problem::warning(message).at(need.place()));
        }
        pin.requested.insert(need.want.to_string());
    }
    Some(pin).filter(|pin| !pin.requested.is_empty())
}

/// Brings one package into the cache.
pub async fn fetch(upstream: &Upstream, archive: &ArchivePin, package: &PackagePin) -> Result<()> {
    upstream
        .cache
        .download(&upstream.net, get(upstream, &archive.url, &package.filename)?, package.blob)
        .await
}

fn get(upstream: &Upstream, archive: &str, path: &str) -> Result<net::Request> {
    let path = apt::plain_path(path)?;
    upstream.get(&format!("{}/{}", archive.trim_end_matches('/'), utf8_percent_encode(&path, ESCAPED)))
}

impl<'a> Scope<'a> {
    fn new(upstream: &'a Upstream, options: &'a Options, requests: &[Request]) -> Self {
        let mut natives = distinct(options.architectures.iter().map(String::as_str));
        if natives.is_empty() {
            natives.push("amd64".to_owned());
        }
        natives.sort();
        let architectures = distinct(
            natives.iter().map(String::as_str).chain(requests.iter().filter_map(Request::architecture)),
        );
        Self { upstream, options, natives, architectures }
    }

    /// The archives, with the chosen packages in their suites, and what became of each request.
    /// Every repository must be readable: without one, such as the security archive, other versions would be chosen.
    async fn resolve(
        &self,
        repositories: &[AptRepository],
        requests: Vec<Request>,
    ) -> Result<(BTreeMap<String, ArchivePin>, Resolution)> {
        if repositories.is_empty() {
            return Err(Error::input("no apt archive is named to take it from")
                .hint("give apt's .list or .sources file with --apt-sources FILE"));
        }
        let opened = join_all(repositories.iter().map(|repository| self.open(repository))).await;
        let (mut archives, mut indexes, mut broken) = (BTreeMap::new(), Vec::new(), None);
        for (AptRepository { name, place, .. }, opened) in repositories.iter().zip(opened) {
            match opened {
                Ok((archive, listed)) => {
                    archives.insert(name.clone(), archive);
                    indexes.extend(listed);
                }
                Err(error) => {
                    broken.get_or_insert(Error::new(
                        error.class,
                        format!("the apt archive {name} could not be read"),
                    ));
                    self.upstream.fail(Failure {
                        kind: "archive",
                        name: name.clone(),
                        place: Some(place.clone()),
                        error,
                    });
                }
            }
        }
        broken.map_or(Ok(()), Err)?;
        let (cache, natives) = (self.upstream.cache.clone(), self.natives.clone());
        let resolution = blocking(move || {
            let mut universe = Universe::default();
            for (listing, blob) in indexes {
                let subject = format!("the index of {} {}", listing.repository, listing.suite);
                let file = fs_err::File::open(cache.path(blob.digest))?.into_file();
                universe.add(listing, file).map_err(|error| error.about(subject))?;
            }
            Ok(apt::resolve(&universe, &requests, &natives))
        });
        let mut resolution = resolution.await?;
        for (listing, package) in resolution.packages.drain(..) {
            let Listing { repository, suite, .. } = &*listing;
            let suite = archives.get_mut(repository).and_then(|archive| archive.suites.get_mut(suite));
            let suite = suite.expect("names are distinct, so each index's archive is here");
            suite.packages.push(package);
        }
        Ok((archives, resolution))
    }

    async fn open(&self, repository: &AptRepository) -> Result<Opened> {
        let (keys, keyrings) = (repository.keys.clone(), self.options.keyrings.clone());
        let keyring = Arc::new(
            blocking(move || Keyring::parse(&if keys.is_empty() { read_keyrings(keyrings)? } else { keys }))
                .await?,
        );
        let own = distinct(repository.architectures.iter().map(String::as_str).filter(|name| *name != "all"));
        let mut archive = ArchivePin {
            url: self.expanded(&repository.url)?,
            architectures: if own.is_empty() { self.architectures.clone() } else { own },
            components: distinct(repository.components.iter().map(String::as_str)),
            suites: BTreeMap::new(),
        };
        let names = distinct(repository.suites.iter().map(String::as_str));
        let names = names.iter().map(|name| self.expanded(name)).collect::<Result<Vec<_>>>()?;
        let suites = names
            .iter()
            .map(|name| Suite { scope: self, repository, archive: &archive, name, keyring: &keyring }.open());
        let (suites, mut indexes) = (join_all(suites).await, Vec::new());
        for (name, opened) in names.into_iter().zip(suites) {
            let (suite, listed): (SuitePin, _) = opened?;
            archive.suites.insert(name, suite);
            indexes.extend(listed);
        }
        Ok((archive, indexes))
    }

    /// Fills in apt's `$(ARCH)`.
    fn expanded(&self, text: &str) -> Result<String> {
        if text.contains("$(ARCH)") && self.natives.len() > 1 {
            return Err(Error::input("$(ARCH) cannot stand for several architectures")
                .hint("write one entry for each"));
        }
        Ok(text.replace("$(ARCH)", &self.natives[0]))
    }
}

fn distinct<'a>(items: impl Iterator<Item = &'a str>) -> Vec<String> {
    items.collect::<indexmap::IndexSet<_>>().into_iter().map(str::to_owned).collect()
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
