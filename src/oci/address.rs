//! A registry's address.

use std::{fmt, net::IpAddr, str::FromStr};

use super::naming::repository_component;
use crate::base::{Error, Result, without_scheme};

/// Whether `HOST[:PORT]` is this machine.
pub(crate) fn is_loopback(authority: &str) -> bool {
    let host = match authority.strip_prefix('[') {
        Some(rest) => rest.split(']').next(),
        None => authority.split(':').next(),
    };
    host.is_some_and(|host| host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()))
}

/// `[http://]HOST[/PREFIX]`: HTTPS unless `http://` is given or the host is loopback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegistryAddress {
    pub plain_http: bool,
    pub host: String,
    /// Empty, or a path with no slash at either end.
    pub prefix: String,
}

impl RegistryAddress {
    /// `SCHEME://HOST`.
    pub fn origin(&self) -> String {
        format!("{}://{}", if self.plain_http { "http" } else { "https" }, self.host)
    }

    /// The repository's path at this registry, prefix included.
    pub fn path(&self, repository: &str) -> String {
        if self.prefix.is_empty() { repository.to_owned() } else { format!("{}/{repository}", self.prefix) }
    }

    /// `HOST/PREFIX/REPOSITORY`, as a document names it.
    pub fn name(&self, repository: &str) -> String {
        format!("{}/{}", self.host, self.path(repository))
    }
}

impl Default for RegistryAddress {
    /// Where `serve` listens.
    fn default() -> Self {
        Self { plain_http: true, host: "localhost:5000".to_owned(), prefix: String::new() }
    }
}

impl FromStr for RegistryAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains('@') {
            return Err(Error::input("a registry address cannot hold credentials")
                .hint("log in with `docker login`, or put them in .netrc"));
        }
        let rest = without_scheme(text).trim_end_matches('/');
        let (host, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let plain_http = match text.split_once("://") {
            Some(("http", _)) => true,
            Some(("https", _)) => false,
            None => is_loopback(host),
            Some((scheme, _)) => {
                return Err(Error::input(format!("{scheme}:// is no scheme for a registry")));
            }
        };
        let host = host.to_ascii_lowercase();
        let good_host = url::Url::parse(&format!("http://{host}")).is_ok() && !host.contains(['?', '#']);
        let good_prefix =
            prefix.split('/').all(|part| !part.is_empty() && repository_component(part) == part);
        if !good_host || !(prefix.is_empty() || good_prefix) {
            return Err(Error::input(format!("{text:?} is not a registry address"))
                .hint("write [http://]HOST[:PORT][/PREFIX], with the prefix in lower case"));
        }
        Ok(Self { plain_http, host, prefix: prefix.to_owned() })
    }
}

impl fmt::Display for RegistryAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.plain_http == is_loopback(&self.host) {
            f.write_str(&self.host)
        } else {
            f.write_str(&self.origin())
        }?;
        if self.prefix.is_empty() { Ok(()) } else { write!(f, "/{}", self.prefix) }
    }
}

crate::base::serde_as_text!(RegistryAddress);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_defaults_to_plain_http() {
        let origin = |text: &str| text.parse::<RegistryAddress>().unwrap().origin();
        assert_eq!(origin("127.0.0.1:5000/a"), "http://127.0.0.1:5000");
        assert_eq!(origin("https://localhost:5000"), "https://localhost:5000");
        assert_eq!(origin("localhost.example"), "https://localhost.example");
        assert!("r.example/Upper".parse::<RegistryAddress>().is_err());
    }
}
