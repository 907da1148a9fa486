//! Values that stand inside another value's text, such as a patch in a string. They are read and changed like any
//! other, and their changes go back into that text.

use std::{
    ops::Range,
    sync::{Arc, LazyLock},
};

use regex::Regex;

use super::{reader::Reader, strays};
use crate::{
    base::Cause,
    families::writing::{Finish, PartsOfText, WholeFile, YamlInText},
    text::{
        secrets,
        source::Source,
        yaml::{self, Cursor, Id, Node, Position, Scalar, Style, Value},
    },
};

/// Above the serial of any node that a file holds.
const FIRST_SERIAL: u32 = 1 << 30;

/// An archive, or UTF-16 without a mark, can be valid UTF-8 too. An edit would damage either.
fn plain_text(source: &Source) -> Option<&str> {
    source.bytes.text().filter(|text| !text.contains('\0'))
}

impl Reader<'_> {
    pub(crate) fn add_finish(&mut self, at: &Node, finish: impl Finish + 'static) {
        let place = self.place(&Cursor::root(at));
        self.findings.deployments.finishes.push((place, Arc::new(finish)));
    }

    /// A scalar that no file holds, and that can be changed all the same. A [`Finish`] must act on the change.
    pub(crate) fn new_scalar(&mut self, near: &Node, text: &str) -> Node {
        near.in_its_place(self.new_serial(), Value::Scalar(Scalar::new(text, Style::Double)))
    }

    /// A number that this reader has not given before.
    pub(crate) fn new_serial(&mut self) -> u32 {
        self.embedded.used_serials += 1;
        FIRST_SERIAL + self.embedded.used_serials
    }

    /// A file that must keep its bytes cannot be recoded, and so cannot be read or rewritten too.
    pub(crate) fn refuse_encoding<T>(&mut self, at: &Cursor, path: &str) -> Option<T> {
        self.error(at, format!("{path} is both embedded and read, and is not UTF-8"), "save it as UTF-8")
    }

    /// An embedded file keeps its bytes, so a reference in one that is not UTF-8 is neither taken nor rewritten.
    pub(crate) fn doubt_encoding(&mut self, at: &Cursor, index: usize) {
        static IMAGE_KEY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?m)(^[ \t-]*|[{,] *|")image"? *:"#).expect("a valid pattern"));
        let source = &self.inputs.sources[index];
        if plain_text(source).is_some() {
            return;
        }
        // A binary file names nothing, whatever it holds.
        let narrowed = secrets::narrowed(&source.bytes);
        let Some(text) = narrowed.as_deref().or(Some(&source.bytes)).filter(|text| !text.contains(&0)) else {
            return;
        };
        let text = secrets::as_ascii(text);
        let mut words = text.split(|c: char| !c.is_ascii_graphic() || "\"'=,<>[]{}".contains(c));
        if IMAGE_KEY.is_match(&text) || words.any(strays::looks_like_a_reference) {
            let message =
                format!("{} seems to hold a reference, and is not read, as it is not UTF-8", source.path);
            self.doubt(at, Cause::Unread, message, "save it as UTF-8");
        }
    }

    /// A scalar's text. It is an error if the scalar stands for a file that is not UTF-8.
    pub(crate) fn text_in<'n>(&mut self, scalar: &'n Node) -> Option<&'n str> {
        let (sources, index) = (self.inputs.sources, scalar.id().file as usize);
        let is_whole_file = self.embedded.files.get(&index).is_some_and(|whole| whole.id() == scalar.id());
        if is_whole_file && plain_text(&sources[index]).is_none() {
            return self.refuse_encoding(&Cursor::root(scalar), &sources[index].path);
        }
        scalar.text()
    }

    /// The YAML documents in a scalar's text.
    pub(crate) fn yaml_in(&mut self, scalar: &Node) -> Option<Vec<Node>> {
        let text = self.text_in(scalar)?;
        let key = (scalar.id(), text.to_owned());
        if let Some(roots) = self.embedded.documents.get(&key) {
            return Some(roots.clone());
        }
        let mut last = Id { serial: FIRST_SERIAL + self.embedded.used_serials, ..scalar.id() };
        let parsed = yaml::parse_after(text, &mut last, scalar.line().saturating_sub(1));
        self.embedded.used_serials = last.serial - FIRST_SERIAL;
        let roots: Vec<_> = match parsed {
            Ok(documents) => documents.into_iter().map(|(root, _)| root).collect(),
            Err(error) => {
                let message =
                    format!("this text is not read, as its line {} is {}", error.line, error.message);
                self.doubt(&Cursor::root(scalar), Cause::Unread, message, "correct it");
                return None;
            }
        };
        self.add_finish(scalar, YamlInText { scalar: scalar.clone(), roots: roots.clone() });
        self.embedded.documents.insert(key, roots.clone());
        Some(roots)
    }

    /// A scalar for each range of a scalar's text.
    pub(crate) fn parts_of(&mut self, scalar: &Node, ranges: &[Range<usize>]) -> Vec<Node> {
        if let Some(parts) = self.embedded.parts.get(&scalar.id()) {
            return parts.clone();
        }
        let text = scalar.text().unwrap_or_default();
        let parts: Vec<_> =
            ranges.iter().map(|range| self.new_scalar(scalar, &text[range.clone()])).collect();
        let placed = ranges.iter().cloned().zip(parts.iter().cloned()).collect();
        self.add_finish(scalar, PartsOfText { scalar: scalar.clone(), parts: placed });
        self.embedded.parts.insert(scalar.id(), parts.clone());
        parts
    }

    /// A file's text as one scalar. It is empty if the file is not text.
    pub(crate) fn text_of_file(&mut self, index: usize) -> Node {
        if let Some(scalar) = self.embedded.files.get(&index) {
            return scalar.clone();
        }
        let id = Id { file: index as u32, serial: self.new_serial() };
        let text = Scalar::new(plain_text(&self.inputs.sources[index]).unwrap_or_default(), Style::Double);
        let scalar = Node::new(Position { id, line: 1, span: 0..0 }, Value::Scalar(text));
        self.add_finish(&scalar, WholeFile(scalar.clone()));
        self.embedded.files.insert(index, scalar.clone());
        scalar
    }

    /// The spans of embedded values do not point into a file, so they must not decide what a copy of it keeps.
    pub(crate) fn forget_embedded_spans(&mut self) {
        for nodes in [&mut self.provenance.scalars, &mut self.provenance.texts] {
            nodes.retain(|node| node.id().serial < FIRST_SERIAL);
        }
    }
}
