//! Reaching an upstream repository: its mirrors, in turn, with its own certificates.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use tokio::sync::OnceCell;

use super::{
    index::lossy,
    pins::{Origin, file_url},
    xml::Element,
};
use crate::{
    base::{Blob, Checksum, ChecksumKind, Class, Digest, Error, Result, Store},
    kinds::upstream::Upstream,
    net::{HostPolicy, Net, Request},
};

/// A metalink can name hundreds, and an error that they all share should come soon.
const MOST_MIRRORS: usize = 10;
pub(super) const INDEX_PATH: &str = "repodata/repomd.xml";

/// What a run has learnt of its repositories' servers.
#[derive(Default)]
pub(super) struct Connections {
    /// By a host's name and certificates. Two repositories on one host may each have their own.
    clients: Mutex<HashMap<(String, HostPolicy), Net>>,
    /// By the URL of the list.
    lists: Mutex<HashMap<String, Arc<OnceCell<Result<Mirrors>>>>>,
}

#[derive(Clone, Default)]
pub(super) struct Mirrors {
    pub urls: Vec<String>,
    /// From a metalink: the index must have one of these.
    pub index_checksums: Vec<Checksum>,
}

#[derive(Clone, Copy)]
pub(super) struct Remote<'a> {
    pub upstream: &'a Upstream,
    pub connections: &'a Connections,
    pub origin: &'a Origin,
    pub tls: &'a HostPolicy,
}

impl Remote<'_> {
    /// Whether the repository has a token or a client certificate of its own.
    pub(super) fn has_credentials(&self) -> bool {
        self.tls.client_cert.is_some() || self.origin.without_tokens() != *self.origin
    }

    /// Whether it has those, or its index took a login. An open list may lead to closed mirrors.
    pub(super) async fn is_restricted(&self) -> Result<bool> {
        if self.has_credentials() {
            return Ok(true);
        }
        for base in self.mirrors().await?.urls {
            let index = self.upstream.get(&file_url(&base, INDEX_PATH)?)?;
            if self.upstream.net.took_login(&index.url).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn request(&self, url: &str) -> Result<(Net, Request)> {
        let (net, request) = (&self.upstream.net, self.upstream.get(url)?);
        if *self.tls == HostPolicy::default() {
            return Ok((net.clone(), request));
        }
        let url = &request.url;
        let host = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default()
        );
        let mut clients = self.connections.clients.lock().unwrap();
        let net = clients.entry((host.clone(), self.tls.clone())).or_insert_with(|| {
            // What stowage.toml says of the host wins, since the file's paths are those of another machine.
            let mut policy = net.settings().policy(url);
            policy.ca = policy.ca.or(self.tls.ca.clone());
            if policy.client_cert.is_none() {
                (policy.client_cert, policy.client_key) =
                    (self.tls.client_cert.clone(), self.tls.client_key.clone());
            }
            let mut settings = net.settings().clone();
            settings.hosts.insert(host, policy);
            Net::new(settings, net.progress().clone())
        });
        Ok((net.clone(), request))
    }

    /// A small file, as the URL gives it now.
    pub(super) async fn latest(&self, url: &str) -> Result<Vec<u8>> {
        let (net, request) = self.request(url)?;
        let cache = &self.upstream.cache;
        cache.read(cache.download_latest(&net, request).await?)
    }

    /// Brings a file into the cache, and holds it to its checksums.
    pub(super) async fn file(
        &self,
        url: &str,
        checksums: &BTreeSet<Checksum>,
        size: Option<u64>,
    ) -> Result<Blob> {
        let (net, request) = self.request(url)?;
        let cache = &self.upstream.cache;
        if let Some(checksum) = checksums.iter().find(|checksum| checksum.kind == ChecksumKind::Sha256) {
            let digest = Digest::from_hex(&checksum.hex)?;
            if let Some(blob) = size.map(|size| Blob { digest, size }) {
                return cache.download(&net, request, blob).await.map(|()| blob);
            }
            if let Some(blob) = cache.holds(digest).await? {
                return Ok(blob);
            }
        }
        let blob = cache.download_file(&net, &request, checksums).await?;
        cache.check(blob, checksums).await.inspect_err(|_| cache.forget_latest(&request))?;
        Ok(blob)
    }

    /// The same, for a file of the repository, from the first mirror that has it.
    pub(super) async fn file_at(&self, href: &str, checksum: Checksum, size: Option<u64>) -> Result<Blob> {
        let checksums = BTreeSet::from([checksum]);
        if href.contains("://") {
            return self.file(href, &checksums, size).await;
        }
        // With a list of mirrors, this spares a run that has the file from asking for the list.
        if let Some(checksum) = checksums.iter().find(|checksum| checksum.kind == ChecksumKind::Sha256)
            && let Some(blob) = self.upstream.cache.holds(Digest::from_hex(&checksum.hex)?).await?
            && size.is_none_or(|size| size == blob.size)
        {
            return Ok(blob);
        }
        let mut failure = None;
        for base in self.mirrors().await?.urls {
            match self.file(&file_url(&base, href)?, &checksums, size).await {
                Ok(blob) => return Ok(blob),
                Err(error) => keep_worse(&mut failure, error),
            }
        }
        Err(failure.expect("a repository has a mirror"))
    }

    /// As for dnf, the base URLs come after those of a list, and stand in for a list that cannot be had.
    pub(super) async fn mirrors(&self) -> Result<Mirrors> {
        let mut mirrors = Mirrors::default();
        if let Some(url) = &self.origin.mirror_list {
            let list = self.connections.lists.lock().unwrap().entry(url.clone()).or_default().clone();
            let read = async { parse_mirrors(&lossy(&self.latest(url).await?)) };
            match list.get_or_init(|| read).await {
                Ok(listed) => mirrors = listed.clone(),
                Err(error) if self.origin.urls.is_empty() => {
                    return Err(error.clone().about("its list of mirrors"));
                }
                Err(_) => {}
            }
        }
        mirrors.urls.extend(self.origin.urls.iter().cloned());
        if mirrors.urls.is_empty() {
            return Err(Error::failed("it has no address"));
        }
        Ok(mirrors)
    }
}

