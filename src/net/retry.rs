//! Back-off with jitter.

use std::time::{Duration, Instant};

use super::Net;
use crate::base::{Class, Error, Result};

/// The longest pause after a first failure, in milliseconds. It doubles with each further one.
const FIRST_PAUSE: u64 = 100;

/// Counts one operation's failures in a row.
pub(crate) struct BackOff {
    net: Net,
    failures: u32,
    /// When the present attempt began, and the bytes that the run had moved by then.
    began: Instant,
    moved: u64,
    gained: bool,
}

impl BackOff {
    pub(crate) fn new(net: &Net) -> Self {
        Self { net: net.clone(), failures: 0, began: Instant::now(), moved: net.moved(), gained: false }
    }

    /// Sleeps if another attempt is worth making. Otherwise it gives the error back, no longer transient,
    /// so that an outer retry does not multiply the attempts.
    pub(crate) async fn wait_out(&mut self, error: Error) -> Result<()> {
        let Class::Transient { wait } = error.class else { return Err(error) };
        self.failures = if self.made_progress() { 1 } else { self.failures + 1 };
        if self.failures >= self.net.settings().attempts {
            let message = format!("{} (tried {} times)", error.message, self.failures);
            return Err(Error { class: Class::Failed, message, ..error });
        }
        let ceiling = Duration::from_millis(FIRST_PAUSE << (self.failures.min(8) - 1));
        let pause = ceiling.mul_f64(rand::random_range(0.5..1.0)).max(wait.unwrap_or_default());
        tracing::debug!("{error}; trying again in {pause:.1?}");
        self.net.progress().retries.add(1);
        tokio::time::sleep(pause).await;
        *self = Self { failures: self.failures, ..Self::new(&self.net) };
        Ok(())
    }

    /// Notes that the attempt has brought bytes which the next one need not fetch.
    pub(super) fn gained(&mut self) {
        self.gained = true;
    }

    /// Notes bytes that came a second time, which are no progress.
    pub(super) fn repeated(&mut self, bytes: u64) {
        self.moved += bytes;
    }

    /// Whether the attempt gained something while the run kept up the lowest speed, a pause included. Such a link
    /// is never given up, however often it breaks.
    pub(super) fn made_progress(&self) -> bool {
        let earned = self.net.settings().time_for(self.net.moved().saturating_sub(self.moved));
        self.gained && earned >= self.began.elapsed() + Duration::from_millis(FIRST_PAUSE)
    }
}
