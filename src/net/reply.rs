//! A server's answer, and what its status means.

use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::{Method, StatusCode, header::*};
use serde_json::Value;
use url::Url;

use super::{Coding, Net, Pace, gate::Permit, shown};
use crate::base::{Class, Error, Result, SecretUrl};

/// A server that asks for a longer pause than this has run out of quota, and the run should say so.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
const ERROR_BODY_LIMIT: u64 = 64 << 10;

/// Headers, with the body still to come. It keeps its place in the host's queue until it is dropped.
pub struct Reply {
    net: Net,
    method: Method,
    response: reqwest::Response,
    pace: Pace,
    _permit: Option<Permit>,
}

/// A whole answer.
pub struct Fetched {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// After redirects.
    pub url: Url,
    pub body: Bytes,
}

impl Reply {
    pub(super) fn new(net: Net, method: Method, response: reqwest::Response) -> Self {
        Self { pace: Pace::new(&net), net, method, response, _permit: None }
    }

    pub(super) fn hold(&mut self, permit: Option<Permit>) {
        self._permit = permit;
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// After redirects.
    pub fn url(&self) -> &Url {
        self.response.url()
    }

    /// The size that the server states for the body.
    pub fn length(&self) -> Option<u64> {
        // Chunks override a length.
        let length = header(self.headers(), CONTENT_LENGTH)?.parse().ok();
        length.filter(|_| !self.headers().contains_key(TRANSFER_ENCODING))
    }

    pub fn coding(&self) -> Option<Coding> {
        Coding::of(self.headers())
    }

    pub fn is_labelled_html(&self) -> bool {
        header(self.headers(), CONTENT_TYPE)
            .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/html"))
    }

    /// The first byte and the whole size in `Content-Range: bytes FIRST-LAST/SIZE`.
    pub(super) fn range(&self) -> Option<(u64, Option<u64>)> {
        let (range, size) = header(self.headers(), CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
        Some((range.split_once('-')?.0.trim().parse().ok()?, size.trim().parse().ok()))
    }

    pub fn pace(&mut self) -> &mut Pace {
        &mut self.pace
    }

    /// The next piece of the body. A cut or a stall is a transient error, and a trickle is a lasting one.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let idle = self.net.settings().idle_timeout;
        let asked = Instant::now();
        match tokio::time::timeout(idle, self.response.chunk()).await {
            Ok(Ok(None)) => Ok(None),
            Ok(Ok(Some(chunk))) => {
                self.net.progress().downloaded.add(chunk.len() as u64);
                self.pace.arrived(asked);
                if self.pace.trickles() {
                    return Err(self.pace.error(&shown(self.url())));
                }
                Ok(Some(chunk))
            }
            Ok(Err(cause)) => {
                Err(Error::transient(format!("{} broke off: {}", shown(self.url()), root_cause(&cause))))
            }
            Err(_) => Err(stalled(self.url(), idle)),
        }
    }

    pub async fn collect(mut self, limit: u64) -> Result<Fetched> {
        let (mut body, announced) = (Vec::new(), self.response.content_length().unwrap_or(0));
        while announced.max(body.len() as u64) <= limit {
            match self.chunk().await? {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => {
                    let headers = std::mem::take(self.response.headers_mut());
                    return Ok(Fetched {
                        status: self.status(),
                        headers,
                        url: self.url().clone(),
                        body: body.into(),
                    });
                }
            }
        }
        Err(Error::failed(format!(
            "{} is over the limit of {}",
            shown(self.url()),
            bytesize::ByteSize(limit)
        )))
    }

    /// Reads a short body away, which lets the connection be used again.
    pub async fn discard(self) {
        let _ = self.collect(ERROR_BODY_LIMIT).await;
    }

    /// A write succeeds with any 2xx, and a read only with the content itself.
    pub async fn successful(self) -> Result<Self> {
        match self.method {
            Method::GET => self.whole().await?.unencoded(),
            Method::HEAD => self.whole().await,
            _ if self.status().is_success() => Ok(self),
            _ => Err(self.into_error().await),
        }
    }

    /// Refuses an answer that is not all of the content: anything but 200, or a part that spans the whole.
    pub async fn whole(self) -> Result<Self> {
        let spans_all = || self.length().is_some() && self.range() == Some((0, self.length()));
        match self.status() {
            StatusCode::OK => Ok(self),
            StatusCode::PARTIAL_CONTENT if spans_all() => Ok(self),
            _ => Err(self.into_error().await),
        }
    }

    pub fn unencoded(self) -> Result<Self> {
        match self.coding() {
            Some(coding) => Err(coding.unasked(self.url())),
            None => Ok(self),
        }
    }

    /// The status, with the reason that the server gives for it.
    async fn into_answer(self) -> String {
        let status = self.status();
        let body = self.collect(ERROR_BODY_LIMIT).await.map(|fetched| fetched.body).unwrap_or_default();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let first = &json["errors"][0];
        let text = String::from_utf8_lossy(&body);
        let is_plain = json.is_null() && !status.is_success() && !text.contains(['<', '\u{fffd}']);
        let stated = [&first["message"], &json["message"], &json["details"], &json["error"]];
        let reason =
            stated.into_iter().find_map(Value::as_str).or(is_plain.then_some(&text)).unwrap_or_default();
        let name = first["code"].as_str().or(status.canonical_reason()).unwrap_or_default();
        let (name, reason) = (one_line(name), one_line(reason));
        if reason.is_empty() || reason == name {
            format!("{} {name}", status.as_u16())
        } else {
            format!("{} {name}: {reason}", status.as_u16())
        }
    }

    pub async fn into_error(self) -> Error {
        let (status, url) = (self.status(), shown(self.url()));
        let answer = self.into_answer().await;
        match status.as_u16() {
            404 | 410 => Error::missing(format!("{url} does not exist ({answer})")),
            401 | 403 => Error::new(Class::Denied, format!("{url} refuses access ({answer})"))
                .hint("check the name and the login: `docker login` for a registry, .netrc for other hosts"),
            407 => Error::failed(format!("the proxy wants a login for {url}")).hint("put it in HTTPS_PROXY"),
            201..=299 | 304 => {
                Error::failed(format!("{url} answered {answer}, and not with the whole content"))
            }
            _ => Error::failed(format!("{url} answered {answer}")),
        }
    }

    pub(super) fn redirect(&self, keeping: &str) -> Result<Option<Url>> {
        let location = header(self.headers(), LOCATION);
        let (301..=303 | 307 | 308, Some(location)) = (self.status().as_u16(), location) else {
            return Ok(None);
        };
        let from = self.url();
        let refuse = |why: &str| Error::failed(format!("{} redirects to {why}", shown(from)));
        let next = from.join(location).map_err(|_| refuse("something that is no URL"))?;
        match (from.scheme(), next.scheme()) {
            _ if !next.path().contains(keeping) => Ok(None),
            (_, "https") | ("http", "http") => Ok(Some(next)),
            _ => Err(refuse(&format!("{}, which is not HTTPS", shown(&next)))),
        }
    }

    pub(super) fn says_not_now(&self) -> bool {
        matches!(self.status().as_u16(), 408 | 429 | 500 | 502..=504 | 520..=524)
    }

    /// The error for a status that says "not now".
    pub(super) async fn into_delay(self) -> Error {
        let status = self.status();
        let wait = header(self.headers(), RETRY_AFTER).and_then(retry_after);
        // Docker Hub writes `0;w=21600`: nothing left in a window of that many seconds.
        let window = header(self.headers(), "ratelimit-remaining").and_then(|left| left.strip_prefix("0;w="));
        let long = wait.or(window.and_then(retry_after)).filter(|wait| *wait > LONGEST_PAUSE);
        let url = shown(self.url());
        let answer = self.into_answer().await;
        let Some(minutes) = long.map(|wait| wait.as_secs() / 60) else {
            return Error::new(Class::Transient { wait }, format!("{url} answered {answer}"));
        };
        if status != StatusCode::TOO_MANY_REQUESTS {
            return Error::failed(format!("{url} answered {answer} for {minutes} minutes"));
        }
        let fewer = if url.contains("/manifests/") { "take fewer platforms with --platform, " } else { "" };
        Error::failed(format!("the quota for {url} is spent, for up to {minutes} minutes ({answer})")).hint(
            format!("log in for a larger quota, {fewer}or run again later: the cache keeps what was fetched"),
        )
    }
}

/// A server's words, fit for a terminal. Those that repeat a signed link are left out.
fn one_line(text: &str) -> String {
    if !SecretUrl::find_tokens(text).is_empty() {
        return String::new();
    }
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(400).collect()
}

fn retry_after(text: &str) -> Option<Duration> {
    text.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let date = chrono::DateTime::parse_from_rfc2822(text).ok()?;
        (date.to_utc() - chrono::Utc::now()).to_std().ok()
    })
}

pub(crate) fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn stalled(url: &Url, idle: Duration) -> Error {
    Error::transient(format!("{} sent nothing for {} seconds", shown(url), idle.as_secs()))
}

/// The innermost cause, which says the most and never repeats the URL.
pub(super) fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    causes.last().map_or_else(|| "the request failed".to_owned(), ToString::to_string)
}
