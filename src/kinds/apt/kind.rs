//! apt's packages as a kind.

use super::{
    bill,
    check::check,
    installed::Installed,
    path::{archive_path, file_url},
    pins::{AptMirror, AptPin},
    presence,
    publish::{publish, sources_file},
    request::{Request, Want},
    resolve::Fleet,
    settings::Declared,
    upstream,
};
use crate::{
    base::{Blob, Cause, Error, LeftOut, Problem, Result, Store},
    cache::Cache,
    kinds::{
        artifact::{Artifact, Assurance},
        component::Bill,
        downloaded::{Download, Downloaded, Order},
        hosts::{held_back_doubt, review_lists},
        kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
        label::Label,
        need::{Failure, Need, Outcome, Trouble},
        presence::{Found, FoundRepository, Inquiry},
        siblings::siblings_doubt,
        target::Target,
        tree::Tree,
        upstream::Probe,
    },
    pgp::SigningKey,
};

const LIST_FLAG: &str = "--apt-installed";

/// With part of an archive, apt may find that the only way to install a package is to remove another.
const NO_REMOVAL: &str = "// For /etc/apt/apt.conf.d/. To remove a package on purpose, pass -o APT::Get::Remove=true.\n\
                          APT::Get::Remove \"false\";\n";

pub struct Apt;

impl Kind for Apt {
    const LABEL: Label = Label::Package;
    const FOLDER: Option<&'static str> = Some("apt");

    type Want = Want;
    type Pins = Option<AptPin>;
    type Sealed = Option<AptMirror>;

    fn bare_name(want: &Want) -> String {
        want.text.split(['=', '/', ':']).next().unwrap_or_default().to_owned()
    }

    fn holds(pins: &Self::Pins, want: &Want) -> bool {
        pins.as_ref().is_some_and(|pin| pin.requested.contains(&want.text))
    }

    fn held(pins: &Self::Pins) -> Vec<String> {
        pins.iter().flat_map(|pin| pin.requested.iter().cloned()).collect()
    }

    fn features(_: &Self::Pins) -> Vec<&'static str> {
        Vec::new()
    }

    fn artifacts(section: &Section<Self>) -> Vec<Artifact> {
        let mut all = Vec::new();
        for (archive, package) in section.pins.iter().flat_map(AptPin::packages) {
            let name = format!("{}:{}", package.name, package.architecture);
            let origin = format!("{}/{}", archive.url.trim_end_matches('/'), package.filename);
            let artifact = Artifact::new(Self::LABEL, &name, &package.version, &origin, Assurance::Signature);
            all.push(artifact.with([package.blob]));
        }
        all
    }

    fn metadata(section: &Section<Self>) -> Vec<(String, Blob)> {
        let mut all = Vec::new();
        for (name, archive) in section.sealed.iter().flat_map(|mirror| &mirror.archives) {
            all.extend(archive.files.values().map(|blob| (format!("apt archive {name}"), *blob)));
        }
        all
    }

    fn bill(section: &Section<Self>, artifacts: &[Artifact]) -> Bill {
        section.pins.as_ref().map(|pin| bill::bill(pin, artifacts)).unwrap_or_default()
    }

    /// `current` is the first release's archive of each name.
    fn publish(sections: &[Section<Self>], tree: &mut Tree) -> Result<()> {
        let mirrors = sections.iter().filter_map(|section| section.sealed.as_ref());
        for (name, archive) in mirrors.flat_map(|mirror| &mirror.archives) {
            let lasting = archive_path(name, &archive.id);
            let current = archive_path(name, "current");
            tree.add_repository(&lasting, &current, &archive.files, |path| !path.ends_with(".deb"));
        }
        Ok(())
    }

    fn check(section: &Section<Self>, store: &dyn Store) -> Result<()> {
        unlisted(section, store).map(drop)
    }

    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut> {
        unlisted(section, mirror.store).unwrap_or_else(|error| {
            vec![LeftOut::gap("archive", "the apt mirror".to_owned(), &error.message)]
        })
    }

    /// A package keeps its name. It is its archive that moves.
    fn address(_: &Section<Self>, want: &Want, _: &Target) -> Result<String> {
        Ok(want.text.clone())
    }

    fn meanings(_: &Section<Self>, wants: &[&Want], _: &Target) -> Vec<Meaning<Want>> {
        vec![Meaning::Upstream; wants.len()]
    }

    fn client_files(section: &Section<Self>, target: &Target) -> Result<ClientFiles> {
        let (Some(pin), Some(mirror)) = (section.pins, section.sealed) else { return Ok(ClientFiles::new()) };
        let lasting =
            sources_file(pin, mirror, |name, archive| target.url(&archive_path(name, &archive.id)))?;
        let following = sources_file(pin, mirror, |name, _| target.url(&archive_path(name, "current")))?;
        Ok(ClientFiles::from([
            ("stowage.sources".to_owned(), lasting),
            ("stowage.asc".to_owned(), mirror.public_key.clone()),
            ("node/apt/stowage.sources".to_owned(), following),
            ("node/apt/stowage.conf".to_owned(), NO_REMOVAL.to_owned()),
        ]))
    }
}

