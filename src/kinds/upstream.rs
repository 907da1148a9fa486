//! How upstream is reached: the network, the cache, the remaps and the documents' tokens.

use std::sync::{Arc, Mutex};

use super::remap::{self, Remap};
use crate::{
    base::{Links, Place, Result, SecretUrl},
    cache::Cache,
    net::{Net, Request, parse_url},
};

/// Cheap to clone.
#[derive(Clone)]
pub struct Upstream {
    pub net: Net,
    pub cache: Cache,
    remaps: Arc<[Remap]>,
    tokens: Arc<Mutex<Links>>,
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
    pub fn add_tokens(&self, tokens: &Links) {
        self.tokens.lock().unwrap().extend(tokens.clone());
    }

    /// A GET of the URL, with its token and remapped.
    pub fn get(&self, url: &str) -> Result<Request> {
        let tokens = self.tokens.lock().unwrap();
        let link = tokens.get(url).and_then(|links| links.keys().next_back());
        self.request(link.map_or(url, SecretUrl::reveal))
    }

    /// A GET for each way in which the documents write the URL. They differ only in their tokens.
    pub fn links(&self, url: &str) -> Result<Vec<(Request, Place)>> {
        let tokens = self.tokens.lock().unwrap();
        let links = tokens.get(url).into_iter().flatten();
        links.map(|(link, place)| Ok((self.request(link.reveal())?, place.clone()))).collect()
    }

    fn request(&self, url: &str) -> Result<Request> {
        Ok(Request::get(parse_url(&self.remapped(url))?))
    }
}
