//! Asking a release's registry and web tree for each pinned name, as the client of a rewritten document would.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Release, Repository, Resource, Store, Web, repositories};
use crate::{
    artifact::{Blob, ImageRef},
    error::Result,
    layout::{self, Naming},
    lock::{ChartPin, ImagePin, LeftOut, ReferencePin},
    source::version,
};

/// Why a client does not get what is pinned.
type Answer = std::result::Result<(), String>;

/// A gap for each pinned name that does not lead to what is pinned.
pub fn unreachable(release: &Release, store: &dyn Store) -> Result<Vec<LeftOut>> {
    let lock = &release.lock;
    let naming = release.contents.naming;
    let mirror = Mirror { naming, registry: repositories([(lock, naming)]), web: Web::of([release])? };
    let mut gaps = Vec::new();
    let mut note = |kind: &str, name: &dyn ToString, answer: Answer| {
        if let Err(reason) = answer {
            gaps.push(LeftOut::gap(kind, name.to_string(), &reason));
        }
    };

    for (image, pin) in &lock.images {
        note("image", image, mirror.image(image, pin));
    }
    for (location, repository) in &lock.git {
        for (reference, pin) in &repository.references {
            note("git", &format!("{location}@{reference}"), mirror.commit(location, pin));
        }
    }
    for (name, chart) in &lock.charts {
        note("helm", name, mirror.chart(chart, chart.asked(name)));
    }
    for (url, file) in &lock.files {
        note("file", url, mirror.file(&layout::file_path(url, file.blob.digest), file.blob));
    }
    for (file, below) in mirror.web.clashes() {
        note("path", &file, Err(format!("it is a file, and {below} needs it to be a folder")));
    }
    if let Some((pin, archives)) = lock.apt.as_ref().zip(release.contents.apt.as_ref()) {
        match crate::apt::check(pin, archives, &|blob| store.read(blob)) {
            Ok(unlisted) => gaps.extend(unlisted),
            Err(error) => gaps.push(LeftOut::gap("archive", "the apt mirror".to_owned(), &error.message)),
        }
    }
    Ok(gaps)
}

struct Mirror {
    naming: Naming,
    registry: BTreeMap<String, Repository>,
    web: Web,
}

impl Mirror {
    fn image(&self, image: &ImageRef, pin: &ImagePin) -> Answer {
        let name = self.naming.repository(image);
        let repository = self.registry.get(&name).ok_or("the mirror lacks its repository")?;
        let found = match (&image.tag, image.digest) {
            (Some(tag), None) => repository.tags.get(tag) == Some(&pin.digest),
            _ => repository.manifests.contains_key(&pin.digest),
        };
        if found { Ok(()) } else { Err(format!("in {name}, its tag means something else")) }
    }

    fn file(&self, path: &str, blob: Blob) -> Answer {
        match self.web.files.get(path) {
            Some(Resource::Blob(served)) if *served == blob => Ok(()),
            Some(_) => Err(format!("{path} holds something else")),
            None => Err(format!("{path} is not served")),
        }
    }

    fn commit(&self, location: &str, pin: &ReferencePin) -> Answer {
        for (subpath, blob) in &pin.archives {
            self.file(&layout::chart_archive_path(subpath, blob.digest), *blob)?;
        }
        if !pin.archives.is_empty() {
            return Ok(());
        }
        let path = layout::git_path(location);
        let repository = self.web.git.get(&path).ok_or_else(|| format!("{path} is not served"))?;
        if repository.offers(pin) { Ok(()) } else { Err(format!("in {path}, its name means another commit")) }
    }

    /// `asked` is the version or the range that the document gives.
    fn chart(&self, chart: &ChartPin, asked: &str) -> Answer {
        let absent = || {
            format!("the mirror lists it as {}, which helm does not take for {asked}", chart.listed_version())
        };
        if chart.repository.starts_with("oci://") {
            let repository = self.registry.get(&self.naming.chart_repository(chart)).ok_or_else(absent)?;
            let tags: Vec<_> = repository.tags.keys().map(|tag| tag.replace('_', "+")).collect();
            // Helm takes a whole version for a tag, and looks through the tags only for a range.
            let tag = if version::is_whole(asked) {
                asked
            } else {
                &tags[version::choose(&tags, asked).map_err(|_| absent())?]
            };
            let found = repository.tags.get(&layout::chart_tag(tag));
            return if found == Some(&chart.manifest) { Ok(()) } else { Err(absent()) };
        }

        let folder = layout::helm_path(&chart.repository);
        let Some(Resource::Generated(index)) = self.web.files.get(&format!("{folder}/index.yaml")) else {
            return Err(format!("{folder} has no index"));
        };
        let index: Value = serde_json::from_slice(index).unwrap_or_default();
        let entries = index["entries"][&chart.name].as_array().ok_or_else(absent)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let versions: Vec<_> = entries.iter().map(|entry| text(&entry["version"])).collect();
        let entry = &entries[version::choose(&versions, asked).map_err(|_| absent())?];
        let url = text(&entry["urls"][0]);
        let name = percent_encoding::percent_decode_str(&url).decode_utf8_lossy();
        self.file(&format!("{folder}/{name}"), chart.archive)
    }
}
