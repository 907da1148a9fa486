//! Adding a release to a site. Everything is checked first, and nothing shows until the final switch.

use std::{collections::BTreeSet, io, path::Path, sync::Arc};

use rayon::prelude::*;
use tempfile::TempPath;

use super::{Loaded, Locked, Notice, SCRATCH, Site, largest_first, state::Record};
use crate::{
    base::{
        Blob, Digest, Error, Phase, Progress, Result, Store,
        durable::{self, Mode},
        to_json,
    },
    bundle::{Bundle, Encoding, Signers, Supply, check_release, signature},
    kinds::git::GitSupport,
    pgp::key_changed,
    release::{Contents, Release},
};

/// A release on its way in.
pub struct Incoming {
    pub release: Release,
    /// Absent when `mirror` made the release.
    pub bundle: Option<Arc<Bundle>>,
    /// Where else its content is.
    pub store: Option<Arc<dyn Store>>,
    /// Where `mirror` has sent its images.
    pub registries: Vec<String>,
}

/// What the operator has said may change.
#[derive(Default)]
pub struct Overrides {
    /// Replaces those whom the site remembers.
    pub trust: Option<Signers>,
    pub rollback: bool,
    pub new_key: bool,
    /// Private content may go into `public/`.
    pub anonymous: bool,
    /// An incomplete release may take the place of a complete one.
    pub activate: bool,
}

impl Site {
    /// Those who must have signed what is loaded.
    fn signers(&self, overrides: &Overrides) -> Result<Option<Signers>> {
        overrides.trust.clone().map(Ok).or_else(|| self.state.trusted.clone().map(Signers::parse)).transpose()
    }

    /// Refuses a release that the site should not take. It writes nothing.
    pub(super) fn admit(
        &self,
        contents: &Contents,
        bundle: Option<&Bundle>,
        overrides: &Overrides,
    ) -> Result<Loaded> {
        let stream = self.state.stream(contents.stream()).cloned().unwrap_or_default();
        let from = bundle
            .and_then(|bundle| bundle.path.file_name())
            .map_or("mirror".into(), |name| name.to_string_lossy());
        let (root, serial) =
            bundle.map_or((&[][..], None), |bundle| (&bundle.root_bytes, bundle.root.serial));
        let signature = bundle.map(Bundle::signature).transpose()?.flatten();
        let signature = signature::check(
            root,
            signature.as_deref(),
            self.signers(overrides)?.as_ref(),
            chrono::Utc::now(),
        );
        let signature = signature.map_err(|error| error.about(&from))?;
        if let Some(highest) = stream.serial.filter(|highest| serial < Some(*highest) && !overrides.rollback)
        {
            let own = serial.map_or("no serial".to_owned(), |serial| format!("serial {serial}"));
            return Err(Error::failed(format!("{from} has {own}, and the site has taken serial {highest}"))
                .hint("to go back on purpose, pass --rollback"));
        }
        if let Some(signer) = contents.sealed.signer()
            && let Some(known) = &stream.mirror_key
            && signer != known
            && !overrides.new_key
        {
            return Err(key_changed(signer, known));
        }
        let at = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        Ok(Loaded {
            id: contents.id(),
            from: from.into_owned(),
            at,
            serial,
            signature,
            stream: contents.stream.clone(),
            anonymous: overrides.anonymous,
        })
    }

    /// For each repository of each release and each salvage, the packs that hold its history.
    pub(super) fn git_chains(&self) -> Vec<Vec<GitSupport>> {
        let mut chains = chains_of(&self.readable().releases);
        chains.extend(self.salvaged().into_iter().flat_map(|salvage| salvage.git));
        chains
    }

    /// Whether the site holds blobs from a damaged copy of this bundle, which make up for damage in this one.
    fn has_salvaged(&self, bundle: &Bundle) -> bool {
        let root = Some(Digest::of(&bundle.root_bytes));
        self.salvaged().iter().any(|salvage| salvage.root == root)
    }

