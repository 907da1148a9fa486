//! rpm packages as a kind.

use std::collections::HashMap;

use super::{
    bill,
    check::check,
    pins::{PackagePin, Published, RpmMirror, RpmPin, repository_path},
    presence,
    publish::{key_path, publish, repo_section},
    remote::{INDEX_PATH, Remote},
    request::{Locked, Want},
    scope::Scope,
    settings::{Declared, RpmSettings},
    signature, upstream,
};
use crate::{
    base::{
        Blob, Cause, Checksum, ChecksumKind, Error, LeftOut, Problem, Result, Store, blocking, path_segment,
    },
    cache::Cache,
    kinds::{
        artifact::{Artifact, Assurance},
        component::Bill,
        downloaded::{Download, Downloaded, Order},
        hosts::{INSTALLED, held_back_doubt, review_lists},
        kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
        label::Label,
        need::{Need, Outcome},
        presence::{Found, FoundRepository, Inquiry},
        siblings::siblings_doubt,
        target::{Target, leads_to},
        tree::Tree,
        upstream::Probe,
    },
    pgp::SigningKey,
};

const LIST_FLAG: &str = "--rpm-installed";

pub struct Rpm;

impl Kind for Rpm {
    const LABEL: Label = Label::Rpm;
    const FOLDER: Option<&'static str> = Some("rpm");

    type Want = Want;
    type Pins = Option<RpmPin>;
    type Sealed = Option<RpmMirror>;

    fn bare_name(want: &Want) -> String {
        match want {
            Want::Named(text) if !text.starts_with('@') => text.split(' ').next().unwrap_or(text).to_owned(),
            other => other.to_string(),
        }
    }

    fn holds(pins: &Self::Pins, want: &Want) -> bool {
        pins.as_ref().is_some_and(|pin| pin.requested.contains(&want.to_string()))
    }

    fn held(pins: &Self::Pins) -> Vec<String> {
        pins.iter().flat_map(|pin| pin.requested.iter().cloned()).collect()
    }

    fn features(pins: &Self::Pins) -> Vec<&'static str> {
        pins.iter().map(|_| "rpm").collect()
    }

    fn artifacts(section: &Section<Self>) -> Vec<Artifact> {
        let packages = section.pins.iter().flat_map(RpmPin::packages);
        let artifacts = packages.map(|(repository, package)| {
            let (name, origin) = (
                format!("{}.{}", package.name, package.architecture),
                repository.origin.of_file(&package.href),
            );
            let artifact = Artifact::new(Self::LABEL, &name, &package.version, &origin, Assurance::Signature);
            Artifact { restricted: repository.restricted, ..artifact.with([package.blob]) }
        });
        artifacts.collect()
    }

    fn metadata(section: &Section<Self>) -> Vec<(String, Blob)> {
        let mut all = Vec::new();
        for (name, repository) in section.sealed.iter().flat_map(|mirror| &mirror.repositories) {
            all.extend(repository.files.values().map(|blob| (format!("rpm repository {name}"), *blob)));
        }
        all
    }

    fn bill(section: &Section<Self>, artifacts: &[Artifact]) -> Bill {
        section.pins.as_ref().map(|pin| bill::bill(pin, artifacts)).unwrap_or_default()
    }

    /// `current` is the first release's repository of each name.
    fn publish(sections: &[Section<Self>], tree: &mut Tree) -> Result<()> {
        let mirrors = sections.iter().filter_map(|section| section.sealed.as_ref());
        for (name, repository) in mirrors.flat_map(|mirror| &mirror.repositories) {
            let (lasting, current) =
                (repository_path(name, &repository.id), repository_path(name, "current"));
            tree.add_repository(&lasting, &current, &repository.files, |path| path.starts_with(INDEX_PATH));
        }
        Ok(())
    }

    fn check(section: &Section<Self>, store: &dyn Store) -> Result<()> {
        unlisted(section, store).map(drop)
    }

    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut> {
        let whole =
            |error: Error| vec![LeftOut::gap("repository", "the rpm mirror".to_owned(), &error.message)];
        unlisted(section, mirror.store).unwrap_or_else(whole)
    }

    /// A package that is named keeps its name. It is its repository that moves.
    fn address(section: &Section<Self>, want: &Want, target: &Target) -> Result<String> {
        let Want::Locked(file) = want else { return Ok(want.to_string()) };
        let found = candidates(section, file).find(|(_, _, package)| package.href == file.url);
        let (name, published, package) =
            found.ok_or_else(|| Error::failed(format!("{want} was not published")))?;
        target.url(&format!("{}/{}", repository_path(name, &published.id), package.path()))
    }

    fn meanings(section: &Section<Self>, wants: &[&Want], target: &Target) -> Vec<Meaning<Want>> {
        let meaning = |want: &&Want| {
            let Want::Locked(file) = want else { return Meaning::Upstream };
            let is_meant = |name: &str, package: &PackagePin| {
                package.href.contains("://")
                    && file.url.contains(&format!("/rpm/{name}/"))
                    && leads_to(&file.url, &package.path())
            };
            match candidates(section, file).find(|(name, _, package)| is_meant(name, package)) {
                Some((.., package)) => {
                    Meaning::Pinned(Want::Locked(Locked { url: package.href.clone(), ..file.clone() }))
                }
                None => Meaning::unknown(target.serves(&file.url, "rpm")),
            }
        };
        wants.iter().map(meaning).collect()
    }

    /// Hosts of several architectures each get a file.
    fn client_files(section: &Section<Self>, target: &Target) -> Result<ClientFiles> {
        let mut files = ClientFiles::new();
        let (Some(pin), Some(mirror)) = (section.pins, section.sealed) else { return Ok(files) };
        for (name, repository) in &pin.repositories {
            let is_alone =
                pin.repositories.values().all(|other| other.architecture == repository.architecture);
            let suffix =
                if is_alone { String::new() } else { format!("-{}", path_segment(&repository.architecture)) };
            for (folder, id) in [("", &mirror.repository(name)?.id[..]), ("node/yum/", "current")] {
                let text = files.entry(format!("{folder}stowage{suffix}.repo")).or_default();
                let gap = if text.is_empty() { "" } else { "\n" };
                text.extend([gap, &repo_section(name, repository, &target.url(&repository_path(name, id))?)]);
            }
            files.extend(
                repository.keys.iter().map(|key| (format!("node/yum/{}", key_path(key)), key.clone())),
            );
        }
        files.insert("node/yum/keys/stowage.asc".to_owned(), mirror.public_key.clone());
        Ok(files)
    }
}

