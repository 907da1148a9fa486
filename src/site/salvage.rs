//! Keeping the intact blobs of a damaged bundle, so that a small delta can bring the rest. Nothing of it is served.

use std::{
    collections::BTreeSet,
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Locked, Overrides, SCRATCH, Site, history::support_from, largest_first};
use crate::{
    base::{
        Blob, Digest, Error, Progress, Result, Store,
        durable::{self, Mode},
        parse_versioned, to_json,
    },
    bundle::{Bundle, Encoding, Supply, Wreck},
    kinds::git::GitSupport,
    release::Release,
};

const FORMAT: u32 = 1;
/// How long `prune` spares blobs whose repair has not come.
const KEPT_FOR: Duration = Duration::from_hours(90 * 24);

/// `salvage/NAME.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Salvage {
    format: u32,
    /// The digest of the bundle's root, if that could be read.
    pub root: Option<Digest>,
    pub blobs: BTreeSet<Blob>,
    /// For each repository whose history is intact, the packs that hold it.
    pub git: Vec<Vec<GitSupport>>,
}

impl Site {
    /// Each with its file. One that is damaged or too old counts for nothing.
    pub(super) fn salvages(&self) -> Vec<(PathBuf, Option<Salvage>)> {
        let entries = std::fs::read_dir(self.folder.join("salvage")).into_iter().flatten().flatten();
        let is_ours =
            |entry: &std::fs::DirEntry| entry.file_name().to_str().and_then(super::Record::id_in).is_some();
        let read = |path: &PathBuf| {
            let age = path.metadata().and_then(|file| file.modified()).ok()?.elapsed().unwrap_or_default();
            parse_versioned(&std::fs::read(path).ok()?, "salvage", FORMAT).ok().filter(|_| age < KEPT_FOR)
        };
        entries.filter(is_ours).map(|entry| (entry.path(), read(&entry.path()))).collect()
    }

    pub(super) fn salvaged(&self) -> Vec<Salvage> {
        self.salvages().into_iter().filter_map(|(_, salvage)| salvage).collect()
    }

    /// Whether the site holds blobs from a damaged copy of this bundle, which make up for damage in this one.
    pub(super) fn has_salvaged(&self, bundle: &Bundle) -> bool {
        let root = Some(Digest::of(&bundle.root_bytes));
        self.salvaged().iter().any(|salvage| salvage.root == root)
    }

    /// Keeps what is intact of a bundle whose root can be read, if the site would have taken it whole. Gives the
    /// blobs of it that the site then holds.
    pub fn salvage(
        &self,
        bundle: &Arc<Bundle>,
        overrides: &Overrides,
        progress: &Progress,
    ) -> Result<BTreeSet<Blob>> {
        self.admit(&bundle.root.contents, Some(bundle), overrides)?;
        let locked = self.lock()?;
        let site = &locked.site;
        let parts = bundle.root.compact.iter().flat_map(|recipe| &recipe.parts).collect::<BTreeSet<_>>();
        let listed = bundle.root.entries.iter().map(|entry| entry.blob);
        let mut held: BTreeSet<_> = listed.filter(|blob| !parts.contains(blob)).collect();
        let lacking = site.lacking(&held, progress);
        locked.remove_damaged(&lacking)?;

        let scratch = site.folder.join(SCRATCH);
        durable::check_space(&scratch, lacking.iter().map(|blob| blob.size).sum())?;
        let supply = Supply::new(vec![bundle.clone()], vec![Arc::new(site.clone())], &scratch);
        restore_what_can_be(
            &supply,
            &Vec::from_iter(&lacking & &bundle.root.blobs_in(&Encoding::Rebuilt)),
            progress,
        );
        let (documents, mode) = (&bundle.root.contents.documents, bundle.mode()?);
        let staged = largest_first(&lacking).filter_map(|blob| {
            let mode = if documents.values().any(|document| *document == blob) { mode } else { Mode::USUAL };
            match locked.stage(&supply, blob, mode) {
                Err(error) if !error.is_disk_full() => None,
                staged => Some(staged),
            }
        });
        let staged: Vec<_> = staged.collect::<Result<_>>()?;
        held.retain(|blob| !lacking.contains(blob));
        held.extend(staged.iter().map(|(blob, _)| *blob));
        locked.commit(staged)?;

        let git = site.intact_histories(bundle, &held, progress);
        let root = Some(Digest::of(&bundle.root_bytes));
        locked.record_salvage(&Salvage { format: FORMAT, root, blobs: held.clone(), git })?;
        Ok(held)
    }

