//! The one HTTP policy: TLS, proxies, credentials, redirects, retries, resume and per-host limits.

mod allowance;
mod coding;
mod credentials;
mod gate;
mod helm_repositories;
mod host;
mod logins;
mod netrc;
mod pace;
pub(crate) mod page;
mod proxy;
mod registry_logins;
mod reply;
mod request;
mod retry;
mod settings;
mod shown;
mod span;
mod throttle;
mod tls;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

pub(crate) use allowance::Allowance;
pub(crate) use coding::Coding;
pub(crate) use credentials::{Authority, Login, Password, Secret};
use futures_util::TryStreamExt;
pub(crate) use gate::Gate;
use host::Host;
pub(crate) use pace::Pace;
pub(crate) use registry_logins::{registry_account, registry_login};
pub(crate) use reply::{Fetched, Reply, header};
pub(crate) use request::{Body, Lane, Request};
use reqwest::{Method, StatusCode, header::*};
pub(crate) use retry::BackOff;
pub(crate) use settings::{HostPolicy, NetSettings};
pub(crate) use shown::shown;
pub(crate) use span::Span;
pub(crate) use tls::tls_provider;
use url::Url;

use crate::base::{Class, Counter, Error, Progress, Result, has_secret_user};

const MOST_REDIRECTS: usize = 10;

/// Cheap to clone; clones share connections and limits.
#[derive(Clone)]
pub struct Net(Arc<Shared>);

struct Shared {
    settings: NetSettings,
    progress: Arc<Progress>,
    hosts: Mutex<HashMap<url::Origin, Arc<Host>>>,
    clients: host::Clients,
    logins: logins::Logins,
}

impl Net {
    pub fn new(settings: NetSettings, progress: Arc<Progress>) -> Self {
        Self(Arc::new(Shared {
            settings,
            progress,
            hosts: Mutex::default(),
            clients: host::Clients::default(),
            logins: logins::Logins::default(),
        }))
    }

    pub fn settings(&self) -> &NetSettings {
        &self.0.settings
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.0.progress
    }

    /// The bytes that the whole run has sent and received.
    fn moved(&self) -> u64 {
        self.progress().downloaded.get() + self.progress().uploaded.get()
    }

