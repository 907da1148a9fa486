//! All that a family may look at.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::includes::Listing;
use crate::{
    base::Error,
    text::{
        dotenv::Environments,
        jinja::Variables,
        source::Source,
        yaml::{Id, Node},
    },
};

#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    /// Every loaded file, whichever family it belongs to. A node's `id().file` is an index into these.
    pub sources: &'a [Arc<Source>],
    pub variables: &'a Variables,
    pub environments: &'a Environments,
    /// Why an included file was not loaded, by its relative path.
    pub refused: &'a BTreeMap<String, Error>,
    /// What the local paths that are only listed stand for.
    pub listings: &'a BTreeMap<String, Listing>,
    /// The values that the user has said to ignore, each with the `FILE#PATH` that matched.
    pub ignored: &'a HashMap<Id, Arc<str>>,
    /// `--site`.
    pub site: Option<&'a str>,
    /// `--image-url`.
    pub image_url: Option<&'a str>,
    /// Whether installations are rendered. If not, their values are searched for images like any values file.
    pub renders: bool,
}

impl<'a> Inputs<'a> {
    /// The file in which `node` is written.
    pub(crate) fn source_of(self, node: &Node) -> &'a Source {
        &self.sources[node.id().file as usize]
    }

    /// The documents of every file.
    pub(crate) fn roots(self) -> impl Iterator<Item = &'a Node> {
        self.sources.iter().flat_map(|source| source.roots())
    }
}
