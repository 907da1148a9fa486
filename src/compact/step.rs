//! Steps, each of which makes a stretch of the pool from earlier ones.

use super::{
    deflate,
    patch::{self, Patch},
    pool::{Extent, Pool},
    wire::malformed,
    xz,
};
use crate::base::Result;

/// The most that a step makes, and the most that each of its inputs holds.
pub(crate) const STEP_LIMIT: u64 = 256 << 20;

/// The numbers are written in the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Join = 0,
    Patch = 1,
    Inflate = 2,
    Deflate = 3,
    Unxz = 4,
    Xz = 5,
}

impl Operation {
    pub(crate) const ALL: [Self; 6] =
        [Self::Join, Self::Patch, Self::Inflate, Self::Deflate, Self::Unxz, Self::Xz];

    pub(crate) fn input_count(self) -> usize {
        match self {
            Self::Join | Self::Inflate | Self::Unxz => 1,
            Self::Deflate | Self::Xz => 2,
            Self::Patch => 3,
        }
    }

    /// Whether `pack` proves it while it finds the inputs, so that it need not be run again.
    pub(crate) fn is_proven_early(self) -> bool {
        matches!(self, Self::Deflate | Self::Xz)
    }

    /// Makes exactly `len` bytes. The caller has bounded that.
    pub(crate) fn run(self, inputs: Vec<Vec<u8>>, len: usize) -> Result<Vec<u8>> {
        let mut inputs = inputs.into_iter();
        let [first, second, third] = [(); 3].map(|()| inputs.next().unwrap_or_default());
        let made = match self {
            Self::Join => first,
            Self::Patch => patch::apply(first, Patch { script: second, literals: third }, len)?,
            Self::Inflate => deflate::inflate_all(&first, len)?,
            Self::Deflate => deflate::rebuild_all(&first, &second, len)?,
            Self::Unxz => xz::decode(&first, len)?,
            Self::Xz => xz::rebuild(&first, &second, len)?,
        };
        (made.len() == len).then_some(made).ok_or_else(|| malformed("a step does not come to its size"))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub operation: Operation,
    pub len: u64,
    pub inputs: Vec<Vec<Extent>>,
}

impl Step {
    pub(crate) fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.inputs.iter().flatten()
    }

    pub(crate) fn read_inputs(&self, pool: &Pool) -> Result<Vec<Vec<u8>>> {
        self.inputs.iter().map(|extents| pool.read(extents)).collect()
    }
}
