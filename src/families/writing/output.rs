//! What the forms ask of a rewrite: changed values, and files to write beside the documents.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use crate::text::{editor::Changes, source::Source, yaml::Node};

pub(crate) struct Output<'a> {
    pub changes: Changes,
    /// The items of JSON lists, by the index of the file that each goes beside and the extension that it has.
    pub lists: BTreeMap<(usize, &'static str), Vec<serde_json::Value>>,
    /// The remote imports that are replaced by rewritten copies, by their index.
    pub copies: HashSet<usize>,
    /// The new content of attachments that name the mirror in a syntax of their own, by their index.
    pub replaced: BTreeMap<usize, Vec<u8>>,
    sources: &'a [Arc<Source>],
    /// The names of the files that hold a reference.
    referring: HashSet<&'a str>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(sources: &'a [Arc<Source>], referring: HashSet<&'a str>) -> Self {
        Self {
            changes: Changes::default(),
            lists: BTreeMap::new(),
            copies: HashSet::new(),
            replaced: BTreeMap::new(),
            sources,
            referring,
        }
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
