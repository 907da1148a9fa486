//! The releases that are at hand, with their content.

use std::sync::Arc;

use super::{lock::repositories, pinned::Release, web::Web};
use crate::{
    base::{Result, Store},
    oci::Repositories,
};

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
    pub fn repositories(&self) -> Repositories {
        let held = self.releases.iter().filter(|release| !release.contents.images_elsewhere);
        repositories(held.map(|release| (&release.lock, release.contents.naming)))
    }

    pub fn web(&self) -> Result<Web> {
        Web::of(self.releases.iter().map(|release| &**release))
    }
}
