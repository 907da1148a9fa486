//! Python packages as a kind.

use pep508_rs::VersionOrUrl;

use super::{
    Python,
    choose::is_wheel,
    pins::{Pins, Want, index_path},
    presence,
    project::{Declared, Requirement, Source, parse_requirement},
    publish, resolve,
    settings::PythonSettings,
};
use crate::{
    base::{Blob, Cause, LeftOut, Problem, Result, Store, path_segment},
    cache::Cache,
    kinds::{
        artifact::{Artifact, Assurance},
        component::{Bill, Component, last_segment, purl},
        downloaded::{Download, Downloaded, Order},
        kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
        label::Label,
        need::{Need, Outcome},
        presence::{Found, FoundRepository, Inquiry},
        target::Target,
        tree::Tree,
        upstream::Probe,
    },
    pgp::SigningKey,
};

impl Kind for Python {
    const LABEL: Label = Label::Python;
    const FOLDER: Option<&'static str> = Some("pypi");

    type Want = Want;
    type Pins = Pins;
    type Sealed = ();

    fn bare_name(want: &Want) -> String {
        want.name.clone()
    }

    fn holds(pins: &Pins, want: &Want) -> bool {
        pins.wants.contains(&want.to_string())
    }

    fn held(pins: &Pins) -> Vec<String> {
        pins.wants.iter().cloned().collect()
    }

    fn features(pins: &Pins) -> Vec<&'static str> {
        if *pins == Pins::default() { Vec::new() } else { vec!["python"] }
    }

    fn artifacts(section: &Section<Self>) -> Vec<Artifact> {
        let mut all = Vec::new();
        for package in section.pins.packages.values() {
            for file in &package.files {
                let assurance = Assurance::pinned_if(file.locked);
                let folder = file.index.as_ref().map(|index| format!("{index}/")).unwrap_or_default();
                let mut artifact =
                    Artifact::new(Self::LABEL, &package.name, &package.version, &file.url, assurance)
                        .with_file(format!("python/{folder}{}", path_segment(&file.name)), file.blob);
                artifact.restricted = file.restricted;
                artifact.licence = package.licence.clone();
                if !is_wheel(&file.name) {
                    artifact.notes.push("a source package, which each host builds".to_owned());
                }
                if let Some(reason) = &file.yanked {
                    artifact
                        .cautions
                        .push(format!("yanked by its publisher. {reason}").trim_end().to_owned());
                }
                all.push(artifact);
            }
        }
        all
    }

    fn metadata(_: &Section<Self>) -> Vec<(String, Blob)> {
        Vec::new()
    }

    fn bill(_: &Section<Self>, artifacts: &[Artifact]) -> Bill {
        let component = |package: &Artifact| {
            let file = package.files.first();
            let name = file.map_or("", |(path, _)| last_segment(path));
            let purl = purl("pypi", &package.name, &package.pin, &[("file_name", name)]);
            Component {
                sha256: file.map(|(_, blob)| blob.digest),
                ..Component::new("library", package, purl)
            }
        };
        artifacts.iter().map(component).collect()
    }

    fn publish(sections: &[Section<Self>], tree: &mut Tree) -> Result<()> {
        publish::publish(sections.iter().map(|section| section.pins), tree);
        Ok(())
    }

    fn check(_: &Section<Self>, _: &dyn Store) -> Result<()> {
        Ok(())
    }

    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut> {
        let mut gaps = Vec::new();
        for (key, package) in &section.pins.packages {
            for file in &package.files {
                let page = format!("{}/{}", index_path(file.index.as_deref()), package.name);
                let unlisted = mirror.tree.get(&page).is_none().then(|| format!("{page} is not served"));
                if let Some(fault) = mirror.tree.fault(&file.path(), file.blob).or(unlisted) {
                    gaps.push(LeftOut::gap(Self::LABEL.as_str(), key.clone(), &fault));
                }
            }
        }
        gaps
    }

    fn address(_: &Section<Self>, want: &Want, target: &Target) -> Result<String> {
        target.url(&index_path(want.index.as_deref()))
    }

    /// A want is the same before and after a rewrite.
    fn meanings(_: &Section<Self>, wants: &[&Want], _: &Target) -> Vec<Meaning<Want>> {
        vec![Meaning::Upstream; wants.len()]
    }

    fn client_files(section: &Section<Self>, target: &Target) -> Result<ClientFiles> {
        if section.pins.wants.is_empty() { Ok(ClientFiles::new()) } else { publish::client_files(target) }
    }
}

