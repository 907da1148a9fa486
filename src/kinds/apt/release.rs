//! A suite's Release file, which gives the hash of each index.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDateTime, Utc};

use super::control::{Paragraph, truth};
use crate::base::{Blob, Checksum, Digest, Error, Result};

/// What apt's pinning reads, and so what a mirror repeats.
pub(crate) const PINNING_FIELDS: [&str; 7] =
    ["Origin", "Label", "Suite", "Version", "Codename", "NotAutomatic", "ButAutomaticUpgrades"];

/// apt's priority for a suite that asks for no special treatment.
pub(crate) const ORDINARY_PRIORITY: u16 = 500;

#[derive(Debug, Default)]
pub(crate) struct Release {
    pub pinning: BTreeMap<String, String>,
    pub valid_until: Option<DateTime<Utc>>,
    pub by_hash: bool,
    /// Packages for `all` architectures have an index of their own.
    pub separates_all: bool,
    /// By path within the suite's folder.
    pub files: BTreeMap<String, Blob>,
    /// The same, for a Release that has SHA-512 hashes and no SHA-256 ones.
    pub sha512_files: BTreeMap<String, Checksum>,
}

impl Release {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n");
        let fields = Paragraph::published(&text)?;
        let (mut files, mut sha512_files) = (BTreeMap::new(), BTreeMap::new());
        for line in fields.lines("SHA256") {
            let (hash, size, path) = listed_file(line)?;
            files.insert(path, Blob { digest: Digest::from_hex(&hash).map_err(Error::failed)?, size });
        }
        for line in fields.lines("SHA512").filter(|_| files.is_empty()) {
            let (hash, _, path) = listed_file(line)?;
            sha512_files.insert(path, format!("sha512:{hash}").parse().map_err(Error::failed)?);
        }
        if files.is_empty() && sha512_files.is_empty() {
            return Err(Error::failed(
                "it lists no SHA-256 or SHA-512 hashes, and weaker ones are not trusted",
            ));
        }
        let architectures = fields.words("Architectures");
        Ok(Self {
            pinning: PINNING_FIELDS
                .iter()
                .filter_map(|&name| Some((name.to_owned(), fields.required(name).ok()?)))
                .collect(),
            valid_until: fields.required("Valid-Until").ok().map(|text| date(&text)).transpose()?,
            by_hash: truth(&fields.text("Acquire-By-Hash")) == Some(true),
            separates_all: (architectures.is_empty() || architectures.iter().any(|name| name == "all"))
                && fields.text("No-Support-for-Architecture-all") != "Packages",
            files,
            sha512_files,
        })
    }

    /// apt's default priority for the suite's packages.
    pub(crate) fn priority(&self) -> u16 {
        let set = |name: &str| self.pinning.get(name).and_then(|value| truth(value)) == Some(true);
        match (set("NotAutomatic"), set("ButAutomaticUpgrades")) {
            (_, true) => 100,
            (true, false) => 1,
            (false, false) => ORDINARY_PRIORITY,
        }
    }

    /// The names by which `package/name` can choose the suite.
    pub(crate) fn names(&self) -> Vec<String> {
        ["Suite", "Codename", "Version"].iter().filter_map(|&name| self.pinning.get(name).cloned()).collect()
    }
}

fn listed_file(line: &str) -> Result<(String, u64, String)> {
    let parsed = || {
        let (hash, rest) = line.split_once(char::is_whitespace)?;
        let (size, path) = rest.trim_start().split_once(char::is_whitespace)?;
        Some((
            hash.to_ascii_lowercase(),
            size.parse().ok()?,
            path.trim_start().trim_start_matches("./").to_owned(),
        ))
    };
    parsed().ok_or_else(|| Error::failed(format!("{line:?} is not a hash, a size and a path")))
}

/// The three forms that apt reads. Archives write the zone in several ways, and some get the weekday wrong.
fn date(text: &str) -> Result<DateTime<Utc>> {
    let words: Vec<_> = text.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let has_weekday = words.first().is_some_and(|word| word.starts_with(char::is_alphabetic));
    let words = words[usize::from(has_weekday)..].iter().filter(|word| !["UTC", "GMT", "Z"].contains(word));
    let bare = words.copied().collect::<Vec<_>>().join(" ");
    let zoned =
        DateTime::parse_from_str(&bare, "%d %b %Y %T %z").or_else(|_| DateTime::parse_from_rfc2822(text));
    let forms = ["%d %b %Y %T", "%d-%b-%y %T", "%b %d %T %Y"];
    let in_utc =
        || forms.iter().find_map(|form| Some(NaiveDateTime::parse_from_str(&bare, form).ok()?.and_utc()));
    zoned
        .map(|date| date.to_utc())
        .ok()
        .or_else(in_utc)
        .ok_or_else(|| Error::failed(format!("{text:?} is not a date")))
}
