//! How upstream is reached: the network, the cache, the remaps and the documents' tokens.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::{
    listings::Listings,
    remap::{self, Remap},
    spares::Spares,
};
use crate::{
    base::{Blob, Links, Place, Result, SecretUrl, Tasks, blocking},
    cache::Cache,
    net::{Authority, Net, Request, parse_url, shown},
};

/// What a host said to a small question.
pub struct Probe {
    pub url: String,
    /// The bytes that are known to be coming from there.
    pub answer: Result<u64>,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Upstream {
    pub net: Net,
    pub cache: Cache,
    pub(crate) spares: Arc<Spares>,
    pub(crate) git_listings: Arc<Listings>,
    remaps: Arc<[Remap]>,
    tokens: Arc<Mutex<Links>>,
    /// By the start of the URLs that each is for.
    authorities: Arc<Mutex<BTreeMap<String, Arc<dyn Authority>>>>,
}

impl Upstream {
    pub fn new(net: Net, cache: Cache, remaps: Vec<Remap>) -> Self {
        Self {
            net,
            cache,
            spares: Arc::default(),
            git_listings: Arc::default(),
            remaps: remaps.into(),
            tokens: Arc::default(),
            authorities: Arc::default(),
        }
    }

    pub(crate) fn tasks(&self) -> &Tasks {
        &self.net.progress().tasks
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

    /// The URL as a document gave it, with its token.
    pub fn with_token(&self, url: &str) -> Option<SecretUrl> {
        self.tokens.lock().unwrap().get(url)?.keys().next_back().cloned()
    }

    /// A GET of the URL, with its token and remapped.
    pub fn get(&self, url: &str) -> Result<Request> {
        let secret = self.with_token(url);
        self.request(secret.as_ref().map_or(url, SecretUrl::reveal))
    }

    /// The size that the server states. A signed link may allow only GET, so that is sent, and dropped at its headers.
    pub async fn stated_size(&self, request: Request) -> Result<u64> {
        let reply = self.net.retry(|| async { self.net.send(&request).await?.whole().await }).await?;
        Ok(reply.length().unwrap_or(0))
    }

    pub async fn probe(&self, url: &str) -> Probe {
        Probe { url: url.to_owned(), answer: async { self.stated_size(self.get(url)?).await }.await }
    }

    /// Brings pinned content into the cache: from its URL, or failing that from the base or the site.
    pub async fn download(&self, url: &str, blob: Blob) -> Result<()> {
        let request = self.get(url)?;
        let subject = shown(&request.url);
        match self.cache.download(&self.net, request, blob).await {
            Err(error) if !self.recover(&subject, blob).await? => Err(error),
            _ => Ok(()),
        }
    }

    /// Brings a part of `subject` into the cache from the base or the site. False if neither has it.
    pub async fn recover(&self, subject: &str, blob: Blob) -> Result<bool> {
        let (this, subject) = (self.clone(), subject.to_owned());
        blocking(move || this.spares.copy(&subject, blob, &this.cache)).await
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
