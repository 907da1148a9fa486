//! Adding a release to a site. Everything is checked first, and nothing shows until the final switch.

use std::{collections::BTreeSet, io, sync::Arc};

use rayon::prelude::*;

use super::{Loaded, Locked, SCRATCH, Site, largest_first, state::Record};
use crate::{
    base::{
        Blob, Error, Progress, Result, Store,
        durable::{self, Mode},
    },
    bundle::{Bundle, Encoding, Signers, Supply, check_release, signature},
    kinds::git::GitSupport,
    pgp::key_changed,
    release::Release,
};

/// A release on its way in.
pub struct Incoming {
    pub release: Release,
    /// Absent when `mirror` made the release.
    pub bundle: Option<Arc<Bundle>>,
    /// Where else its content is.
    pub store: Option<Arc<dyn Store>>,
}

/// What the operator has said may change.
#[derive(Default)]
pub struct Overrides {
    /// Replaces those whom the site remembers.
    pub trust: Option<Signers>,
    pub rollback: bool,
    pub new_key: bool,
    /// Store the release, and leave the active one as it is.
    pub store_only: bool,
}

impl Site {
    /// Those who must have signed what is loaded.
    fn signers(&self, overrides: &Overrides) -> Result<Option<Signers>> {
        overrides.trust.clone().map(Ok).or_else(|| self.state.trusted.clone().map(Signers::parse)).transpose()
    }

    /// Refuses a release that the site should not take. It writes nothing.
    fn admit(&self, incoming: &Incoming, overrides: &Overrides) -> Result<Loaded> {
        let bundle = incoming.bundle.as_deref();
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
        if let Some(highest) =
            self.state.serial.filter(|highest| serial < Some(*highest) && !overrides.rollback)
        {
            let own = serial.map_or("no serial".to_owned(), |serial| format!("serial {serial}"));
            return Err(Error::failed(format!("{from} has {own}, and the site has taken serial {highest}"))
                .hint("to go back on purpose, pass --rollback"));
        }
        if let Some(signer) = incoming.release.contents.sealed.signer()
            && let Some(known) = &self.state.mirror_key
            && signer != known
            && !overrides.new_key
        {
            return Err(key_changed(signer, known));
        }
        let at = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        Ok(Loaded { id: incoming.release.contents.id(), from: from.into_owned(), at, serial, signature })
    }

    /// Finds the earlier packs that the release builds on, and the blobs that have to be brought in.
    fn join(&self, incoming: &mut Incoming, progress: &Progress) -> Result<BTreeSet<Blob>> {
        let builds_on_history =
            incoming.release.contents.sealed.git.values().any(|pack| !pack.needs.is_empty());
        let earlier = if builds_on_history { self.readable_releases() } else { Vec::new() };
        let mut absent = git_support(&mut incoming.release, &earlier);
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

    /// Adds the release and makes it the active one. Gives the site as it then is.
    pub fn load(&self, incoming: Incoming, overrides: &Overrides, progress: &Progress) -> Result<Self> {
        let documents = incoming.bundle.as_ref().map_or(Ok(Mode::USUAL), |bundle| bundle.mode())?;
        self.load_with_mode(incoming, documents, overrides, progress)
    }

    /// [`Self::load`], with the mode for the site's copies of the `documents`, which may hold secrets.
    pub fn load_with_mode(
        &self,
        mut incoming: Incoming,
        documents: Mode,
        overrides: &Overrides,
        progress: &Progress,
    ) -> Result<Self> {
        self.admit(&incoming, overrides)?;
        if let Some(bundle) = &incoming.bundle {
            if self.signers(overrides)?.is_some() {
                bundle.check_bytes(progress)?;
            }
            bundle.check_complete(&incoming.release).map_err(|error| bundle.explain(error))?;
        }
        if self.state.releases.is_empty() {
            // A delta with no base must not even make the folder.
            self.join(&mut incoming, progress)?;
        }
        let mut locked = self.lock()?;
        let loaded = locked.site.admit(&incoming, overrides)?;
        let lacking = locked.site.join(&mut incoming, progress)?;
        let bundle = incoming.bundle.as_deref();
        let explain = |error| if let Some(bundle) = bundle { bundle.explain(error) } else { error };
        locked.bring(&incoming, &lacking, documents, progress).map_err(explain)?;
        check_release(&incoming.release, &locked.site, true)?;

        let mut state = locked.site.state.clone();
        if !overrides.store_only {
            state.active.clone_from(&loaded.id);
        }
        state.serial = loaded.serial;
        state.mirror_key = incoming.release.contents.sealed.signer().map(str::to_owned).or(state.mirror_key);
        state.trusted = overrides.trust.as_ref().map(|signers| signers.text.clone()).or(state.trusted);
        // A release that is loaded again keeps its place, so that repairing an old one does not make it the newest.
        match state.releases.iter_mut().find(|known| known.id == loaded.id) {
            Some(known) if (known.serial, &known.signature) == (loaded.serial, &loaded.signature) => {}
            Some(known) => *known = loaded,
            None => state.releases.push(loaded),
        }
        let root = bundle.map(|bundle| String::from_utf8_lossy(&bundle.root_bytes).into_owned());
        let signature = bundle.map(Bundle::signature).transpose()?.flatten();
        let Release { contents, git_support, .. } = incoming.release;
        Record::new(contents, git_support, root, signature).write(&locked.site.folder)?;
        // A night with no change leaves the site alone, unless its published tree needs mending.
        if state != locked.site.state
            || !lacking.is_empty()
            || !locked.site.misplaced(locked.site.catalog()?.web()?).is_empty()
        {
            locked.switch(state)?;
        }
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
        // Damaged copies go first, so that they are not taken for the real thing.
        for path in lacking.iter().map(|blob| site.blob_path(blob.digest)).filter(|path| path.exists()) {
            fs_err::remove_file(path)?;
        }
        let stores = incoming.store.iter().cloned().chain([Arc::new(site.clone()) as _]).collect();
        let supply = Supply::new(incoming.bundle.iter().cloned().collect(), stores, &scratch);
        supply.prepare(lacking, progress)?;
        progress.expected.add(size);
        let carried: BTreeSet<_> = incoming.release.contents.documents.values().collect();
        let staged = largest_first(lacking).map(|blob| {
            let mode = if carried.contains(&blob) { documents } else { Mode::USUAL };
            let file = durable::temporary_in(&scratch, mode)?;
            match supply.restored_path(blob) {
                Some(path) => {
                    fs_err::set_permissions(&path, file.as_file().metadata()?.permissions())?;
                    fs_err::rename(path, file.path())?;
                }
                None => durable::copy(supply.open_verified(blob)?, file.path(), blob.size)?,
            }
            progress.done.add(blob.size);
            Ok((blob, file.into_temp_path()))
        });
        let staged: Vec<_> = staged.collect::<Result<_>>()?;
        durable::sync_disk(&scratch)?;
        staged.into_iter().try_for_each(|(blob, path)| {
            Ok(path.persist(site.blob_path(blob.digest)).map_err(io::Error::from)?)
        })
    }
}

/// Gives the release the packs that its own build on, from `earlier` releases. Counts the commits that none has.
pub(crate) fn git_support(release: &mut Release, earlier: &[Arc<Release>]) -> usize {
    let (mut support, mut absent) = (Vec::<GitSupport>::new(), 0);
    for (location, pack) in &release.contents.sealed.git {
        let chains: Vec<_> = earlier.iter().map(|other| other.git_chain(location)).collect();
        for commit in &pack.needs {
            let holds = |link: &GitSupport| link.pin.ids().any(|id| id == commit);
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
