//! Builds trees from the parser's events, within stated limits.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    ops::Range,
};

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};
use hashbrown::HashTable;

use super::{Entry, Id, Map, Node, Position, Scalar, Style, Type, Value, entries::exact};
use crate::base::{Error, Result};

pub(crate) const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 128;
/// The values, and the bytes of text, that a file's aliases may stand for, all together.
const MAX_ALIASED_VALUES: usize = 1_000_000;
const MAX_ALIASED_BYTES: usize = 4 * MAX_BYTES;
/// How many different scalars are remembered, so that their repeats can share them, and how long one may be.
const MAX_SHARED_SCALARS: usize = 1 << 14;
const MAX_SHARED_BYTES: usize = 128;

#[derive(Clone, Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

impl From<SyntaxError> for Error {
    fn from(error: SyntaxError) -> Self {
        Self::input(format!("line {}: {}", error.line, error.message))
    }
}

pub(crate) fn decode(bytes: &[u8]) -> Result<&str, SyntaxError> {
    if bytes.len() > MAX_BYTES {
        let message = format!("the file is over the limit of {} MiB for a document", MAX_BYTES >> 20);
        return Err(SyntaxError { line: 0, message });
    }
    decode_any_size(bytes)
}

/// For a file that is no document, and that its caller has bounded.
pub(crate) fn decode_any_size(bytes: &[u8]) -> Result<&str, SyntaxError> {
    str::from_utf8(bytes).map_err(|error| SyntaxError {
        line: 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count(),
        message: "the file is not UTF-8 text; save it as UTF-8".to_owned(),
    })
}

pub(crate) fn parse_bytes(bytes: &[u8]) -> Result<Vec<Node>, SyntaxError> {
    Ok(parse(decode(bytes)?, 0)?.into_iter().map(|(root, _)| root).collect())
}

/// Each document of a stream that is not empty, with the bytes that belong to it.
pub(crate) fn parse(text: &str, file: u32) -> Result<Vec<(Node, Range<usize>)>, SyntaxError> {
    parse_after(text, &mut Id { file, serial: 0 }, 0)
}

/// The first document that is not empty. What follows it is not looked at.
pub(super) fn parse_first(text: &str) -> Result<Option<Node>, SyntaxError> {
    let mut builder = Builder::new(text, Id { file: 0, serial: 0 }, 0);
    while let Some(event) = builder.next_document()? {
        let root = builder.node(event, 0)?;
        if !root.is_null() {
            return Ok(Some(root));
        }
    }
    Ok(None)
}

/// For a text inside a file. Its ids follow `last`, which moves on, and its lines follow `lines_before`.
pub(crate) fn parse_after(
    text: &str,
    last: &mut Id,
    lines_before: usize,
) -> Result<Vec<(Node, Range<usize>)>, SyntaxError> {
    let mut builder = Builder::new(text, *last, lines_before);
    let mut documents: Vec<(Node, Range<usize>)> = Vec::new();
    let mut start = 0;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::DocumentStart { .. }, span) => {
                if let Some((_, previous)) = documents.last_mut() {
                    start = start.max(opening(text, previous.start, bytes(span).start));
                    previous.end = start;
                }
                builder.anchors.clear();
                let event = builder.next()?;
                documents.push((builder.node(event, 0)?, start..text.len()));
            }
            _ => {}
        }
    }
    *last = builder.last;
    documents.retain(|(root, _)| !root.is_null());
    Ok(documents)
}

/// Where the document whose first token is at `token` begins: after a `...`, or else at that token's line.
fn opening(text: &str, floor: usize, token: usize) -> usize {
    let line = text[..token].rfind(['\n', '\r']).map_or(0, |end| end + 1);
    let marker = text[floor.min(line)..line].rfind("\n...").map(|at| floor + at + 1);
    marker.and_then(|at| text[at..line].find('\n').map(|end| at + end + 1)).unwrap_or(line)
}

fn bytes(span: Span) -> Range<usize> {
    span.byte_range().expect("text input has byte offsets")
}

fn refuse<T>(span: Span, message: impl Into<String>) -> Result<T, SyntaxError> {
    Err(SyntaxError { line: span.start.line(), message: message.into() })
}

