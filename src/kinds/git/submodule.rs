//! Submodules, and the repository that each one's URL leads to. Whoever wrote the commit chose that URL.

use serde::{Deserialize, Serialize};

use super::{config::Config, object::Id, pins::Want, transport::Address};
use crate::base::{Error, Result, has_secret_user};

/// How many submodules may lie one inside another.
const DEEPEST: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Submodule {
    pub path: String,
    pub commit: String,
    /// As `.gitmodules` writes it. Absent if that does not list the path.
    pub url: Option<String>,
    /// Whether `git clone --recurse-submodules` fetches it.
    pub is_cloned: bool,
}

impl Submodule {
    /// The kind of a failure or a gap.
    pub(crate) const KIND: &str = "git-submodule";

    pub(super) fn at(path: &str, commit: Id, modules: &Config) -> Self {
        let name = modules.all("submodule", "path").find(|(_, listed)| listed.trim_end_matches('/') == path);
        let setting = |key| modules.get("submodule", name?.0, key);
        let url = setting("url").map(str::to_owned);
        let is_cloned = url.is_some() && setting("update") != Some("none");
        Self { path: path.to_owned(), commit: commit.to_string(), url, is_cloned }
    }

    /// The commit in its own repository. `depth` is 1 for a submodule of a repository that a document names.
    pub(crate) fn want(&self, parent: &str, depth: usize) -> Result<Want> {
        if depth > DEEPEST {
            return Err(Error::failed(format!("submodules nest deeper than the limit of {DEEPEST}")));
        }
        let url = self.url.as_ref().ok_or_else(|| Error::missing(".gitmodules gives no URL for it"))?;
        Ok(Want { location: locate(parent, url)?, reference: self.commit.clone() })
    }
}

pub(crate) fn is_relative(url: &str) -> bool {
    url.starts_with("./") || url.starts_with("../")
}

/// The location that `url` means in the repository at `parent`. No error repeats it, since it may hold a password.
pub(super) fn locate(parent: &str, url: &str) -> Result<String> {
    let location = joined(parent, url).ok_or_else(|| Error::failed("its URL leads above the host"))?;
    let user = location.split_once('@').filter(|_| !location.contains("://")).map(|(user, _)| user);
    if has_secret_user(&location) || location.contains(['?', '#']) || user.is_some_and(|it| it.contains(':'))
    {
        return Err(Error::failed("its URL in .gitmodules holds credentials or a query")
            .hint("the lock cannot hold those; --skip or --keep-going carries the rest"));
    }
    match Address::parse(&location) {
        Ok(Address::Http(_) | Address::Ssh(_) | Address::Daemon(_))
            if !location.contains(char::is_control) =>
        {
            Ok(location)
        }
        _ => Err(Error::failed("its URL in .gitmodules is no https, http, ssh or git address")
            .hint("git refuses it too; --skip or --keep-going carries the rest")),
    }
}

/// As in git, each leading `../` takes one part off the parent's own address.
pub(super) fn joined(parent: &str, url: &str) -> Option<String> {
    if !is_relative(url) {
        return Some(url.to_owned());
    }
    let start = match parent.find("://") {
        Some(scheme) => scheme + "://".len(),
        None => parent.find(':')? + 1,
    };
    let mut parts: Vec<_> = parent[start..].trim_end_matches('/').split('/').collect();
    let mut steps = url.trim_end_matches('/').split('/').peekable();
    while let Some(step) = steps.next_if(|step| matches!(*step, "." | "..")) {
        if step == ".." {
            parts.pop()?;
        }
    }
    parts.extend(steps);
    (!parts.is_empty()).then(|| format!("{}{}", &parent[..start], parts.join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_is_joined_to_the_parent_as_git_joins_it() {
        for (parent, url, location) in [
            ("https://a.example/team/app.git", "../lib.git", "https://a.example/team/lib.git"),
            ("https://a.example/team/app/", "./lib", "https://a.example/team/app/lib"),
            ("https://a.example/team/app", "./", "https://a.example/team/app"),
            ("git@a.example:team/app", "../../other/lib", "git@a.example:other/lib"),
        ] {
            assert_eq!(locate(parent, url).unwrap(), location);
        }
    }
}
