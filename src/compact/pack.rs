//! Packing: open the blobs, plan the pool, compress it, and check the result as `restore` will read it.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    io::Read,
    sync::atomic::{AtomicU64, Ordering},
};

use rayon::prelude::*;

use super::{
    FORMAT, LEVELS, Options, Packed, Parts, Policy, Recipe,
    base::{self, Base},
    frame,
    index::{Entry, Frame, Index},
    open::{Opened, Opening, Spool},
    plan::{Batch, Plan, plan},
    pool::{Cover, Extent, Pool, total},
    restore::{fill_pool, read_index},
};
use crate::base::{Blob, Digest, Error, Result, Store};

/// Some blobs, and where to read them.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub blobs: &'a [Blob],
    pub store: &'a dyn Store,
}

impl Input<'_> {
    /// Largest first, so that no core is left alone with a large one at the end.
    fn in_order(&self) -> Vec<Blob> {
        let mut blobs = self.blobs.to_vec();
        blobs.sort_unstable_by_key(|blob| (Reverse(blob.size), blob.digest));
        blobs.dedup();
        blobs
    }
}

pub(crate) fn pack(
    new: Input,
    old: Input,
    options: &Options,
    policy: Policy,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Packed> {
    if !LEVELS.contains(&options.level) {
        let (least, most) = LEVELS.into_inner();
        return Err(Error::input(format!(
            "compaction level {} is not from {least} to {most}",
            options.level
        )));
    }
    let blobs = new.in_order();
    let size: u64 = blobs.iter().map(|blob| blob.size).sum();
    let reported = AtomicU64::new(0);
    let report = |bytes| {
        reported.fetch_add(bytes, Ordering::Relaxed);
        progress(bytes);
    };

    let spool = Spool::new(Pool::new(&options.scratch)?);
    let base = Base::survey(old.in_order(), old.store, policy.piece)?;
    let half = &|bytes| report(bytes / 2);
    let mut opened =
        Opening { blobs: &blobs, store: new.store, base: &base, spool: &spool, policy, progress: half }
            .run()?;
    let opened: Vec<_> = blobs.iter().filter_map(|blob| opened.remove_entry(blob)).collect();
    let Plan { bases, batches, entries } = plan(&opened, &base, policy);
    let checks =
        opened.into_iter().map(|(blob, Opened { checks, .. })| (blob, checks.map(|sum| sum.finalize())));
    let checks: std::collections::HashMap<_, _> = checks.collect();
    drop(base);

    let parts = Parts::new(&options.scratch)?;
    let forerunners = Pool::new(&options.scratch)?;
    base::borrow(
        &bases,
        old.store,
        &Cover::of(batches.iter().flat_map(|batch| &batch.prefix)),
        &forerunners,
    )?;
    let share = size / 2 / batches.len().max(1) as u64;
    let frames = batches
        .into_par_iter()
        .with_max_len(1)
        .map(|batch| compress(batch, &spool, &forerunners, &parts, options.level).inspect(|_| report(share)));
    let index = Index { bases, frames: frames.collect::<Result<_>>()?, entries };
    drop((spool, forerunners));
    let recipe = describe(index, &parts, options.level)?;

    let index = read_index(&recipe, &parts)?;
    let entries: Vec<_> = index.entries.iter().collect();
    let pool = fill_pool(&index, &entries, &parts, old.store, &options.scratch)?;
    let rebuilt = proven(&entries, &pool, |blob| checks[&blob])?;
    progress(size - reported.into_inner());
    Ok(Packed { recipe, rebuilt, parts })
}

fn compress(batch: Batch, spool: &Spool, forerunners: &Pool, parts: &Parts, level: u8) -> Result<Frame> {
    let Batch { pieces, prefix, len } = batch;
    let old = total(&prefix) as usize;
    let mut content = vec![0; old + len as usize];
    forerunners.reader(&prefix).read_exact(&mut content[..old])?;
    let places: Vec<_> = pieces.into_iter().map(|piece| spool.place(piece)).collect();
    spool.pool.reader(&places).read_exact(&mut content[old..])?;
    Ok(Frame { part: parts.add(&frame::compress(&content, old, level)?)?, len, prefix })
}

/// Stores the index as one more part, and names them all.
fn describe(index: Index, parts: &Parts, level: u8) -> Result<Recipe> {
    let encoded = index.encode();
    let part = parts.add(&frame::compress(&encoded, 0, level)?)?;
    let mut seen = BTreeSet::new();
    let all = std::iter::once(part).chain(index.frames.iter().map(|frame| frame.part));
    Ok(Recipe {
        format: FORMAT,
        parts: all.filter(|part| seen.insert(*part)).collect(),
        needs: index.bases.iter().map(|base| base.blob).collect(),
        index_size: encoded.len() as u64,
        pool_size: index.pool_len(),
    })
}

/// The blobs for which the stored parts give back the text and records that their segments were proven from.
fn proven(
    entries: &[&Entry],
    pool: &Pool,
    checks: impl Fn(Blob) -> [u32; 2] + Sync,
) -> Result<BTreeSet<Digest>> {
    let checksum = |extents: &[Extent]| -> Result<u32> {
        let (mut reader, mut sum, mut buffer) =
            (pool.reader(extents), crc32fast::Hasher::new(), vec![0; 1 << 17]);
        while let count @ 1.. = reader.read(&mut buffer)? {
            sum.update(&buffer[..count]);
        }
        Ok(sum.finalize())
    };
    let check = |entry: &&Entry| {
        let same = [checksum(&entry.text)?, checksum(&entry.records)?] == checks(entry.blob);
        Ok(same.then_some(entry.blob.digest))
    };
    entries.par_iter().with_max_len(1).map(check).filter_map(Result::transpose).collect()
}