/// The published packages of the file's repository.
fn candidates<'a>(
    section: &Section<'a, Rpm>,
    file: &'a Locked,
) -> impl Iterator<Item = (&'a str, &'a Published, &'a PackagePin)> {
    let sealed = section.sealed;
    let repositories = section.pins.iter().flat_map(|pin| &pin.repositories);
    let own =
        repositories.filter(|(_, it)| (&it.id, &it.architecture) == (&file.repository, &file.architecture));
    let published =
        own.filter_map(move |(name, pin)| Some((name, sealed.as_ref()?.repositories.get(name)?, pin)));
    published.flat_map(|(name, published, pin)| {
        pin.packages.iter().map(move |package| (&name[..], published, package))
    })
}

fn unlisted(section: &Section<Rpm>, store: &dyn Store) -> Result<Vec<LeftOut>> {
    match (section.pins, section.sealed) {
        (Some(pin), Some(mirror)) => check(pin, mirror, store),
        (Some(_), None) => Err(Error::failed("the lock pins rpm packages, and there is no repository")),
        (None, _) => Ok(Vec::new()),
    }
}

impl Downloaded for Rpm {
    const PINS_BY_DOWNLOADING: bool = false;
    const SIGNS: bool = true;

    type Settings = RpmSettings;
    type Declared = Declared;

    fn review(order: &Order<Self>, any_named: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        if !any_named && !order.declared.sources.is_empty() {
            let doubt = Problem::doubt(
                Cause::NotCarried,
                "no rpm package is named, so the repositories stay upstream",
            );
            problems.push(doubt.hint("name the packages that the hosts will install from them"));
        }
        let named = order.needs.iter().find(|need| matches!(need.want, Want::Named(_)));
        if let Some(need) = named.filter(|_| order.pinned.is_none()) {
            match scope(order).repositories(scope(order).architectures().first().expect("there is a default"))
            {
                Ok(repositories) if repositories.is_empty() => {
                    let problem =
                        Problem::error("rpm packages are named, and no enabled repository to take them from");
                    problems.push(
                        problem
                            .at(need.place())
                            .hint("give a .repo file under `sources`, or with --rpm-sources FILE"),
                    );
                }
                Ok(_) => {}
                Err(error) => problems.push(error.into()),
            }
        }
        let upgrade = order.needs.iter().find(|need| need.want.to_string() == INSTALLED);
        problems.extend(review_lists(
            &scope(order).lists().iter().map(|list| list.digest()).collect(),
            order.pinned.and_then(Option::as_ref).map(|pin| &pin.hosts),
            upgrade.and_then(|need| need.place()),
            LIST_FLAG,
        ));
        problems.extend(
            order.pinned.and_then(Option::as_ref).into_iter().flat_map(|pin| changed_checksums(order, pin)),
        );
        problems
    }

