//! Builds trees from the parser's events, within stated limits.

use std::{collections::HashMap, ops::Range};

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};

use super::{Entry, Id, Map, Node, Position, Scalar, Style, Type, Value};
use crate::base::{Error, Result};

pub(crate) const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 128;
/// The values, and the bytes of text, that a file's aliases may stand for, all together.
const MAX_ALIASED_VALUES: usize = 1_000_000;
const MAX_ALIASED_BYTES: usize = 4 * MAX_BYTES;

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

/// For a text inside a file. Its ids follow `last`, which moves on, and its lines follow `lines_before`.
pub(crate) fn parse_after(
    text: &str,
    last: &mut Id,
    lines_before: usize,
) -> Result<Vec<(Node, Range<usize>)>, SyntaxError> {
    let mut builder = Builder {
        events: Events::new(text),
        next: *last,
        lines_before,
        anchors: HashMap::new(),
        allowance: Allowance::default(),
    };
    let mut documents: Vec<(Node, Range<usize>)> = Vec::new();
    let mut start = 0;
    loop {
        match builder.events.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::DocumentStart { .. }, span) => {
                if let Some((_, previous)) = documents.last_mut() {
                    start = start.max(opening(text, previous.start, bytes(span).start));
                    previous.end = start;
                }
                builder.anchors.clear();
                let event = builder.events.next()?;
                documents.push((builder.node(event, 0)?, start..text.len()));
            }
            _ => {}
        }
    }
    *last = builder.next;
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

pub(super) fn refuse<T>(span: Span, message: impl Into<String>) -> Result<T, SyntaxError> {
    Err(SyntaxError { line: span.start.line(), message: message.into() })
}

pub(super) fn check_depth(depth: usize, span: Span) -> Result<(), SyntaxError> {
    if depth > MAX_DEPTH {
        refuse(span, format!("nesting is over the limit of {MAX_DEPTH} levels"))
    } else {
        Ok(())
    }
}

pub(super) struct Events<'a>(Parser<'a, StrInput<'a>>);

impl<'a> Events<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self(Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }))
    }

    pub(crate) fn next(&mut self) -> Result<(Event<'a>, Span), SyntaxError> {
        match self.0.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => Err(SyntaxError {
                line: error.marker().line(),
                message: format!("not valid YAML: {}", error.info()),
            }),
            None => Err(SyntaxError { line: 0, message: "not valid YAML: it ends early".to_owned() }),
        }
    }
}

pub(super) fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Scalar {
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

struct Builder<'a> {
    events: Events<'a>,
    next: Id,
    lines_before: usize,
    anchors: HashMap<usize, Node>,
    allowance: Allowance,
}

impl Builder<'_> {
    fn position(&mut self, line: usize, span: Range<usize>) -> Position {
        self.next.serial += 1;
        Position { id: self.next, line, origin: span.clone(), span }
    }

    fn node(&mut self, (event, span): (Event, Span), depth: usize) -> Result<Node, SyntaxError> {
        check_depth(depth, span)?;
        let mut position = self.position(self.lines_before + span.start.line(), bytes(span));
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                Value::Scalar(scalar(&value, style, tag.as_deref(), span))
            }
            Event::Alias { anchor_id, .. } => {
                let Some(original) = self.anchors.get(&anchor_id).cloned() else {
                    return refuse(span, "an alias stands inside its own anchor, or in another document");
                };
                let value = self.copy(&original, &position, depth, span)?;
                position.origin = original.position.origin.clone();
                return Ok(Node::new(position, Some(original), value));
            }
            Event::SequenceStart { style, .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.inside(&mut position)? {
                    items.push(self.node(event, depth + 1)?);
                }
                Value::List { items, flow: style == StructureStyle::Flow }
            }
            Event::MappingStart { style, .. } => {
                let mut pairs = Vec::new();
                while let Some(event) = self.inside(&mut position)? {
                    let key = self.node(event, depth + 1)?;
                    let event = self.events.next()?;
                    pairs.push(Entry { key, value: self.node(event, depth + 1)?, merged: false });
                }
                map(pairs, style == StructureStyle::Flow)?
            }
            _ => return refuse(span, "not valid YAML: a value is missing"),
        };
        let node = Node::new(position, None, value);
        self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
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
            let origin = node.position.origin.clone();
            Ok(Node::new(Position { origin, ..self.position(alias.line, alias.span.clone()) }, None, value))
        };
        Ok(match &original.value {
            Value::Scalar(scalar) => Value::Scalar(scalar.clone()),
            Value::List { items, flow } => Value::List {
                items: items.iter().map(child).collect::<Result<_, SyntaxError>>()?,
                flow: *flow,
            },
            Value::Map(map) => {
                let mut copy = Map::default();
                for (name, Entry { key, value, .. }) in &map.entries {
                    copy.entries.insert(
                        name.clone(),
                        Entry { key: child(key)?, value: child(value)?, merged: false },
                    );
                }
                Value::Map(Box::new(copy))
            }
        })
    }
}

impl<'a> Builder<'a> {
    /// The next event of a collection, or none at its end.
    fn inside(&mut self, collection: &mut Position) -> Result<Option<(Event<'a>, Span)>, SyntaxError> {
        Ok(match self.events.next()? {
            (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, span) => {
                collection.span.end = bytes(span).end;
                None
            }
            event => Some(event),
        })
    }
}

/// The last of two equal keys wins, and a written key wins over a merged one.
fn map(pairs: Vec<Entry>, flow: bool) -> Result<Value, SyntaxError> {
    let refuse =
        |node: &Node, message: &str| SyntaxError { line: node.position.line, message: message.to_owned() };
    let mut map = Map { entries: indexmap::IndexMap::with_capacity(pairs.len()), hidden: Vec::new(), flow };
    for entry in pairs {
        let key =
            entry.key.scalar().ok_or_else(|| refuse(&entry.key, "a key is a map or a list, not text"))?;
        if key.is_merge_key() {
            map.hidden.push(entry);
        } else {
            map.hidden.extend(map.entries.insert(key.text.clone(), entry));
        }
    }
    for merge in map.hidden.iter().rev().filter(|entry| entry.is_merge()) {
        for source in merge.value.list().unwrap_or(std::slice::from_ref(&merge.value)) {
            let source = source.map().ok_or_else(|| refuse(source, "`<<` takes a map, or a list of maps"))?;
            for (name, entry) in &source.entries {
                map.entries.entry(name.clone()).or_insert_with(|| Entry { merged: true, ..entry.clone() });
            }
        }
    }
    Ok(Value::Map(Box::new(map)))
}
