//! The OCI distribution protocol and the manifest formats, for fetching, pushing and serving alike.

mod address;
mod auth;
mod challenge;
mod lists;
mod manifest;
mod naming;
mod pins;
mod platform;
mod reference;
mod remote;
mod repositories;
pub(crate) mod schema1;
mod upload;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::AtomicBool},
};

pub(crate) use address::{RegistryAddress, is_loopback};
pub(crate) use lists::Referrers;
pub(crate) use manifest::{MANIFEST_LIMIT, Manifest, index_of};
pub(crate) use naming::{Naming, chart_tag, keeper_tag, referrers_tag, repository_component};
pub(crate) use pins::{Attachment, Endorsements, Manifests};
pub(crate) use platform::Platform;
pub(crate) use reference::ImageRef;
pub(crate) use remote::{Found, Remote};
pub(crate) use repositories::{Repositories, Repository, TagChange, check_names, tag_moves};
pub(crate) use upload::Session;
use url::Url;

use crate::{
    base::Result,
    net::{Net, parse_url},
};

/// What is learned about one registry during a run.
struct Registry {
    net: Net,
    origin: Url,
    auth: auth::Auth,
    wants_chunks: AtomicBool,
    /// It has refused one manifest's digests again and again, so its other refusals are taken at their word.
    refuses_digests: AtomicBool,
    /// Whether it has the referrers API. The first to ask holds the lock until it knows.
    lists_referrers: tokio::sync::Mutex<Option<bool>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Pull,
    Push,
}

/// Hands out repositories that share their registry's tokens.
pub(crate) struct Registries {
    net: Net,
    anonymous: bool,
    known: Mutex<HashMap<Url, Arc<Registry>>>,
}

impl Registries {
    pub(crate) fn new(net: Net) -> Self {
        Self { net, anonymous: false, known: Mutex::default() }
    }

    /// Its repositories use none of the user's logins.
    pub(crate) fn anonymous(net: Net) -> Self {
        Self { anonymous: true, ..Self::new(net) }
    }

    /// The repository `path` at the address's host.
    pub(crate) fn remote(&self, address: &RegistryAddress, path: String, access: Access) -> Result<Remote> {
        let host = match &address.host[..] {
            "docker.io" | "index.docker.io" | "registry-1.docker.io" => "docker.io",
            host => host,
        };
        let endpoint = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let policy = self.net.settings().policy(&parse_url(&format!("https://{endpoint}"))?);
        let scheme = if policy.plain_http.unwrap_or(address.plain_http) { "http" } else { "https" };
        let origin = parse_url(&format!("{scheme}://{endpoint}"))?;
        self.net.expect_registry(&origin)?;
        let mut known = self.known.lock().unwrap();
        let registry = known.entry(origin.clone()).or_insert_with(|| {
            Arc::new(Registry {
                net: self.net.clone(),
                auth: auth::Auth::new(host, self.anonymous),
                origin,
                wants_chunks: AtomicBool::new(false),
                refuses_digests: AtomicBool::new(false),
                lists_referrers: Default::default(),
            })
        });
        Ok(Remote::new(registry.clone(), path, access))
    }
}
