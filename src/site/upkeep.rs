//! Looking after a site: checking it, listing its content, and going back to an earlier release.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use super::{Locked, Notice, Site, own_files::Published};
use crate::{
    base::{Blob, Error, Progress, Result, durable::identity},
    bundle::{Inventory, check_release},
    kinds::{Resource, Served, Stability, git::GitPin},
    release::{Lock, Release},
};

impl Site {
    /// Hashes everything that any release needs, and compares the published tree with what it should be. If a writer
    /// changes the site meanwhile, the new state is checked instead, without hashing anything twice.
    pub fn verify(&self, progress: &Progress) -> Result<()> {
        let (mut site, mut intact) = (self.clone(), BTreeSet::new());
        loop {
            match site.verify_once(&mut intact, progress) {
                Err(_) if !site.is_current() => site = Self::open(&self.folder)?,
                verdict => return verdict,
            }
        }
    }

    fn verify_once(&self, intact: &mut BTreeSet<Blob>, progress: &Progress) -> Result<()> {
        let catalog = self.catalog()?;
        self.check_all_in(&catalog)?;
        let unchecked =
            catalog.all().flat_map(Release::blobs).filter(|blob| !intact.contains(blob)).collect();
        let lacking = self.lacking(&unchecked, progress);
        intact.extend(&unchecked - &lacking);
        let lost = lacking.iter().map(|blob| blob.digest).collect();
        let mut harmed = Vec::new();
        for release in catalog.all() {
            let id = release.contents.id();
            harmed.extend(release.harmed_by(&lost).iter().map(|name| format!("{name} (release {id})")));
        }
        if harmed.is_empty() {
            let published = self.as_laid_out(self.published(&catalog)?);
            harmed.extend(self.misplaced(published).iter().map(|path| format!("public/{path}")));
        }
        if self.state.from_copy {
            harmed.push("current/site.json".to_owned());
        }
        if !harmed.is_empty() {
            let error = damaged(self.folder.display(), &harmed);
            return Err(error.hint("load those bundles again, and then the latest one"));
        }
        catalog.all().try_for_each(|release| check_release(release, self, true))?;
        for path in Published::of(self, &catalog)?.others() {
            tracing::warn!("public/{} is published, and belongs to no release", path.display());
        }
        Ok(())
    }

    /// Stowage 0.1.0 did not publish files at their original paths, and a site that it wrote is none the worse.
    fn as_laid_out(&self, mut published: Vec<(String, Served)>) -> Vec<(String, Served)> {
        let is_original = |(path, file): &(String, Served)| {
            path.starts_with("files/") && file.stability == Stability::Current
        };
        let paths: Vec<_> = published.iter().filter(|it| is_original(it)).collect();
        if !paths.is_empty() && !paths.iter().any(|(path, _)| self.folder.join("public").join(path).exists())
        {
            tracing::info!("public/ has no files at their original paths; the next load adds them");
            published.retain(|it| !is_original(it));
        }
        published
    }

    /// The published files that are absent or are not what they should be.
    pub(super) fn misplaced(&self, published: Vec<(String, Served)>) -> Vec<String> {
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
        let files = published.into_iter();
        files.filter(|(path, file)| !in_place(path, &file.resource)).map(|(path, _)| path).collect()
    }

    /// Lists only what is intact, so that the next delta brings whatever has been lost.
    pub fn inventory(&self, progress: &Progress) -> Result<Inventory> {
        let salvaged = self.salvaged();
        if salvaged.is_empty() {
            self.check_not_empty()?;
        }
        let catalog = self.readable();
        let salvaged = salvaged.into_iter().flat_map(|salvage| salvage.blobs);
        let all = catalog.all().flat_map(Release::blobs).chain(salvaged).collect();
        let blobs = &all - &self.lacking(&all, progress);
        let mut git = BTreeMap::<_, GitPin>::new();
        for chain in self.git_chains() {
            if chain.iter().all(|link| blobs.contains(&link.pack.pack) && blobs.contains(&link.pack.index)) {
                for link in chain {
                    git.entry(link.location).or_default().add_commits(&link.pin);
                }
            }
        }
        let stream = self.state.stream(self.stream());
        let active = stream.and_then(|stream| self.release(&stream.active).ok());
        Ok(Inventory {
            format: Inventory::FORMAT,
            release: stream.map_or("none", |stream| &stream.active).to_owned(),
            lock: active.map_or_else(Lock::default, |release| release.lock),
            mirror_key: stream.and_then(|stream| stream.mirror_key.clone()),
            git,
            blobs,
        })
    }

    /// The site as it would be with that release active in its stream. It refuses a release that is damaged, or that
    /// those whom the site trusts have not signed.
    pub fn with_active(&self, id: &str, progress: &Progress) -> Result<Self> {
        let loaded = self.state.loaded(id)?;
        let mut next = self.clone().in_stream(Some(loaded.stream()));
        next.state.stream_mut(loaded.stream()).active.clone_from(&loaded.id);
        next.provenance(None)?;
        let release = next.active()?;
        let lost = next.lacking(&release.blobs(), progress).iter().map(|blob| blob.digest).collect();
        let harmed = Vec::from_iter(release.harmed_by(&lost));
        if !harmed.is_empty() {
            return Err(damaged(format!("release {}", loaded.id), &harmed).hint("load its bundle again"));
        }
        Ok(next)
    }
}

fn damaged(what: impl Display, harmed: &[String]) -> Error {
    Error::failed(format!("{what} is damaged. This harms:\n  {}", harmed.join("\n  ")))
}

impl Locked {
    /// `next` comes from [`Site::with_active`].
    pub fn activate(&mut self, next: Site, notice: Notice) -> Result<()> {
        self.site.chosen = next.chosen;
        self.switch(next.state, notice)
    }
}
