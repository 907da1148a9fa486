//! A chart repository's `index.yaml`. It can run to hundreds of megabytes, of which only three fields are needed.

use std::collections::HashMap;

use crate::{
    base::{Checksum, Error, Result},
    kinds::version,
    text::yaml::{self, Node},
};

/// The versions of each chart, by its name.
pub(super) struct Index(HashMap<String, Vec<Listed>>);

pub(super) struct Listed {
    pub version: String,
    pub url: Option<String>,
    pub digest: Option<Checksum>,
}

impl Index {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        Ok(Self(yaml::lists_under(
            yaml::decode_any_size(bytes)?,
            "entries",
            &["version", "urls", "digest"],
            Listed::of,
        )?))
    }

    /// The entry that helm would take. `wanted` may be a range.
    pub(super) fn choose(&self, name: &str, wanted: &str) -> Result<&Listed> {
        let absent = || Error::missing(format!("the repository has no chart named {name}"));
        let entries = self.0.get(name).ok_or_else(absent)?;
        let offered: Vec<_> = entries.iter().map(|entry| entry.version.clone()).collect();
        Ok(&entries[version::choose(&offered, wanted)?])
    }
}

impl Listed {
    fn of(entry: &Node) -> Self {
        let first_url = entry.get("urls").and_then(|urls| urls.list()?.first()?.text());
        Self {
            version: entry.text_at("version").unwrap_or_default().to_owned(),
            url: first_url.map(str::to_owned),
            // Some repositories fill the field with words.
            digest: entry.text_at("digest").and_then(|digest| digest.parse().ok()),
        }
    }
}
