//! Loads the input files, from disk or from a bundle, with the files that they include.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value as Json;
use tempfile::TempDir;

use super::{
    carried::{Carried, Reading},
    disk::Disk,
    dispatch, helmfiles,
    ignore::Ignore,
};
use crate::{
    base::{Digest, Error, Problem, Result, without_tokens},
    families::reading::RemoteFolder,
    families::{
        FAMILIES, REMOTES, format_of, is_helmfile,
        reading::{Includes, Inputs, Listing, Reader},
        repository_name,
    },
    kinds::{GitServer, Want},
    text::{
        dotenv::{self, Environments},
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
    sources: Vec<Arc<Source>>,
    pub(super) settings: Settings,
    pub(super) variables: Variables,
    pub(super) inputs: Vec<PathBuf>,
    /// False for a run that only follows repositories, and for the copies in its bundle.
    pub(super) any_given: bool,
    ignore: Ignore,
    /// The relative paths of the files that were not read.
    pub(super) ignored: Vec<String>,
    /// Why a file that a document includes was not read, by its relative path.
    refused: BTreeMap<String, Error>,
    listings: BTreeMap<String, Listing>,
    /// A warning for each file that the bundle could not carry.
    pub(super) lost_files: Vec<Problem>,
    environments: Environments,
    /// Keeps the files of the zips that were given on disk.
    _unpacked: Vec<Arc<TempDir>>,
}

impl Documents {
    /// Each path is a file, a folder, or `-` for standard input.
    pub(crate) fn load(paths: &[PathBuf], settings: &Settings) -> Result<Self> {
        Self::load_over(paths, settings.clone(), Reading::default(), Vec::new())
    }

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

    /// The site's own copies, with the bundle's settings and fetched imports as defaults.
    pub(crate) fn load_like(paths: &[PathBuf], settings: &Settings, carried: &Carried) -> Result<Self> {
        let reading = Reading::of(carried)?;
        let mut kept = reading.sources(carried)?;
        kept.retain(|it| {
            it.role == Role::Remote || it.role == Role::Variables && settings.vars_files.is_empty()
        });
        let settings = Settings {
            site: settings.site.clone().or(reading.site.clone()),
            renders: reading.renders,
            image_url: settings.image_url.clone().or(reading.image_url.clone()),
            ignore: [&settings.ignore[..], &reading.ignore].concat(),
            ..settings.clone()
        };
        Self::load_over(paths, settings, reading, kept)
    }

    fn load_over(
        paths: &[PathBuf],
        settings: Settings,
        defaults: Reading,
        kept: Vec<Source>,
    ) -> Result<Self> {
        let ignore = Ignore::new(&settings.ignore)?;
        let carried_listings = defaults.listings();
        let (mut disk, mut sources) = Disk::load(paths, &settings.vars_files, &ignore)?;
        // Whoever gives variables means the templates to be rendered.
        if !settings.vars.is_empty() || !settings.vars_files.is_empty() {
            sources
                .iter_mut()
                .filter(|source| source.is_named_a_template())
                .for_each(|source| source.is_found = false);
        }
        if let Some(build) = settings.build_helmfile {
            helmfiles::build_all(&mut sources, 0, &disk, build, (settings.site.as_deref(), &settings.vars))?;
        }
        for source in kept {
            match sources.iter_mut().find(|own| own.path == source.path) {
                Some(own) if source.role == Role::Variables => own.role = source.role,
                Some(_) => {}
                None => sources.push(source),
            }
        }
        let mut documents = if settings.vars_files.is_empty() {
            Self::new(sources, settings, Json::Null, Some(defaults.variables))
        } else {
            Self::new(sources, settings, defaults.variables, None)
        };
        documents.any_given = !paths.is_empty();
        documents.ignore = ignore;
        documents.listings = carried_listings.clone();
        documents.environments = defaults.environments;
        for name in remote_names(paths) {
            documents.environments.entry(REMOTES.to_owned()).or_default().insert(name, String::new());
        }
        let given = documents.sources.len();
        let mut includes = documents.follow_includes(&mut disk);
        if documents.build_included_helmfiles(given, &disk)? {
            includes = documents.follow_includes(&mut disk);
        }
        documents.list_served(&mut disk, &includes, carried_listings);
        documents.load_environments(&mut disk)?;
        documents.inputs = disk.inputs;
        documents.ignored = disk.ignored;
        documents._unpacked = disk.unpacked.into_iter().map(|(_, folder)| folder).collect();
        Ok(documents)
    }

    /// The variables files lie over `below` and under `above`.
    fn new(sources: Vec<Source>, settings: Settings, below: Json, above: Option<Json>) -> Self {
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

    /// Loads the local files that documents include, and those that they include in turn.
    fn follow_includes(&mut self, disk: &mut Disk) -> Includes {
        let mut tried = BTreeSet::new();
        let mut tried_folders = BTreeSet::new();
        loop {
            let mut includes = self.with_reader(|mut reader| {
                dispatch::read_including(&mut reader);
                reader.includes
            });
            // What such a file seemed to include as a document is not wanted.
            if !includes.new_roles.is_empty() {
                for (index, role) in includes.new_roles {
                    let source = self.sources[index].with_role(role);
                    self.sources[index] = Arc::new(source.parsed(index, &self.variables, format_of));
                }
                continue;
            }
            let loaded = (self.sources.len(), self.refused.len());
            for (folder, named_by) in std::mem::take(&mut includes.folders) {
                if tried_folders.insert(folder.clone()) {
                    self.follow_folder(disk, &folder.0, folder.1, named_by);
                }
            }
            if loaded != (self.sources.len(), self.refused.len()) {
                continue;
            }
            let mut absent = std::mem::take(&mut includes.absent);
            absent.retain(|path, _| !tried.contains(path));
            if absent.is_empty() {
                return includes;
            }
            // A file is loaded once, so every import must be known before any is taken for an attachment.
            if absent.values().any(|file| file.role != Role::Attachment) {
                absent.retain(|_, file| file.role != Role::Attachment);
            }
            for (path, file) in absent {
                tried.insert(path.clone());
                match disk.follow(&path, &self.sources[file.named_by], file.role) {
                    Ok(Some(source)) => self.push(source),
                    Ok(None) => {}
                    Err(error) => {
                        self.refused.insert(path, error);
                    }
                }
            }
        }
    }

    /// Builds the helmfiles from the `first` source on. Gives whether there were any.
    fn build_included_helmfiles(&mut self, first: usize, disk: &Disk) -> Result<bool> {
        let has_any = self.sources[first..].iter().any(|source| is_helmfile(source));
        let Some(build) = self.settings.build_helmfile.filter(|_| has_any) else { return Ok(false) };
        // Building takes files out, and a node remembers its file's place, so all are parsed again.
        let mut sources = self.sources.drain(..).map(|source| source.with_role(source.role)).collect();
        let Settings { site, vars, .. } = &self.settings;
        helmfiles::build_all(&mut sources, first, disk, build, (site.as_deref(), vars))?;
        sources.into_iter().for_each(|source| self.push(source));
        Ok(true)
    }

    /// Lists the local files that are to be served. Inside the gap they are not on disk, and the bundle's own lists
    /// stand in.
    fn list_served(&mut self, disk: &mut Disk, includes: &Includes, mut carried: BTreeMap<String, Listing>) {
        for (path, &named_by) in &includes.listed {
            let listing = disk.list_files(path, &self.sources[named_by], &self.ignore);
            match listing.or_else(|error| carried.remove(path).ok_or(error)) {
                Ok(listing) => drop(self.listings.insert(path.clone(), listing)),
                Err(error) => drop(self.refused.insert(path.clone(), error)),
            }
        }
        for source in self.sources.iter_mut().filter(|source| source.role == Role::Document) {
            // It stays a document if it, or a folder within the served one, was asked for as such.
            let is_only_served = |(served, listing): (&String, &Listing)| {
                let asks_for_it =
                    |path: &Path| path.starts_with(served) && Path::new(&source.path).starts_with(path);
                listing.contains_key(&source.path)
                    && !disk.given.iter().any(|path| asks_for_it(path))
                    && !includes.documents.iter().any(|path| asks_for_it(Path::new(path)))
            };
            if self.listings.iter().any(is_only_served) && !includes.attached.contains_key(&source.path) {
                *source =
                    Arc::new(Source::new(source.name.clone(), source.path.clone(), Role::Served, Vec::new()));
            }
        }
    }

    fn follow_folder(&mut self, disk: &mut Disk, path: &str, role: Role, named_by: usize) {
        let loaded = self.sources.iter().map(|source| source.path.as_str()).collect();
        match disk.follow_folder(path, &self.sources[named_by], role, &loaded, &self.ignore) {
            Ok(sources) => sources.into_iter().for_each(|source| self.push(source)),
            Err(error) => drop(self.refused.insert(path.to_owned(), error)),
        }
    }

    /// Lays the `.env` beside each document that takes one over what is known already.
    fn load_environments(&mut self, disk: &mut Disk) -> Result<()> {
        for source in self.sources.iter().filter(|source| source.role == Role::Document) {
            let has_dotenv = source.roots().any(|root| FAMILIES.iter().any(|family| family.has_dotenv(root)));
            if has_dotenv && let Some(text) = disk.environment(source)? {
                self.environments.entry(source.path.clone()).or_default().extend(dotenv::parse(&text));
            }
        }
        Ok(())
    }

    /// The same documents, with the content that a rewrite gave them.
    pub(crate) fn rewritten(&self, files: &BTreeMap<String, Vec<u8>>) -> Self {
        let mut documents = self.clone();
        for (index, source) in documents.sources.iter_mut().enumerate() {
            if let Some(bytes) = files.get(&source.path).filter(|bytes| **bytes != source.bytes) {
                let new = Source::new(source.name.clone(), source.path.clone(), source.role, bytes.clone());
                let new = Source { is_found: source.is_found, ..new };
                *source = Arc::new(new.parsed(index, &self.variables, format_of));
            }
        }
        documents
    }

    fn push(&mut self, source: Source) {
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
                    source.bytes.clone(),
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

/// The names of the repositories that the paths were cloned from.
fn remote_names(paths: &[PathBuf]) -> Vec<String> {
    let mut names = Vec::new();
    let folders: BTreeSet<_> = paths.iter().filter(|path| path.is_dir()).collect();
    for repository in folders.into_iter().filter_map(|folder| git2::Repository::discover(folder).ok()) {
        let Ok(config) = repository.config() else { continue };
        let Ok(entries) = config.entries(Some(r"^remote\..*\.url$")) else { continue };
        _ =
            entries.for_each(|entry| {
                names.push(repository_name(&without_tokens(&String::from_utf8_lossy(
                    if entry.has_value() { entry.value_bytes() } else { b"" },
                ))));
            });
    }
    names
}
