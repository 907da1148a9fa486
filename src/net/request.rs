//! A request that can be sent any number of times.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use url::Url;

use super::{Authority, Coding};
use crate::base::ByteStream;

#[derive(Clone)]
pub enum Body {
    Bytes(Bytes),
    /// `open` is called afresh for each attempt.
    Stream {
        size: u64,
        open: Arc<dyn Fn() -> ByteStream + Send + Sync>,
    },
}

/// Which of a host's queues a request waits in. There are two, so that names resolve while layers download.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Metadata first, then small content by size.
    Small(u64),
    /// Largest first.
    Bulk(u64),
    /// No queue: another request, which holds a place already, is waiting for this one.
    Nested,
}

impl Lane {
    /// Ahead of all other large transfers, because more work waits behind it.
    pub const URGENT: Self = Self::Bulk(u64::MAX);

    pub fn for_size(size: u64) -> Self {
        if size < 4 << 20 { Self::Small(size) } else { Self::Bulk(size) }
    }
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Body,
    /// The body holds a credential, and must not follow a redirect to another origin.
    pub secret_body: bool,
    /// `None` for the login that is saved for the URL.
    pub authority: Option<Arc<dyn Authority>>,
    /// A redirect is followed only to a path that holds this. Any other is given as the reply.
    pub redirects_keep: &'static str,
    pub lane: Lane,
    /// With `If-Range`: the content encoding of the version that it names.
    pub coding: Option<Coding>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: Body::Bytes(Bytes::new()),
            secret_body: false,
            authority: None,
            redirects_keep: "",
            lane: Lane::Small(u64::MAX),
            coding: None,
        }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// Text that no header can hold is percent-encoded, so it stays text.
    #[must_use]
    pub fn header(mut self, name: HeaderName, value: &str) -> Self {
        let encoded = percent_encoding::utf8_percent_encode(value, percent_encoding::CONTROLS).to_string();
        self.headers.insert(name, HeaderValue::try_from(encoded).expect("only printable ASCII is left"));
        self
    }

    #[must_use]
    pub fn body(self, bytes: impl Into<Bytes>) -> Self {
        Self { body: Body::Bytes(bytes.into()), ..self }
    }

    #[must_use]
    pub fn authority(self, authority: Arc<dyn Authority>) -> Self {
        Self { authority: Some(authority), ..self }
    }

    #[must_use]
    pub fn lane(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }
}