fn check_depth(depth: usize, span: Span) -> Result<(), SyntaxError> {
    if depth > MAX_DEPTH {
        refuse(span, format!("nesting is over the limit of {MAX_DEPTH} levels"))
    } else {
        Ok(())
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Scalar {
    let tagged = tag.and_then(Tag::core_suffix).map(|suffix| match suffix {
        "null" => Type::Null,
        "bool" => Type::Bool,
        "int" => Type::Integer,
        "float" => Type::Float,
        "timestamp" => Type::Timestamp,
        _ => Type::String,
    });
    let style = match style {
        ScalarStyle::SingleQuoted { .. } => Style::Single,
        ScalarStyle::DoubleQuoted { .. } => Style::Double,
        ScalarStyle::Literal { .. } => Style::Literal,
        ScalarStyle::Folded { .. } => Style::Folded,
        _ => Style::Plain,
    };
    let absent = style == Style::Plain && span.is_empty();
    Scalar { text: if absent { "" } else { text }.into(), style, tagged }
}

#[derive(Default)]
struct Allowance {
    values: usize,
    bytes: usize,
}

pub(super) struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    last: Id,
    lines_before: usize,
    anchors: HashMap<usize, Node>,
    allowance: Allowance,
    /// Recent scalars, by their text.
    scalars: HashTable<Node>,
    hasher: RandomState,
}

/// An event, and where it stands.
pub(super) type Spanned<'a> = (Event<'a>, Span);

