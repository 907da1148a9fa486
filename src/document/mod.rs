//! Reading the input documents: what they name, where they name it, and what is wrong with them.

mod airship;
mod carried;
mod compose;
mod disk;
mod dotenv;
mod fleet;
mod group;
mod ignore;
pub(crate) mod jinja;
mod kubernetes;
pub mod kwalify;
mod lines;
mod plan;
mod proof;
mod reader;
mod secrets;
pub(crate) mod source;
mod tosca;
pub(crate) mod usage;
mod values;
pub(crate) mod yaml;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

pub use carried::Carried;
pub use plan::Plan;
pub use yaml::yaml_to_json;

use self::{
    carried::Reading,
    disk::Disk,
    dotenv::Environments,
    ignore::Ignore,
    jinja::Variables,
    reader::Reader,
    source::{Role, Source},
    yaml::Cursor,
};
use crate::{
    artifact::{ImageRef, Problem, Want},
    error::{Error, Result},
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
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
}

/// The loaded input files.
#[derive(Clone, Debug)]
pub struct Documents {
    sources: Vec<Arc<Source>>,
    settings: Settings,
    variables: Variables,
    inputs: Vec<PathBuf>,
    ignore: Ignore,
    /// The relative paths of the files that were not read.
    ignored: Vec<String>,
    /// Why a file that a template names was not read, by its relative path.
    refused: BTreeMap<String, Error>,
    /// What a bundle's copies lack.
    gaps: Vec<Problem>,
    environments: Environments,
}

impl Documents {
    /// Each path is a file, a folder, or `-` for standard input.
    pub fn load(paths: &[PathBuf], settings: &Settings) -> Result<Self> {
        Self::load_over(paths, settings.clone(), Reading::default(), Vec::new())
    }

    /// The documents that a bundle carries. Touches no disk.
    pub fn from_carried(carried: &Carried) -> Result<Self> {
        let reading = Reading::of(carried)?;
        let settings = Settings { image_url: reading.image_url.clone(), ..Settings::default() };
        let (sources, gaps) = (reading.sources(carried)?, reading.gaps()?);
        Ok(Self {
            gaps,
            ignore: Ignore::new(&reading.ignore)?,
            environments: reading.environments,
            ..Self::new(sources, settings, serde_json::Value::Null, Some(reading.variables))
        })
    }

