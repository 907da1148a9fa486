//! Reading the input documents: what they name, where they name it, and what is wrong with them.

mod airship;
mod kubernetes;
mod reader;
pub(crate) mod source;
pub(crate) mod usage;
mod values;
pub(crate) mod yaml;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::PathBuf,
    sync::Arc,
};

pub use yaml::yaml_to_json;

use self::{
    reader::Reader,
    source::Source,
    usage::{AptUsage, Usage},
    yaml::Cursor,
};
use crate::{
    artifact::{AptRepository, ImageRef, Need, Problem, Want},
    error::{Error, Result},
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub site: Option<String>,
    pub vars: Vec<(String, String)>,
    pub vars_files: Vec<PathBuf>,
    pub image_url: Option<String>,
}

/// The loaded input files.
#[derive(Clone, Debug, Default)]
pub struct Documents {
    sources: Vec<Arc<Source>>,
    inputs: Vec<PathBuf>,
    remote: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// Distinct and sorted.
    pub needs: Vec<Need>,
    pub apt: Vec<AptRepository>,
    pub problems: Vec<Problem>,
    /// Remote imports that have not been supplied yet. Each is also a need.
    pub imports: BTreeSet<String>,
    /// Every local file that was read.
    pub inputs: Vec<PathBuf>,
    pub(crate) sources: Vec<Arc<Source>>,
    pub(crate) usages: Vec<Usage>,
    pub(crate) apt_usages: Vec<AptUsage>,
}

/// What a bundle keeps of its inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Carried {
    pub documents: BTreeMap<String, Vec<u8>>,
    pub reading: serde_json::Value,
}

impl Documents {
    pub fn load(paths: &[PathBuf], _settings: &Settings) -> Result<Self> {
        let mut documents = Self { inputs: paths.to_vec(), ..Self::default() };
        for (index, path) in paths.iter().enumerate() {
            let mut bytes = Vec::new();
            let file = fs_err::File::open(path).map_err(Error::input)?;
            file.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::input)?;
            let base = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            documents.sources.push(Arc::new(Source::new(index, path.display().to_string(), base, bytes)));
        }
        Ok(documents)
    }

    pub fn from_carried(carried: &Carried) -> Result<Self> {
        let files = carried.documents.iter().enumerate();
        let sources =
            files.map(|(index, (path, bytes))| Source::new(index, path.clone(), path.clone(), bytes.clone()));
        Ok(Self { sources: sources.map(Arc::new).collect(), ..Self::default() })
    }

    pub fn load_like(paths: &[PathBuf], settings: &Settings, _carried: &Carried) -> Result<Self> {
        Self::load(paths, settings)
    }

    pub fn supply(&mut self, url: &str, bytes: Vec<u8>) {
        self.remote.insert(url.to_owned(), bytes);
    }

    /// Each document's name for messages, its relative output path and its bytes.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str, &[u8])> {
        self.sources.iter().map(|source| (&source.name[..], &source.path[..], &source.bytes[..]))
    }

    pub fn plan(&self) -> Plan {
        let mut reader = Reader::new(&self.sources);
        for source in &self.sources {
            reader.problems.extend(source.problem());
            for (root, _) in &source.documents {
                let root = Cursor::root(root);
                match root.at("data") {
                    Some(data) => airship::versions::read(&mut reader, &data),
                    None => reader.report(&root, Problem::error("the document is of no known kind")),
                }
            }
        }
        Plan {
            needs: reader.needs.into_values().collect(),
            apt: reader.apt,
            problems: reader.problems,
            imports: BTreeSet::new(),
            inputs: self.inputs.clone(),
            sources: self.sources.clone(),
            usages: reader.usages,
            apt_usages: reader.apt_usages,
        }
    }
}

impl Plan {
    pub fn carried(&self) -> Carried {
        let documents = self.sources.iter().map(|source| (source.path.clone(), source.bytes.clone()));
        Carried { documents: documents.collect(), reading: serde_json::json!({}) }
    }
}

/// The images in a chart's `values.yaml`. An empty tag means `app_version`.
pub fn images_in_values(values_yaml: &[u8], app_version: Option<&str>) -> Result<BTreeSet<ImageRef>> {
    images_in(values_yaml, |reader, root| values::read(reader, root, app_version))
}

/// The images in the output of `helm template`.
pub fn images_in_manifests(rendered_yaml: &[u8]) -> Result<BTreeSet<ImageRef>> {
    images_in(rendered_yaml, kubernetes::read)
}

/// A chart's author is not the user, so values that name no image are passed over.
fn images_in(bytes: &[u8], read: impl Fn(&mut Reader, &Cursor)) -> Result<BTreeSet<ImageRef>> {
    let sources = [Arc::new(Source::new(0, String::new(), String::new(), Vec::new()))];
    let mut reader = Reader::new(&sources);
    yaml::parse_bytes(bytes)?.iter().for_each(|root| read(&mut reader, &Cursor::root(root)));
    Ok(reader
        .needs
        .into_keys()
        .filter_map(|want| if let Want::Image(image) = want { Some(image) } else { None })
        .collect())
}
