//! Helm charts as a kind. Each is served both in a Helm repository and, through a hook, in the registry.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{
    index::Index,
    pins::{ChartPin, Want},
};
use crate::{
    base::{Blob, Digest, LeftOut, Result, Store, encode_path},
    kinds::{
        artifact::{Artifact, Assurance},
        component::{Bill, Component, purl},
        history::{History, successor},
        kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
        label::Label,
        target::{Target, leads_to},
        tree::{Resource, Served, Tree},
        version,
    },
    oci::{Manifests, Naming, Repositories, chart_tag},
};

pub struct Helm;

/// By the name of the want.
type Pins = BTreeMap<String, ChartPin>;

fn charts(pins: &Pins) -> impl Iterator<Item = (Want, &ChartPin)> {
    pins.iter().map(|(key, chart)| (chart.want(key), chart))
}

pub(crate) fn add_to_registry(
    pins: &Pins,
    manifests: &Manifests,
    naming: Naming,
    registry: &mut Repositories,
) {
    for (want, chart) in charts(pins) {
        let repository = registry.entry(want.at_mirror(naming)).or_default();
        repository.add(manifests, chart.manifest, Some(&chart_tag(chart.listed_version())));
        repository.attach(manifests, &chart.endorsements);
    }
}

impl Kind for Helm {
    const LABEL: Label = Label::Helm;
    const FOLDER: Option<&'static str> = Some("charts");

    type Want = Want;
    type Pins = Pins;
    type Sealed = ();

    fn bare_name(want: &Want) -> String {
        format!("{}/{}", want.repository, want.name)
    }

    fn holds(pins: &Pins, want: &Want) -> bool {
        pins.contains_key(&want.to_string())
    }

    fn held(pins: &Pins) -> Vec<String> {
        pins.keys().cloned().collect()
    }

    fn features(pins: &Pins) -> Vec<&'static str> {
        if pins.values().any(|chart| chart.listed_as.is_some()) {
            vec!["listed-versions"]
        } else {
            Vec::new()
        }
    }

    fn artifacts(section: &Section<Self>) -> Vec<Artifact> {
        let mut all = Vec::new();
        for (name, chart) in section.pins {
            let mut artifact = Artifact::new(
                Self::LABEL,
                name,
                chart.archive.digest,
                &chart.repository,
                Assurance::FirstUse,
            );
            artifact.version = Some(chart.version.clone());
            artifact.notes.push(format!("version {}", chart.version));
            if chart.digest_published {
                artifact.notes.push("matches its repository's digest".to_owned());
            }
            all.push(
                artifact.endorsed(&chart.endorsements).with(section.manifests.content_under(chart.tops())),
            );
        }
        all
    }

    fn metadata(_: &Section<Self>) -> Vec<(String, Blob)> {
        Vec::new()
    }

    fn bill(section: &Section<Self>, artifacts: &[Artifact]) -> Bill {
        let component = |artifact: &Artifact| {
            let chart = &section.pins[&artifact.name];
            let qualifiers = [("checksum", &artifact.pin[..]), ("repository_url", &artifact.origin)];
            let purl = purl("generic", &chart.name, &chart.version, &qualifiers);
            Component { version: chart.version.clone(), ..Component::new("application", artifact, purl) }
        };
        artifacts.iter().map(component).collect()
    }

    /// Each index lists the charts of every release. It is JSON, which is YAML too.
    fn publish(sections: &[Section<Self>], tree: &mut Tree) -> Result<()> {
        let mut indexes = BTreeMap::<String, BTreeMap<&str, Vec<Value>>>::new();
        for (want, chart) in sections.iter().flat_map(|section| charts(section.pins)) {
            let folder = want.folder();
            let path = format!("{folder}/{}", chart.archive_name());
            // An earlier release may have other bytes under this version.
            if tree.files().contains_key(&path) {
                continue;
            }
            if let Some(provenance) = chart.provenance {
                tree.add(format!("{path}.prov"), Served::blob(provenance));
            }
            tree.add(path, Served::blob(chart.archive));
            indexes.entry(folder).or_default().entry(&chart.name).or_default().push(index_entry(chart));
        }
        for (folder, entries) in indexes {
            let index = json!({ "apiVersion": "v1", "entries": entries }).to_string();
            tree.add_index(&folder, "index.yaml", Served::generated(index, "application/yaml"));
        }
        Ok(())
    }

    fn check(_: &Section<Self>, _: &dyn Store) -> Result<()> {
        Ok(())
    }

    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut> {
        let mut gaps = Vec::new();
        for (want, chart) in charts(section.pins) {
            let mut written = want.clone();
            if !version::is_whole(&want.version) {
                written.version = chart.listed_version().to_owned();
            }
            let found = if want.is_oci() {
                manifest_for(&written, section.naming, mirror.registry) == Some(chart.manifest)
            } else {
                archive_for(&written, mirror.tree) == Some(chart.archive)
            };
            if !found {
                let fault = format!(
                    "the mirror lists it as {}, and helm does not get it for {}",
                    chart.listed_version(),
                    want.version
                );
                gaps.push(LeftOut::gap(Self::LABEL.as_str(), want.to_string(), &fault));
            }
        }
        gaps
    }

    /// The address of the chart's repository.
    fn address(section: &Section<Self>, want: &Want, target: &Target) -> Result<String> {
        if !want.is_oci() {
            return target.url(&want.folder());
        }
        let name = target.registry.name(&want.at_mirror(section.naming));
        Ok(format!("oci://{}", name.rsplit_once('/').map_or(&name[..], |(repository, _)| repository)))
    }

    fn meanings(section: &Section<Self>, wants: &[&Want], target: &Target) -> Vec<Meaning<Want>> {
        let held: Vec<_> = charts(section.pins).map(|(want, _)| want).collect();
        let mut in_registry = HashMap::<_, Vec<_>>::new();
        for want in held.iter().filter(|want| want.is_oci()) {
            in_registry.entry(want.at_mirror(section.naming)).or_default().push(want);
        }

        let meaning = |named: &&Want| {
            let (there, is_at_a_mirror) = if named.is_oci() {
                let found = target.find_repository(&named.source(), &in_registry);
                (found.unwrap_or_default().to_vec(), found.is_some())
            } else {
                let found: Vec<_> =
                    held.iter().filter(|want| leads_to(&named.repository, &want.folder())).collect();
                let is_at_a_mirror = !found.is_empty() || target.serves(&named.repository, "charts/");
                (found, is_at_a_mirror)
            };
            match meaning_among(section.pins, there, named, &target.history) {
                Some(want) => Meaning::Pinned(want.clone()),
                None => Meaning::unknown(is_at_a_mirror),
            }
        };
        wants.iter().map(meaning).collect()
    }

    fn client_files(_: &Section<Self>, _: &Target) -> Result<ClientFiles> {
        Ok(ClientFiles::new())
    }
}

