//! The forms that a repository's location takes.

use std::{path::PathBuf, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

use crate::{
    base::{Error, Result},
    net::parse_url,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Http(Url),
    Ssh(Endpoint),
    /// `git://`
    Daemon(Endpoint),
    Local(PathBuf),
}

/// Nothing in it can be taken for an option, and `user` and `host` hold nothing that a shell would act on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub user: Option<String>,
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: Option<u16>,
    pub path: String,
}

const LOGIN: &str =
    r"^(?:(?<user>[A-Za-z0-9_][A-Za-z0-9_.+@-]*)@)?(?<host>[A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:.]+\])";
static URL_FORM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("{LOGIN}(?::(?<port>[0-9]+))?(?<path>/.+)$")).unwrap());
static SCP_FORM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("{LOGIN}:(?<path>[^:].*)$")).unwrap());

impl Address {
    pub(crate) fn parse(location: &str) -> Result<Self> {
        let Some((scheme, rest)) = location.split_once("://") else {
            // As in git, a colon before the first slash makes it `host:path`.
            return match location.split('/').next().is_some_and(|first| first.contains(':')) {
                true => Endpoint::parse(&SCP_FORM, location).map(Self::Ssh),
                false => Ok(Self::Local(std::path::absolute(location)?)),
            };
        };
        let decoded = percent_decode_str(rest).decode_utf8_lossy();
        match &scheme.to_ascii_lowercase()[..] {
            "http" | "https" => parse_url(location).map(Self::Http),
            "ssh" | "git+ssh" | "ssh+git" => Endpoint::parse(&URL_FORM, &decoded).map(Self::Ssh),
            "git" => Endpoint::parse(&URL_FORM, &decoded).map(Self::Daemon),
            "file" => Url::parse(location)
                .ok()
                .and_then(|url| url.to_file_path().ok())
                .map(Self::Local)
                .ok_or_else(|| Error::input("a file: URL must name an absolute path on this machine")),
            _ => Err(Error::input(format!("git cannot be fetched from {scheme}: URLs"))
                .hint("use https, http, ssh, git or file")),
        }
    }
}

impl Endpoint {
    fn parse(form: &Regex, text: &str) -> Result<Self> {
        let endpoint = form.captures(text).and_then(|parts| {
            let path = &parts["path"];
            Some(Self {
                user: parts.name("user").map(|user| user.as_str().to_owned()),
                host: parts["host"].trim_matches(['[', ']']).to_owned(),
                port: parts.name("port").map(|port| port.as_str().parse()).transpose().ok()?,
                // `/~name/x` means that user's home.
                path: path[usize::from(path.starts_with("/~"))..].to_owned(),
            })
        });
        endpoint
            .filter(|found| !found.path.starts_with('-') && !found.path.contains(char::is_control))
            .ok_or_else(|| {
                Error::input("the location has no valid host and path")
                    .hint("write ssh://[USER@]HOST[:PORT]/PATH or [USER@]HOST:PATH, with no password")
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locations_are_read_as_git_reads_them() {
        let ssh = |user: Option<&str>, host: &str, port, path: &str| {
            Address::Ssh(Endpoint { user: user.map(Into::into), host: host.into(), port, path: path.into() })
        };
        for (text, address) in [
            ("git@h.example:team/x.git", ssh(Some("git"), "h.example", None, "team/x.git")),
            ("ssh://a@b@h.example:29418/x%20y", ssh(Some("a@b"), "h.example", Some(29418), "/x y")),
            ("ssh://[::1]/~me/x", ssh(None, "::1", None, "~me/x")),
            ("/srv/a:b", Address::Local("/srv/a:b".into())),
            ("file:///srv/a%20b", Address::Local("/srv/a b".into())),
        ] {
            assert_eq!(Address::parse(text).unwrap(), address);
        }
    }

    #[test]
    fn no_host_user_or_path_can_become_an_option_or_a_command() {
        for text in [
            "ssh://-oOption=x/repo",
            "ssh://%2doOption=x/repo",
            "-oOption=x:repo",
            "-l@h.example:repo",
            "h.example:-repo",
            "ssh://$(x).example/repo",
            "ssh://me:password@h.example/repo",
            "git://h.example/repo%00host=other",
            "ssh://h.example:99999/repo",
            "ext::program",
        ] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }
}
