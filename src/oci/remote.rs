//! Reading one repository of a registry.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use oci_client::{client::TagResponse, manifest::*};
use reqwest::{Method, StatusCode, header::*};
use url::Url;

use super::{Access, MANIFEST_LIMIT, Manifest, Registry, auth::Scoped, schema1};
use crate::{
    base::{Class, Digest, Error, Result},
    net::{Fetched, Net, Request, header, page, shown},
};

const ACCEPTED: [&str; 6] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
    "application/vnd.docker.distribution.manifest.v1+prettyjws",
    "application/vnd.docker.distribution.manifest.v1+json",
];
const MOST_PAGES: usize = 10_000;
const TAGS_ASKED: usize = 1000;
const PAGE_LIMIT: u64 = 64 << 20;
/// For all the pages of one list together.
const LIST_LIMIT: usize = 256 << 20;

#[derive(Clone)]
pub struct Remote {
    pub(super) registry: Arc<Registry>,
    pub(super) path: String,
    access: Access,
}

impl Remote {
    pub(super) fn new(registry: Arc<Registry>, path: String, access: Access) -> Self {
        Self { registry, path, access }
    }

    pub fn net(&self) -> &Net {
        &self.registry.net
    }

    /// `HOST/PATH`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry.origin.authority(), self.path)
    }

    pub(super) fn url(&self, tail: &str) -> Url {
        let mut url = self.registry.origin.clone();
        url.set_path(&format!("/v2/{}/{tail}", self.path));
        url
    }

    pub(super) fn scope(&self) -> String {
        format!("repository:{}:{}", self.path, if self.access == Access::Push { "pull,push" } else { "pull" })
    }

    pub(super) fn request(&self, method: Method, url: Url) -> Request {
        Request::new(method, url).authority(Scoped::new(&self.registry, &self.path, vec![self.scope()]))
    }

    /// Whether the user has a login for it.
    pub async fn has_login(&self) -> Result<bool> {
        Scoped::new(&self.registry, &self.path, Vec::new()).has_login().await
    }

    pub fn blob_request(&self, digest: Digest) -> Request {
        self.request(Method::GET, self.url(&format!("blobs/{digest}")))
    }

    fn manifest_request(&self, method: Method, reference: &str) -> Request {
        self.request(method, self.url(&format!("manifests/{reference}"))).header(ACCEPT, &ACCEPTED.join(", "))
    }

    /// Some registries answer 403 for what a pusher has not pushed yet. If it is a real refusal, the write says so.
    pub fn means_absent(&self, error: &Error) -> bool {
        error.class == Class::Missing || (error.class == Class::Denied && self.access == Access::Push)
    }

    /// `None` when it is not there.
    async fn fetch(&self, request: &Request, limit: u64) -> Result<Option<Fetched>> {
        match self.net().fetch(request, limit).await {
            Err(error) if self.means_absent(&error) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// `None` if the repository lacks the blob, and otherwise its size, if the registry tells that.
    pub async fn blob_size(&self, digest: Digest) -> Result<Option<Option<u64>>> {
        let answer =
            self.fetch(&Request { method: Method::HEAD, ..self.blob_request(digest) }, u64::MAX).await?;
        Ok(answer.map(|answer| header(&answer.headers, CONTENT_LENGTH).and_then(|size| size.parse().ok())))
    }

    /// The digest behind a tag or digest, by HEAD where the answer is one that `trusted` accepts.
    /// Otherwise the manifest is fetched and hashed, and is returned too.
    pub async fn look_up(
        &self,
        reference: &str,
        trusted: impl Fn(Digest) -> bool,
    ) -> Result<Option<(Digest, Option<Bytes>)>> {
        let request = self.manifest_request(Method::HEAD, reference);
        let failures = &AtomicU32::new(0);
        let head = self.net().retry(|| async {
            match self.net().send(&request).await {
                // It may be only HEAD that fails. A server that names a time to come back is believed.
                Err(Error { class: Class::Transient { wait: None }, .. })
                    if failures.fetch_add(1, Relaxed) == 2 =>
                {
                    Ok(None)
                }
                reply => reply.map(|reply| Some((reply.status(), claimed_digest(reply.headers())))),
            }
        });
        match head.await? {
            Some((StatusCode::NOT_FOUND, _)) => return Ok(None),
            Some((StatusCode::OK, Some(digest))) if trusted(digest) => return Ok(Some((digest, None))),
            _ => {}
        }
        match self.manifest(reference).await {
            Err(error) if self.means_absent(&error) => Ok(None),
            bytes => bytes.map(|bytes| Some((Digest::of(&bytes), Some(bytes)))),
        }
    }

    /// The bytes that the manifest's digest covers. Asked for by digest, they are sure to have it.
    pub async fn manifest(&self, reference: &str) -> Result<Bytes> {
        let (request, pinned) =
            (self.manifest_request(Method::GET, reference), reference.parse::<Digest>().ok());
        let mut seen = Vec::new();
        // Bytes that differ from the digest were either damaged on the way, or will come the same again.
        loop {
            let answer = self.net().fetch(&request, MANIFEST_LIMIT).await?;
            if page::is_page(&answer.body, true) {
                return Err(page::instead_of(&request.url));
            }
            let bytes = schema1::payload(answer.body);
            let digest = Digest::of(&bytes);
            let expected = pinned.or(claimed_digest(&answer.headers)).unwrap_or(digest);
            if digest == expected || (pinned.is_none() && seen.contains(&digest)) {
                return Ok(bytes);
            }
            if seen.contains(&digest) || seen.len() == 5 {
                return Err(Error::failed(format!(
                    "{} hashes to {digest}, not {expected}",
                    shown(&request.url)
                )));
            }
            seen.push(digest);
        }
    }

    pub async fn tags(&self) -> Result<Vec<String>> {
        let mut tags = indexmap::IndexSet::<String>::new();
        let mut size = 0;
        for _ in 0..MOST_PAGES {
            let (mut url, known, mut full) = (self.url("tags/list"), tags.len(), false);
            url.query_pairs_mut()
                .append_pair("n", &TAGS_ASKED.to_string())
                .extend_pairs(tags.last().map(|tag| ("last", tag)));
            for page in
                self.pages(self.net().fetch(&self.request(Method::GET, url), PAGE_LIMIT).await?).await?
            {
                let invalid = |cause| Error::failed(format!("{} gave no list of tags: {cause}", self.name()));
                let listed = serde_json::from_slice::<TagResponse>(&page).map_err(invalid)?.tags;
                full = listed.len() == TAGS_ASKED;
                tags.extend(listed);
                size += page.len();
            }
            // `Link` is optional, so a full page without one may not be the last.
            if !full || tags.len() == known {
                return Ok(tags.into_iter().collect());
            }
            if size > LIST_LIMIT {
                break;
            }
        }
        Err(Error::failed(format!("the tags of {} never end", self.name())))
    }

    /// What the referrers API lists for `subject`, or `None` if the registry has no such API.
    pub async fn referrers(&self, subject: Digest) -> Result<Option<Vec<Digest>>> {
        let request = self.request(Method::GET, self.url(&format!("referrers/{subject}")));
        let first = self.net().retry(|| async {
            let reply = self.net().send(&request).await?;
            if matches!(reply.status().as_u16(), 400 | 404..=406 | 501)
                || (reply.is_labelled_html() && reply.status().is_success())
            {
                reply.discard().await;
                return Ok(None);
            }
            reply.successful().await?.collect(PAGE_LIMIT).await.map(Some)
        });
        let Some(first) = first.await? else { return Ok(None) };
        let mut found = Vec::new();
        for page in self.pages(first).await? {
            found.extend(Manifest::parse(page)?.pin.manifests);
        }
        Ok(Some(found))
    }

    async fn pages(&self, mut page: Fetched) -> Result<Vec<Bytes>> {
        let (mut bodies, mut seen) = (Vec::new(), HashSet::new());
        let mut size = 0;
        loop {
            let next = next_page(&page);
            size += page.body.len();
            bodies.push(page.body);
            let Some(next) = next else { return Ok(bodies) };
            if bodies.len() == MOST_PAGES || size > LIST_LIMIT || !seen.insert(next.clone()) {
                return Err(Error::failed(format!("the pages of {} never end", shown(&next))));
            }
            page = self.net().fetch(&self.request(Method::GET, next), PAGE_LIMIT).await?;
        }
    }
}

fn claimed_digest(headers: &HeaderMap) -> Option<Digest> {
    header(headers, "docker-content-digest")?.parse().ok()
}

fn next_page(page: &Fetched) -> Option<Url> {
    let links = page.headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    page.url.join(links.find(|(_, parameters)| parameters.contains("next"))?.0).ok()
}
