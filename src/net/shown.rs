//! How a URL appears in a message.

use url::Url;

/// A URL for a message. The query is left off, because signed links keep their secret there.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