/// `there` are the wants in the mirror's repository that `named` points at.
fn meaning_among<'a>(
    pins: &Pins,
    mut there: Vec<&'a Want>,
    named: &Want,
    history: &History,
) -> Option<&'a Want> {
    there.retain(|want| want.name == named.name);
    let version_of = |want: &&Want| pins.get(&want.to_string()).map(ChartPin::listed_version);
    let as_asked = there.iter().find(|want| want.version == named.version);
    let as_pinned = there.iter().find(|want| version_of(want) == Some(&named.version));
    // A rewrite puts the pinned version in place of a range, which a newer release may have moved.
    let is_this_chart =
        |name: &&str| there.iter().any(|want| name.starts_with(&(Helm::bare_name(want) + ":")));
    let earlier = history.wants(&named.version).filter(is_this_chart);
    let held = earlier.map(|name| there.iter().copied().find(|want| want.to_string() == name));
    as_asked.or(as_pinned).copied().or(successor(held, version_of))
}

fn index_entry(chart: &ChartPin) -> Value {
    let mut entry = chart.metadata.clone();
    if let Some(version) = &chart.listed_as {
        entry.insert("version".to_owned(), json!(version));
    }
    entry.insert("digest".to_owned(), chart.archive.digest.hex().into());
    entry.insert("urls".to_owned(), json!([encode_path(&chart.archive_name())]));
    entry.into()
}

/// What `helm pull` gets from the registry. It takes a whole version for a tag, and lists the tags only for a range.
fn manifest_for(want: &Want, naming: Naming, registry: &Repositories) -> Option<Digest> {
    let repository = registry.get(&want.at_mirror(naming))?;
    let tags: Vec<_> = repository.tags.keys().map(|tag| tag.replace('_', "+")).collect();
    let version = if version::is_whole(&want.version) {
        &want.version
    } else {
        &tags[version::choose(&tags, &want.version).ok()?]
    };
    repository.tags.get(&chart_tag(version)).copied()
}

/// What `helm pull` gets through the repository's index.
fn archive_for(want: &Want, tree: &Tree) -> Option<Blob> {
    let folder = want.folder();
    let Resource::Generated(index) = &tree.get(&folder)?.resource else { return None };
    let index = Index::parse(index).ok()?;
    let url = index.choose(&want.name, &want.version).ok()?.url.as_ref()?;
    let name = percent_encoding::percent_decode_str(url).decode_utf8_lossy();
    match tree.get(&format!("{folder}/{name}"))?.resource {
        Resource::Blob(blob) => Some(blob),
        Resource::Generated(_) => None,
    }
}
