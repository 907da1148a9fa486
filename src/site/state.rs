//! A site's list of releases and streams, and the record of each release.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::MARKER;
use crate::{
    base::{Error, Result, parse_versioned},
    bundle::signature::Provenance,
    kinds::git::GitSupport,
    release::{Contents, DEFAULT_STREAM},
};

const RECORD_FORMAT: u32 = 1;
const FORMAT: u32 = 1;
/// Only a site with named streams has it, so that a Stowage that knows of none leaves that site alone.
const FORMAT_WITH_STREAMS: u32 = 2;

/// A state is written twice, since it alone says whom the site trusts.
pub(super) const STATE_FILES: [&str; 2] = ["site.json", "site.copy.json"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    format: u32,
    /// The number of its folder. 0 before the first load.
    #[serde(skip)]
    pub(super) generation: u64,
    /// Its first file is damaged, and it was read from the second.
    #[serde(skip)]
    pub(super) from_copy: bool,
    #[serde(flatten)]
    default: Stream,
    /// In the order of their first loads.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    streams: IndexMap<String, Stream>,
    /// Oldest first.
    pub releases: Vec<Loaded>,
    /// The text of an `allowed_signers` file.
    pub trusted: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    /// Empty until something is loaded into the stream.
    pub active: String,
    /// Of the last load. It falls only with `--rollback`.
    pub serial: Option<u64>,
    /// The fingerprint that the stream's hosts trust.
    #[serde(rename = "apt_key")]
    pub mirror_key: Option<String>,
    /// Where `mirror` last sent the stream's images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub registries: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loaded {
    pub id: String,
    /// The bundle's file name, or `mirror`.
    pub from: String,
    pub at: String,
    pub serial: Option<u64>,
    pub signature: Provenance,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    /// Its private content is in `public/` too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,
}

impl Loaded {
    pub fn stream(&self) -> &str {
        self.stream.as_deref().unwrap_or(DEFAULT_STREAM)
    }
}

/// `releases/ID.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    pub contents: Contents,
    pub git_support: Vec<GitSupport>,
    pub root: Option<String>,
    pub signature: Option<String>,
}

impl Record {
    pub(crate) fn new(
        contents: Contents,
        git_support: Vec<GitSupport>,
        root: Option<String>,
        signature: Option<String>,
    ) -> Self {
        Self { format: RECORD_FORMAT, contents, git_support, root, signature }
    }

    pub(crate) fn read(site: &Path, id: &str) -> Result<Self> {
        crate::base::check_relative(id)?;
        let path = site.join(format!("releases/{id}.json"));
        let record: Self = parse_versioned(&fs_err::read(&path)?, "release", RECORD_FORMAT)
            .map_err(|error| error.about(path.display()))?;
        if record.contents.id() != id {
            return Err(
                Error::failed(format!("{} is damaged", path.display())).hint("load that release again")
            );
        }
        Ok(record)
    }

    /// The id in the name of a record's file.
    pub(crate) fn id_in(file_name: &str) -> Option<&str> {
        file_name.strip_suffix(".json").filter(|id| id.len() == 12 && hex::decode(id).is_ok())
    }
}

pub(super) fn generation(site: &Path) -> Result<u64> {
    // Looked at first: the marker is filled in after the first switch.
    let has_switched = site.join(MARKER).metadata().is_ok_and(|marker| marker.len() > 0);
    let target = std::fs::read_link(site.join("current")).ok();
    match target.and_then(|target| target.file_name()?.to_str()?.parse().ok()) {
        Some(number) => Ok(number),
        None if !has_switched => Ok(0),
        None => Err(Error::failed(format!("{} has lost its symbolic links", site.display())).hint(
            "`stowage releases SITE --rebuild` makes them again; copy a site with `cp -a` or `rsync -aH`",
        )),
    }
}

impl State {
    pub(super) fn empty() -> Self {
        Self { format: FORMAT, ..Self::default() }
    }

    pub(super) fn read(site: &Path) -> Result<Self> {
        loop {
            let number = generation(site)?;
            if number == 0 {
                return Ok(Self::empty());
            }
            match Self::read_generation(site, number) {
                Ok(state) if !state.from_copy => return Ok(state),
                _ if generation(site)? != number => {}
                Ok(state) => {
                    tracing::warn!("{}/current/site.json is damaged, so its copy is used", site.display());
                    return Ok(state);
                }
                Err(error) if error.hint.is_some() => return Err(error),
                Err(error) => {
                    return Err(
                        error.hint("if it is damaged, `stowage releases SITE --rebuild` makes it again")
                    );
                }
            }
        }
    }

    /// The error has a hint only if a later Stowage wrote the state.
    pub(super) fn read_generation(site: &Path, generation: u64) -> Result<Self> {
        let read = |name: &str| {
            let path = site.join(format!("states/{generation}/{name}"));
            let state: Self = parse_versioned(&fs_err::read(&path)?, "site", FORMAT_WITH_STREAMS)
                .map_err(|error| error.about(path.display()))?;
            if state.streams().any(|(_, stream)| state.loaded(&stream.active).is_err()) {
                return Err(Error::failed(format!("{} is damaged", path.display())));
            }
            Ok(Self { generation, ..state })
        };
        let [first, copy] = STATE_FILES;
        read(first).or_else(|error: Error| match read(copy) {
            Ok(state) => Ok(Self { from_copy: true, ..state }),
            Err(_) => Err(error),
        })
    }

    /// Those that have a release. Where they disagree about a name, the first wins.
    pub fn streams(&self) -> impl Iterator<Item = (&str, &Stream)> {
        let named = self.streams.iter().map(|(name, stream)| (name.as_str(), stream));
        std::iter::once((DEFAULT_STREAM, &self.default)).chain(named).filter(|(_, it)| !it.active.is_empty())
    }

    pub fn stream(&self, name: &str) -> Option<&Stream> {
        self.streams().find(|(known, _)| *known == name).map(|(_, stream)| stream)
    }

    pub(super) fn stream_mut(&mut self, name: &str) -> &mut Stream {
        if name == DEFAULT_STREAM {
            return &mut self.default;
        }
        self.format = FORMAT_WITH_STREAMS;
        self.streams.entry(name.to_owned()).or_default()
    }

    pub fn is_active(&self, id: &str) -> bool {
        self.streams().any(|(_, stream)| stream.active == id)
    }

    /// The release whose id starts with `prefix`.
    pub fn loaded(&self, prefix: &str) -> Result<&Loaded> {
        let mut matching = self.releases.iter().filter(|loaded| loaded.id.starts_with(prefix));
        match (matching.next(), matching.next()) {
            (Some(only), None) => Ok(only),
            (found, _) => {
                let count = if found.is_some() { "more than one release" } else { "no release" };
                Err(Error::input(format!("the site has {count} {prefix:?}"))
                    .hint("`stowage releases SITE` lists them"))
            }
        }
    }
}