    async fn probe(order: &Order<'_, Self>) -> Vec<Probe> {
        upstream::probe(&scope(order)).await
    }

    async fn resolve(order: &Order<'_, Self>) -> Outcome<Self::Pins> {
        let mut outcome = match order.pinned {
            Some(pins) => Outcome { pins: pins.clone(), ..Outcome::default() },
            None => upstream::resolve(&scope(order), &order.needs).await,
        };
        if let Some(pin) = &outcome.pins {
            outcome.trouble.warnings.extend(siblings_doubt(&pin.siblings_left, LIST_FLAG));
            outcome.trouble.warnings.extend(pin.held_back.iter().map(|reason| held_back_doubt(reason)));
        }
        outcome
    }

    fn downloads(pins: &Self::Pins) -> Vec<Download> {
        let downloads = pins.iter().flat_map(RpmPin::packages).map(|(repository, package)| Download {
            name: package.nevra().to_string(),
            pin: package.versioned_name(),
            blob: package.blob,
            url: Ok(repository.origin.of_file(&package.href)),
        });
        downloads.collect()
    }

    /// The lock holds no token and no certificate, so those come from the repository's `.repo` file.
    async fn download(order: &Order<'_, Self>, pins: &Self::Pins, download: &Download) -> Result<()> {
        let blob = download.blob;
        let holders: Vec<_> =
            pins.iter().flat_map(RpmPin::packages).filter(|(_, package)| package.blob == blob).collect();
        for (repository, package) in holders {
            // A run with a lock need not give the variables, and then has only what the lock says.
            let declared = scope(order).repositories(&repository.architecture).unwrap_or_default();
            let declared = declared.into_iter().find(|it| {
                it.id == repository.id
                    && (package.href.contains("://") || it.origin.without_tokens() == repository.origin)
            });
            let (origin, tls) = declared
                .map_or_else(|| (repository.origin.clone(), Default::default()), |it| (it.origin, it.tls));
            let remote = Remote {
                upstream: order.upstream,
                connections: &order.options.connections,
                origin: &origin,
                tls: &tls,
            };
            let checksum = Checksum { kind: ChecksumKind::Sha256, hex: blob.digest.hex() };
            if let Err(error) = remote.file_at(&package.href, checksum, Some(blob.size)).await
                && !order.upstream.recover(&download.name, blob).await?
            {
                return Err(error);
            }
            let (cache, nevra, keys) =
                (order.upstream.cache.clone(), package.nevra(), repository.keys.clone());
            blocking(move || signature::verify(&cache, blob, &nevra, &keys)).await?;
        }
        Ok(())
    }

    fn find(inquiry: &Inquiry<Self::Pins, Self::Declared>, needs: &[Need<Want>]) -> Vec<Vec<Found>> {
        needs.iter().map(|need| vec![presence::find(inquiry, &need.want)]).collect()
    }

    fn find_repositories(inquiry: &Inquiry<Self::Pins, Self::Declared>) -> Vec<FoundRepository> {
        presence::find_repositories(inquiry)
    }

    fn seal(pins: &Self::Pins, key: Option<&SigningKey>, cache: &Cache) -> Result<Self::Sealed> {
        let (Some(pin), Some(key)) = (pins, key) else { return Ok(None) };
        publish(pin, key, &|bytes| cache.put(bytes)).map(Some)
    }

    fn signer(sealed: &Self::Sealed) -> Option<&str> {
        sealed.as_ref().map(|mirror| &mirror.fingerprint[..])
    }
}

/// An error for each URL whose SHA-256 in a lock file is not the one that `--lock` pins.
fn changed_checksums(order: &Order<Rpm>, pin: &RpmPin) -> Vec<Problem> {
    let digests: HashMap<_, _> = pin.packages().map(|(_, it)| (&it.href, it.blob.digest.hex())).collect();
    let changed = order.needs.iter().filter(|need| {
        let pinned = digests.get(&need.want.to_string());
        need.checksums
            .iter()
            .any(|it| it.kind == ChecksumKind::Sha256 && pinned.is_some_and(|hex| *hex != it.hex))
    });
    let problems = changed.map(|need| {
        let problem = Problem::error(format!("{} has another checksum in the lock", need.want));
        problem.at(need.place()).hint("make the lock again with `stowage lock`")
    });
    problems.collect()
}

fn scope<'a>(order: &'a Order<'a, Rpm>) -> Scope<'a> {
    Scope {
        upstream: order.upstream,
        options: order.options,
        hosts: order.hosts,
        declared: order.declared,
        earlier: order.earlier.as_ref(),
    }
}