impl<'a> Builder<'a> {
    pub(super) fn new(text: &'a str, last: Id, lines_before: usize) -> Self {
        Self {
            parser: Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }),
            last,
            lines_before,
            anchors: HashMap::new(),
            allowance: Allowance::default(),
            scalars: HashTable::new(),
            hasher: RandomState::new(),
        }
    }

    pub(super) fn next(&mut self) -> Result<Spanned<'a>, SyntaxError> {
        match self.parser.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => Err(SyntaxError {
                line: error.marker().line(),
                message: format!("not valid YAML: {}", error.info()),
            }),
            None => Err(SyntaxError { line: 0, message: "not valid YAML: it ends early".to_owned() }),
        }
    }

    /// The event with which the next document's root begins.
    pub(super) fn next_document(&mut self) -> Result<Option<Spanned<'a>>, SyntaxError> {
        loop {
            match self.next()?.0 {
                Event::StreamEnd { .. } => return Ok(None),
                Event::DocumentStart { .. } => return self.next().map(Some),
                _ => {}
            }
        }
    }

    /// The next event of a collection, or none at its end, which is then written to `end`.
    pub(super) fn inside(&mut self, end: &mut usize) -> Result<Option<Spanned<'a>>, SyntaxError> {
        Ok(match self.next()? {
            (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, span) => {
                *end = bytes(span).end;
                None
            }
            event => Some(event),
        })
    }

    fn position(&mut self, line: usize, span: Range<usize>) -> Position {
        self.last.serial += 1;
        Position { id: self.last, line, span }
    }

    pub(super) fn node(&mut self, (event, span): Spanned, depth: usize) -> Result<Node, SyntaxError> {
        check_depth(depth, span)?;
        let mut position = self.position(self.lines_before + span.start.line(), bytes(span));
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.shared(position, scalar(&value, style, tag.as_deref(), span))
            }
            Event::Alias { anchor_id, .. } => {
                let Some(original) = self.anchors.get(&anchor_id).cloned() else {
                    return refuse(span, "an alias stands inside its own anchor, or in another document");
                };
                let value = self.copy(&original, &position, depth, span)?;
                return Ok(Node::aliased(position, &original, Some(original.clone()), value));
            }
            Event::SequenceStart { style, .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.inside(&mut position.span.end)? {
                    items.push(self.node(event, depth + 1)?);
                }
                Node::collection(position, Value::List(exact(items)), style == StructureStyle::Flow)
            }
            Event::MappingStart { style, .. } => {
                let map = self.map(&mut position.span.end, depth, |_| true)?;
                Node::collection(position, Value::Map(map), style == StructureStyle::Flow)
            }
            _ => return refuse(span, "not valid YAML: a value is missing"),
        };
        self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
    }

    /// The same, but a map may lack its keys other than `fields`.
    pub(super) fn part(
        &mut self,
        (event, span): Spanned,
        depth: usize,
        fields: &[&str],
    ) -> Result<Node, SyntaxError> {
        if !matches!(event, Event::MappingStart { .. }) || event.anchor_id().is_some() {
            return self.node((event, span), depth);
        }
        let mut position = self.position(self.lines_before + span.start.line(), bytes(span));
        let is_wanted = |key: &Event| match key {
            Event::Scalar { value, .. } => value == "<<" || fields.contains(&&**value),
            _ => true,
        };
        let map = self.map(&mut position.span.end, depth, is_wanted)?;
        Ok(Node::new(position, Value::Map(map)))
    }

    /// Passes over a value, and builds only what an alias may need later.
    fn skip(&mut self, (event, span): Spanned, depth: usize) -> Result<(), SyntaxError> {
        check_depth(depth, span)?;
        if event.anchor_id().is_some() {
            self.node((event, span), depth)?;
        } else if matches!(event, Event::SequenceStart { .. } | Event::MappingStart { .. }) {
            while let Some(event) = self.inside(&mut 0)? {
                self.skip(event, depth + 1)?;
            }
        }
        Ok(())
    }

    /// A node for a scalar, which shares its data with a recent one that is equal.
    fn shared(&mut self, position: Position, scalar: Scalar) -> Node {
        if scalar.text.len() > MAX_SHARED_BYTES {
            return Node::new(position, Value::Scalar(scalar));
        }
        let hash_of = |scalar: Option<&Scalar>| self.hasher.hash_one(scalar.map_or("", |it| &it.text));
        let hash = hash_of(Some(&scalar));
        if let Some(earlier) = self.scalars.find(hash, |earlier| earlier.scalar() == Some(&scalar)) {
            return earlier.repeated(position);
        }
        if self.scalars.len() == MAX_SHARED_SCALARS {
            self.scalars.clear();
        }
        let node = Node::new(position, Value::Scalar(scalar));
        self.scalars.insert_unique(hash, node.clone(), |node| hash_of(node.scalar()));
        node
    }

    /// The last of two equal keys wins, and a written key wins over a merged one.
    fn map(
        &mut self,
        end: &mut usize,
        depth: usize,
        is_wanted: impl Fn(&Event) -> bool,
    ) -> Result<Map, SyntaxError> {
        let refuse =
            |node: &Node, message: &str| SyntaxError { line: node.line(), message: message.to_owned() };
        let mut map = Map::default();
        while let Some(event) = self.inside(end)? {
            if !is_wanted(&event.0) {
                self.skip(event, depth + 1)?;
                let value = self.next()?;
                self.skip(value, depth + 1)?;
                continue;
            }
            let key = self.node(event, depth + 1)?;
            let event = self.next()?;
            let entry = Entry { key, value: self.node(event, depth + 1)?, merged: false };
            match entry.key.scalar().map(Scalar::is_merge_key) {
                None => return Err(refuse(&entry.key, "a key is a map or a list, not text")),
                Some(true) => map.hide(entry),
                Some(false) => map.insert_over(entry),
            }
        }
        let merges = map.hidden().iter().rev().filter(|entry| entry.is_merge());
        for merge in merges.map(|entry| entry.value.clone()).collect::<Vec<_>>() {
            for source in merge.list().unwrap_or(std::slice::from_ref(&merge)) {
                let source =
                    source.map().ok_or_else(|| refuse(source, "`<<` takes a map, or a list of maps"))?;
                for entry in source.visible() {
                    if map.get(entry.name()).is_none() {
                        map.insert(Entry { merged: true, ..entry.clone() });
                    }
                }
            }
        }
        Ok(map.packed())
    }

    /// A copy of `original`'s value, all of it placed at the alias.
    fn copy(
        &mut self,
        original: &Node,
        alias: &Position,
        depth: usize,
        span: Span,
    ) -> Result<Value, SyntaxError> {
        check_depth(depth, span)?;
        self.allowance.values += 1;
        self.allowance.bytes += original.scalar().map_or(0, |scalar| scalar.text.len());
        if self.allowance.values > MAX_ALIASED_VALUES || self.allowance.bytes > MAX_ALIASED_BYTES {
            let mebibytes = MAX_ALIASED_BYTES >> 20;
            return refuse(
                span,
                format!("aliases expand past the limit of {MAX_ALIASED_VALUES} values or {mebibytes} MiB"),
            );
        }
        let mut child = |node: &Node| {
            let value = self.copy(node, alias, depth + 1, span)?;
            Ok(Node::aliased(self.position(alias.line, alias.span.clone()), node, None, value))
        };
        Ok(match original.value() {
            Value::Scalar(scalar) => Value::Scalar(scalar.clone()),
            Value::List(items) => Value::List(items.iter().map(child).collect::<Result<_, SyntaxError>>()?),
            Value::Map(map) => {
                let mut copy = Map::default();
                for Entry { key, value, .. } in map.visible() {
                    copy.insert(Entry { key: child(key)?, value: child(value)?, merged: false });
                }
                Value::Map(copy.packed())
            }
        })
    }
}
