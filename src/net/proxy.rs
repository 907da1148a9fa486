//! Which proxy, if any, the environment names for a host.

use hyper_util::client::proxy::matcher::Matcher;
use url::{Host, Url};

use crate::base::{Error, Result};

/// `is_registry` follows the container tools, which never take loopback through a proxy. For other hosts only a proxy
/// on this machine is used, as curl would: one elsewhere cannot reach this machine's loopback.
pub(super) fn proxy_for(url: &Url, is_registry: bool) -> Result<Option<Url>> {
    let own = format!("{}_proxy", url.scheme());
    let Some((name, text)) = variable(&own).or_else(|| variable("all_proxy")) else { return Ok(None) };
    if is_exempt(url) || (is_registry && is_local(url)) {
        return Ok(None);
    }
    let proxy = Url::parse(&if text.contains("://") { text } else { format!("http://{text}") });
    match proxy {
        Ok(proxy)
            if ["http", "https", "socks4", "socks4a", "socks5", "socks5h"].contains(&proxy.scheme()) =>
        {
            Ok((is_local(&proxy) || !is_local(url)).then_some(proxy))
        }
        _ if is_local(url) => Ok(None),
        // It may hold a password.
        _ => Err(Error::input(format!("{name} is not the address of a proxy"))
            .hint("write http://, https://, socks5:// or socks5h:// and [USER:PASSWORD@]HOST:PORT")),
    }
}

/// Its name and value, in either case.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_uppercase(), name.to_owned()].into_iter().find_map(|name| {
        let value = std::env::var(&name).ok().filter(|value| !value.is_empty())?;
        Some((name, value))
    })
}

fn is_local(url: &Url) -> bool {
    // A scheme that the parser does not know keeps an address as a name.
    match Host::parse(url.host_str().unwrap_or_default()) {
        Ok(Host::Domain(name)) => name == "localhost",
        Ok(Host::Ipv4(address)) => address.is_loopback(),
        Ok(Host::Ipv6(address)) => address.is_loopback(),
        Err(_) => false,
    }
}

/// Whether `NO_PROXY` names the host. An entry with a port counts for that port alone.
fn is_exempt(url: &Url) -> bool {
    let Some((_, list)) = variable("no_proxy") else { return false };
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let mut entries = Vec::new();
    for entry in list.split([',', ' ']).filter(|entry| !entry.is_empty()) {
        if entry == "*" {
            return true;
        }
        let host = entry.strip_suffix(&port).unwrap_or(entry);
        entries.push(host.trim_start_matches('*').trim_matches(['[', ']']));
    }
    let matcher = Matcher::builder().all("http://proxy").no(entries.join(",")).build_lossy();
    url.origin().ascii_serialization().parse().is_ok_and(|origin| matcher.intercept(&origin).is_none())
}
