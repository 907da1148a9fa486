//! What the work says of itself, and the command line displays: counts of bytes, and the tasks in each phase.

mod tasks;
mod watched;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) use tasks::{Activity, Phase, Task, Tasks};

#[derive(Debug, Default, serde::Serialize)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct Progress {
    /// Bytes of work known so far. It grows as names resolve.
    pub expected: Counter,
    pub done: Counter,
    pub downloaded: Counter,
    pub uploaded: Counter,
    pub requests: Counter,
    pub retries: Counter,
    pub(crate) tasks: Tasks,
}
