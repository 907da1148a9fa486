//! How upstream is reached: the network, the cache, the remaps and the documents' tokens.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::remap::{self, Remap};
use crate::{
    base::{Result, SecretUrl},
    cache::Cache,
    net::{Net, Request, parse_url},
};

/// Cheap to clone.
#[derive(Clone)]
pub struct Upstream {
    pub net: Net,
    pub cache: Cache,
    remaps: Arc<[Remap]>,
    tokens: Arc<Mutex<BTreeMap<String, SecretUrl>>>,
}

impl Upstream {
    pub fn new(net: Net, cache: Cache, remaps: Vec<Remap>) -> Self {
        Self { net, cache, remaps: remaps.into(), tokens: Arc::default() }
    }

    /// Where a URL, a git location or an image's `HOST/REPOSITORY` is really fetched from.
    pub fn remapped(&self, name: &str) -> String {
        remap::remapped(&self.remaps, name)
    }

    /// Takes the tokens that the documents give, by the URL that each belongs to.
    pub fn add_tokens(&self, tokens: &BTreeMap<String, SecretUrl>) {
        self.tokens.lock().unwrap().extend(tokens.clone());
    }

    /// A GET of the URL, with its token and remapped.
    pub fn get(&self, url: &str) -> Result<Request> {
        let tokens = self.tokens.lock().unwrap();
        let url = tokens.get(url).map_or(url, SecretUrl::reveal);
        Ok(Request::get(parse_url(&self.remapped(url))?))
    }
}
