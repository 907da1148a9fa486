//! How a URL appears in a message.

use url::Url;

/// A URL for a message. The query is left off, because signed links keep their secret there.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// `HOST[:PORT]`, with no login.
pub(super) fn host_and_port(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}
