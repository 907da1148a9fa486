//! How upstream is reached: the network, the cache, the remaps and the documents' tokens.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::remap::{self, Remap};
use crate::{
    base::{Links, Place, Result, SecretUrl},
    cache::Cache,
    net::{Authority, Net, Request, parse_url},
};

/// Cheap to clone.
#[derive(Clone)]
pub struct Upstream {
    pub net: Net,
    pub cache: Cache,
    remaps: Arc<[Remap]>,
    tokens: Arc<Mutex<Links>>,
    /// By the start of the URLs that each is for.
    authorities: Arc<Mutex<BTreeMap<String, Arc<dyn Authority>>>>,
}

impl Upstream {
    pub fn new(net: Net, cache: Cache, remaps: Vec<Remap>) -> Self {
        Self { net, cache, remaps: remaps.into(), tokens: Arc::default(), authorities: Arc::default() }
    }

    /// Where a URL, a git location or an image's `HOST/REPOSITORY` is really fetched from.
    pub fn remapped(&self, name: &str) -> String {
        remap::remapped(&self.remaps, name)
    }

    /// Takes the tokens that the documents give, by the URL that each belongs to.
    pub fn add_tokens(&self, tokens: &Links) {
        self.tokens.lock().unwrap().extend(tokens.clone());
    }

    pub fn add_authority(&self, prefix: String, authority: Arc<dyn Authority>) {
        self.authorities.lock().unwrap().insert(prefix, authority);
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
        let url = self.remapped(url);
        let authorities = self.authorities.lock().unwrap();
        let authority = authorities.iter().find(|(prefix, _)| url.starts_with(*prefix));
        Ok(Request { authority: authority.map(|(_, it)| it.clone()), ..Request::get(parse_url(&url)?) })
    }
}
