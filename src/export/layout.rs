//! Gives everything in a release a path that a person or a scanner can read.

use std::collections::{BTreeMap, BTreeSet};

use super::archive::ImageArchive;
use crate::{
    base::{Blob, Digest, Result, check_relative, location_path, path_segment},
    kinds::{Artifact, Label, Resource, Served, Stability, Tree},
    oci::ImageRef,
    release::{Release, Web},
};

/// The files of an exported folder.
#[derive(Default)]
pub(crate) struct Layout {
    pub(super) files: Tree,
    /// By path.
    pub(super) images: BTreeMap<String, ImageArchive>,
}

impl Layout {
    /// The `chosen` artifacts, but for images.
    pub(crate) fn of(release: &Release, chosen: &[Artifact]) -> Result<Self> {
        let mut layout = Self::default();
        let mut to_place = BTreeSet::new();
        for artifact in chosen.iter().filter(|artifact| artifact.kind != Label::Image) {
            let named = own_names(artifact, release);
            if named.is_empty() || artifact.kind == Label::Helm {
                to_place.extend(&artifact.blobs);
            }
            if artifact.kind == Label::Git {
                let chain = release.git_chain(&artifact.origin);
                to_place.extend(chain.iter().flat_map(|link| [link.pack.pack, link.pack.index]));
            }
            for (path, blob) in named {
                check_relative(&path)?;
                layout.add(path, blob);
            }
        }
        layout.add_served(release, &to_place)?;
        Ok(layout)
    }

    /// Packages and repositories keep their paths at the mirror, with the indexes that make them usable.
    fn add_served(&mut self, release: &Release, blobs: &BTreeSet<Blob>) -> Result<()> {
        let web = Web::of([release])?;
        let folder_of = |path: &'_ str| -> String {
            let repository =
                path.rmatch_indices('/').map(|(end, _)| &path[..end]).find(|it| web.git.contains_key(*it));
            repository.or(path.split('/').next()).unwrap_or_default().to_owned()
        };
        let lasting = || web.tree.files().iter().filter(|(_, file)| file.stability == Stability::Lasting);
        let is_chosen =
            |file: &Served| matches!(file.resource, Resource::Blob(blob) if blobs.contains(&blob));
        let folders: BTreeSet<_> =
            lasting().filter(|(_, file)| is_chosen(file)).map(|(path, _)| folder_of(path)).collect();
        let content: BTreeSet<_> =
            release.artifacts().into_iter().flat_map(|artifact| artifact.blobs).collect();
        for (path, file) in lasting() {
            let is_index = !matches!(file.resource, Resource::Blob(blob) if content.contains(&blob));
            if is_chosen(file) || is_index && folders.contains(&folder_of(path)) {
                self.files.add(path.clone(), file.clone());
            }
        }
        Ok(())
    }

    /// Two URLs can differ only in their query, so a name that is taken goes under the file's hash.
    fn add(&mut self, mut path: String, blob: Blob) {
        let is_there = self.files.fault(&path, blob).is_none();
        if !is_there && self.files.obstacle(&path).is_some() {
            path = format!("other/{}/{}", blob.digest.hex(), path.rsplit('/').next().unwrap_or_default());
        }
        self.files.add(path, Served::blob(blob));
    }

    pub(crate) fn add_image(&mut self, image: &ImageRef, archive: ImageArchive) {
        let version: Vec<_> =
            image.tag.iter().cloned().chain(image.digest.as_ref().map(Digest::hex)).collect();
        let folder = location_path(&format!("oci://{}", image.name()));
        self.images.insert(format!("images/{folder}/{}.tar", path_segment(&version.join("@"))), archive);
    }

    pub(crate) fn add_documents(&mut self, release: &Release) {
        self.add("stowage.lock".to_owned(), release.contents.lock);
        for (path, blob) in &release.contents.documents {
            self.add(format!("documents/{path}"), *blob);
        }
    }

    /// Adds those of `blobs` that have no name, such as signatures, so that nothing crosses unscanned.
    pub(crate) fn add_rest(&mut self, blobs: &BTreeSet<Blob>) {
        for blob in blobs - &self.blobs() {
            self.add(format!("other/{}/content", blob.digest.hex()), blob);
        }
    }

    /// All that writing it reads.
    pub(crate) fn blobs(&self) -> BTreeSet<Blob> {
        let plain = self.files.files().values().filter_map(|file| match file.resource {
            Resource::Blob(blob) => Some(blob),
            Resource::Generated(_) => None,
        });
        plain.chain(self.images.values().flat_map(|archive| archive.blobs.iter().copied())).collect()
    }
}

/// Its paths, if the served tree has no readable ones for it.
fn own_names(artifact: &Artifact, release: &Release) -> Vec<(String, Blob)> {
    match artifact.kind {
        Label::File => {
            let path = format!(
                "files/{}",
                location_path(artifact.name.split(['?', '#']).next().unwrap_or_default())
            );
            artifact.blobs.iter().map(|blob| (path.clone(), *blob)).collect()
        }
        Label::Helm => {
            let own =
                release.lock.pins.charts.iter().filter(|(_, pin)| artifact.blobs.contains(&pin.archive));
            own.map(|(key, pin)| (format!("{}/{}", pin.want(key).folder(), pin.archive_name()), pin.archive))
                .collect()
        }
        _ => artifact.files.clone(),
    }
}
