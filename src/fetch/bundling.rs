//! A run that ends in a bundle. Blobs go to their places in it while others are still downloading.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{Arc, mpsc},
};

use super::{
    destination::{Destination, Event},
    job::{Gathered, Job},
};
use crate::{
    base::{Blob, Error, Phase, Result, blocking},
    bundle::{Base, Finish, Supply, Writer},
    cache::Cache,
    compact::{self, Budget, Input, Listed},
    kinds::{Pins, Target, image::Change},
    release::{Release, repositories},
};

/// Smaller blobs gain nothing from compaction that plain zstd does not give, and have too little to lend.
const SMALLEST_COMPACTED: u64 = 8 << 10;

pub(crate) struct BundleOptions {
    pub base: Option<Arc<Base>>,
    /// The level of `--compact`.
    pub compact: Option<u8>,
    pub budget: Budget,
    pub serial: Option<u64>,
    pub target: Target,
}

/// A bundle with its first sections in place.
pub(crate) struct Drafted {
    writer: Writer,
    options: BundleOptions,
}

/// Fetches everything, and writes what it can. It stops early if the disk cannot take the bundle.
pub(crate) async fn draft_bundle(
    job: &Job,
    writer: Writer,
    options: BundleOptions,
) -> Result<(Gathered, Drafted)> {
    let (events, received) = mpsc::channel();
    let (cache, base) = (job.upstream.cache.clone(), options.base.clone());
    let early = options.compact.is_none().then_some(events);
    let destination =
        Destination { download: true, base: base.clone(), registries: Vec::new(), events: early };
    let placing = blocking(move || place_early(writer, &received, &cache, base.as_deref()));
    let (gathered, writer) =
        tokio::try_join!(async { Ok(job.gather(destination, &options.target).await) }, placing)?;
    Ok((gathered, Drafted { writer, options }))
}

fn place_early(
    mut writer: Writer,
    events: &mpsc::Receiver<Event>,
    cache: &Cache,
    base: Option<&Base>,
) -> Result<Writer> {
    let (mut known, mut next, mut arrived) = (BTreeMap::new(), 0, HashSet::new());
    for event in events {
        match event {
            Event::Section(number, blobs) => drop(known.insert(number, blobs)),
            Event::Arrived(blob) => {
                arrived.insert(blob);
                writer.place(blob, cache)?;
            }
        }
        while let Some(mut section) = known.remove(&next) {
            next += 1;
            section.retain(|blob| !base.is_some_and(|base| base.blobs.contains(blob)));
            writer.expect(&section, cache)?;
            section
                .iter()
                .filter(|blob| arrived.contains(blob))
                .try_for_each(|blob| writer.place(*blob, cache))?;
        }
    }
    Ok(writer)
}

/// What `Event::Section` gives in a run where nothing fails.
fn sections(pins: &Pins) -> Vec<BTreeSet<Blob>> {
    let early = pins.images.values().filter(|pin| {
        pin.discovered_in.is_none()
            && !pin.is_rendered
            && !matches!(pin.change, Some(Change::ConvertedFrom(_)))
    });
    let manifests = pins.manifests.under(early.map(|pin| pin.digest));
    let images = manifests.iter().flat_map(|(_, manifest)| manifest.blobs.iter().copied()).collect();
    std::iter::once(images).chain(pins.downloads()).collect()
}

impl Drafted {
    /// Compacts if asked, and writes the rest. Gives the writer, to be committed, and the root. It blocks.
    pub(crate) fn finish(mut self, job: &Job, release: &Release) -> Result<(Writer, Vec<u8>)> {
        let (cache, base) = (&job.upstream.cache, self.options.base.as_deref());
        // The far side reads these before it looks at any base, so they always travel.
        let manifests = release.lock.pins.manifests.blobs();
        let git = release.contents.sealed.git.values().flat_map(|pack| [pack.pack, pack.index]);
        let documents = release.contents.documents.values().copied().chain([release.contents.lock]);
        let in_place: BTreeSet<_> = manifests.chain(git).chain(documents).collect();
        let content = &release.blobs() - &in_place;
        let in_base = base.map(|base| &content & &base.blobs).unwrap_or_default();
        let options = self.options.compact.map(|level| compact::Options {
            level,
            scratch: cache.scratch(),
            budget: self.options.budget,
        });
        let packed = options
            .map(|options| compact(job, release, &(&content - &in_base), base, &options))
            .transpose()?;
        let read = packed.iter().flat_map(|packed| packed.recipe.needs.iter().copied());
        let root = self.writer.finish(Finish {
            release,
            store: cache,
            sections: &sections(&release.lock.pins),
            in_base: &in_base,
            base: base.map(|base| base.record(release, read)),
            packed: packed.as_ref(),
            serial: self.options.serial,
            tasks: job.upstream.tasks(),
        })?;
        Ok((self.writer, root))
    }
}

/// Those of the `blobs` that are worth compacting, each with the name of an artifact that it belongs to.
fn listed(release: &Release, blobs: &BTreeSet<Blob>) -> Vec<Listed> {
    let registry = repositories([(&release.lock, release.contents.naming)]);
    let in_registry: BTreeSet<_> = registry.values().flat_map(|repository| repository.blobs()).collect();
    let artifacts = release.artifacts();
    let names: BTreeMap<_, _> = artifacts
        .iter()
        .flat_map(|artifact| artifact.blobs.iter().map(|blob| (blob, &artifact.name)))
        .collect();
    let list = |blob: &Blob| Listed {
        blob: *blob,
        name: names.get(blob).map(|name| name.to_string()).unwrap_or_default(),
        in_registry: in_registry.contains(blob),
    };
    blobs.iter().filter(|blob| blob.size >= SMALLEST_COMPACTED).map(list).collect()
}

fn compact(
    job: &Job,
    release: &Release,
    blobs: &BTreeSet<Blob>,
    base: Option<&Base>,
    options: &compact::Options,
) -> Result<compact::Packed> {
    let (cache, progress) = (&job.upstream.cache, job.upstream.net.progress());
    let new = listed(release, blobs);
    let mut lenders = base.map(|base| base.lenders(&new, release)).unwrap_or_default();
    lenders.retain(|lender| lender.blob.size >= SMALLEST_COMPACTED);
    let bundles = base.map(|base| base.bundles.clone()).unwrap_or_default();
    // The cache may spare a rebuild. It holds the same bytes, so the result does not depend on it.
    let supply = Supply::new(bundles, vec![Arc::new(cache.clone())], &cache.scratch());
    let wanted = lenders.iter().map(|lender| lender.blob).collect();
    let lacking = options.budget.run(|| supply.prepare(&wanted, progress))?;
    if !lacking.is_empty() {
        return Err(Error::input(format!(
            "{} layers of the base are in none of the bundles given",
            lacking.len()
        ))
        .hint("give --since once for the full bundle, and once for each delta since"));
    }
    progress.expected.add(new.iter().map(|listed| listed.blob.size).sum());
    let _step = progress.tasks.step(Phase::Compacting, "the files inside layers and archives");
    let store = &progress.tasks.reading(Phase::Compacting, cache, new.iter().map(|listed| listed.blob));
    let (new, base) = (Input { blobs: &new, store }, Input { blobs: &lenders, store: &supply });
    compact::pack(new, base, options, &|bytes| progress.done.add(bytes))
}
