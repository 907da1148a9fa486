//! The names of streams. Each team that shares a site loads its bundles into a stream of its own.

use crate::base::{Error, Result};

/// The stream of a bundle that names none.
pub(crate) const DEFAULT_STREAM: &str = "default";

/// Takes only what can stand as it is in a path, a URL and a metric's label.
pub(crate) fn parse_stream(name: &str) -> Result<String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if name.len() < 64 && name.starts_with(plain) && name.chars().all(|c| plain(c) || "-_.".contains(c)) {
        return Ok(name.to_owned());
    }
    Err(Error::input(format!(
        "{name:?} cannot name a stream: use up to 63 small letters, digits, and inner - _ or ."
    )))
}

/// The folder in which a named stream's own releases are served, whatever other streams bring.
pub(crate) fn stream_folder(name: &str) -> String {
    format!("streams/{name}")
}
