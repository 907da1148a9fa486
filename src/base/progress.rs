//! Counters that the work adds to and the command line displays.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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
}
