//! The addresses at which the mirror will be reached.

use std::collections::HashMap;

use super::{git_server::GitServer, history::History};
use crate::{
    base::{Error, Result, encode_path},
    oci::{Naming, RegistryAddress, is_loopback},
};

/// The addresses that rewritten documents point at.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub registry: RegistryAddress,
    /// Where git, charts, apt and files are served, when that is not the registry's own address.
    pub web: Option<String>,
    /// The site's own git server, if repositories are pushed there.
    pub git: Option<GitServer>,
    pub naming: Naming,
    /// Add digests to tags.
    pub pin: bool,
    /// The registry that the documents were last rewritten for, if they were.
    pub earlier: Option<RegistryAddress>,
    /// What is known of the releases that they may have been rewritten for.
    pub history: History,
}

impl Target {
    /// The web address, with no final slash. An HTTPS registry is unlikely to serve anything else.
    pub fn web(&self) -> Result<String> {
        match &self.web {
            Some(web) => Ok(web.trim_end_matches('/').to_owned()),
            None if self.registry.plain_http || is_loopback(&self.registry.host) => {
                Ok(self.registry.origin())
            }
            None => Err(Error::input("charts, files and packages need a web address")
                .hint("say with --web URL where the mirror will serve them, or pass --only images")),
        }
    }

    pub fn url(&self, path: &str) -> Result<String> {
        Ok(format!("{}/{}", self.web()?, encode_path(path)))
    }

    /// Whether `url` lies in the web tree's `folder`, at this address.
    pub fn serves(&self, url: &str, folder: &str) -> bool {
        self.url(folder).is_ok_and(|prefix| url.starts_with(&prefix))
    }

    /// What stands, in `held`, for the repository `HOST/PATH` of this mirror or of an earlier one. `held` is by the
    /// repository's name at a mirror. `None` if `name` is no repository at a mirror.
    pub fn find_repository<'a, T>(&self, name: &str, held: &'a HashMap<String, Vec<T>>) -> Option<&'a [T]> {
        let usual = RegistryAddress::default();
        let known = [&self.registry, &usual].into_iter().chain(&self.earlier);
        let inside: Vec<_> = known.filter_map(|address| name.strip_prefix(&address.name(""))).collect();
        if let Some(wants) = inside.iter().find_map(|path| held.get(*path)) {
            return Some(wants);
        }
        // A full name holds its origin, so it tells at any address what it stands for. A shorter one could as
        // well be another image on another registry.
        if self.naming == Naming::Full {
            let mut paths = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
            if let Some(wants) = paths.find_map(|path| held.get(path)) {
                return Some(wants);
            }
        }
        if inside.is_empty() { None } else { Some(&[]) }
    }
}

/// Whether `url` is that path under some web address.
pub(crate) fn leads_to(url: &str, path: &str) -> bool {
    url.trim_end_matches('/').ends_with(&format!("/{}", encode_path(path)))
}