    /// Finds the earlier packs that the release builds on, and the blobs that have to be brought in.
    fn join(&self, incoming: &mut Incoming, progress: &Progress) -> Result<BTreeSet<Blob>> {
        let builds_on_history =
            incoming.release.contents.sealed.git.values().any(|pack| !pack.needs.is_empty());
        let earlier = if builds_on_history { self.git_chains() } else { Vec::new() };
        let mut absent = support_from(&mut incoming.release, &earlier);
        let lacking = self.lacking(&incoming.release.blobs(), progress);
        let Some(bundle) = &incoming.bundle else { return Ok(lacking) };
        absent += lacking
            .iter()
            .filter(|blob| bundle.entry(**blob).is_none_or(|entry| entry.encoding == Encoding::Base))
            .count();
        if let Some(recipe) = &bundle.root.compact
            && !lacking.is_disjoint(&bundle.root.blobs_in(&Encoding::Rebuilt))
        {
            absent += self.lacking(&recipe.needs, progress).len();
        }
        if absent > 0 { Err(bundle.base_missing(absent)) } else { Ok(lacking) }
    }

    /// Whether the release is incomplete, and the active one of its stream is complete.
    pub(super) fn has_better_than(&self, release: &Release) -> bool {
        let is_complete = |id: &str| self.release(id).is_ok_and(|active| !active.lock.is_incomplete());
        release.lock.is_incomplete()
            && self.state.stream(release.contents.stream()).is_some_and(|stream| is_complete(&stream.active))
    }

    /// Adds the release and makes it its stream's active one, unless that would put an incomplete release in place
    /// of a complete one. Gives the site as it then is. `documents` is the mode for the site's copies of those, which
    /// may hold secrets.
    pub fn load(
        &self,
        mut incoming: Incoming,
        documents: Mode,
        overrides: &Overrides,
        progress: &Progress,
        notice: Notice,
    ) -> Result<Self> {
        let bundle = incoming.bundle.clone();
        let bundle = bundle.as_deref();
        self.admit(&incoming.release.contents, bundle, overrides)?;
        if let Some(bundle) = bundle.filter(|bundle| !self.has_salvaged(bundle)) {
            if self.signers(overrides)?.is_some() {
                bundle.check_bytes(progress)?;
            }
            bundle.check_complete(&incoming.release).map_err(|error| bundle.explain(error))?;
        }
        if !self.folder.join("blobs").exists() {
            // A delta with no base must not even make the folder.
            self.join(&mut incoming, progress)?;
        }
        let mut locked = self.clone().in_stream(Some(incoming.release.contents.stream())).lock()?;
        let loaded = locked.site.admit(&incoming.release.contents, bundle, overrides)?;
        let _step = progress.tasks.step(Phase::Loading, self.folder.display());
        let lacking = locked.site.join(&mut incoming, progress)?;
        let explain = |error| if let Some(bundle) = bundle { bundle.explain(error) } else { error };
        locked.bring(&incoming, &lacking, documents, progress).map_err(explain)?;
        check_release(&incoming.release, &locked.site, true)?;

        let activates = overrides.activate || !locked.site.has_better_than(&incoming.release);
        let Release { contents, git_support, .. } = incoming.release;
        let mut state = locked.site.state.clone();
        let stream = state.stream_mut(contents.stream());
        if activates {
            stream.active.clone_from(&loaded.id);
        }
        stream.serial = loaded.serial;
        stream.mirror_key = contents.sealed.signer().map(str::to_owned).or(stream.mirror_key.take());
        if !incoming.registries.is_empty() {
            stream.registries = incoming.registries;
        }
        state.trusted = overrides.trust.as_ref().map(|signers| signers.text.clone()).or(state.trusted);
        let record_path = self.folder.join(format!("releases/{}.json", loaded.id));
        // A release that is loaded again keeps its place, so that repairing an old one does not make it the newest.
        match state.releases.iter_mut().find(|known| known.id == loaded.id) {
            Some(known) if (known.serial, &known.signature) == (loaded.serial, &loaded.signature) => {
                known.anonymous = loaded.anonymous;
            }
            Some(known) => *known = loaded,
            None => state.releases.push(loaded),
        }
        let root = bundle.map(|bundle| String::from_utf8_lossy(&bundle.root_bytes).into_owned());
        let signature = bundle.map(Bundle::signature).transpose()?.flatten();
        locked.write_file(&record_path, &to_json(&Record::new(contents, git_support, root, signature)))?;
        // A night with no change leaves the site alone, unless it needs mending.
        if state != locked.site.state
            || state.from_copy
            || !lacking.is_empty()
            || !locked.site.misplaced(locked.site.published(&locked.site.catalog()?)?).is_empty()
        {
            locked.switch(state, notice)?;
        }
        locked.close_salvages()?;
        Ok(locked.site)
    }
}

