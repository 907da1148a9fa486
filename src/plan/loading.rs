//! Loads documents from disk, with the files that they include.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value as Json;

use super::{
    carried::{Carried, Reading},
    disk::Disk,
    dispatch,
    documents::{Documents, Settings},
    helmfiles,
    ignore::Ignore,
};
use crate::{
    base::{Result, without_tokens},
    families::{
        FAMILIES, REMOTES, format_of, is_helmfile,
        reading::{Includes, Listing, Reach},
        repository_name,
    },
    text::{
        dotenv,
        source::{Role, Source},
    },
};

impl Documents {
    /// Each path is a file, a folder, or `-` for standard input.
    pub(crate) fn load(paths: &[PathBuf], settings: &Settings) -> Result<Self> {
        Self::load_over(paths, settings.clone(), Reading::default(), Vec::new())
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
        let (disk, mut sources) = Disk::load(paths, &settings.vars_files, &ignore)?;
        // Whoever gives variables means the templates to be rendered.
        if !settings.vars.is_empty() || !settings.vars_files.is_empty() {
            sources
                .iter_mut()
                .filter(|source| source.is_named_a_template())
                .for_each(|source| source.is_found = false);
        }
        if let Some(build) = settings.build_helmfile {
            helmfiles::build_all(
                &mut sources,
                0,
                &disk.roots,
                build,
                (settings.site.as_deref(), &settings.vars),
            )?;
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
        documents.listings = carried_listings;
        documents.environments = defaults.environments;
        for name in remote_names(paths) {
            documents.environments.entry(REMOTES.to_owned()).or_default().insert(name, String::new());
        }
        Loader::new(documents, disk).finish()
    }
}

/// Adds to the documents that were given what they name.
struct Loader {
    documents: Documents,
    disk: Disk,
    /// The relative path of each source.
    loaded: HashSet<String>,
    tried: Tried,
}

/// What has been looked for on disk already.
#[derive(Default)]
struct Tried {
    files: HashSet<String>,
    folders: BTreeSet<(String, Role)>,
    applied_folders: BTreeSet<(String, Reach)>,
}

impl Loader {
    fn new(documents: Documents, disk: Disk) -> Self {
        let loaded = documents.sources.iter().map(|source| source.path.clone()).collect();
        Self { documents, disk, loaded, tried: Tried::default() }
    }

    fn finish(mut self) -> Result<Documents> {
        let given = self.documents.sources.len();
        let mut includes = self.follow_includes()?;
        if self.build_included_helmfiles(given)? {
            includes = self.follow_includes()?;
        }
        self.list_served(&includes);
        self.load_environments()?;
        let Self { mut documents, disk, .. } = self;
        documents.inputs = disk.inputs;
        documents.ignored = disk.ignored;
        documents._unpacked = disk.roots.unpacked.into_iter().map(|(_, folder)| folder).collect();
        Ok(documents)
    }

    fn add(&mut self, sources: impl IntoIterator<Item = Source>) {
        for source in sources {
            self.loaded.insert(source.path.clone());
            self.documents.push(source);
        }
    }

    /// Loads the local files that documents include, and those that they include in turn.
    fn follow_includes(&mut self) -> Result<Includes> {
        loop {
            let mut includes = self.documents.with_reader(|mut reader| {
                dispatch::read_including(&mut reader);
                reader.includes
            });
            // Each step can change what the documents include, so they are read again before the next.
            let has_changed = self.change_roles(&includes)
                || self.load_folders(&includes)?
                || self.load_files(&mut includes);
            if !has_changed {
                return Ok(includes);
            }
        }
    }

    fn change_roles(&mut self, includes: &Includes) -> bool {
        let Documents { sources, variables, .. } = &mut self.documents;
        for (&index, &role) in &includes.new_roles {
            sources[index] = Arc::new(sources[index].with_role(role).parsed(index, variables, format_of));
        }
        !includes.new_roles.is_empty()
    }

    fn load_folders(&mut self, includes: &Includes) -> Result<bool> {
        let count = |documents: &Documents| documents.sources.len() + documents.refused.len();
        let before = count(&self.documents);
        for (folder @ (path, role), &named_by) in &includes.folders {
            if self.tried.folders.insert(folder.clone()) {
                let Documents { sources, ignore, .. } = &self.documents;
                match self.disk.follow_folder(path, &sources[named_by], *role, &self.loaded, ignore) {
                    Ok(sources) => self.add(sources),
                    Err(error) => drop(self.documents.refused.insert(path.clone(), error)),
                }
            }
        }
        for (folder @ (path, reach), &neighbour) in &includes.applied_folders {
            if self.tried.applied_folders.insert(folder.clone()) {
                let Documents { sources, ignore, .. } = &self.documents;
                let hidden = self.disk.follow_hidden(path, *reach, &sources[neighbour], ignore)?;
                self.add(hidden);
            }
        }
        Ok(count(&self.documents) > before)
    }

