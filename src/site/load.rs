//! Adding a release to a site. Everything is checked first, and nothing shows until the final switch.

use std::{collections::BTreeSet, sync::Arc};

use rayon::prelude::*;

use super::{Locked, Notice, Overrides, SCRATCH, Site, history::support_from, largest_first, state::Record};
use crate::{
    base::{
        Blob, Phase, Progress, Result, Store,
        durable::{self, Mode},
        to_json,
    },
    bundle::{Bundle, Encoding, Supply, check_release},
    release::Release,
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

impl Site {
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
            if self.signers(overrides.trust.as_ref())?.is_some() {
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
        locked.open_salvaged(&incoming.release)?;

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
}
