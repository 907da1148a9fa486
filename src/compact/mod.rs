//! Opens layers, archives and packages, carries each distinct file once or as a patch, and rebuilds the exact bytes.
//!
//! `docs/compaction.md` describes the scheme. Every call blocks, and uses every thread of its rayon pool.

mod base;
mod bits;
mod budget;
mod deflate;
mod differ;
mod elf;
mod fill;
mod finder;
mod frame;
mod graph;
mod index;
mod lanes;
mod layout;
mod level;
mod likeness;
mod members;
mod open;
mod pack;
mod patch;
mod plan;
mod planes;
mod pool;
mod restore;
mod split;
mod spool;
mod step;
#[cfg(test)]
mod tests;
#[doc(hidden)]
pub mod trial;
mod unfold;
mod wire;
mod xz;
mod zstandard;

use std::{collections::BTreeSet, path::PathBuf};

pub(crate) use budget::{Budget, LEAST_MEMORY};
pub(crate) use frame::Parts;
pub(crate) use level::{DEFAULT_LEVEL, LEVELS};
pub(crate) use restore::{needs, restore};
use serde::{Deserialize, Serialize};
pub(crate) use split::without_digits;

use crate::base::{Blob, Digest, Result, Store};

const FORMAT: u32 = 2;
/// The `features` of a bundle whose recipe is in this format.
pub(crate) const FEATURES: [&str; 2] = ["compact", "compact-2"];

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// One of [`LEVELS`]. Higher is smaller, and slower to pack.
    pub level: u8,
    /// An existing folder, with room for the distinct content uncompressed.
    pub scratch: PathBuf,
    pub budget: Budget,
}

/// A blob to compact, or one of the base.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub blob: Blob,
    /// What it belongs to. The name pairs it with its earlier version.
    pub name: String,
    /// Such a blob is rebuilt only from others like it, since `push` has no base but the registry.
    pub in_registry: bool,
}

/// Some blobs, and where to read them.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub blobs: &'a [Listed],
    pub store: &'a dyn Store,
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
    /// The small files that share a patch, old and new.
    batch: u64,
    /// Whether to leave alone what would not shrink.
    must_gain: bool,
}

const POLICY: Policy = Policy {
    segment: deflate::SEGMENT,
    piece: 160 << 20,
    frame: frame::FRAME_LIMIT,
    batch: 8 << 20,
    must_gain: true,
};

impl Policy {
    /// The most old content for one patch.
    fn old_limit(self) -> u64 {
        self.piece as u64 * 8 / 5
    }
}

/// Compacts the `new` blobs, leaving out what the far side can find inside those of the `base`.
///
/// The result depends only on the two lists and the options. `progress` is given increments that add up to the size
/// of the distinct new blobs.
pub(crate) fn pack(
    new: Input,
    base: Input,
    options: &Options,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Packed> {
    options.budget.run(|| pack::pack(new, base, options, options.budget.policy(), progress))
}
