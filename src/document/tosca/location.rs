//! Where a name in a template leads: to a URL, to a file beside the template, or to the site's own disk.

use url::Url;

use super::Templates;
use crate::{
    artifact::{Cause, Checksum, Digest},
    document::{
        disk::CSAR_META,
        source::{Format, Role},
        yaml::Cursor,
    },
    layout,
};

pub enum Location {
    Remote(String),
    /// The relative paths at which it may be. Never empty.
    Local(Vec<String>),
    /// The site supplies it, and that has been reported.
    Site,
}

/// Where the rewritten copy of a remote import goes.
pub fn copy_path(url: &str) -> String {
    let id = Digest::of(url.as_bytes());
    layout::file_path(url, id).replacen(&format!("files/{}", id.hex()), &format!("imports/{}", id.short()), 1)
}

pub fn matches(checksum: &Checksum, bytes: &[u8]) -> bool {
    checksum.kind.hex_of(bytes).is_ok_and(|hex| hex == checksum.hex)
}

/// `None` if it leads above the top.
fn join(folder: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

fn is_key(path: &str) -> bool {
    [".pem", ".key", ".pub", ".p12", "_rsa", "_dsa", "_ecdsa", "_ed25519"]
        .iter()
        .any(|suffix| path.ends_with(suffix))
}

impl Templates<'_, '_> {
    pub(super) fn site_supplies(&mut self, at: &Cursor, what: &str) {
        self.reader.doubt(
            at,
            Cause::NotCarried,
            format!("{what} belongs to the site, and is not carried"),
            "see that the site has it",
        );
    }

    /// The URL of the repository that an import or an artifact names, if it names one.
    pub(super) fn repository(&mut self, definition: &Cursor) -> Option<Option<String>> {
        let Some(at) = definition.at("repository") else { return Some(None) };
        let name = self.reader.text(&at)?;
        match self.repositories.get(&name).cloned() {
            Some(repository) => self.reader.text(&repository.at("url").unwrap_or(repository)).map(Some),
            None if name.contains("://") => Some(Some(name)),
            None => self.reader.error(
                &at,
                format!("the repository {name:?} is not defined"),
                "add it to `repositories`",
            ),
        }
    }

    pub(super) fn locate(&mut self, at: &Cursor, text: &str, definition: &Cursor) -> Option<Location> {
        let sources = &self.reader.documents.sources;
        let source =
            &sources[if definition.map().is_some() { definition.id() } else { at.id() }.file as usize];
        let url = if text.contains("://") {
            Some(text.to_owned())
        } else if let Some(base) = self.repository(definition)? {
            Some(format!("{}/{}", base.trim_end_matches('/'), text.trim_start_matches('/')))
        } else if source.role == Role::Remote && !text.starts_with('/') {
            Url::parse(&source.name).and_then(|base| base.join(text)).ok().map(String::from)
        } else {
            None
        };
        if let Some(url) = url.filter(|url| !url.starts_with("file:")) {
            return self.reader.check_url(at, url, &["http", "https"]).map(Location::Remote);
        }
        if text.starts_with('/') || text.starts_with("file:") || is_key(text) || source.role == Role::Remote {
            self.site_supplies(at, text);
            return Some(Location::Site);
        }
        let folder = source.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        // In a CSAR a path may also start at the archive's top.
        let tops = [0]
            .into_iter()
            .chain(source.path.match_indices('/').map(|(end, _)| end + 1))
            .map(|end| &source.path[..end]);
        let top = tops.into_iter().rfind(|top| self.files.contains_key(&format!("{top}{CSAR_META}")[..]));
        let folders = if source.format == Format::CsarMeta {
            [top.or(Some(folder)), None]
        } else {
            [Some(folder), top]
        };
        let paths: Vec<_> = folders.into_iter().flatten().filter_map(|folder| join(folder, text)).collect();
        if paths.is_empty() {
            return self.reader.error(
                at,
                format!("{text} lies outside the folders given"),
                "give a folder that holds both",
            );
        }
        Some(Location::Local(paths))
    }
}
