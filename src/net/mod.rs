//! The one HTTP policy: TLS, proxies, credentials, redirects, retries, resume and per-host limits.

mod allowance;
mod coding;
mod credentials;
mod gate;
mod host;
mod logins;
mod pace;
pub(crate) mod page;
mod reply;
mod request;
mod retry;
mod shown;
mod span;

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroU64,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use host::Host;
use reqwest::{Method, StatusCode, header::*};
use url::Url;

use crate::base::{Counter, Error, Progress, Result};

pub(crate) use allowance::Allowance;
pub(crate) use coding::Coding;
pub(crate) use credentials::{Authority, Login, Password, Secret, registry_account, registry_login};
pub(crate) use gate::Gate;
pub(crate) use host::{HostPolicy, tls_provider};
pub(crate) use pace::Pace;
pub(crate) use reply::{Fetched, Reply, header};
pub(crate) use request::{Body, Lane, Request};
pub(crate) use retry::BackOff;
pub(crate) use shown::shown;
pub(crate) use span::Span;

const MOST_REDIRECTS: usize = 10;

#[derive(Clone, Debug)]
pub struct NetSettings {
    /// By `HOST` or `HOST:PORT`.
    pub hosts: BTreeMap<String, HostPolicy>,
    /// Large transfers at once, for each host.
    pub jobs: usize,
    pub offline: bool,
    /// Failures in a row, with no progress, before a request is given up.
    pub attempts: u32,
    pub idle_timeout: Duration,
    /// In bytes a second, for all transfers together.
    pub min_speed: NonZeroU64,
    /// The most bytes in a download that does not state its size.
    pub max_unknown_size: u64,
    /// How many bytes the deltas of a git pack may build, for each byte of the pack.
    pub max_git_expansion: u64,
}

impl NetSettings {
    /// How long so many bytes take at the lowest speed.
    fn time_for(&self, bytes: u64) -> Duration {
        Duration::from_micros(bytes.saturating_mul(1_000_000) / self.min_speed)
    }
}

impl Default for NetSettings {
    fn default() -> Self {
        Self {
            hosts: BTreeMap::new(),
            jobs: 8,
            offline: false,
            attempts: 12,
            idle_timeout: Duration::from_secs(60),
            min_speed: NonZeroU64::new(1000).expect("it is not zero"),
            max_unknown_size: 16 << 30,
            max_git_expansion: 10_000,
        }
    }
}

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
        let first = self.host(&request.url)?;
        let permit = first.admit(request.lane).await;
        let authority = request.authority.clone().unwrap_or_else(|| first.password.clone());
        let (mut url, mut method) = (request.url.clone(), request.method.clone());
        let (mut redirects, mut challenges) = (0, Challenges::default());
        loop {
            let host = self.host(&url)?;
            host.unpaused().await;
            let trusted = url.origin() == authority.origin();
            let sent = if trusted { authority.header().await? } else { None };
            let response = self.exchange(&host, &method, &url, request, sent.clone()).await?;
            let status = response.status();
            tracing::trace!("{method} {} {}", shown(&url), status.as_u16());
            let mut reply = Reply::new(self.clone(), request.method.clone(), response);
            if let Some(next) = reply.redirect()? {
                redirects += 1;
                if redirects > MOST_REDIRECTS {
                    return Err(Error::failed(format!("{} redirects without end", shown(&request.url))));
                }
                if status == StatusCode::SEE_OTHER && method != Method::HEAD {
                    method = Method::GET;
                }
                url = next;
                reply.discard().await;
            } else if status == StatusCode::UNAUTHORIZED
                && trusted
                && challenges.allow_another()
                && authority.challenged(sent.as_ref(), reply.headers()).await?
            {
                reply.discard().await;
            } else if let Some(error) = reply.passing_failure() {
                host.pushed_back(status, &error);
                reply.discard().await;
                return Err(error);
            } else {
                host.succeeded();
                if sent.is_some() {
                    self.0.logins.note(request);
                }
                reply.hold(permit);
                return Ok(reply);
            }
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
        let mut builder = host.client.request(method.clone(), url.clone()).headers(request.headers.clone());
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

    fn host(&self, url: &Url) -> Result<Arc<Host>> {
        let mut hosts = self.0.hosts.lock().unwrap();
        if let Some(host) = hosts.get(&url.origin()) {
            return Ok(host.clone());
        }
        let host = Arc::new(Host::new(url, self.settings(), &self.0.clients)?);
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
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            Error::input(format!("the URL {} holds credentials", shown(&url))).hint("put them in .netrc")
        );
    }
    match url.scheme() {
        "http" | "https" => Ok(url),
        scheme => Err(Error::input(format!("{scheme}: URLs cannot be fetched; use http or https"))),
    }
}
