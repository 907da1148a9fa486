//! Packing: open the blobs, plan the pool, compress it, and check the result as `restore` will read it.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    io::Read,
    sync::atomic::{AtomicU64, Ordering},
};

use rayon::prelude::*;

use super::{
    FORMAT, Input, Listed, Options, Packed, Parts, Policy, Recipe,
    base::Base,
    fill::Work,
    frame,
    index::{Entry, Frame, Index},
    layout::{Batch, Layout, layout},
    level::Effort,
    open::Opening,
    plan::Plan,
    planes,
    pool::{Extent, Pool},
    restore::read_index,
    spool::Spool,
};
use crate::base::{Blob, Digest, Result};

impl Input<'_> {
    /// Those that a registry holds, and then the others. The largest come first, so that no core is left alone with
    /// a large one at the end.
    fn in_order(&self) -> [Vec<Listed>; 2] {
        let mut blobs = self.blobs.to_vec();
        blobs.sort_unstable_by(|a, b| {
            let key = |listed: &Listed| (Reverse(listed.blob.size), listed.blob.digest, !listed.in_registry);
            key(a).cmp(&key(b)).then_with(|| a.name.cmp(&b.name))
        });
        blobs.dedup_by_key(|listed| listed.blob);
        <[_; 2]>::from(blobs.into_iter().partition::<Vec<_>, _>(|listed| listed.in_registry))
    }
}

pub(crate) fn pack(
    new: Input,
    old: Input,
    options: &Options,
    policy: Policy,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Packed> {
    let effort = Effort::of(options.level)?;
    let rounds = new.in_order();
    let size: u64 = rounds.iter().flatten().map(|listed| listed.blob.size).sum();
    let reported = AtomicU64::new(0);
    let report = |bytes| {
        reported.fetch_add(bytes, Ordering::Relaxed);
        progress(bytes);
    };

    let spool = Spool::new(&options.scratch)?;
    let (mut base, mut plan, mut unread) = (Base::default(), Plan::default(), Vec::new());
    for (blobs, lenders) in rounds.iter().zip(old.in_order()) {
        let opens_all = lenders.iter().any(|lender| !lender.in_registry);
        unread.extend(lenders);
        if blobs.is_empty() {
            continue;
        }
        base.survey(&std::mem::take(&mut unread), old.store, policy.piece)?;
        let progress = &|bytes| report(bytes / 2);
        let opening =
            Opening { blobs, store: new.store, base: &base, spool: &spool, policy, opens_all, progress };
        plan.add(opening.run()?, &base, old.store, &spool, policy, effort)?;
    }
    let checks =
        plan.kept.iter().map(|(blob, opened)| (*blob, opened.checks.clone().map(|sum| sum.finalize())));
    let checks: HashMap<_, _> = checks.collect();
    let Layout { bases, batches, steps, entries, proven: early } =
        layout(plan, &base.into_lenders(), &spool, policy)?;

    let parts = Parts::new(&options.scratch)?;
    let share = size / 2 / batches.len().max(1) as u64;
    let frames = batches
        .into_par_iter()
        .with_max_len(1)
        .map(|batch| compress(&batch, &spool, &parts, effort).inspect(|_| report(share)));
    let index = Index { bases, frames: frames.collect::<Result<_>>()?, steps, entries };
    let recipe = describe(index, &parts, effort)?;
    let spool = (!early.is_empty()).then_some(spool);

    let index = read_index(&recipe, &parts)?;
    let entries: Vec<_> = index.entries.iter().collect();
    let pool = Work::of(&index, &entries).fill(&parts, old.store, &options.scratch, |step, inputs| {
        let key = || (step.operation, inputs.iter().map(|input| Blob::of(input)).collect());
        match (&spool, step.operation.is_proven_early().then(|| early.get(&key())).flatten()) {
            (Some(spool), Some(result)) if result.size == step.len => spool.read(&[*result]),
            _ => step.operation.run(inputs, step.len as usize),
        }
    })?;
    let rebuilt = proven(&entries, &pool, |blob| checks[&blob])?;
    progress(size - reported.into_inner());
    Ok(Packed { recipe, rebuilt, parts })
}

fn compress(batch: &Batch, spool: &Spool, parts: &Parts, effort: Effort) -> Result<Frame> {
    let mut content = spool.pool.read(&batch.extents)?;
    let packed = if batch.by_planes {
        planes::split(&mut content);
        frame::compress_planes(&content)?
    } else {
        frame::compress(&content, effort.zstd_level)?
    };
    Ok(Frame {
        part: parts.add(&packed)?,
        len: content.len() as u64,
        prefix: Vec::new(),
        by_planes: batch.by_planes,
    })
}

/// Stores the index as one more part, and names them all.
fn describe(index: Index, parts: &Parts, effort: Effort) -> Result<Recipe> {
    let encoded = index.encode();
    let part = parts.add(&frame::compress(&encoded, effort.zstd_level)?)?;
    let mut seen = BTreeSet::new();
    let all = std::iter::once(part).chain(index.frames.iter().map(|frame| frame.part));
    Ok(Recipe {
        format: FORMAT,
        parts: all.filter(|part| seen.insert(*part)).collect(),
        needs: index.bases.iter().map(|base| base.lender.blob).collect(),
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
