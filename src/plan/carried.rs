//! The documents as a bundle holds them, with the settings that read them as the originals were read.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    base::{Error, Place, Problem, Result, check_relative},
    families::reading::Listing,
    text::{
        dotenv::Environments,
        secrets::{Missing, Omission},
        source::{Role, Source},
    },
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Carried {
    /// By plain relative path.
    pub documents: BTreeMap<String, Vec<u8>>,
    /// The settings with which they were read.
    pub reading: serde_json::Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reading {
    /// In the order in which they were read, which decides between equals.
    pub files: Vec<CarriedFile>,
    /// The files that hold a reference, but could not be parted from their secrets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// The files that were given, and that no reference needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_behind: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_url: Option<String>,
    /// Whether the documents have installations, and those were rendered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub renders: bool,
    pub variables: serde_json::Value,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub environments: Environments,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// The files that each local path stood for. They travel as artifacts, and not as documents.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub listings: BTreeMap<String, Vec<String>>,
    /// They are repeated in the bundle's own `features`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub features: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct CarriedFile {
    pub path: String,
    pub role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Whether it lacks something that the site needs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// What that is. Stowage 0.1.0 did not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Missing>,
}

impl Carried {
    /// Whether a file that holds a reference could not travel at all.
    pub fn has_lost_files(&self) -> Result<bool> {
        Ok(!Reading::of(self)?.lost.is_empty())
    }

    pub fn left_behind(&self) -> Result<Vec<String>> {
        Ok(Reading::of(self)?.left_behind)
    }

    /// Makes the copies of remote imports whole again, from the files that `mirrored` gives by their URLs.
    /// The site has no copy of its own to offer for these.
    pub fn restore_imports(&mut self, mirrored: impl Fn(&str) -> Option<Vec<u8>>) -> Result<()> {
        let mut reading = Reading::of(self)?;
        for file in reading.files.iter_mut().filter(|file| file.partial) {
            if let Some(bytes) = file.url.as_deref().and_then(&mirrored) {
                self.documents.insert(file.path.clone(), bytes);
                file.partial = false;
                file.missing.clear();
            }
        }
        self.reading = serde_json::to_value(reading).expect("every key is a string");
        Ok(())
    }
}

impl Reading {
    pub(crate) fn of(carried: &Carried) -> Result<Self> {
        Self::deserialize(&carried.reading)
            .map_err(|cause| Error::failed(cause).about("the bundle's list of documents"))
    }

    pub(crate) fn listings(&self) -> BTreeMap<String, Listing> {
        let listing = |files: &Vec<String>| files.iter().map(|file| (file.clone(), None)).collect();
        self.listings.iter().map(|(path, files)| (path.clone(), listing(files))).collect()
    }

    /// A warning for each file that the bundle could not carry.
    pub(crate) fn lost_files(&self) -> Result<Vec<Problem>> {
        let hint = "pass your own copy to `stowage rewrite`";
        if self.files.is_empty() && !self.lost.is_empty() {
            let lost = self.lost.join(", ");
            let message = format!("the bundle carries no document: {lost} could not travel without a secret");
            return Err(Error::input(message).hint(hint));
        }
        let warning = |path: &String| {
            Problem::warning("this file could not travel without a secret")
                .at(Place { file: path.clone(), line: 0, path: String::new() })
                .hint(hint)
        };
        Ok(self.lost.iter().map(warning).collect())
    }

    pub(crate) fn sources(&self, carried: &Carried) -> Result<Vec<Source>> {
        let source = |CarriedFile { path, role, url, partial, missing }: &CarriedFile| {
            check_relative(path)?;
            let bytes = carried
                .documents
                .get(path)
                .ok_or_else(|| Error::failed(format!("the bundle lacks {path}")))?;
            let mut source =
                Source::new(url.as_ref().unwrap_or(path).clone(), path.clone(), *role, bytes.clone());
            source.is_copy = true;
            // Whatever the run that made the bundle could bear, this one can.
            source.is_found = true;
            source.missing = missing.clone();
            if *partial && missing.is_empty() {
                source.missing.push(Missing { line: 0, path: String::new(), what: Omission::Unneeded });
            }
            Ok(source)
        };
        self.files.iter().map(source).collect()
    }
}
