//! A token that one server has given out, such as a hub's or an LFS link's.

use async_trait::async_trait;
use reqwest::header::{HeaderMap, HeaderValue};
use url::Origin;

use crate::{base::Result, net::Authority};

/// `net` sends it to its own origin alone. As a plain header it would follow a redirect to another host.
pub(crate) struct Token {
    pub origin: Origin,
    /// The whole `Authorization` value. One that no header can carry fails the requests that need it.
    pub header: Result<HeaderValue>,
}

#[async_trait]
impl Authority for Token {
    fn origin(&self) -> Origin {
        self.origin.clone()
    }

    async fn header(&self) -> Result<Option<HeaderValue>> {
        self.header.clone().map(Some)
    }

    async fn challenged(&self, _: Option<&HeaderValue>, _: &HeaderMap) -> Result<bool> {
        Ok(false)
    }
}
