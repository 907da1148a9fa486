//! The OCI distribution protocol and the manifest formats, for fetching, pushing and serving alike.

mod auth;
mod manifest;
mod remote;
pub mod schema1;
mod upload;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::AtomicBool},
};

pub use manifest::{MANIFEST_LIMIT, Manifest, index_of};
pub use remote::Remote;
use url::Url;

use crate::{
    error::Result,
    layout::RegistryAddress,
    net::{Net, parse_url},
};

/// What is learned about one registry during a run.
struct Registry {
    net: Net,
    origin: Url,
    auth: auth::Auth,
    wants_chunks: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Pull,
    Push,
}

/// Hands out repositories that share their registry's tokens.
pub struct Registries {
    net: Net,
    known: Mutex<HashMap<Url, Arc<Registry>>>,
}

impl Registries {
    pub fn new(net: Net) -> Self {
        Self { net, known: Mutex::default() }
    }

    /// The repository `path` at the address's host.
    pub fn remote(&self, address: &RegistryAddress, path: String, access: Access) -> Result<Remote> {
        let host = match &address.host[..] {
            "docker.io" | "index.docker.io" | "registry-1.docker.io" => "docker.io",
            host => host,
        };
        let endpoint = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let policy = self.net.settings().policy(&parse_url(&format!("https://{endpoint}"))?);
        let scheme = if policy.plain_http.unwrap_or(address.plain_http) { "http" } else { "https" };
        let origin = parse_url(&format!("{scheme}://{endpoint}"))?;
        let mut known = self.known.lock().unwrap();
        let registry = known.entry(origin.clone()).or_insert_with(|| {
            Arc::new(Registry {
                net: self.net.clone(),
                auth: auth::Auth::new(host),
                origin,
                wants_chunks: AtomicBool::new(false),
            })
        });
        Ok(Remote::new(registry.clone(), path, access))
    }
}
