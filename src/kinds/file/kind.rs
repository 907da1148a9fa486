//! Files as a kind.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::{
    local::{is_local, served_folder},
    original_path::original_paths,
    pins::{FilePin, Want, path_of, served_digest},
    presence,
};
use crate::{
    base::{Blob, LeftOut, Problem, Result, Store, on_all_cores},
    cache::Cache,
    kinds::{
        artifact::{Artifact, Assurance},
        component::{Bill, Component, last_segment, purl},
        downloaded::{Download, Downloaded, Order},
        history::successor,
        kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
        label::Label,
        need::{Failure, Need, Outcome},
        presence::{Found, FoundRepository, Inquiry},
        target::{Target, leads_to},
        tree::{Served, Stability, Tree},
        upstream::Probe,
    },
    pgp::SigningKey,
};

pub struct Files;

impl Kind for Files {
    const LABEL: Label = Label::File;
    const FOLDER: Option<&'static str> = Some("files");

    type Want = Want;
    /// By URL.
    type Pins = BTreeMap<String, FilePin>;
    type Sealed = ();

    fn bare_name(want: &Want) -> String {
        want.url.clone()
    }

    fn holds(pins: &Self::Pins, want: &Want) -> bool {
        pins.contains_key(&want.url)
    }

    fn held(pins: &Self::Pins) -> Vec<String> {
        pins.keys().cloned().collect()
    }

    fn features(pins: &Self::Pins) -> Vec<&'static str> {
        Vec::from_iter(pins.keys().any(|url| is_local(url)).then_some("local-files"))
    }

    fn artifacts(section: &Section<Self>) -> Vec<Artifact> {
        let artifact = |(url, file): (&String, &FilePin)| {
            let assurance = Assurance::pinned_if(!file.checksums.is_empty());
            Artifact::new(Self::LABEL, url, file.blob.digest, url, assurance).with([file.blob])
        };
        section.pins.iter().map(artifact).collect()
    }

    fn metadata(_: &Section<Self>) -> Vec<(String, Blob)> {
        Vec::new()
    }

    fn bill(_: &Section<Self>, artifacts: &[Artifact]) -> Bill {
        let component = |file: &Artifact| {
            let qualifiers = [("checksum", &file.pin[..]), ("download_url", &file.origin)];
            Component::new("file", file, purl("generic", last_segment(&file.origin), "", &qualifiers))
        };
        artifacts.iter().map(component).collect()
    }

    fn publish(sections: &[Section<Self>], tree: &mut Tree) -> Result<()> {
        for (url, file) in sections.iter().flat_map(|section| section.pins) {
            tree.add(path_of(url, file.blob.digest), Served::blob(file.blob));
        }
        let Some(active) = sections.first() else { return Ok(()) };
        // Backwards, so that the files in a folder win over one file with the folder's name.
        for (path, url) in original_paths(active.pins).into_iter().rev() {
            if tree.obstacle(&path).is_none() {
                tree.add(
                    path,
                    Served { stability: Stability::Current, ..Served::blob(active.pins[url].blob) },
                );
            }
        }
        Ok(())
    }

    fn check(_: &Section<Self>, _: &dyn Store) -> Result<()> {
        Ok(())
    }

    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut> {
        let mut gaps = Vec::new();
        for (url, file) in section.pins {
            if let Some(fault) = mirror.tree.fault(&path_of(url, file.blob.digest), file.blob) {
                gaps.push(LeftOut::gap(Self::LABEL.as_str(), url.clone(), &fault));
            }
        }
        gaps
    }

    fn address(section: &Section<Self>, want: &Want, target: &Target) -> Result<String> {
        target.url(&path_of(&want.url, section.pins[&want.url].blob.digest))
    }

    fn meanings(section: &Section<Self>, wants: &[&Want], target: &Target) -> Vec<Meaning<Want>> {
        let paths = original_paths(section.pins);
        wants.iter().map(|want| meaning(section.pins, &paths, &want.url, target)).collect()
    }

    fn client_files(_: &Section<Self>, _: &Target) -> Result<ClientFiles> {
        Ok(ClientFiles::new())
    }
}

fn meaning(
    pins: &BTreeMap<String, FilePin>,
    original_paths: &BTreeMap<String, &String>,
    url: &str,
    target: &Target,
) -> Meaning<Want> {
    let Some(digest) = served_digest(url) else {
        // A local folder is written as its own address, which any of its files gives.
        let folder = served_folder(url);
        let is_meant = |path: &String| {
            folder.as_ref().map_or_else(|| leads_to(url, path), |folder| path.starts_with(folder))
        };
        return match original_paths.iter().find(|(path, _)| is_meant(path)) {
            Some((_, upstream)) => Meaning::Pinned(Want { url: (*upstream).clone() }),
            None => Meaning::unknown(target.serves(url, "files/")),
        };
    };
    let was_served_there = |upstream: &str| leads_to(url, &path_of(upstream, digest));
    let same = pins.iter().find(|(upstream, pin)| pin.blob.digest == digest && was_served_there(upstream));
    let earlier = target.history.wants(&digest.to_string()).filter(|upstream| was_served_there(upstream));
    let moved = successor(earlier.map(|upstream| pins.get_key_value(upstream)), |(_, pin)| pin.blob);
    match same.or(moved) {
        Some((upstream, _)) => Meaning::Pinned(Want { url: upstream.clone() }),
        None => Meaning::Lacking,
    }
}

impl Downloaded for Files {
    const PINS_BY_DOWNLOADING: bool = true;
    const SIGNS: bool = false;

    type Settings = super::fetch::FileSettings;
    type Declared = ();

    fn review(_: &Order<Self>, _: bool) -> Vec<Problem> {
        Vec::new()
    }

    async fn probe(order: &Order<'_, Self>) -> Vec<Probe> {
        let urls = order.needs.iter().map(|need| &need.want.url).filter(|url| !is_local(url));
        join_all(urls.map(|url| order.upstream.probe(url))).await
    }

    async fn resolve(order: &Order<'_, Self>) -> Outcome<Self::Pins> {
        let results = on_all_cores(order.needs.clone(), |need| {
            let upstream = order.upstream.clone();
            let options = order.options.clone();
            let pinned = order.pinned.and_then(|pins| pins.get(&need.want.url)).cloned();
            async move { options.pin(&upstream, &need, pinned.as_ref()).await }
        });
        let mut outcome = Outcome::<Self::Pins>::default();
        for (need, result) in order.needs.iter().zip(results.await) {
            match result {
                Ok(pin) => drop(outcome.pins.insert(need.want.url.clone(), pin)),
                Err(error) => outcome.trouble.failures.push(Failure::of(Self::LABEL, need, error)),
            }
        }
        outcome
    }

    fn downloads(_: &Self::Pins) -> Vec<Download> {
        Vec::new()
    }

    fn find(inquiry: &Inquiry<Self::Pins, Self::Declared>, needs: &[Need<Want>]) -> Vec<Vec<Found>> {
        needs.iter().map(|need| vec![presence::find(inquiry, need)]).collect()
    }

    fn find_repositories(_: &Inquiry<Self::Pins, Self::Declared>) -> Vec<FoundRepository> {
        Vec::new()
    }

    fn seal(_: &Self::Pins, _: Option<&SigningKey>, _: &Cache) -> Result<()> {
        Ok(())
    }

    fn signer((): &()) -> Option<&str> {
        None
    }
}