fn unlisted(section: &Section<Apt>, store: &dyn Store) -> Result<Vec<LeftOut>> {
    match (section.pins, section.sealed) {
        (Some(pin), Some(mirror)) => check(pin, mirror, &|blob| store.read(blob)),
        (Some(_), None) => Err(Error::failed("the lock pins packages, and there is no apt archive")),
        (None, _) => Ok(Vec::new()),
    }
}

impl Downloaded for Apt {
    const PINS_BY_DOWNLOADING: bool = false;
    const SIGNS: bool = true;

    type Settings = super::settings::AptSettings;
    type Declared = Declared;

    fn review(order: &Order<Self>, any_named: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        if !any_named {
            for archive in &order.declared.archives {
                let message =
                    format!("no package is named, so the apt archive {} stays upstream", archive.name);
                let doubt = Problem::doubt(Cause::NotCarried, message).at(archive.place.clone());
                problems.push(doubt.hint("name the packages that the hosts will install from it"));
            }
        }
        let has_archive = order.pinned.is_some()
            || !order.declared.archives.is_empty()
            || !order.options.sources.is_empty();
        if let Some(need) = order.needs.first().filter(|_| !has_archive) {
            let problem = Problem::error("packages are named, and no apt archive to take them from");
            problems.push(problem.at(need.place()).hint("give the hosts' sources with --apt-sources FILE"));
        }
        let lists = order.declared.installed.iter().chain(&order.options.installed);
        let upgrade = order.needs.iter().find(|need| need.want.request == Request::Installed);
        problems.extend(review_lists(
            &lists.map(Installed::digest).collect(),
            order.pinned.and_then(Option::as_ref).map(|pin| &pin.hosts),
            upgrade.and_then(|need| need.place()),
            LIST_FLAG,
        ));
        problems
    }

    async fn probe(order: &Order<'_, Self>) -> Vec<Probe> {
        upstream::probe(order.upstream, &order.declared.archives, order.options, &order.hosts.arch).await
    }

    async fn resolve(order: &Order<'_, Self>) -> Outcome<Self::Pins> {
        let mut outcome = match order.pinned {
            Some(pins) => Outcome { pins: pins.clone(), ..Outcome::default() },
            None => choose(order).await,
        };
        if let Some(pin) = &outcome.pins {
            outcome.trouble.warnings.extend(siblings_doubt(&pin.siblings_left, LIST_FLAG));
            outcome.trouble.warnings.extend(pin.held_back.iter().map(|reason| held_back_doubt(reason)));
        }
        outcome
    }

    fn downloads(pins: &Self::Pins) -> Vec<Download> {
        let packages = pins.iter().flat_map(AptPin::packages);
        let downloads = packages.map(|(archive, package)| Download {
            name: package.versioned_name(),
            pin: package.versioned_name(),
            blob: package.blob,
            url: file_url(&archive.url, &package.filename),
        });
        downloads.collect()
    }

    fn find(inquiry: &Inquiry<Self::Pins, Self::Declared>, needs: &[Need<Want>]) -> Vec<Vec<Found>> {
        needs.iter().map(|need| vec![presence::find(inquiry, &need.want)]).collect()
    }

    fn find_repositories(inquiry: &Inquiry<Self::Pins, Self::Declared>) -> Vec<FoundRepository> {
        presence::find_archives(inquiry)
    }

    fn seal(pins: &Self::Pins, key: Option<&SigningKey>, cache: &Cache) -> Result<Self::Sealed> {
        let (Some(pin), Some(key)) = (pins, key) else { return Ok(None) };
        let (mirror, files) = publish(pin, key)?;
        for bytes in &files {
            cache.put(bytes)?;
        }
        Ok(Some(mirror))
    }

    fn signer(sealed: &Self::Sealed) -> Option<&str> {
        sealed.as_ref().map(|mirror| &mirror.fingerprint[..])
    }
}

async fn choose(order: &Order<'_, Apt>) -> Outcome<Option<AptPin>> {
    let mut repositories = [&order.declared.archives[..], &order.options.sources].concat();
    let mut trouble = Trouble::default();
    for repository in &mut repositories {
        if let Err(error) = repository.read_keys("".as_ref()) {
            trouble.failures.push(Failure {
                kind: "archive",
                name: repository.url.clone(),
                place: None,
                error,
            });
        }
    }
    if !trouble.failures.is_empty() {
        // No package can be chosen while an archive that may have it is unread.
        let unresolved = Error::failed("an archive's key could not be read");
        trouble
            .failures
            .extend(order.needs.iter().map(|need| Failure::of(Apt::LABEL, need, unresolved.clone())));
        return Outcome { pins: None, trouble };
    }
    let fleet = Fleet::new(order.hosts, [&order.declared.installed[..], &order.options.installed].concat());
    upstream::resolve(
        order.upstream,
        &repositories,
        &order.needs,
        order.options,
        fleet,
        order.earlier.as_ref(),
    )
    .await
}
