//! Writing to one repository of a registry.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use bytes::{Bytes, BytesMut};
use futures_util::TryStreamExt;
use reqwest::{Method, StatusCode, header::*};
use url::Url;

use super::{Remote, auth::Scoped};
use crate::{
    base::{Blob, ByteStream, Class, Digest, Error, Result},
    net::{Body, Fetched, Lane, Request, header, shown},
};

/// Above the 5 MiB that registries backed by S3 demand, and below the 10 MiB that others allow.
const CHUNK: u64 = 8 << 20;
const ANSWER_LIMIT: u64 = 1 << 20;
const OCTETS: &str = "application/octet-stream";
/// How many times a manifest is sent again after a clash. A refusal that outlasts these is no clash.
const CLASH_RETRIES: u32 = 5;

/// Each upload in chunks holds one in memory.
static CHUNKING: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(4);

/// An upload that the registry has opened.
pub(crate) struct Session {
    location: Url,
    chunk: u64,
}

impl Session {
    fn from(answer: &Fetched) -> Result<Self> {
        let location = header(&answer.headers, LOCATION).and_then(|location| answer.url.join(location).ok());
        let mut location =
            location.ok_or_else(|| Error::failed(format!("{} named no upload", shown(&answer.url))))?;
        // A registry behind a TLS proxy often does not know that it is.
        if answer.url.scheme() == "https" {
            let _ = location.set_scheme("https");
        }
        let least = header(&answer.headers, "oci-chunk-min-length").and_then(|size| size.parse().ok());
        Ok(Self { location, chunk: least.unwrap_or(0).clamp(CHUNK, 512 << 20) })
    }

    fn closing(mut self, digest: Digest) -> Url {
        self.location.query_pairs_mut().append_pair("digest", &digest.to_string());
        self.location
    }
}

impl Remote {
    async fn once(&self, request: &Request) -> Result<Fetched> {
        self.net().send(request).await?.successful().await?.collect(ANSWER_LIMIT).await
    }

    async fn open_session(&self) -> Result<Session> {
        Session::from(&self.once(&self.request(Method::POST, self.url("blobs/uploads/"))).await?)
    }

    /// Proves that the repository can be written to, by opening an upload. The caller must use it or cancel it.
    pub(crate) async fn check_writable(&self) -> Result<Session> {
        self.net().retry(|| self.open_session()).await
    }

    /// Not every registry can cancel. Those that cannot let the session expire.
    pub(crate) async fn cancel(&self, session: Session) {
        let _ = self.once(&self.request(Method::DELETE, session.location)).await;
    }

    /// Asks for the right to write without opening anything, by adding nothing to an upload that does not exist. A registry checks
    /// the right to push before it looks for the upload.
    pub async fn check_push_right(&self) -> Result<()> {
        self.check_is_registry().await?;
        let request =
            self.request(Method::PATCH, self.url("blobs/uploads/00000000-0000-4000-8000-000000000000"));
        let request = request.header(CONTENT_TYPE, OCTETS);
        let reply = self.net().retry(|| self.net().send(&request)).await?;
        let status = reply.status();
        let error = reply.into_error().await;
        let is_refusal = status.is_redirection() || matches!(status.as_u16(), 401 | 403 | 405 | 407);
        if is_refusal || error.message.contains("NAME_UNKNOWN") { Err(error) } else { Ok(()) }
    }

    async fn check_is_registry(&self) -> Result<()> {
        let root = self.request(Method::GET, self.registry.origin.join("/v2/").map_err(Error::failed)?);
        let reply = self.net().retry(|| self.net().send(&root)).await?;
        if reply.status() == StatusCode::NOT_FOUND
            || reply.status().is_success() && reply.is_labelled_html() && reply.length() > Some(2)
        {
            return Err(Error::failed(format!("{} does not answer as a registry", shown(&root.url)))
                .hint("check the address and the port"));
        }
        reply.discard().await;
        Ok(())
    }

