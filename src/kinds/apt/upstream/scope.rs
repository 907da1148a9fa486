//! What a run asks of every archive.

use std::path::PathBuf;

use crate::{
    base::{Error, Result},
    kinds::{
        apt::{installed::Installed, repository::AptRepository, request::Request, resolve::Fleet},
        upstream::Upstream,
    },
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// From `--apt-installed`.
    pub installed: Vec<Installed>,
    /// Accept a Release, a signature or a key that has expired.
    pub allow_expired: bool,
    /// For repositories that give no key. When empty, the machine's own apt keyrings are used.
    pub keyrings: Vec<PathBuf>,
    /// From `--apt-sources`.
    pub sources: Vec<AptRepository>,
}

/// What a run asks of each repository.
pub(crate) struct Scope<'a> {
    pub upstream: &'a Upstream,
    pub options: &'a Options,
    pub natives: Vec<String>,
    /// The natives, and those that a request or a host names.
    pub architectures: Vec<String>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(
        upstream: &'a Upstream,
        options: &'a Options,
        requests: &[Request],
        fleet: &Fleet,
    ) -> Self {
        let natives = fleet.architectures.clone();
        let named = requests.iter().filter_map(Request::architecture);
        let installed = fleet.installed.iter().flat_map(Installed::architectures);
        let architectures = distinct(natives.iter().map(String::as_str).chain(named).chain(installed));
        Self { upstream, options, natives, architectures }
    }

    /// Fills in apt's `$(ARCH)`.
    pub(crate) fn expanded(&self, text: &str) -> Result<String> {
        if text.contains("$(ARCH)") && self.natives.len() > 1 {
            return Err(Error::input("$(ARCH) cannot stand for several architectures")
                .hint("write one entry for each"));
        }
        Ok(text.replace("$(ARCH)", &self.natives[0]))
    }
}

pub(crate) fn distinct<'a>(items: impl Iterator<Item = &'a str>) -> Vec<String> {
    items.collect::<indexmap::IndexSet<_>>().into_iter().map(str::to_owned).collect()
}
