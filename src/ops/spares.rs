//! Tells a run where it can find pinned content that upstream has lost.

use std::sync::{Arc, Mutex};

use crate::{
    base::{Blob, Content, Progress, Result, Store},
    bundle::{Base, Supply},
    fetch::Job,
    kinds::{Spare, SparePack},
    release::Release,
    site::Site,
};

pub(super) fn offer_base(job: &Job, base: &Base) -> Result<()> {
    let releases = base.bundles.iter().map(|bundle| bundle.release()).collect::<Result<Vec<_>>>()?;
    let supply = Supply::new(base.bundles.clone(), Vec::new(), &job.upstream.cache.scratch());
    let store =
        Arc::new(Rebuilding { supply: Mutex::new(supply), progress: job.upstream.net.progress().clone() });
    job.upstream.spares.add(Spare { name: "the base", store, git_packs: git_packs(releases.iter()) });
    job.options.bases.get_or_init(|| releases.into_iter().map(|release| release.lock).collect());
    Ok(())
}

/// A site that is new, or that cannot be read, has nothing to offer.
pub(super) fn offer_site(job: &Job, site: &Site) {
    if let Ok(catalog) = site.catalog() {
        let git_packs = git_packs(catalog.releases.iter().map(|release| &**release));
        job.upstream.spares.add(Spare { name: "the site", store: catalog.store, git_packs });
    }
}

fn git_packs<'a>(releases: impl Iterator<Item = &'a Release>) -> Vec<(String, SparePack)> {
    let mut all = Vec::new();
    for release in releases {
        let earlier = release.git_support.iter().map(|support| (&support.location, &support.pack));
        for (location, pack) in release.contents.sealed.git.iter().chain(earlier) {
            all.push((location.clone(), SparePack { pack: pack.pack, index: pack.index }));
        }
    }
    all
}

/// Bundles of any kind. What a compact one holds is rebuilt when it is opened.
struct Rebuilding {
    supply: Mutex<Supply>,
    progress: Arc<Progress>,
}

impl Store for Rebuilding {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        let supply = self.supply.lock().unwrap();
        supply.prepare(&[blob].into(), &self.progress)?;
        supply.open(blob)
    }
}
