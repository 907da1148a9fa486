//! The input files of a run, from disk or from a bundle, with the settings and variables that they are read with.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde_json::Value as Json;
use tempfile::TempDir;

use super::{
    carried::{Carried, Reading},
    helmfiles,
    ignore::Ignore,
};
use crate::{
    base::{Digest, Error, Problem, Result},
    families::{
        format_of,
        reading::{Inputs, Listing, Reader, RemoteFolder},
    },
    kinds::{GitServer, Want},
    text::{
        dotenv::Environments,
        jinja::{self, Variables},
        source::{Role, Source},
    },
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    /// Which site to read, where a repository holds several.
    pub site: Option<String>,
    /// Globs of the files that are not read, or with `FILES#PATH` of the values.
    pub ignore: Vec<String>,
    /// Whether a bundle's copies keep their private keys, passwords and tokens.
    pub carry_secrets: bool,
    pub vars: Vec<(String, String)>,
    pub vars_files: Vec<PathBuf>,
    /// Where a fleet's disk images are, with `{name}` in it.
    pub image_url: Option<String>,
    /// Whether installations are rendered.
    pub renders: bool,
    /// Present if helmfile may be run.
    pub build_helmfile: Option<helmfiles::Build>,
}

/// The loaded input files.
#[derive(Clone, Debug)]
pub(crate) struct Documents {
    pub(super) sources: Vec<Arc<Source>>,
    pub(super) settings: Settings,
    pub(super) variables: Variables,
    pub(super) inputs: Vec<PathBuf>,
    /// False for a run that only follows repositories, and for the copies in its bundle.
    pub(super) any_given: bool,
    pub(super) ignore: Ignore,
    /// The relative paths of the files that were not read.
    pub(super) ignored: Vec<String>,
    /// Why a file that a document includes was not read, by its relative path.
    pub(super) refused: BTreeMap<String, Error>,
    pub(super) listings: BTreeMap<String, Listing>,
    /// A warning for each file that the bundle could not carry.
    pub(super) lost_files: Vec<Problem>,
    pub(super) environments: Environments,
    /// Keeps the files of the zips that were given on disk.
    pub(super) _unpacked: Vec<Arc<TempDir>>,
}

impl Documents {
    /// The documents that a bundle carries. Touches no disk.
    pub(crate) fn from_carried(carried: &Carried) -> Result<Self> {
        let reading = Reading::of(carried)?;
        let settings = Settings {
            image_url: reading.image_url.clone(),
            renders: reading.renders,
            ..Settings::default()
        };
        let sources = reading.sources(carried)?;
        Ok(Self {
            lost_files: reading.lost_files()?,
            listings: reading.listings(),
            ignore: Ignore::new(&reading.ignore)?,
            environments: reading.environments,
            ..Self::new(sources, settings, Json::Null, Some(reading.variables))
        })
    }

    /// The variables files lie over `below` and under `above`.
    pub(super) fn new(sources: Vec<Source>, settings: Settings, below: Json, above: Option<Json>) -> Self {
        let no_variables = Variables::new([], &[]);
        let mut files = Vec::with_capacity(sources.len());
        for (index, source) in sources.into_iter().enumerate() {
            let is_variables = source.role == Role::Variables;
            files.push(if is_variables { source.parsed(index, &no_variables, format_of) } else { source });
        }

        // Only the variables files have roots so far.
        let layers = files.iter().flat_map(Source::roots).map(jinja::from_yaml);
        let mut arguments = Vec::new();
        for (name, value) in &settings.vars {
            arguments
                .push((name.clone(), jinja::from_argument(name, value, files.iter().map(Source::written))));
        }
        let variables = Variables::new([below].into_iter().chain(layers).chain(above), &arguments);

        let mut sources = Vec::with_capacity(files.len());
        for (index, source) in files.into_iter().enumerate() {
            let is_parsed = source.role == Role::Variables;
            sources.push(Arc::new(if is_parsed {
                source
            } else {
                source.parsed(index, &variables, format_of)
            }));
        }
        Self {
            any_given: !sources.is_empty(),
            sources,
            settings,
            variables,
            inputs: Vec::new(),
            ignore: Ignore::default(),
            ignored: Vec::new(),
            refused: BTreeMap::new(),
            listings: BTreeMap::new(),
            lost_files: Vec::new(),
            environments: Environments::new(),
            _unpacked: Vec::new(),
        }
    }

    /// Runs `read` with a new reader of these documents.
    pub(super) fn with_reader<T>(&self, read: impl FnOnce(Reader) -> T) -> T {
        read(Reader::new(Inputs {
            sources: &self.sources,
            variables: &self.variables,
            environments: &self.environments,
            refused: &self.refused,
            listings: &self.listings,
            ignored: &self.ignore.values(&self.sources),
            site: self.settings.site.as_deref(),
            image_url: self.settings.image_url.as_deref(),
            renders: self.settings.renders,
        }))
    }

    /// The same documents, with the content that a rewrite gave them.
    pub(crate) fn rewritten(&self, files: &BTreeMap<String, Vec<u8>>) -> Self {
        let mut documents = self.clone();
        for (index, source) in documents.sources.iter_mut().enumerate() {
            if let Some(bytes) = files.get(&source.path).filter(|bytes| **bytes != *source.bytes) {
                let new = Source::new(source.name.clone(), source.path.clone(), source.role, bytes.clone());
                let new = Source { is_found: source.is_found, ..new };
                *source = Arc::new(new.parsed(index, &self.variables, format_of));
            }
        }
        documents
    }

    pub(super) fn push(&mut self, source: Source) {
        self.sources.push(Arc::new(source.parsed(self.sources.len(), &self.variables, format_of)));
    }

    /// Hands over one of [`Plan::imports`](super::Plan::imports).
    pub(crate) fn supply(&mut self, url: &str, bytes: Vec<u8>) {
        if !self.sources.iter().any(|source| source.role == Role::Remote && source.name == url) {
            self.push(Source::new(url.to_owned(), copy_path(url), Role::Remote, bytes));
        }
    }

    /// Offers each fetched folder of a git repository under its address on the site's git server too, which is what
    /// rewritten documents call it.
    #[must_use]
    pub(crate) fn with_git_server(mut self, server: Option<&GitServer>) -> Self {
        let Some(server) = server else { return self };
        for source in self.sources.clone().iter().filter(|source| source.role == Role::Remote) {
            if let Some(RemoteFolder { want: Want::Git(mut want), folder }) =
                RemoteFolder::parse(&source.name)
            {
                want.location = server.address(&want.location);
                self.supply(
                    &RemoteFolder { want: Want::Git(want), folder }.to_string(),
                    source.bytes.to_vec(),
                );
            }
        }
        self
    }

    /// Each document that the user gave: its name for messages, its relative output path and its bytes.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &str, &[u8])> {
        let given = self.sources.iter().filter(|source| source.role == Role::Document);
        given.map(|source| (&source.name[..], &source.path[..], &source.bytes[..]))
    }
}

/// Where the rewritten copy of a remote import goes.
fn copy_path(url: &str) -> String {
    let id = Digest::of(url.as_bytes());
    let served = crate::kinds::file::path_of(url, id);
    served.replacen(&format!("files/{}", id.hex()), &format!("imports/{}", id.short()), 1)
}