impl Locked {
    fn bring(
        &self,
        incoming: &Incoming,
        lacking: &BTreeSet<Blob>,
        documents: Mode,
        progress: &Progress,
    ) -> Result<()> {
        if lacking.is_empty() {
            return Ok(());
        }
        let (site, scratch) = (&self.site, self.site.folder.join(SCRATCH));
        let size = lacking.iter().map(|blob| blob.size).sum();
        durable::check_space(&scratch, size)?;
        self.remove_damaged(lacking)?;
        let stores = incoming.store.iter().cloned().chain([Arc::new(site.clone()) as _]).collect();
        let supply = Supply::new(incoming.bundle.iter().cloned().collect(), stores, &scratch);
        supply.prepare(lacking, progress)?;
        progress.expected.add(size);
        progress.tasks.expect(Phase::Loading, lacking.len());
        let carried: BTreeSet<_> = incoming.release.contents.documents.values().collect();
        let staged = largest_first(lacking).map(|blob| {
            let _task = progress.tasks.start_blob(Phase::Loading, blob.digest);
            let mode = if carried.contains(&blob) { documents } else { Mode::USUAL };
            self.stage(&supply, blob, mode).inspect(|_| progress.done.add(blob.size))
        });
        self.commit(staged.collect::<Result<_>>()?)
    }

    /// Damaged copies go before their blobs are brought in, so that they are not taken for the real thing. A file
    /// must prove its own damage: a bundle may give a wrong size, and a good file may fail to open.
    pub(super) fn remove_damaged(&self, blobs: &BTreeSet<Blob>) -> Result<()> {
        for blob in blobs {
            let path = self.site.blob_path(blob.digest);
            if !path.exists() {
                continue;
            }
            let content = fs_err::File::open(&path)?;
            if !Blob::of_reader(content).is_ok_and(|found| found.digest == blob.digest) {
                fs_err::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// A verified copy of the blob in the scratch folder.
    pub(super) fn stage(&self, supply: &Supply, blob: Blob, mode: Mode) -> Result<(Blob, TempPath)> {
        let file = durable::temporary_in(&self.site.folder.join(SCRATCH), mode)?;
        match supply.restored_path(blob) {
            Some(path) => {
                fs_err::set_permissions(&path, file.as_file().metadata()?.permissions())?;
                fs_err::rename(path, file.path())?;
            }
            None => durable::copy(supply.open_verified(blob)?, file.path(), blob.size)?,
        }
        self.settle(file.path(), mode)?;
        Ok((blob, file.into_temp_path()))
    }

    /// Gives a new blob to the site's owner. One whose `mode` is closed stays so.
    pub(super) fn settle(&self, path: &Path, mode: Mode) -> io::Result<()> {
        if mode.is_closed_to_others() { self.owner.hand_over(path).map(drop) } else { self.owner.adopt(path) }
    }

    pub(super) fn commit(&self, staged: Vec<(Blob, TempPath)>) -> Result<()> {
        durable::sync_disk(&self.site.folder)?;
        for (blob, path) in staged {
            path.persist(self.site.blob_path(blob.digest)).map_err(io::Error::from)?;
        }
        Ok(())
    }

    pub(super) fn write_file(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        if !std::fs::read(path).is_ok_and(|present| present == bytes) {
            durable::write(path, bytes)?;
            self.owner.adopt(path)?;
        }
        Ok(())
    }
}

fn chains_of(releases: &[Arc<Release>]) -> Vec<Vec<GitSupport>> {
    let mut chains = Vec::new();
    for release in releases {
        chains.extend(release.contents.sealed.git.keys().map(|location| release.git_chain(location)));
    }
    chains
}

/// Gives the release the packs that its own build on, from `earlier` releases. Counts the commits that none has.
pub(crate) fn git_support(release: &mut Release, earlier: &[Arc<Release>]) -> usize {
    support_from(release, &chains_of(earlier))
}

pub(super) fn support_from(release: &mut Release, chains: &[Vec<GitSupport>]) -> usize {
    let (mut support, mut absent) = (Vec::<GitSupport>::new(), 0);
    for (location, pack) in &release.contents.sealed.git {
        for commit in &pack.needs {
            let holds =
                |link: &GitSupport| link.location == *location && link.pin.ids().any(|id| id == commit);
            // A pack that itself needs the commit adds nothing to it, so the shortest chain is the one to keep.
            match chains.iter().filter(|chain| chain.iter().any(holds)).min_by_key(|chain| chain.len()) {
                Some(chain) => support
                    .extend(chain.iter().filter(|link| !support.contains(link)).cloned().collect::<Vec<_>>()),
                None => absent += 1,
            }
        }
    }
    release.git_support = support;
    absent
}