    fn intact_histories(
        &self,
        bundle: &Bundle,
        held: &BTreeSet<Blob>,
        progress: &Progress,
    ) -> Vec<Vec<GitSupport>> {
        let Ok(mut release) = Release::open(bundle.root.contents.clone(), self) else { return Vec::new() };
        if support_from(&mut release, &self.git_chains()) > 0 {
            return Vec::new();
        }
        let chains = release.contents.sealed.git.keys().map(|location| release.git_chain(location));
        let is_intact = |chain: &Vec<GitSupport>| {
            let packs: BTreeSet<_> =
                chain.iter().flat_map(|link| [link.pack.pack, link.pack.index]).collect();
            self.lacking(&(&packs - held), progress).is_empty()
        };
        chains.filter(is_intact).collect()
    }

    /// Keeps the blobs that can be found in a bundle that has lost its root or its end, and gives them.
    pub fn salvage_wreck(&self, wreck: &Wreck) -> Result<BTreeSet<Blob>> {
        let (mut locked, mut staged, mut held) = (None, Vec::new(), BTreeSet::new());
        // Nothing says which blobs are documents, so each is as closed as those would be.
        let mode = wreck.mode()?;
        wreck.scan(&mut |blob, content: &mut dyn Read| {
            let locked = match &locked {
                Some(locked) => locked,
                None => locked.insert(self.lock()?),
            };
            if Store::verify(&locked.site, blob).is_ok() {
                held.insert(blob);
                return Ok(true);
            }
            let mut file = durable::temporary_in(&self.folder.join(SCRATCH), mode)?;
            match io::copy(&mut io::BufReader::with_capacity(128 << 10, content), &mut file)
                .map_err(Error::from)
            {
                Err(error) if error.is_disk_full() => Err(error),
                Err(_) => Ok(false),
                Ok(_) => {
                    locked.settle(file.path(), mode)?;
                    held.insert(blob);
                    staged.push((blob, file.into_temp_path()));
                    Ok(true)
                }
            }
        })?;
        if let Some(locked) = locked {
            locked.commit(staged)?;
            locked.record_salvage(&Salvage {
                format: FORMAT,
                root: None,
                blobs: held.clone(),
                git: Vec::new(),
            })?;
        }
        Ok(held)
    }
}

/// Rebuilding stops at the first damage that it meets, so the blobs are tried in ever smaller groups.
fn restore_what_can_be(supply: &Supply, blobs: &[Blob], progress: &Progress) {
    if supply.prepare(&blobs.iter().copied().collect(), progress).is_err() && blobs.len() > 1 {
        let (first, second) = blobs.split_at(blobs.len() / 2);
        restore_what_can_be(supply, first, progress);
        restore_what_can_be(supply, second, progress);
    }
}

impl Locked {
    fn record_salvage(&self, salvage: &Salvage) -> Result<()> {
        let (folder, bytes) = (self.site.folder.join("salvage"), to_json(salvage));
        self.owner.make_folders(&folder)?;
        self.write_file(&folder.join(format!("{}.json", Digest::of(&bytes).short())), &bytes)
    }

    /// Blobs from a bundle with no root were kept as closed as documents. The release now says which ones are not.
    pub(super) fn open_salvaged(&self, release: &Release) -> Result<()> {
        for salvage in self.site.salvaged().iter().filter(|salvage| salvage.root.is_none()) {
            let documents = release.contents.documents.values().copied().collect();
            for blob in salvage.blobs.intersection(&(&release.blobs() - &documents)) {
                self.owner.adopt(&self.site.blob_path(blob.digest))?;
            }
        }
        Ok(())
    }

    /// A salvage has done its job once the site's releases use all of it.
    pub(super) fn close_salvages(&self) -> Result<()> {
        let salvages = self.site.salvages();
        if salvages.is_empty() {
            return Ok(());
        }
        let used: BTreeSet<_> = self.site.readable().all().flat_map(Release::blobs).collect();
        for (path, salvage) in salvages {
            if salvage.is_none_or(|salvage| salvage.blobs.is_subset(&used)) {
                fs_err::remove_file(path)?;
            }
        }
        Ok(())
    }
}
