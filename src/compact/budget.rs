//! Keeps the compactor within a limit on memory: by fewer threads, and below one thread's need by smaller pieces.

use super::{POLICY, Policy};
use crate::base::{Error, Result};

/// The least limit that can be kept to.
pub(crate) const LEAST_MEMORY: u64 = 256_000_000;

/// The rest of the program, and the lists of files.
const SHARED: u64 = 64 << 20;
/// A thread holds up to four times a piece, for a patch with its old content and tables, and this much beside.
const OVERHEAD: u64 = 64 << 20;

/// At most this many bytes, or with `None` whatever one thread for each core takes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Budget(pub Option<u64>);

impl Budget {
    fn for_threads(self) -> u64 {
        self.0.map_or(u64::MAX, |memory| memory.max(LEAST_MEMORY) - SHARED)
    }

    pub(super) fn policy(self) -> Policy {
        let piece = (POLICY.piece as u64).min(((self.for_threads() - OVERHEAD) / 4) >> 20 << 20);
        Policy { piece: piece as usize, frame: POLICY.frame.min(piece), ..POLICY }
    }

    /// Runs `work` with no more threads than fit.
    pub(crate) fn run<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let threads = (self.for_threads() / (4 * POLICY.piece as u64 + OVERHEAD)).max(1) as usize;
        if threads >= rayon::current_num_threads() {
            return work();
        }
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(Error::failed)?.install(work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_costs_threads_first_and_then_the_size_of_a_piece() {
        let many = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
        let kept =
            [None, Some(2_500_000_000), Some(1_000_000_000), Some(LEAST_MEMORY)].map(Budget).map(|budget| {
                (
                    many.install(|| budget.run(|| Ok(rayon::current_num_threads()))).unwrap(),
                    budget.policy().piece >> 20,
                )
            });
        assert_eq!(kept, [(8, 160), (3, 160), (1, 160), (1, 29)]);
    }
}