    /// Runs `attempt` until it succeeds or fails in a way that is not transient.
    pub async fn retry<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let mut back_off = BackOff::new(self);
        loop {
            match attempt().await {
                Err(error) => back_off.wait_out(error).await?,
                done => return done,
            }
        }
    }

    /// A successful answer of at most `limit` bytes, with retries.
    pub async fn fetch(&self, request: &Request, limit: u64) -> Result<Fetched> {
        self.retry(|| async { self.send(request).await?.successful().await?.collect(limit).await }).await
    }

    /// One attempt, through redirects and authentication. Any status but 408, 429 and a passing 5xx is a reply.
    pub async fn send(&self, request: &Request) -> Result<Reply> {
        if self.settings().offline {
            return Err(Error::failed(format!(
                "{} is not in the cache, and --offline is set",
                shown(&request.url)
            ))
            .hint("run once without --offline to fill the cache"));
        }
        loop {
            if let Some(reply) = self.send_in_turn(request).await? {
                return Ok(reply);
            }
            self.progress().retries.add(1);
        }
    }

    /// `None` after a 429 from a host that is still serving. That costs no attempt: the request only queues again.
    async fn send_in_turn(&self, request: &Request) -> Result<Option<Reply>> {
        let permit = self.host(&request.url)?.admit(request.lane).await;
        let authority = match &request.authority {
            Some(authority) => authority.clone(),
            None => Password::saved(&request.url)?,
        };
        let (mut url, mut method) = (request.url.clone(), request.method.clone());
        let (mut redirects, mut challenges) = (0, Challenges::default());
        loop {
            let host = self.host(&url)?;
            let sent_at = host.throttle.wait().await;
            let trusted = url.origin() == authority.origin();
            let sent =
                if trusted { authority.header().await? } else { authority.as_guest(&url, None).await? };
            let response = self.exchange(&host, &method, &url, request, sent.clone()).await?;
            let status = response.status();
            tracing::trace!("{method} {} {}", shown(&url), status.as_u16());
            let mut reply = Reply::new(self.clone(), request.method.clone(), response);
            if let Some(next) = reply.redirect(request.redirects_keep)? {
                redirects += 1;
                if redirects > MOST_REDIRECTS {
                    return Err(Error::failed(format!("{} redirects without end", shown(&request.url))));
                }
                if status == StatusCode::SEE_OTHER && method != Method::HEAD {
                    method = Method::GET;
                }
                url = next;
                host.throttle.answered(Some(request));
                reply.discard().await;
                continue;
            }
            if status == StatusCode::UNAUTHORIZED && challenges.allow_another() {
                let has_more = if trusted {
                    authority.challenged(sent.as_ref(), reply.headers()).await?
                } else {
                    authority.as_guest(&url, Some(reply.headers())).await?.is_some()
                };
                if has_more {
                    reply.discard().await;
                    continue;
                }
            }
            if reply.says_not_now() {
                let error = reply.into_delay().await;
                let is_limited = status == StatusCode::TOO_MANY_REQUESTS;
                host.pushed_back(is_limited || status == StatusCode::SERVICE_UNAVAILABLE);
                // A 429 speaks for the whole host. A 503 may be one back end's, so only its own request waits.
                return match error.class {
                    Class::Transient { wait } if is_limited && host.throttle.refused(sent_at, wait) => {
                        Ok(None)
                    }
                    _ => Err(error),
                };
            }
            let delivered =
                status.is_success() && status != StatusCode::ACCEPTED || status == StatusCode::NOT_FOUND;
            host.throttle.answered(delivered.then_some(request));
            host.succeeded();
            // What a login did not get either, such as a chart's .prov file, is not kept from strangers.
            if trusted && sent.is_some() && !status.is_client_error() {
                self.0.logins.note(request);
            }
            reply.hold(permit);
            return Ok(Some(reply));
        }
    }

    async fn exchange(
        &self,
        host: &Host,
        method: &Method,
        url: &Url,
        request: &Request,
        authorization: Option<HeaderValue>,
    ) -> Result<reqwest::Response> {
        let mut address = url.clone();
        if address.password().is_none() {
            // The name only chooses a login. Left in, it would be sent as one.
            let _ = address.set_username("");
        }
        let mut builder = host.client.request(method.clone(), address).headers(request.headers.clone());
        if let Some(value) = authorization {
            builder = builder.header(AUTHORIZATION, value);
        }
        let (sent, source_failure) = (Arc::new(Counter::default()), Arc::new(Mutex::new(None)));
        let mut idle = self.settings().idle_timeout;
        builder = match &request.body {
            _ if matches!(*method, Method::GET | Method::HEAD) => builder,
            Body::Bytes(_) if request.secret_body && url.origin() != request.url.origin() => {
                return Err(Error::failed(format!("{} sends a login to another host", shown(&request.url))));
            }
            Body::Bytes(bytes) => builder.header(CONTENT_LENGTH, bytes.len()).body(bytes.clone()),
            Body::Stream { size, open } => {
                // A registry that has taken the last byte may still need minutes to move a large blob.
                idle += Duration::from_secs(size / (20 << 20));
                let (sent, progress, failure) =
                    (sent.clone(), self.progress().clone(), source_failure.clone());
                let stream = open()
                    .inspect_ok(move |chunk| {
                        sent.add(chunk.len() as u64);
                        progress.uploaded.add(chunk.len() as u64);
                    })
                    .inspect_err(move |error| *failure.lock().unwrap() = Some(error.clone()));
                builder.header(CONTENT_LENGTH, *size).body(reqwest::Body::wrap_stream(stream))
            }
        };
        self.progress().requests.add(1);
        let mut answer = std::pin::pin!(builder.send());
        loop {
            let before = sent.get();
            match tokio::time::timeout(idle, &mut answer).await {
                Ok(Ok(response)) => return Ok(response),
                Ok(Err(cause)) => {
                    let ours = source_failure.lock().unwrap().take();
                    return Err(ours.unwrap_or_else(|| host.explain(url, cause)));
                }
                Err(_) if sent.get() == before => {
                    let message = format!("{} gave no answer within {} seconds", shown(url), idle.as_secs());
                    return Err(Error::transient(message));
                }
                Err(_) => {}
            }
        }
    }

    /// Says that a registry or its token service is at this origin, before anything is sent there.
    pub fn expect_registry(&self, url: &Url) -> Result<()> {
        self.host_as(url, true).map(drop)
    }

    /// The proxy that requests to this origin go through.
    pub fn proxy(&self, url: &Url) -> Option<String> {
        self.host(url).ok()?.proxy.clone()
    }

    fn host(&self, url: &Url) -> Result<Arc<Host>> {
        self.host_as(url, false)
    }

    fn host_as(&self, url: &Url, is_registry: bool) -> Result<Arc<Host>> {
        let mut hosts = self.0.hosts.lock().unwrap();
        if let Some(host) = hosts.get(&url.origin()) {
            return Ok(host.clone());
        }
        let host = Arc::new(Host::new(url, is_registry, self.settings(), &self.0.clients)?);
        hosts.insert(url.origin(), host.clone());
        Ok(host)
    }
}

/// Tells credentials that are refused outright from tokens that died while a request waited.
#[derive(Default)]
struct Challenges {
    last: Option<Instant>,
    quick: u32,
    all: u32,
}

impl Challenges {
    fn allow_another(&mut self) -> bool {
        let previous = self.last.replace(Instant::now());
        self.quick += u32::from(previous.is_some_and(|at| at.elapsed() < Duration::from_secs(1)));
        self.all += 1;
        self.quick < 3 && self.all < 10
    }
}

/// Parses an HTTP or HTTPS URL.
pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|cause| Error::input(format!("{text:?} is not a URL: {cause}")))?;
    if has_secret_user(url.as_str()) {
        return Err(
            Error::input(format!("the URL {} holds credentials", shown(&url))).hint("put them in .netrc")
        );
    }
    match url.scheme() {
        "http" | "https" => Ok(url),
        scheme => Err(Error::input(format!("{scheme}: URLs cannot be fetched; use http or https"))),
    }
}
