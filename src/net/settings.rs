//! What the user can say about the network.

use std::{collections::BTreeMap, num::NonZeroU64, path::PathBuf, time::Duration};

use serde::Deserialize;
use url::Url;

/// A `[hosts."NAME"]` table of `stowage.toml`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HostPolicy {
    /// PEM certificates that this host, and no other, may chain to.
    pub ca: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    /// The most requests in each of the host's two queues.
    pub connections: Option<usize>,
    /// The registry at this host speaks HTTP (true) or HTTPS (false), whatever its address suggests.
    pub plain_http: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct NetSettings {
    /// By `HOST` or `HOST:PORT`.
    pub hosts: BTreeMap<String, HostPolicy>,
    /// Large transfers at once, for each host.
    pub jobs: usize,
    pub offline: bool,
    /// Failures in a row, with no progress, before a request is given up.
    pub attempts: u32,
    pub idle_timeout: Duration,
    /// In bytes a second, for all transfers together.
    pub min_speed: NonZeroU64,
    /// The most bytes in a download that does not state its size.
    pub max_unknown_size: u64,
    /// How many bytes the deltas of a git pack may build, for each byte of the pack.
    pub max_git_expansion: u64,
}

impl NetSettings {
    /// The policy for `HOST:PORT`, or else for `HOST`.
    pub fn policy(&self, url: &Url) -> HostPolicy {
        let name = url.host_str().unwrap_or_default();
        let with_port = format!("{name}:{}", url.port_or_known_default().unwrap_or_default());
        self.hosts.get(&with_port).or_else(|| self.hosts.get(name)).cloned().unwrap_or_default()
    }

    /// How long so many bytes take at the lowest speed.
    pub(super) fn time_for(&self, bytes: u64) -> Duration {
        Duration::from_micros(bytes.saturating_mul(1_000_000) / self.min_speed)
    }
}

impl Default for NetSettings {
    fn default() -> Self {
        Self {
            hosts: BTreeMap::new(),
            jobs: 8,
            offline: false,
            attempts: 12,
            idle_timeout: Duration::from_secs(60),
            min_speed: NonZeroU64::new(1000).expect("it is not zero"),
            max_unknown_size: 16 << 30,
            max_git_expansion: 10_000,
        }
    }
}
