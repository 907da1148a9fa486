//! Reading one repository of a registry.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use bytes::Bytes;
use oci_client::manifest::*;
use reqwest::{Method, StatusCode, header::*};
use url::Url;

use super::{Access, MANIFEST_LIMIT, Registry, auth::Scoped, schema1};
use crate::{
    base::{Class, Digest, Error, Result},
    net::{Fetched, Lane, Net, Request, header, page, shown},
};

const ACCEPTED: [&str; 6] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
    "application/vnd.docker.distribution.manifest.v1+prettyjws",
    "application/vnd.docker.distribution.manifest.v1+json",
];

/// What a registry says of a tag or a digest.
pub enum Found {
    Absent,
    /// With the manifest, if that had to be fetched.
    Present(Digest, Option<Bytes>),
    /// It is there, and a policy keeps even a pusher from reading it, as Harbor's do.
    Withheld,
}

#[derive(Clone)]
pub struct Remote {
    pub(super) registry: Arc<Registry>,
    pub(super) path: String,
    access: Access,
    rank: u64,
}

impl Remote {
    pub(super) fn new(registry: Arc<Registry>, path: String, access: Access) -> Self {
        Self { registry, path, access, rank: 0 }
    }

    /// Its manifests wait for those of a lower rank, so that a quota which runs out has bought whole images.
    #[must_use]
    pub fn ranked(self, rank: u64) -> Self {
        Self { rank, ..self }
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

    pub fn manifest_request(&self, method: Method, reference: &str) -> Request {
        self.request(method, self.url(&format!("manifests/{reference}")))
            .header(ACCEPT, &ACCEPTED.join(", "))
            .lane(Lane::Small(u64::MAX - self.rank))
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
        let size =
            answer.map(|answer| header(&answer.headers, CONTENT_LENGTH).and_then(|size| size.parse().ok()));
        if size != Some(Some(0)) {
            return Ok(size);
        }
        // Some proxies give every HEAD that length.
        let request = self.blob_request(digest);
        let size =
            self.net().retry(|| async { Ok(self.net().send(&request).await?.whole().await?.length()) });
        match size.await {
            Err(error) if self.means_absent(&error) => Ok(None),
            size => size.map(Some),
        }
    }

    /// The digest behind a tag or digest, by HEAD where the answer is one that `trusted` accepts.
    /// Otherwise the manifest is fetched and hashed, and is returned too.
    pub async fn look_up(&self, reference: &str, trusted: impl Fn(Digest) -> bool) -> Result<Found> {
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
            Some((StatusCode::NOT_FOUND, _)) => return Ok(Found::Absent),
            Some((StatusCode::OK, Some(digest))) if trusted(digest) => {
                return Ok(Found::Present(digest, None));
            }
            Some((StatusCode::PRECONDITION_FAILED, _)) if self.access == Access::Push => {
                return Ok(Found::Withheld);
            }
            _ => {}
        }
        match self.manifest(reference).await {
            Err(error) if self.means_absent(&error) => Ok(Found::Absent),
            bytes => bytes.map(|bytes| Found::Present(Digest::of(&bytes), Some(bytes))),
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
}

fn claimed_digest(headers: &HeaderMap) -> Option<Digest> {
    header(headers, "docker-content-digest")?.parse().ok()
}
