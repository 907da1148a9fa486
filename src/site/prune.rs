//! Dropping old releases, and the content that only they used.

use std::{
    collections::BTreeSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{Locked, Notice, Site, state::Record};
use crate::{
    base::{Digest, Result},
    release::Release,
};

impl Site {
    /// The site with, of each stream, only the newest `keep` releases, the active one, and those that supply what
    /// that one left out. If a stream was chosen, the others keep everything.
    pub fn keeping(&self, keep: usize) -> Result<Self> {
        let catalog = self.catalog()?;
        let mut ids = BTreeSet::new();
        for active in catalog.actives() {
            let stream = active.contents.stream();
            let keep =
                if self.chosen.as_ref().is_none_or(|chosen| chosen == stream) { keep } else { usize::MAX };
            let newest = self.state.releases.iter().rev().filter(|loaded| loaded.stream() == stream);
            ids.extend(newest.take(keep).map(|loaded| loaded.id.clone()));
            ids.insert(active.contents.id());
            let mut wanted: BTreeSet<_> = active.lock.left_out.iter().map(|left| &left.name).collect();
            for release in catalog.all().filter(|release| release.contents.stream() == stream) {
                let names = release.lock.pins.held().into_iter();
                if names.filter(|name| wanted.remove(name)).count() > 0 {
                    ids.insert(release.contents.id());
                }
            }
        }
        let mut kept = self.clone();
        kept.state.releases.retain(|loaded| ids.contains(&loaded.id));
        Ok(kept)
    }

    /// The files, with their sizes, that Stowage put here and that no release and no awaited repair needs.
    pub fn unneeded(&self) -> Result<Vec<(PathBuf, u64)>> {
        let catalog = self.catalog()?;
        self.check_all_in(&catalog)?;
        let salvaged = self.salvaged().into_iter().flat_map(|salvage| salvage.blobs);
        let needed: BTreeSet<_> =
            catalog.all().flat_map(Release::blobs).chain(salvaged).map(|blob| blob.digest).collect();
        let mut found = Vec::new();
        for entry in fs_err::read_dir(self.folder.join("blobs"))?
            .chain(fs_err::read_dir(self.folder.join("releases"))?)
        {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if Digest::from_hex(&name).is_ok_and(|digest| !needed.contains(&digest))
                || Record::id_in(&name).is_some_and(|id| self.state.loaded(id).is_err())
            {
                found.push((entry.path(), entry.metadata()?.len()));
            }
        }
        Ok(found)
    }
}

impl Locked {
    /// The releases go before their files do, so an interruption leaves only files that the next prune takes. On a
    /// full disk the content must go first, and an interruption leaves damaged releases that the next prune drops.
    pub fn prune(&mut self, keep: usize, notice: Notice) -> Result<()> {
        let kept = self.site.keeping(keep)?;
        let unneeded = kept.unneeded()?;
        if kept.state != self.site.state {
            match self.switch(kept.state.clone(), notice) {
                Err(error) if error.is_disk_full() => {
                    self.tidy()?;
                    self.make_room(&unneeded)?;
                    self.switch(kept.state, &|_| {})?;
                }
                switched => switched?,
            }
        }
        if !unneeded.is_empty() {
            self.wait_for_servers()?;
        }
        for (path, _) in unneeded.iter().filter(|(path, _)| path.exists()) {
            fs_err::remove_file(path)?;
        }
        self.close_salvages()
    }

    /// Removes unneeded content, with its links in the published tree. Locks stay until the switch, since they tell
    /// which published files are Stowage's.
    fn make_room(&self, unneeded: &[(PathBuf, u64)]) -> Result<()> {
        let catalog = self.site.readable();
        let locks: BTreeSet<_> =
            catalog.all().map(|release| self.site.blob_path(release.contents.lock.digest)).collect();
        let is_content = |path: &Path| path.extension().is_none() && !locks.contains(path);
        let mut inodes = BTreeSet::new();
        for (path, _) in unneeded.iter().filter(|(path, _)| path.exists() && is_content(path)) {
            inodes.insert(fs_err::metadata(path)?.ino());
            fs_err::remove_file(path)?;
        }
        for path in catalog.web()?.tree.files().keys() {
            let place = self.site.state_folder().join("public").join(path);
            if place.symlink_metadata().is_ok_and(|file| inodes.contains(&file.ino())) {
                fs_err::remove_file(place)?;
            }
        }
        Ok(())
    }
}
