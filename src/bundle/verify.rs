//! Checking every byte of a bundle, and that a release resolves from what is held.

use std::{collections::BTreeSet, io, path::PathBuf, sync::Mutex};

use rayon::prelude::*;

use super::{
    Bundle, Encoding, Entry, frames,
    reader::{damaged_volumes, send_again},
};
use crate::{
    base::{Blob, Digest, Error, Hasher, Progress, Result, Store, raw_frame},
    oci::Manifest,
    release::{Release, Web},
};

#[derive(Debug, Default)]
pub struct Damage {
    pub blobs: BTreeSet<Digest>,
    /// The tar's own members or its end. Stowage does not read those, but stock tools do.
    pub container: bool,
    pub volumes: Vec<PathBuf>,
}

impl Damage {
    pub fn is_none(&self) -> bool {
        self.blobs.is_empty() && !self.container && self.volumes.is_empty()
    }

    /// An error that names what is harmed, and what to send again.
    pub fn into_result(self, bundle: &Bundle) -> Result<()> {
        if self.is_none() {
            return Ok(());
        }
        let mut lost = self.blobs;
        if bundle.root.compact.iter().flat_map(|recipe| &recipe.parts).any(|part| lost.contains(&part.digest))
        {
            lost.extend(bundle.root.blobs_in(&Encoding::Rebuilt).iter().map(|blob| blob.digest));
        }
        let mut harmed = match Release::open(bundle.root.contents.clone(), bundle) {
            Ok(release) => release.harmed_by(&lost),
            Err(_) => BTreeSet::from(["the lock, and with it every artifact".to_owned()]),
        };
        if self.container || harmed.is_empty() {
            harmed.insert("the archive's own index and framing".to_owned());
        }
        let list: String = harmed.iter().map(|name| format!("\n  {name}")).collect();
        Err(Error::failed(format!("{} is damaged. This harms:{list}", bundle.path.display()))
            .hint(send_again(&self.volumes, &bundle.path)))
    }
}

impl Bundle {
    /// Hashes all content, and compares all framing with its one canonical form.
    pub fn damage(&self, progress: &Progress) -> Result<Damage> {
        let mut entries: Vec<_> =
            self.root.entries.iter().zip(&self.offsets).filter(|(it, _)| it.is_present()).collect();
        // Hashing one blob takes one core, so the largest must start first.
        entries.sort_by_key(|(entry, _)| std::cmp::Reverse(entry.blob.size));
        progress.expected.add(entries.iter().map(|(entry, _)| entry.blob.size).sum());
        let blobs = Mutex::new(BTreeSet::new());
        entries.into_iter().par_bridge().for_each(|(entry, offset)| {
            if !self.is_intact(entry, *offset).unwrap_or(false) {
                blobs.lock().unwrap().insert(entry.blob.digest);
            }
            progress.done.add(entry.blob.size);
        });
        let container = !self.container_is_intact();
        let volumes = damaged_volumes(&self.volumes, &self.footer, 0..u64::MAX);
        Ok(Damage { blobs: blobs.into_inner().unwrap(), container, volumes })
    }

    /// Checks every byte, and fails naming what any damage harms.
    pub fn check_bytes(&self, progress: &Progress) -> Result<()> {
        self.damage(progress)?.into_result(self)
    }

    /// If reading the bundle failed because it is damaged, an error that says so. Otherwise `error` itself.
    pub fn explain(&self, error: Error) -> Error {
        self.damage(&Progress::default())
            .ok()
            .and_then(|damage| damage.into_result(self).err())
            .unwrap_or(error)
    }

    fn holds_at(&self, expected: &[u8], offset: u64) -> io::Result<bool> {
        Ok(self.volumes.read_vec(offset, expected.len())? == expected)
    }

    pub(super) fn container_is_intact(&self) -> bool {
        let trailer = self.offsets[self.root.entries.len()];
        let root = trailer + self.root.trailer.size;
        self.volumes.digest(trailer..root).is_ok_and(|digest| digest == self.root.trailer.digest)
            && self.holds_at(&frames::root_section(&self.root_bytes), root).unwrap_or(false)
    }

    pub(super) fn is_intact(&self, entry: &Entry, offset: u64) -> Result<bool> {
        let (blob, start) = (entry.blob, offset + frames::HEAD);
        let end = start + entry.content_length();
        if !self.holds_at(&frames::head(&frames::blob_path(blob), blob.size), offset)?
            || !self.holds_at(&frames::tail(blob.size), end)?
        {
            return Ok(false);
        }
        if let Encoding::Zstd { stored, .. } = &entry.encoding {
            return Ok(self.volumes.digest(start..end)? == *stored
                && Blob::of_reader(Store::open(self, blob)?)? == blob);
        }
        let (mut hasher, mut at) = (Hasher::default(), start + raw_frame::HEADER.len() as u64);
        let mut buffer = vec![0; 3 + blob.size.min(raw_frame::BLOCK) as usize];
        for (header, length) in raw_frame::blocks(blob.size) {
            let block = &mut buffer[..3 + length];
            self.volumes.read_exact_at(block, at)?;
            if block[..3] != header {
                return Ok(false);
            }
            hasher.update(&block[3..]);
            at += block.len() as u64;
        }
        Ok(hasher.blob() == blob && self.holds_at(&raw_frame::HEADER, start)?)
    }

    /// Checks that the root lists all that the release needs, and what the release says about itself.
    pub fn check_complete(&self, release: &Release) -> Result<()> {
        let unlisted = release.blobs().into_iter().filter(|blob| self.entry(*blob).is_none());
        let harmed = release.harmed_by(&unlisted.map(|blob| blob.digest).collect());
        if !harmed.is_empty() {
            return Err(Error::failed(format!(
                "{} lacks parts of: {}",
                self.path.display(),
                Vec::from_iter(harmed).join(", ")
            )));
        }
        check_release(release, self, self.root.base.is_none())
    }
}

/// Checks that the lock tells the truth about its manifests, and that each kind holds what it pins.
/// A delta's git packs are checked only `with_history`, once they have been joined to their base.
pub(crate) fn check_release(release: &Release, store: &dyn Store, with_history: bool) -> Result<()> {
    let held = release.blobs();
    release.lock.pins.manifests.0.par_iter().try_for_each(|(&digest, pin)| {
        let blob = Blob { digest, size: pin.size };
        if held.contains(&blob) && !Manifest::parse(store.read(blob)?.into())?.is_pinned_by(pin) {
            return Err(Error::failed(format!("the lock misstates manifest {digest}")));
        }
        Ok(())
    })?;
    release.sections().check(store)?;
    let web = Web::of([release])?;
    let mut repositories = web.git.iter().filter(|_| with_history);
    repositories
        .try_for_each(|(folder, repository)| repository.check(store).map_err(|error| error.about(folder)))
}
