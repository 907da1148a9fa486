//! How much a received pack's deltas may build. A few bytes of delta can stand for a gigabyte.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytesize::ByteSize;

use super::MEMORY_LIMIT;
use crate::base::{Error, Result};

/// What the deltas of even the smallest pack may build: in all, and in one object.
const FREE_TOTAL: u64 = 4 << 30;
const FREE_OBJECT: u64 = 64 << 20;
/// Twice what deflate can reach. A pack holds its own bases, so a larger object only repeats itself.
const OBJECT_EXPANSION: u64 = 2000;
/// Reading an object builds its whole chain. Git's chains end at 50, so the mean is about half of that.
const MEAN_CHAIN: u64 = 32;
/// Applying even the shortest delta takes as long as copying this many bytes.
const STEP_COST: u64 = 1 << 10;

pub(crate) struct Budget {
    pack_size: u64,
    limit: u64,
    chained: AtomicU64,
}

impl Budget {
    /// `expansion` is how many bytes each byte of the pack may stand for.
    pub(crate) fn new(pack_size: u64, expansion: u64) -> Self {
        let limit = pack_size.saturating_mul(expansion).saturating_add(FREE_TOTAL);
        Self { pack_size, limit, chained: AtomicU64::new(0) }
    }

    /// Judges the deltas by the sizes that they state, before anything is built: the greatest, and their `total`.
    pub(crate) fn admit(&self, size: u64, total: u64) -> Result<()> {
        let largest = self.pack_size.saturating_mul(OBJECT_EXPANSION).clamp(FREE_OBJECT, MEMORY_LIMIT);
        if size > largest {
            return Err(Error::failed(format!(
                "a delta in a git pack of {} builds an object of {}, which is over the limit of {}",
                ByteSize(self.pack_size),
                ByteSize(size),
                ByteSize(largest)
            )));
        }
        if total > self.limit { Err(self.spent("build more than", self.limit)) } else { Ok(()) }
    }

    /// Counts what any later reader will spend on an object of `size` bytes whose base costs `base`, and returns it.
    pub(crate) fn chained(&self, base: u64, size: u64) -> Result<u64> {
        let cost = base + size + STEP_COST;
        let limit = self.limit.saturating_mul(MEAN_CHAIN);
        if self.chained.fetch_add(cost, Relaxed).saturating_add(cost) > limit {
            Err(self.spent("form chains that add up to more than", limit))
        } else {
            Ok(cost)
        }
    }

    fn spent(&self, how: &str, limit: u64) -> Error {
        let size = ByteSize(self.pack_size);
        Error::failed(format!("the deltas in a git pack of {size} {how} the limit of {}", ByteSize(limit)))
            .hint("if you trust the repository, raise max-git-expansion in stowage.toml")
    }
}