impl Downloaded for Python {
    /// The proof reads the wheels, but with `--lock` they are plain downloads, which a delta's base spares.
    const PINS_BY_DOWNLOADING: bool = false;
    const SIGNS: bool = false;

    type Settings = PythonSettings;
    type Declared = Declared;

    fn review(order: &Order<Self>, _: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        let is_carried = |tool: &Requirement| order.needs.iter().any(|need| may_meet(&need.want, tool));
        for project in order.declared.projects.iter().filter(|_| !order.needs.is_empty()) {
            let searches =
                project.entries.iter().any(|it| matches!(it.source, Source::Index { url: None, .. }));
            if order.pinned.is_none() && searches && resolve::indexes(order, project).is_empty() {
                let problem = Problem::error(format!("{} names no Python index", project.path));
                problems
                    .push(problem.hint("give one with --python-index URL, or as `index` in stowage.yaml"));
            }
            for host in resolve::named_hosts(order, project) {
                if order.pinned.is_some_and(|pins| !pins.hosts.contains(&host.to_string())) {
                    let problem = Problem::error(format!("the lock has no Python packages for {host}"));
                    problems.push(problem.hint("make the lock again with `stowage lock`"));
                }
            }
            for (text, place) in &project.build_requires {
                if parse_requirement(text).is_ok_and(|tool| !is_carried(&tool)) {
                    let message = format!("the project itself is built with {text}, which no lock names");
                    let hint = "name it in a requirements file, or install only the project's dependencies";
                    problems.push(Problem::doubt(Cause::NotCarried, message).at(place.clone()).hint(hint));
                }
            }
        }
        problems
    }

    async fn probe(order: &Order<'_, Self>) -> Vec<Probe> {
        resolve::probe(order).await
    }

    async fn resolve(order: &Order<'_, Self>) -> Outcome<Pins> {
        resolve::resolve(order).await
    }

    fn downloads(pins: &Pins) -> Vec<Download> {
        let mut all = Vec::new();
        for package in pins.packages.values() {
            for file in &package.files {
                let pin = format!("{}=={}", package.name, package.version);
                all.push(Download {
                    name: file.name.clone(),
                    pin,
                    blob: file.blob,
                    url: Ok(file.url.clone()),
                });
            }
        }
        all
    }

    fn find(inquiry: &Inquiry<Self::Pins, Self::Declared>, needs: &[Need<Want>]) -> Vec<Vec<Found>> {
        let mut found = presence::find(inquiry.declared, &inquiry.releases);
        needs.iter().map(|need| found.remove(&need.want).unwrap_or_default()).collect()
    }

    fn find_repositories(_: &Inquiry<Self::Pins, Self::Declared>) -> Vec<FoundRepository> {
        Vec::new()
    }

    fn seal(_: &Pins, _: Option<&SigningKey>, _: &Cache) -> Result<()> {
        Ok(())
    }

    fn signer((): &()) -> Option<&str> {
        None
    }
}

/// A want that leaves its version open counts as meeting any range.
fn may_meet(want: &Want, requirement: &Requirement) -> bool {
    let pinned = want.versions.strip_prefix("==").and_then(|version| version.parse().ok());
    let fits = match (pinned, &requirement.version_or_url) {
        (Some(version), Some(VersionOrUrl::VersionSpecifier(allowed))) => allowed.contains(&version),
        _ => true,
    };
    want.name == requirement.name.as_ref() && fits
}
