//! Opens gzip layers and tars, keeps each distinct file once, and rebuilds the exact original bytes.
//!
//! `docs/compaction.md` describes the format. Every call blocks, and uses every core.

mod base;
mod deflate;
mod finder;
mod frame;
mod index;
mod lanes;
mod open;
mod pack;
mod plan;
mod pool;
mod restore;
mod split;
#[cfg(test)]
mod tests;
#[doc(hidden)]
pub(crate) mod trial;
mod wire;

use std::{collections::BTreeSet, ops::RangeInclusive, path::PathBuf};

use pack::Input;
use serde::{Deserialize, Serialize};

use crate::base::{Blob, Digest, Result, Store};

pub(crate) use frame::Parts;
pub(crate) use restore::restore;

pub(crate) const LEVELS: RangeInclusive<u8> = 1..=9;
pub(crate) const DEFAULT_LEVEL: u8 = 3;

const FORMAT: u32 = 1;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// One of [`LEVELS`]. Higher is smaller, and slower to pack.
    pub level: u8,
    /// An existing folder, with room for the distinct content uncompressed.
    pub scratch: PathBuf,
}

/// What a bundle's root says about its compacted blobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    pub format: u32,
    /// Compressed already. The first is the index.
    pub parts: Vec<Blob>,
    /// The base's blobs that [`restore()`] opens.
    pub needs: BTreeSet<Blob>,
    /// The index's size, uncompressed.
    pub index_size: u64,
    /// The most scratch space that [`restore()`] takes, beside the blobs that it hands over.
    pub pool_size: u64,
}

#[derive(Debug)]
pub(crate) struct Packed {
    pub recipe: Recipe,
    /// The blobs that are proven to rebuild. The caller stores the others as they are.
    pub rebuilt: BTreeSet<Digest>,
    pub parts: Parts,
}

/// How `pack` cuts its work, in bytes. [`restore()`] does not need to know.
#[derive(Clone, Copy)]
struct Policy {
    segment: usize,
    /// A larger file is cut into pieces of this size.
    piece: usize,
    frame: u64,
    /// A frame of differences, with its prefix.
    patch: u64,
    /// Whether to leave out blobs that would not shrink.
    must_gain: bool,
}

const POLICY: Policy = Policy {
    segment: deflate::SEGMENT,
    piece: 32 << 20,
    frame: frame::FRAME_LIMIT,
    patch: 8 << 20,
    must_gain: true,
};

/// Compacts `blobs`, leaving out what the far side can find inside `base_blobs`.
///
/// The result depends only on the two sets of blobs and the level. `progress` is given increments that add
/// up to the size of the distinct `blobs`.
pub(crate) fn pack(
    blobs: &[Blob],
    store: &dyn Store,
    base_blobs: &[Blob],
    base: &dyn Store,
    options: &Options,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Packed> {
    pack::pack(Input { blobs, store }, Input { blobs: base_blobs, store: base }, options, POLICY, progress)
}
