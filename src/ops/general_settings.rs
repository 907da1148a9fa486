//! The settings of every command: the cache, the network, and what may be replaced.

use std::{
    collections::BTreeMap,
    num::{NonZeroU16, NonZeroU32, NonZeroU64},
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{
    net::{HostPolicy, NetSettings},
    setting::{Paths, settings},
};

settings! {
    pub struct GeneralSettings {
        /// The settings file [default: stowage.toml beside the first document, or in the user's config folder]
        #[arg(long, global = true, env = "STOWAGE_CONFIG", value_name = "FILE")]
        pub config: Option<PathBuf> => flag_only,
        /// Where downloads are kept [default: the user's cache folder]
        #[arg(long, global = true, env = "STOWAGE_CACHE", value_name = "DIR")]
        pub cache: Option<PathBuf> => file_paths,
        /// Fetch nothing; use only what the cache holds
        #[arg(long, global = true)]
        pub offline: bool => file,
        /// Large transfers at once, for each host [default: 8]
        #[arg(short, long, global = true, env = "STOWAGE_JOBS", value_name = "N")]
        pub jobs: Option<NonZeroU16> => file,
        /// Replace files that Stowage did not write, or that someone has changed since
        #[arg(long, global = true)]
        pub force: bool => flag_only,
        #[arg(skip)]
        pub attempts: Option<u32> => file,
        /// In seconds.
        #[arg(skip)]
        pub idle_timeout: Option<NonZeroU32> => file,
        /// In bytes a second.
        #[arg(skip)]
        pub min_speed: Option<NonZeroU64> => file,
        #[arg(skip)]
        pub max_unknown_size: Option<Size> => file,
        #[arg(skip)]
        pub max_git_expansion: Option<u64> => file,
        #[arg(skip)]
        pub hosts: BTreeMap<String, HostPolicy> => file_paths,
    }
}

impl GeneralSettings {
    pub(super) fn net(&self) -> NetSettings {
        let usual = NetSettings::default();
        let idle_timeout = self.idle_timeout.map(|seconds| Duration::from_secs(seconds.get().into()));
        NetSettings {
            hosts: self.hosts.clone(),
            jobs: self.jobs.map_or(usual.jobs, |jobs| jobs.get().into()),
            offline: self.offline,
            attempts: self.attempts.unwrap_or(usual.attempts),
            idle_timeout: idle_timeout.unwrap_or(usual.idle_timeout),
            min_speed: self.min_speed.unwrap_or(usual.min_speed),
            max_unknown_size: self.max_unknown_size.map_or(usual.max_unknown_size, |size| size.0),
            max_git_expansion: self.max_git_expansion.unwrap_or(usual.max_git_expansion),
        }
    }
}

/// A number of bytes, written with its unit, such as `"40GiB"`.
#[derive(Clone, Copy)]
pub struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let size: bytesize::ByteSize = String::deserialize(input)?.parse().map_err(D::Error::custom)?;
        Ok(Self(size.0))
    }
}

impl Paths for HostPolicy {
    fn paths(&mut self) -> Vec<&mut PathBuf> {
        [&mut self.ca, &mut self.client_cert, &mut self.client_key].into_iter().flatten().collect()
    }
}
