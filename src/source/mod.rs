//! Resolving and fetching, with one module for each kind of artifact.

pub mod apt;
pub mod file;
pub mod git;
pub mod helm;
pub mod image;
mod remap;
pub mod version;

use std::{collections::BTreeMap, sync::Mutex};

pub use remap::Remap;

use crate::{
    artifact::{Need, Place, Problem, SecretUrl},
    cache::Cache,
    error::{Error, Result},
    net::{Net, Request, parse_url},
    registry::Registries,
};

/// What every source works with.
pub struct Upstream {
    pub net: Net,
    pub cache: Cache,
    registries: Registries,
    lookups: image::Lookups,
    indexes: helm::Indexes,
    remaps: Vec<Remap>,
    tokens: Mutex<BTreeMap<String, SecretUrl>>,
    warnings: Mutex<Vec<Problem>>,
    failures: Mutex<Vec<Failure>>,
}

/// Something that was wanted and could not be had. It fails the run, or with `--keep-going` is left out.
#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: &'static str,
    pub name: String,
    pub place: Option<Place>,
    pub error: Error,
}

impl Failure {
    pub fn of(need: &Need, error: Error) -> Self {
        Self { kind: need.want.label(), name: need.want.to_string(), place: need.place(), error }
    }
}

impl Upstream {
    pub fn new(net: Net, cache: Cache, remaps: Vec<Remap>) -> Self {
        let (registries, lookups) = (Registries::new(net.clone()), image::Lookups::default());
        Self {
            net,
            cache,
            registries,
            lookups,
            indexes: helm::Indexes::default(),
            remaps,
            tokens: Mutex::default(),
            warnings: Mutex::default(),
            failures: Mutex::default(),
        }
    }

    /// Where a URL, a git location or an image's `HOST/REPOSITORY` is really fetched from.
    pub fn remapped(&self, name: &str) -> String {
        remap::remapped(&self.remaps, name)
    }

    /// Takes the tokens that the documents give, by the URL that each belongs to.
    pub fn add_tokens(&self, tokens: &BTreeMap<String, SecretUrl>) {
        self.tokens.lock().unwrap().extend(tokens.clone());
    }

    /// A GET of the URL, with its token and remapped.
    pub fn get(&self, url: &str) -> Result<Request> {
        let tokens = self.tokens.lock().unwrap();
        let url = tokens.get(url).map_or(url, SecretUrl::reveal);
        Ok(Request::get(parse_url(&self.remapped(url))?))
    }

    pub fn warn(&self, warning: Problem) {
        self.warnings.lock().unwrap().push(warning);
    }

    /// Records a failure and lets the run go on, so that one run reports them all.
    pub fn fail(&self, failure: Failure) {
        self.failures.lock().unwrap().push(failure);
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.lock().unwrap().is_empty()
    }

    pub fn take_warnings(&self) -> Vec<Problem> {
        std::mem::take(&mut self.warnings.lock().unwrap())
    }

    pub fn take_failures(&self) -> Vec<Failure> {
        std::mem::take(&mut self.failures.lock().unwrap())
    }
}
