//! The few threads on which all packs are indexed and written. The allocator keeps what each thread has used, so
//! they take far less memory than some for each repository would.

use std::sync::{
    LazyLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use rayon::prelude::*;

use crate::base::Result;

static WORKERS: LazyLock<rayon::ThreadPool> = LazyLock::new(|| {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads().min(4));
    pool.build().expect("a few threads can be started")
});

/// Runs `work` on one of them, and waits for it.
pub(crate) fn on_worker<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    WORKERS.install(work)
}

/// A list from which several workers take, each in the list's order.
pub(super) struct Tasks<'a, T> {
    all: &'a [T],
    next: AtomicUsize,
}

impl<'a, T> Tasks<'a, T> {
    /// The next task, with its place in the list.
    pub(super) fn take(&self) -> Option<(usize, &'a T)> {
        let place = self.next.fetch_add(1, Relaxed);
        Some((place, self.all.get(place)?))
    }
}

/// Runs `work` once on each worker, so that it can keep its buffers and caches from one task to the next.
pub(super) fn on_all_workers<T: Sync, R: Send>(
    all: &[T],
    work: impl Fn(&Tasks<T>) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let tasks = Tasks { all, next: AtomicUsize::new(0) };
    let run = |_| work(&tasks).inspect_err(|_| tasks.next.store(all.len(), Relaxed));
    WORKERS.install(|| (0..WORKERS.current_num_threads().min(all.len())).into_par_iter().map(run).collect())
}
