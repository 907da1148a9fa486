//! A release's description, and the trait for reading its content by digest.

mod contents;
mod lookup;
mod release;
mod repositories;
mod store;
mod verdict;
mod web;

use std::sync::Arc;

pub use contents::{AptArchive, AptMirror, Contents, GitPack};
pub use lookup::unreachable;
pub use release::{GitSupport, Release};
pub use repositories::{Repository, TagChange, check_names, repositories, tag_moves};
pub use store::{Content, METADATA_LIMIT, Source, Store, Verified, read_cached, stream};
pub use verdict::Verdict;
pub use web::{Resource, Web};

/// What `serve`, `push` and `rewrite` work from: a bundle's one release, or all of a site's.
#[derive(Clone)]
pub struct Catalog {
    /// The active release, then the others from the newest. Where they disagree about a name, the first wins.
    pub releases: Vec<Arc<Release>>,
    pub store: Arc<dyn Store>,
}

impl Catalog {
    pub fn active(&self) -> &Release {
        &self.releases[0]
    }

    /// The repositories whose content is here.
    pub fn repositories(&self) -> std::collections::BTreeMap<String, Repository> {
        let held = self.releases.iter().filter(|release| !release.contents.images_elsewhere);
        repositories(held.map(|release| (&release.lock, release.contents.naming)))
    }

    pub fn web(&self) -> crate::error::Result<Web> {
        Web::of(self.releases.iter().map(|release| &**release))
    }
}
