//! The releases that are at hand, with their content.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::{lock::repositories, pinned::Release, stream::stream_folder, web::Web};
use crate::{
    base::{Result, Store},
    kinds::{Label, Resource, Stability},
    oci::Repositories,
};

/// What `serve`, `push` and `rewrite` work from: a bundle's one release, or all of a site's.
#[derive(Clone)]
pub struct Catalog {
    /// Each stream's active release, then the others from the newest. Where they disagree about a name, the first
    /// wins.
    pub releases: Vec<Arc<Release>>,
    /// The place of the active release of the stream that a command is about.
    pub chosen: usize,
    pub store: Arc<dyn Store>,
}

impl Catalog {
    pub fn active(&self) -> &Release {
        &self.releases[self.chosen]
    }

    /// The active release of each stream.
    pub fn actives(&self) -> impl Iterator<Item = &Release> {
        let mut seen = HashSet::new();
        self.all().filter(move |release| seen.insert(release.contents.stream()))
    }

    pub fn all(&self) -> impl Iterator<Item = &Release> {
        self.releases.iter().map(|release| &**release)
    }

    /// The repositories whose content is here.
    pub fn repositories(&self) -> Repositories {
        let held = self.all().filter(|release| !release.contents.images_elsewhere);
        repositories(held.map(|release| (&release.lock, release.contents.naming)))
    }

    /// All releases together, and each named stream alone in its own folder.
    pub fn web(&self) -> Result<Web> {
        let mut web = Web::of(self.all())?;
        let named: BTreeSet<_> = self.all().filter_map(|release| release.contents.stream.as_ref()).collect();
        for name in named {
            let own = Web::of(self.all().filter(|release| release.contents.stream() == name))?;
            web.mount(&stream_folder(name), own);
        }
        Ok(web)
    }

    /// The origins that needed a login, of what is served from here.
    pub fn private(&self) -> BTreeSet<&str> {
        self.all().flat_map(|release| &release.lock.private).map(String::as_str).collect()
    }

    /// What clients can ask for by name: each artifact, and its place in any folder that follows an active release.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        let (mut names, mut by_blob) = (BTreeSet::new(), HashMap::new());
        for release in self.all() {
            for artifact in release.artifacts() {
                if !(release.contents.images_elsewhere && artifact.kind == Label::Image) {
                    let name = format!("{} {}", artifact.kind, artifact.name);
                    by_blob.extend(artifact.blobs.iter().map(|blob| (*blob, name.clone())));
                    names.insert(name);
                }
            }
        }
        for (path, file) in self.web()?.tree.files() {
            if let Resource::Blob(blob) = &file.resource
                && file.stability != Stability::Lasting
                && let Some(name) = by_blob.get(blob)
            {
                names.insert(match path.split_once("/current/") {
                    Some((folder, _)) => format!("{name} in /{folder}/current/"),
                    None => format!("{name} at /{path}"),
                });
            }
        }
        Ok(names)
    }

    /// A line for each tag to which the active releases of two streams give different meanings.
    pub fn contested_tags(&self) -> Vec<String> {
        let (mut owners, mut lines) = (BTreeMap::new(), Vec::new());
        for release in self.actives().filter(|release| !release.contents.images_elsewhere) {
            let stream = release.contents.stream();
            for (name, repository) in repositories([(&release.lock, release.contents.naming)]) {
                for (tag, digest) in repository.tags {
                    let name = format!("{name}:{tag}");
                    let (owner, served) = *owners.entry(name.clone()).or_insert((stream, digest));
                    if served != digest {
                        let [served, digest] = [served, digest].map(|digest| digest.short());
                        lines.push(format!(
                            "{name} is {served} for stream {owner}, not {digest} for {stream}"
                        ));
                    }
                }
            }
        }
        lines
    }
}