/// Keeps the first error, unless a later one is about wrong bytes.
pub(super) fn keep_worse(kept: &mut Option<Error>, error: Error) {
    if kept.as_ref().is_none_or(|kept| kept.class != Class::Changed && error.class == Class::Changed) {
        *kept = Some(error);
    }
}

/// A `mirrorlist` may be a metalink too, so the content decides.
fn parse_mirrors(text: &str) -> Result<Mirrors> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let mut mirrors = Mirrors::default();
    if text.starts_with('<') {
        let metalink = Element::parse(text)?;
        let mut files = metalink.items("files").chain(metalink.all("file"));
        let file = files.find(|file| file.attribute("name") == "repomd.xml");
        let file = file.ok_or_else(|| Error::failed("the metalink does not describe repomd.xml"))?;
        for version in file.items("alternates").chain([file]) {
            let hashes = version.items("verification").chain(version.all("hash"));
            let checksums = hashes.filter_map(|hash| hash.text().parse::<Checksum>().ok());
            mirrors.index_checksums.extend(checksums.max_by_key(|checksum| checksum.kind));
        }
        if mirrors.index_checksums.is_empty() {
            return Err(Error::failed("the metalink gives no hash for repomd.xml"));
        }
        let mut urls: Vec<_> = file.items("resources").chain(file.all("url")).collect();
        urls.sort_by_key(|url| std::cmp::Reverse(url.attribute("preference").parse::<u32>().unwrap_or(0)));
        mirrors
            .urls
            .extend(urls.iter().filter_map(|url| Some(url.text().strip_suffix(INDEX_PATH)?.to_owned())));
    } else {
        mirrors.urls.extend(text.lines().map(|line| line.trim().to_owned()));
    }
    mirrors.urls.retain(|url| url.starts_with("https://") || url.starts_with("http://"));
    mirrors.urls.truncate(MOST_MIRRORS);
    if mirrors.urls.is_empty() {
        return Err(Error::failed("it names no HTTP mirror").hint("check the variables, such as releasever"));
    }
    Ok(mirrors)
}
