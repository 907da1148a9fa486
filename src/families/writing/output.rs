//! What the forms ask of a rewrite: changed values, and files to write beside the documents.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use super::splices::Splices;
use crate::{
    base::{Error, Problem, Result},
    text::{
        editor::{self, Changes},
        source::Source,
        yaml::Node,
    },
};

pub(crate) struct Output<'a> {
    pub changes: Changes,
    pub splices: Splices,
    /// What was changed beside the references, for the user to know.
    pub notices: BTreeSet<Problem>,
    /// The items of JSON lists, by the index of the file that each goes beside and the extension that it has.
    pub lists: BTreeMap<(usize, &'static str), Vec<serde_json::Value>>,
    /// The remote imports that are replaced by rewritten copies, by their index.
    pub copies: HashSet<usize>,
    /// New files, by relative path.
    pub files: BTreeMap<String, NewFile>,
    /// The values that a deployer is to lay over the documents' own, by installation.
    pub layers: BTreeMap<String, serde_json::Value>,
    /// What the user is to run, in the folder of the output.
    pub commands: Vec<String>,
    pub sources: &'a [Arc<Source>],
    /// The new content of attachments that name the mirror in a syntax of their own, by their index.
    pub replaced: BTreeMap<usize, Vec<u8>>,
    /// The names of the files that hold a reference.
    referring: HashSet<&'a str>,
}

pub(crate) struct NewFile {
    pub text: String,
    /// The files whose values it repeats, by their index. It is no more open than they are.
    pub made_from: Vec<usize>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(sources: &'a [Arc<Source>], referring: HashSet<&'a str>) -> Self {
        Self {
            changes: Changes::default(),
            splices: Splices::default(),
            notices: BTreeSet::new(),
            lists: BTreeMap::new(),
            copies: HashSet::new(),
            files: BTreeMap::new(),
            layers: BTreeMap::new(),
            commands: Vec::new(),
            replaced: BTreeMap::new(),
            sources,
            referring,
        }
    }

    /// The text of the file that holds `node`, as it was read.
    pub(crate) fn original_text(&self, node: &Node) -> &str {
        self.sources[node.id().file as usize].written()
    }

    /// The same with the changes that have been asked for.
    pub(crate) fn text_so_far(&self, node: &Node) -> Result<String> {
        let edited = editor::edit(&self.sources[node.id().file as usize], &self.changes);
        edited.map(|edited| edited.text).map_err(|_| Error::input("its references cannot be changed safely"))
    }

    pub(crate) fn replace_text(&mut self, node: &Node, text: String) {
        self.replaced.insert(node.id().file as usize, text.into_bytes());
    }

    /// The mirror serves an import byte for byte. One that has references of its own would then lead out of
    /// the site, so it is imported from a rewritten copy, by the relative path that this gives.
    pub(crate) fn rewritten_copy(&mut self, importer: &Node, import: usize) -> Option<String> {
        let from = &self.sources[importer.id().file as usize];
        let to = &self.sources[import];
        if !self.referring.contains(to.name.as_str()) {
            return None;
        }
        self.copies.insert(import);
        Some("../".repeat(from.path.matches('/').count()) + &to.path)
    }
}
