//! Edits that follow from other edits: a changed value goes back into the text or the file that it was read from.

use std::{fmt::Debug, ops::Range};

use super::output::Output;
use crate::{
    base::{Error, Result},
    text::{
        editor::{self, Changes, Intended},
        source::{Role, Source},
        span,
        yaml::Node,
    },
};

/// Runs once every reference has been written. The last that was added runs first, so inner texts precede outer.
pub(crate) trait Finish: Debug + Send + Sync {
    fn finish(&self, output: &mut Output) -> Result<()>;
}

/// The text that a scalar is to have, if that differs from what it has.
pub(crate) fn new_text(changes: &Changes, scalar: &Node) -> Option<String> {
    match changes.is_replaced(scalar).then(|| changes.intended(scalar))? {
        Intended::Text(text) => Some(text),
        _ => None,
    }
}

/// A scalar that holds YAML.
#[derive(Debug)]
pub(crate) struct YamlInText {
    pub scalar: Node,
    pub roots: Vec<Node>,
}

impl Finish for YamlInText {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let unchanged = Changes::default();
        if self.roots.iter().all(|root| output.changes.intended(root) == unchanged.intended(root)) {
            return Ok(());
        }
        let text = self.scalar.text().unwrap_or_default();
        let mut source = Source::new(String::new(), String::new(), Role::Data, text.into());
        source.documents = self.roots.iter().map(|root| (root.clone(), root.span())).collect();
        let edited = editor::edit(&source, &output.changes).map_err(|_| {
            Error::input("the references in this text cannot be changed without changing another value")
                .hint("write them as plain `key: value` lines")
        })?;
        output.changes.set_with_line_ends(&self.scalar, &edited.text)
    }
}

/// A scalar of which some ranges are values of their own, as in `KEY=VALUE`.
#[derive(Debug)]
pub(crate) struct PartsOfText {
    pub scalar: Node,
    pub parts: Vec<(Range<usize>, Node)>,
}

impl Finish for PartsOfText {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let changed =
            |(range, part): &(Range<usize>, Node)| Some((range.clone(), new_text(&output.changes, part)?));
        let edits: Vec<_> = self.parts.iter().filter_map(changed).collect();
        match span::apply(self.scalar.text().unwrap_or_default(), &edits) {
            Some(text) if !edits.is_empty() => output.changes.set_with_line_ends(&self.scalar, &text),
            _ => Ok(()),
        }
    }
}

/// A scalar that stands for the whole text of its file.
#[derive(Debug)]
pub(crate) struct WholeFile(pub Node);

impl Finish for WholeFile {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let file = self.0.id().file as usize;
        if let Some(text) = new_text(&output.changes, &self.0) {
            output.replaced.insert(file, text.into_bytes());
        } else if output.sources[file].documents.is_empty() {
            // A value may have been set to what it was, and the editor cannot prove that of a file that is no YAML.
            output.replaced.entry(file).or_insert_with(|| output.sources[file].bytes.to_vec());
        }
        Ok(())
    }
}
