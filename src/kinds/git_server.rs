//! The site's own git server, and the address that each repository has on it.

use std::{collections::BTreeMap, fmt, str::FromStr};

use crate::{
    base::{Digest, Error, Result, encode_path, location_path},
    net::parse_url,
};

const PLACEHOLDERS: [&str; 4] = ["{host}", "{path}", "{owner}", "{name}"];
/// Gitea's limits, which are the tightest among the usual servers.
const LONGEST_OWNER: usize = 40;
const LONGEST_NAME: usize = 100;

/// A URL with placeholders for the parts of a repository's upstream address.
#[derive(Clone, Debug)]
pub struct GitServer(String);

impl FromStr for GitServer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_end_matches('/');
        let (start, rest) = text.split_at(text.find('{').unwrap_or(text.len()));
        let url = parse_url(start)?;
        let plain = PLACEHOLDERS.iter().fold(rest.to_owned(), |rest, known| rest.replace(known, ""));
        let names_each = rest.is_empty() || rest.contains("{name}") || rest.contains("{path}");
        let is_in_path = rest.is_empty() || start.matches('/').count() > 2;
        if plain.contains(['{', '}']) || text.contains(['?', '#']) || !names_each || !is_in_path {
            return Err(Error::input(format!(
                "{} is not a git server's address",
                url.origin().ascii_serialization()
            ))
            .hint("write its URL alone, or end it with {owner}/{name}, {host}/{path} or the like"));
        }
        Ok(Self(match rest.trim_end_matches(".git") {
            "" => format!("{}/{{owner}}/{{name}}", url.as_str().trim_end_matches('/')),
            rest => format!("{url}{rest}"),
        }))
    }
}

impl fmt::Display for GitServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.start().trim_end_matches('/'))
    }
}

impl GitServer {
    fn start(&self) -> &str {
        self.0.split('{').next().unwrap_or_default()
    }

    /// Whether `url` is an address on this server.
    pub(crate) fn serves(&self, url: &str) -> bool {
        url.starts_with(self.start())
    }

    /// Where the repository from `location` is kept.
    pub(crate) fn address(&self, location: &str) -> String {
        let whole = location_path(location);
        let (host, path) = whole.split_once('/').unwrap_or((&whole, "_"));
        let path = path.strip_suffix(".git").unwrap_or(path);
        let (folders, name) = path.rsplit_once('/').unwrap_or((host, path));
        // An owner's name may not start or end with punctuation, or have two such characters in a row.
        let words = folders.split(|c| !is_plain(c)).map(|word| word.trim_matches(['-', '.', '_']));
        let owner = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        let name = name.replace(|c| !is_plain(c), "-");
        let values =
            [encode_path(host), encode_path(path), within(owner, LONGEST_OWNER), within(name, LONGEST_NAME)];
        let parts = PLACEHOLDERS.iter().zip(values);
        parts.fold(self.0.clone(), |address, (placeholder, value)| address.replace(placeholder, &value))
            + ".git"
    }

    /// Refuses two repositories that would be pushed into one. Servers tell names apart regardless of case.
    pub(crate) fn check_distinct<'a>(&self, locations: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let mut taken = BTreeMap::new();
        for location in locations {
            let address = self.address(location);
            let first = *taken.entry(address.to_lowercase()).or_insert(location);
            if git_identity(first) != git_identity(location) {
                return Err(Error::input(format!("{first} and {location} would both be {address}"))
                    .hint("put the host into the address, as in --git 'URL/{host}-{owner}/{name}'"));
            }
        }
        Ok(())
    }
}

/// The same for all of one repository's addresses, whatever their scheme, user, case and suffix.
pub(crate) fn git_identity(location: &str) -> String {
    location_path(location).trim_end_matches(".git").to_lowercase()
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_')
}

/// A name that is too long ends in a hash of the whole, so that it stays distinct.
fn within(name: String, limit: usize) -> String {
    if name.len() <= limit {
        return name;
    }
    let hash = Digest::of(name.as_bytes()).hex();
    format!("{}-{}", name[..limit - 9].trim_end_matches(['-', '.', '_']), &hash[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_upstream_path_becomes_an_owner_and_a_name() {
        let server: GitServer = "https://git.site.example/".parse().unwrap();
        for (location, path) in [
            ("https://a.example/team/app", "team/app"),
            ("git@a.example:team/app.git", "team/app"),
            ("https://a.example/group/sub/app", "group-sub/app"),
            ("https://a.example:8443/app", "a.example-8443/app"),
            ("https://a.example/org/My%20Project/_git/My%20App", "org-My-Project-git/My-App"),
            ("https://a.example/~me/app", "me/app"),
        ] {
            assert_eq!(server.address(location), format!("https://git.site.example/{path}.git"));
        }
    }

    #[test]
    fn an_address_must_tell_repositories_apart_and_hold_no_login() {
        for text in [
            "https://a.example/{owner}",
            "https://a.example/{repo}",
            "https://a.{name}",
            "https://u:p@a.example",
        ] {
            assert!(text.parse::<GitServer>().is_err(), "{text}");
        }
    }
}
