//! A suite's Release file, which gives the hash of each index.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::control::{Paragraph, truth};
use crate::base::{Blob, Digest, Error, Result};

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
}

impl Release {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n");
        let fields = Paragraph::parse(&text)?;
        let files: BTreeMap<_, _> = fields.lines("SHA256").map(listed_file).collect::<Result<_>>()?;
        if files.is_empty() {
            return Err(Error::failed("it lists no SHA-256 hashes, and weaker ones are not trusted"));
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

fn listed_file(line: &str) -> Result<(String, Blob)> {
    let parsed = || {
        let (hash, rest) = line.split_once(char::is_whitespace)?;
        let (size, path) = rest.trim_start().split_once(char::is_whitespace)?;
        let blob = Blob { digest: Digest::from_hex(hash).ok()?, size: size.parse().ok()? };
        Some((path.trim_start().trim_start_matches("./").to_owned(), blob))
    };
    parsed().ok_or_else(|| Error::failed(format!("{line:?} is not a hash, a size and a path")))
}

/// Archives write the zone as `UTC`, which RFC 2822 lacks, and some get the weekday wrong.
fn date(text: &str) -> Result<DateTime<Utc>> {
    let bare = text.rsplit(',').next().unwrap_or(text).replace("UTC", "+0000");
    DateTime::parse_from_rfc2822(bare.trim())
        .map(|date| date.to_utc())
        .map_err(|_| Error::failed(format!("{text:?} is not a date")))
}
