//! Looking after a site: checking it, taking stock, switching releases and dropping old ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{Locked, Site};
use crate::{
    base::{Blob, Digest, Error, Progress, Result, durable::identity},
    bundle::{Inventory, check_release},
    kinds::{Resource, Served, Stability, git::GitPin},
    release::{Catalog, Web},
};

fn all_blobs(catalog: &Catalog) -> BTreeSet<Blob> {
    catalog.releases.iter().flat_map(|release| release.blobs()).collect()
}

impl Site {
    /// Hashes everything that any release needs, and compares the published tree with what it should be.
    pub fn verify(&self, catalog: &Catalog, progress: &Progress) -> Result<()> {
        self.check_all_in(catalog)?;
        let published = catalog.web()?;
        for path in self.strangers(&published) {
            tracing::warn!("public/{} is published, and belongs to no release", path.display());
        }
        let lost = self.lacking(&all_blobs(catalog), progress).iter().map(|blob| blob.digest).collect();
        let mut harmed = Vec::new();
        for release in &catalog.releases {
            let id = release.contents.id();
            harmed.extend(release.harmed_by(&lost).iter().map(|name| format!("{name} (release {id})")));
        }
        if harmed.is_empty() {
            let published = self.as_laid_out(published);
            harmed.extend(self.misplaced(published).iter().map(|path| format!("public/{path}")));
        }
        if !harmed.is_empty() {
            let message =
                format!("{} is damaged. This harms:\n  {}", self.folder.display(), harmed.join("\n  "));
            return Err(Error::failed(message).hint("load those bundles again, and then the latest one"));
        }
        catalog.releases.iter().try_for_each(|release| check_release(release, self, true))
    }

    /// Stowage 0.1.0 did not publish files at their original paths, and a site that it wrote is none the worse.
    fn as_laid_out(&self, mut published: Web) -> Web {
        let is_original =
            |path: &str, file: &Served| path.starts_with("files/") && file.stability == Stability::Current;
        let paths: Vec<_> =
            published.tree.files().iter().filter(|(path, file)| is_original(path, file)).collect();
        if !paths.is_empty() && !paths.iter().any(|(path, _)| self.folder.join("public").join(path).exists())
        {
            tracing::info!("public/ has no files at their original paths; the next load adds them");
            published.tree.retain(|path, file| !is_original(path, file));
        }
        published
    }

    /// The published files that are absent or are not what they should be.
    pub(super) fn misplaced(&self, published: Web) -> Vec<String> {
        let in_place = |path: &str, resource: &Resource| {
            let place = self.folder.join("public").join(path);
            let expected = match resource {
                Resource::Blob(blob) if identity(&place) == identity(&self.blob_path(blob.digest)) => {
                    return true;
                }
                Resource::Blob(blob) => *blob,
                Resource::Generated(bytes) => Blob::of(bytes),
            };
            std::fs::File::open(place).and_then(Blob::of_reader).is_ok_and(|found| found == expected)
        };
        let files = published.tree.files().iter();
        files.filter(|(path, file)| !in_place(path, &file.resource)).map(|(path, _)| path.clone()).collect()
    }

    /// The files that someone else has put into the published tree. They are kept from one state to the next.
    pub(super) fn strangers(&self, published: &Web) -> Vec<PathBuf> {
        let public = self.folder.join("current/public");
        let files =
            walkdir::WalkDir::new(&public).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
        let paths = files.filter_map(|entry| Some(entry.path().strip_prefix(&public).ok()?.to_owned()));
        paths
            .filter(|path| path.to_str().is_none_or(|path| !published.tree.files().contains_key(path)))
            .collect()
    }

    /// Lists only what is intact, so that the next delta brings whatever has been lost.
    pub fn inventory(&self, progress: &Progress) -> Result<Inventory> {
        let catalog = self.catalog()?;
        let all = all_blobs(&catalog);
        let blobs = &all - &self.lacking(&all, progress);
        let mut git = BTreeMap::<_, GitPin>::new();
        for release in &catalog.releases {
            for location in release.contents.sealed.git.keys() {
                let chain = release.git_chain(location);
                if chain
                    .iter()
                    .all(|link| blobs.contains(&link.pack.pack) && blobs.contains(&link.pack.index))
                {
                    chain
                        .iter()
                        .for_each(|link| git.entry(location.clone()).or_default().add_commits(&link.pin));
                }
            }
        }
        let (release, mirror_key) = (self.state.active.clone(), self.state.mirror_key.clone());
        Ok(Inventory {
            format: Inventory::FORMAT,
            release,
            lock: catalog.active().lock.clone(),
            mirror_key,
            git,
            blobs,
        })
    }

    /// The site with only its newest `keep` releases, the active one, and those that supply what that one left out.
    pub fn keeping(&self, keep: usize) -> Result<Self> {
        let catalog = self.catalog()?;
        let mut ids: BTreeSet<_> =
            self.state.releases.iter().rev().take(keep).map(|loaded| loaded.id.clone()).collect();
        ids.insert(self.state.active.clone());
        let mut wanted: BTreeSet<_> =
            catalog.active().lock.left_out.iter().map(|left| left.name.clone()).collect();
        for release in &catalog.releases {
            let names = release.lock.pins.held().into_iter();
            if names.filter(|name| wanted.remove(name)).count() > 0 {
                ids.insert(release.contents.id());
            }
        }
        let mut kept = self.clone();
        kept.state.releases.retain(|loaded| ids.contains(&loaded.id));
        Ok(kept)
    }

    /// The files, with their sizes, that Stowage put here and no release needs.
    pub fn unneeded(&self) -> Result<Vec<(PathBuf, u64)>> {
        let catalog = self.catalog()?;
        self.check_all_in(&catalog)?;
        let needed: BTreeSet<_> = all_blobs(&catalog).iter().map(|blob| blob.digest).collect();
        let mut found = Vec::new();
        for entry in fs_err::read_dir(self.folder.join("blobs"))?
            .chain(fs_err::read_dir(self.folder.join("releases"))?)
        {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let release = name.strip_suffix(".json").filter(|id| id.len() == 12 && hex::decode(id).is_ok());
            if Digest::from_hex(&name).is_ok_and(|digest| !needed.contains(&digest))
                || release.is_some_and(|id| self.state.loaded(id).is_err())
            {
                found.push((entry.path(), entry.metadata()?.len()));
            }
        }
        Ok(found)
    }
}

impl Locked {
    /// Refuses a release that is damaged, or that those whom the site trusts have not signed.
    pub fn activate(&mut self, id: &str, progress: &Progress) -> Result<()> {
        let mut next = self.site.clone();
        next.state.active = next.state.loaded(id)?.id.clone();
        next.provenance(None)?;
        let release = next.active()?;
        let harmed = release
            .harmed_by(&next.lacking(&release.blobs(), progress).iter().map(|blob| blob.digest).collect());
        if !harmed.is_empty() {
            let message = format!(
                "release {} is damaged. This harms:\n  {}",
                next.state.active,
                Vec::from_iter(harmed).join("\n  ")
            );
            return Err(Error::failed(message).hint("load its bundle again"));
        }
        self.switch(next.state)
    }

    /// The releases go before their files do, so an interruption leaves only files that the next prune takes.
    pub fn prune(&mut self, keep: usize) -> Result<()> {
        self.switch(self.site.keeping(keep)?.state)?;
        Ok(self.site.unneeded()?.into_iter().try_for_each(|(path, _)| fs_err::remove_file(path))?)
    }
}
