//! Back-off with jitter.

use std::time::Duration;

use super::Net;
use crate::error::{Class, Error, Result};

/// Counts one operation's failures in a row.
pub struct Patience {
    net: Net,
    failures: u32,
}

impl Patience {
    pub fn new(net: &Net) -> Self {
        Self { net: net.clone(), failures: 0 }
    }

    /// Sleeps if another attempt is worth making. Otherwise it gives the error back, no longer transient,
    /// so that an outer retry does not multiply the attempts.
    pub async fn wait_out(&mut self, error: Error) -> Result<()> {
        let Class::Transient { wait } = error.class else { return Err(error) };
        self.failures += 1;
        if self.failures >= self.net.settings().attempts {
            let message = format!("{} (tried {} times)", error.message, self.failures);
            return Err(Error { class: Class::Failed, message, ..error });
        }
        let ceiling = Duration::from_millis(50 << self.failures.min(8));
        let pause = ceiling.mul_f64(rand::random_range(0.5..1.0)).max(wait.unwrap_or_default());
        tracing::debug!("{error}; trying again in {pause:.1?}");
        self.net.progress().retries.add(1);
        tokio::time::sleep(pause).await;
        Ok(())
    }

    /// A link that keeps delivering is never given up, however often it breaks.
    pub fn made_progress(&mut self) {
        self.failures = 0;
    }
}
