//! `WWW-Authenticate`, as registries write it: with or without quotes and commas, and in any encoding.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use url::Url;

use crate::{
    base::{Error, Result},
    net::{parse_url, shown},
};

/// A scheme, or a parameter with its value.
static ITEM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([A-Za-z0-9_-]+)(?: *= *(?:"((?:[^"\\]|\\.)*)"|([^ \t,;]*)))?"#).unwrap());

#[derive(Clone, PartialEq)]
pub(super) enum Challenge {
    Basic,
    Bearer(TokenService),
}

#[derive(Clone, PartialEq)]
pub(super) struct TokenService {
    pub realm: Url,
    pub service: Option<String>,
    /// What the refused request needed.
    pub scope: Option<String>,
}

impl Challenge {
    /// The best of those that the registry at `origin` offers.
    pub(super) fn read(headers: &HeaderMap, origin: &Url) -> Result<Option<Self>> {
        let mut offers = Vec::<(String, HashMap<String, String>)>::new();
        for value in headers.get_all(WWW_AUTHENTICATE) {
            for item in ITEM.captures_iter(&String::from_utf8_lossy(value.as_bytes())) {
                let name = item[1].to_ascii_lowercase();
                match (item.get(2).or(item.get(3)), offers.last_mut()) {
                    (Some(value), Some((_, parameters))) => {
                        parameters.insert(name, value.as_str().replace('\\', ""));
                    }
                    _ => offers.push((name, HashMap::new())),
                }
            }
        }
        let mut found = None;
        for (scheme, mut parameters) in offers {
            match (&scheme[..], parameters.remove("realm")) {
                ("bearer", Some(realm)) => {
                    let realm = parse_url(&realm).map_err(Error::failed)?;
                    if realm.scheme() == "http" && origin.scheme() == "https" {
                        let message =
                            format!("the registry asks for a login at {}, with no TLS", shown(&realm));
                        return Err(Error::failed(message));
                    }
                    let (service, scope) = (parameters.remove("service"), parameters.remove("scope"));
                    return Ok(Some(Self::Bearer(TokenService { realm, service, scope })));
                }
                ("basic", _) => found = Some(Self::Basic),
                _ => {}
            }
        }
        Ok(found)
    }
}