    /// Gives the repository a blob, by mounting it from `holder` if the registry will. True if bytes were sent.
    /// The first attempt uses the session that is `offered`.
    pub(crate) async fn put_blob(
        &self,
        blob: Blob,
        holder: Option<&Self>,
        mut offered: Option<Session>,
        open: Arc<dyn Fn() -> ByteStream + Send + Sync>,
    ) -> Result<bool> {
        if let Some(holder) = holder {
            match self.mount(blob.digest, holder).await {
                Ok(answer) if answer.status == StatusCode::CREATED => return Ok(false),
                answer => offered = answer.and_then(|answer| Session::from(&answer)).ok(),
            }
        }
        let (attempts, open) = (&AtomicU32::new(0), &open);
        let attempt = |offered: Option<Session>| async move {
            // A proxy that limits bodies may hang up instead of saying so. Now and then, chunks get a turn.
            let third = attempts.fetch_add(1, Relaxed) % 3 == 2 && blob.size > CHUNK;
            let session = if let Some(session) = offered { session } else { self.open_session().await? };
            if self.registry.wants_chunks.load(Relaxed) {
                return self.put_chunks(session, blob, open()).await;
            }
            if third {
                return self.put_chunks(session, blob, open()).await.map_err(Error::transient);
            }
            let body = Body::Stream { size: blob.size, open: open.clone() };
            let request = Request { body, ..self.request(Method::PUT, session.closing(blob.digest)) };
            let reply = self
                .net()
                .send(&request.header(CONTENT_TYPE, OCTETS).lane(Lane::for_size(blob.size)))
                .await?;
            match reply.status().as_u16() {
                200..=299 => Ok(()),
                400 | 405 | 411 | 413 | 415 | 416 | 501 => {
                    let refusal = reply.into_error().await;
                    let chunked = self.put_chunks(self.open_session().await?, blob, open()).await;
                    chunked.map_err(|error| error.about(format!("{refusal}; in chunks")))?;
                    self.registry.wants_chunks.store(true, Relaxed);
                    Ok(())
                }
                _ => Err(session_lost(reply.into_error().await)),
            }
        };
        self.net().retry(|| attempt(offered.take())).await.map(|()| true)
    }

    async fn mount(&self, digest: Digest, holder: &Self) -> Result<Fetched> {
        let mut url = self.url("blobs/uploads/");
        url.query_pairs_mut().append_pair("mount", &digest.to_string()).append_pair("from", &holder.path);
        let scopes = vec![self.scope(), format!("repository:{}:pull", holder.path)];
        let request =
            Request::new(Method::POST, url).authority(Scoped::new(&self.registry, &self.path, scopes));
        match self.once(&request).await {
            // Being told to wait is no refusal, and waiting is cheaper than sending the blob again.
            Err(Error { class: Class::Transient { wait: Some(_) }, .. }) => {
                self.net().fetch(&request, ANSWER_LIMIT).await
            }
            answer => answer,
        }
    }

    async fn put_chunks(&self, mut session: Session, blob: Blob, mut stream: ByteStream) -> Result<()> {
        let _memory = CHUNKING.acquire().await;
        let (mut sent, mut buffer, size) = (0, BytesMut::new(), session.chunk as usize);
        loop {
            while buffer.len() < size
                && let Some(bytes) = stream.try_next().await?
            {
                buffer.extend_from_slice(&bytes);
            }
            let chunk = buffer.split_to(size.min(buffer.len())).freeze();
            if chunk.is_empty() {
                let request = self.request(Method::PUT, session.closing(blob.digest));
                return self.once(&request).await.map(drop).map_err(session_lost);
            }
            let end = sent + chunk.len();
            let request = self.request(Method::PATCH, session.location).body(chunk).lane(Lane::Nested);
            let request =
                request.header(CONTENT_TYPE, OCTETS).header(CONTENT_RANGE, &format!("{sent}-{}", end - 1));
            session = Session::from(&self.once(&request).await.map_err(session_lost)?)?;
            self.net().progress().uploaded.add((end - sent) as u64);
            sent = end;
        }
    }

    /// Stores a manifest under a tag or its digest.
    pub async fn put_manifest(&self, reference: &str, media_type: &str, bytes: Bytes) -> Result<()> {
        let digest = Digest::of(&bytes);
        let request = self.request(Method::PUT, self.url(&format!("manifests/{reference}")));
        let request = request.header(CONTENT_TYPE, media_type).body(bytes);
        let clashes = AtomicU32::new(0);
        let attempt = || async {
            match self.once(&request).await {
                Err(error) if may_be_clash(&error) && !self.registry.refuses_digests.load(Relaxed) => {
                    if clashes.fetch_add(1, Relaxed) < CLASH_RETRIES {
                        return Err(Error::transient(error));
                    }
                    self.registry.refuses_digests.store(true, Relaxed);
                    Err(error)
                }
                outcome => outcome,
            }
        };
        let answer = self.net().retry(attempt).await?;
        match header(&answer.headers, "docker-content-digest")
            .and_then(|claimed| claimed.parse::<Digest>().ok())
        {
            Some(stored) if stored != digest => {
                Err(Error::failed(format!("{} changed manifest {digest} into {stored}", self.name())))
            }
            _ => Ok(()),
        }
    }
}

/// While distribution stores a blob or manifest for one request, its link to it is empty for a moment. It then refuses
/// another request's manifest that names the same thing, as if a digest were malformed.
fn may_be_clash(error: &Error) -> bool {
    error.message.contains("400 DIGEST_INVALID")
}

/// A session that the registry has forgotten is cured by a new one.
fn session_lost(error: Error) -> Error {
    if error.class == Class::Missing { Error::transient(error) } else { error }
}
