//! Fills the pool with what some blobs need: ranges of the base, then frames, then the results of steps.

use std::{collections::BTreeSet, path::Path};

use rayon::prelude::*;

use super::{
    base::{self, Lender},
    frame,
    index::{Entry, Frame, Index},
    planes,
    pool::{Cover, Extent, Pool},
    step::Step,
};
use crate::base::{Blob, Result, Store, durable::check_space};

/// Steps that run side by side read and make no more than this, however many cores there are.
const WAVE_LIMIT: u64 = 2 << 30;

/// The work that some entries need. Each item has its place in the pool.
pub(crate) struct Work<'a> {
    copies: Vec<(Lender, Vec<(Extent, u64)>)>,
    frames: Vec<(u64, &'a Frame)>,
    steps: Vec<(u64, &'a Step)>,
}

impl<'a> Work<'a> {
    pub(crate) fn of(index: &'a Index, entries: &[&Entry]) -> Self {
        let mut needed = Cover::default();
        needed.extend(entries.iter().flat_map(|entry| entry.text.iter().chain(&entry.records)));
        let (mut start, mut steps, mut frames) = (index.pool_len(), Vec::new(), Vec::new());
        for step in index.steps.iter().rev() {
            start -= step.len;
            if needed.touches(Extent { start, len: step.len }) {
                needed.extend(step.extents());
                steps.push((start, step));
            }
        }
        steps.reverse();
        for frame in index.frames.iter().rev() {
            start -= frame.len;
            if needed.touches(Extent { start, len: frame.len }) {
                needed.extend(&frame.prefix);
                frames.push((start, frame));
            }
        }
        let mut next = 0;
        let mut place = |range: &Extent| {
            next += range.len;
            let start = next - range.len;
            needed.touches(Extent { start, len: range.len }).then_some((*range, start))
        };
        let mut copies: Vec<(_, Vec<_>)> = index
            .bases
            .iter()
            .map(|base| (base.lender, base.ranges.iter().filter_map(&mut place).collect()))
            .collect();
        copies.retain(|(_, ranges)| !ranges.is_empty());
        Self { copies, frames, steps }
    }

    pub(crate) fn base_blobs(&self) -> BTreeSet<Blob> {
        self.copies.iter().map(|(lender, _)| lender.blob).collect()
    }

    /// How much of the pool it writes.
    fn len(&self) -> u64 {
        let copied = self.copies.iter().flat_map(|(_, ranges)| ranges).map(|(range, _)| range.len);
        let expanded = self.frames.iter().map(|(_, frame)| frame.len);
        copied.chain(expanded).chain(self.steps.iter().map(|(_, step)| step.len)).sum()
    }

    /// `run` gives a step's result from its inputs.
    pub(crate) fn fill(
        &self,
        parts: &dyn Store,
        base: &dyn Store,
        scratch: &Path,
        run: impl Fn(&Step, Vec<Vec<u8>>) -> Result<Vec<u8>> + Sync,
    ) -> Result<Pool> {
        let pool = Pool::new(scratch)?;
        // A few bytes of index can ask for more than any disk holds.
        check_space(scratch, self.len())?;
        base::copy_out(&self.copies, base, &pool)?;
        self.frames.par_iter().with_max_len(1).try_for_each(|(start, frame)| {
            let mut content = frame::expand(parts, frame.part, &pool.read(&frame.prefix)?, frame.len)?;
            if frame.by_planes {
                planes::join(&mut content);
            }
            pool.write(*start, &content)
        })?;
        let mut rest = &self.steps[..];
        while let Some(wave) = rest.split_off(..wave_len(rest)).filter(|wave| !wave.is_empty()) {
            let make =
                |(start, step): &(u64, &Step)| pool.write(*start, &run(step, step.read_inputs(&pool)?)?);
            wave.iter().par_bridge().try_for_each(make)?;
        }
        Ok(pool)
    }
}

/// How many of the first steps can run side by side.
fn wave_len(steps: &[(u64, &Step)]) -> usize {
    let Some(((first, _), others)) = steps.split_first() else { return 0 };
    let mut load = 0;
    let joins = |(_, step): &&(u64, &Step)| {
        load += step.len + step.extents().map(|extent| extent.len).sum::<u64>();
        load <= WAVE_LIMIT && step.extents().all(|extent| extent.end() <= *first)
    };
    1 + others.iter().take_while(joins).count()
}