    fn load_files(&mut self, includes: &mut Includes) -> bool {
        let mut absent = std::mem::take(&mut includes.absent);
        absent.retain(|path, _| !self.tried.files.contains(path));
        // A file is loaded once, so every import must be known before any is taken for an attachment.
        if absent.values().any(|file| file.role != Role::Attachment) {
            absent.retain(|_, file| file.role != Role::Attachment);
        }
        for (path, file) in &absent {
            self.tried.files.insert(path.clone());
            match self.disk.follow(path, &self.documents.sources[file.named_by], file.role) {
                Ok(source) => self.add(source),
                Err(error) => drop(self.documents.refused.insert(path.clone(), error)),
            }
        }
        !absent.is_empty()
    }

    /// Builds the helmfiles from the `first` source on. Gives whether there were any.
    fn build_included_helmfiles(&mut self, first: usize) -> Result<bool> {
        let Documents { sources, settings, .. } = &mut self.documents;
        let has_any = sources[first..].iter().any(|source| is_helmfile(source));
        let Some(build) = settings.build_helmfile.filter(|_| has_any) else { return Ok(false) };
        // Building takes files out, and a node remembers its file's place, so all are parsed again.
        let mut sources = sources.drain(..).map(|source| source.with_role(source.role)).collect();
        let arguments = (settings.site.as_deref(), &settings.vars[..]);
        helmfiles::build_all(&mut sources, first, &self.disk.roots, build, arguments)?;
        self.loaded.clear();
        self.tried = Tried::default();
        self.add(sources);
        Ok(true)
    }

    /// Lists the local files that are to be served. Inside the gap they are not on disk, and the bundle's own lists
    /// stand in.
    fn list_served(&mut self, includes: &Includes) {
        let Documents { sources, listings, refused, ignore, .. } = &mut self.documents;
        for (path, &named_by) in &includes.listed {
            match self.disk.list_files(path, &sources[named_by], ignore) {
                Ok(listing) => drop(listings.insert(path.clone(), listing)),
                Err(_) if listings.contains_key(path) => {}
                Err(error) => drop(refused.insert(path.clone(), error)),
            }
        }
        for source in sources.iter_mut().filter(|source| source.role == Role::Document) {
            // It stays a document if it, or a folder within the served one, was asked for as such.
            let is_only_served = |(served, listing): (&String, &Listing)| {
                let asks_for_it =
                    |path: &Path| path.starts_with(served) && Path::new(&source.path).starts_with(path);
                listing.contains_key(&source.path)
                    && !self.disk.given.iter().any(|path| asks_for_it(path))
                    && !includes.documents.iter().any(|path| asks_for_it(Path::new(path)))
            };
            if listings.iter().any(is_only_served) && !includes.attached.contains_key(&source.path) {
                *source =
                    Arc::new(Source::new(source.name.clone(), source.path.clone(), Role::Served, Vec::new()));
            }
        }
    }

    /// Lays the `.env` beside each document that takes one over what is known already.
    fn load_environments(&mut self) -> Result<()> {
        let Documents { sources, environments, .. } = &mut self.documents;
        for source in sources.iter().filter(|source| source.role == Role::Document) {
            let has_dotenv = source.roots().any(|root| FAMILIES.iter().any(|family| family.has_dotenv(root)));
            if has_dotenv && let Some(text) = self.disk.environment(source)? {
                environments.entry(source.path.clone()).or_default().extend(dotenv::parse(&text));
            }
        }
        Ok(())
    }
}

/// The names of the repositories that the paths were cloned from.
fn remote_names(paths: &[PathBuf]) -> Vec<String> {
    let mut names = Vec::new();
    let folders: BTreeSet<_> = paths.iter().filter(|path| path.is_dir()).collect();
    for repository in folders.into_iter().filter_map(|folder| git2::Repository::discover(folder).ok()) {
        let Ok(config) = repository.config() else { continue };
        let Ok(mut entries) = config.entries(Some(r"^remote\..*\.url$")) else { continue };
        while let Some(Ok(entry)) = entries.next() {
            let url = String::from_utf8_lossy(if entry.has_value() { entry.value_bytes() } else { b"" });
            names.push(repository_name(&without_tokens(&url)));
        }
    }
    names
}