    /// The site's own copies, with the bundle's settings and fetched imports as defaults.
    pub fn load_like(paths: &[PathBuf], settings: &Settings, carried: &Carried) -> Result<Self> {
        let reading = Reading::of(carried)?;
        let mut kept = reading.sources(carried)?;
        kept.retain(|it| {
            it.role == Role::Remote || it.role == Role::Variables && settings.vars_files.is_empty()
        });
        let settings = Settings {
            site: settings.site.clone().or(reading.site.clone()),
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
        let (mut disk, mut sources) = Disk::load(paths, &settings.vars_files, &ignore)?;
        for source in kept {
            match sources.iter_mut().find(|own| own.path == source.path) {
                Some(own) if source.role == Role::Variables => own.role = source.role,
                Some(_) => {}
                None => sources.push(source),
            }
        }
        let mut documents = if settings.vars_files.is_empty() {
            Self::new(sources, settings, serde_json::Value::Null, Some(defaults.variables))
        } else {
            Self::new(sources, settings, defaults.variables, None)
        };
        documents.ignore = ignore;
        documents.follow_templates(&mut disk);
        documents.environments = defaults.environments;
        for source in documents.sources.iter().filter(|source| source.role == Role::Document) {
            if source.roots().any(compose::is_compose)
                && let Some(text) = disk.environment(source)?
            {
                documents.environments.entry(source.path.clone()).or_default().extend(dotenv::parse(&text));
            }
        }
        documents.inputs = disk.inputs;
        documents.ignored = disk.ignored;
        Ok(documents)
    }

    /// The variables files lie over `below` and under `above`.
    fn new(
        sources: Vec<Source>,
        settings: Settings,
        below: serde_json::Value,
        above: Option<serde_json::Value>,
    ) -> Self {
        let none = Variables::new([], &[]);
        let parse_if = |wanted: bool, (index, source): (usize, Source), variables: &Variables| {
            if (source.role == Role::Variables) == wanted { source.parsed(index, variables) } else { source }
        };
        let sources: Vec<_> = sources.into_iter().enumerate().map(|it| parse_if(true, it, &none)).collect();
        let files = sources.iter().flat_map(Source::roots).map(jinja::from_yaml);
        let typed = |(name, value): &(String, String)| {
            (name.clone(), jinja::from_argument(name, value, sources.iter().map(Source::written)))
        };
        let pairs: Vec<_> = settings.vars.iter().map(typed).collect();
        let variables = Variables::new([below].into_iter().chain(files).chain(above), &pairs);
        let sources =
            sources.into_iter().enumerate().map(|it| Arc::new(parse_if(false, it, &variables))).collect();
        Self {
            sources,
            settings,
            variables,
            inputs: Vec::new(),
            ignore: Ignore::default(),
            ignored: Vec::new(),
            refused: BTreeMap::new(),
            gaps: Vec::new(),
            environments: Environments::new(),
        }
    }

    /// Reads the local files that TOSCA templates name, and those that they name in turn.
    fn follow_templates(&mut self, disk: &mut Disk) {
        let mut tried = BTreeSet::new();
        loop {
            let mut absent = tosca::read(&mut Reader::new(self)).absent;
            absent.retain(|path, _| !tried.contains(path));
            // A file is loaded once, so every import must be known before any is taken for an attachment.
            if absent.values().any(|(_, role)| *role == Role::Import) {
                absent.retain(|_, (_, role)| *role == Role::Import);
            } else if absent.is_empty() {
                return;
            }
            for (path, (by, role)) in absent {
                tried.insert(path.clone());
                match disk.follow(&path, &self.sources[by], role) {
                    Ok(source) => source.into_iter().for_each(|source| self.push(source)),
                    Err(error) => drop(self.refused.insert(path, error)),
                }
            }
        }
    }

    fn push(&mut self, source: Source) {
        self.sources.push(Arc::new(source.parsed(self.sources.len(), &self.variables)));
    }

    /// Hands over one of [`Plan::imports`].
    pub fn supply(&mut self, url: &str, bytes: Vec<u8>) {
        if !self.sources.iter().any(|source| source.role == Role::Remote && source.name == url) {
            self.push(Source::new(url.to_owned(), tosca::copy_path(url), Role::Remote, bytes));
        }
    }

    /// Each document that the user gave: its name for messages, its relative output path and its bytes.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str, &[u8])> {
        let given = self.sources.iter().filter(|source| source.role == Role::Document);
        given.map(|source| (&source.name[..], &source.path[..], &source.bytes[..]))
    }
}

/// What a chart's own files name.
pub struct ChartImages {
    pub images: BTreeSet<ImageRef>,
    /// The paths of values that may name an image, and cannot be read as one.
    pub unclear: BTreeSet<String>,
}

/// The images in a chart's `values.yaml`. An empty tag means `app_version`.
pub fn images_in_values(values_yaml: &[u8], app_version: Option<&str>) -> Result<ChartImages> {
    images_in(values_yaml, |reader, root| values::read(reader, root, app_version))
}

/// The images in the output of `helm template`.
pub fn images_in_manifests(rendered_yaml: &[u8]) -> Result<ChartImages> {
    images_in(rendered_yaml, kubernetes::read)
}

/// A chart's author is not the user, so nothing in it is an error.
fn images_in(bytes: &[u8], read: impl Fn(&mut Reader, &Cursor)) -> Result<ChartImages> {
    let source = Source::new(String::new(), String::new(), Role::Attachment, Vec::new());
    let documents = Documents::new(vec![source], Settings::default(), serde_json::Value::Null, None);
    let mut reader = Reader::new(&documents);
    yaml::parse_bytes(bytes)?.iter().for_each(|root| read(&mut reader, &Cursor::root(root)));
    let images =
        reader.needs.into_keys().map(|want| if let Want::Image(image) = want { Some(image) } else { None });
    let unclear = reader.problems.into_iter().filter_map(|problem| problem.place).map(|place| place.path);
    Ok(ChartImages { images: images.flatten().collect(), unclear: unclear.collect() })
}
