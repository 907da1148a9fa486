//! One input file, parsed.

use std::ops::Range;

use super::yaml::{self, Node, SyntaxError};
use crate::artifact::{Place, Problem};

#[derive(Debug)]
pub struct Source {
    /// As the user named it.
    pub name: String,
    /// Where its rewritten form goes.
    pub path: String,
    pub bytes: Vec<u8>,
    pub documents: Vec<(Node, Range<usize>)>,
    pub error: Option<SyntaxError>,
}

impl Source {
    /// `index` is the file's place among the inputs, which its nodes remember.
    pub fn new(index: usize, name: String, path: String, bytes: Vec<u8>) -> Self {
        let (documents, error) = match yaml::decode(&bytes).and_then(|text| yaml::parse(text, index as u32)) {
            Ok(documents) => (documents, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        Self { name, path, bytes, documents, error }
    }

    /// The text that the nodes' spans point into.
    pub fn text(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap_or_default()
    }

    pub fn place(&self, line: usize, path: String) -> Place {
        Place { file: self.name.clone(), line, path }
    }

    pub fn problem(&self) -> Option<Problem> {
        self.error
            .as_ref()
            .map(|error| Problem::error(&error.message).at(self.place(error.line, String::new())))
    }
}
