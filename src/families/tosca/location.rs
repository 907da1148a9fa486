//! Where a name in a template leads: to a URL, to a file beside the template, or to the site's own disk.

use std::collections::HashMap;

use url::Url;

use super::csar;
use crate::{
    base::{Cause, join_relative},
    families::reading::Reader,
    text::{source::Role, yaml::Cursor},
};

pub(crate) enum Location {
    Remote(String),
    /// The relative paths at which it may be. Never empty.
    Local(Vec<String>),
    /// The site supplies it, and that has been reported.
    Site,
}

fn is_key(path: &str) -> bool {
    [".pem", ".key", ".pub", ".p12", "_rsa", "_dsa", "_ecdsa", "_ed25519"]
        .iter()
        .any(|suffix| path.ends_with(suffix))
}

pub(crate) fn site_supplies(reader: &mut Reader, at: &Cursor, what: &str) {
    let message = format!("{what} belongs to the target machine, and is not carried");
    reader.doubt(at, Cause::NotCarried, message, "see that the machine has it");
}

/// The `repositories` of all templates, since one may be defined in one file and used in another.
#[derive(Default)]
pub(crate) struct Repositories(HashMap<String, Cursor>);

impl Repositories {
    pub(crate) fn define(&mut self, repository: Cursor) {
        self.0.insert(repository.key().to_owned(), repository);
    }

    /// The URL of the repository that an import or an artifact names, if it names one.
    pub(crate) fn url(&self, reader: &mut Reader, definition: &Cursor) -> Option<Option<String>> {
        let Some(at) = definition.at("repository") else { return Some(None) };
        let name = reader.text(&at)?;
        match self.0.get(&name).cloned() {
            Some(repository) => reader.text(&repository.at("url").unwrap_or(repository)).map(Some),
            None if name.contains("://") => Some(Some(name)),
            None => reader.error(
                &at,
                format!("the repository {name:?} is not defined"),
                "add it to `repositories`",
            ),
        }
    }

    pub(crate) fn locate(
        &self,
        reader: &mut Reader,
        at: &Cursor,
        text: &str,
        definition: &Cursor,
    ) -> Option<Location> {
        let source = reader.inputs.source_of(if definition.map().is_some() { definition } else { at });
        let url = if text.contains("://") {
            Some(text.to_owned())
        } else if let Some(base) = self.url(reader, definition)? {
            Some(format!("{}/{}", base.trim_end_matches('/'), text.trim_start_matches('/')))
        } else if source.role == Role::Remote && !text.starts_with('/') {
            Url::parse(&source.name).and_then(|base| base.join(text)).ok().map(String::from)
        } else {
            None
        };
        if let Some(url) = url.filter(|url| !url.starts_with("file:")) {
            return reader.check_url(at, url, &["http", "https"]).map(Location::Remote);
        }
        if text.starts_with('/') || text.starts_with("file:") || is_key(text) || source.role == Role::Remote {
            site_supplies(reader, at, text);
            return Some(Location::Site);
        }
        let folder = source.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        // In a CSAR a path may also start at the archive's top.
        let top = csar::top(reader, &source.path);
        let folders = if source.format == csar::META_FORMAT {
            [top.or(Some(folder)), None]
        } else {
            [Some(folder), top]
        };
        let paths: Vec<_> =
            folders.into_iter().flatten().filter_map(|folder| join_relative(folder, text)).collect();
        if paths.is_empty() {
            return reader.error(
                at,
                format!("{text} lies outside the folders given"),
                "give a folder that holds both",
            );
        }
        Some(Location::Local(paths))
    }
}
