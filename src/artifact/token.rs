//! Tokens in a URL's query. They are used to fetch, and are no part of an artifact's name.

use std::fmt;

const TOKEN_NAMES: [&str; 4] = ["token", "private_token", "access_token", "sig"];

/// A URL with its tokens. It has no printed form.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretUrl(String);

impl SecretUrl {
    pub fn new(url: String) -> Self {
        Self(url)
    }

    /// For the request alone.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&without_tokens(&self.0))
    }
}

/// The URL without the parameters of its query that are credentials.
pub fn without_tokens(url: &str) -> String {
    let Some((address, query)) = url.split_once('?') else { return url.to_owned() };
    let is_token = |pair: &&str| TOKEN_NAMES.contains(&pair.split('=').next().unwrap_or_default());
    let kept: Vec<_> = query.split('&').filter(|pair| !is_token(pair)).collect();
    if kept.is_empty() { address.to_owned() } else { format!("{address}?{}", kept.join("&")) }
}
