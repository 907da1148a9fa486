//! TOML, parsed into the same tree as YAML, so that one editor serves both.

use std::ops::Range;

use toml::de::{DeTable, DeValue};

use super::{
    source::Parsed,
    yaml::{Entry, Id, Map, Node, Position, Scalar, Style, SyntaxError, Value},
};

pub(crate) fn parse(text: &str, file: u32) -> Result<Parsed, SyntaxError> {
    let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let mut builder = Builder { text, line_ends, last: Id { file, serial: 0 } };
    let table = DeTable::parse(text).map_err(|cause| SyntaxError {
        line: cause.span().map_or(0, |span| builder.line(span.start)),
        message: format!("not valid TOML: {}", cause.message()),
    })?;
    let root = builder.node(&DeValue::Table(table.into_inner()), 0..text.len());
    Ok(vec![(root, 0..text.len())])
}

struct Builder<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
    last: Id,
}

impl Builder<'_> {
    fn line(&self, offset: usize) -> usize {
        1 + self.line_ends.partition_point(|end| *end < offset)
    }

    fn node(&mut self, value: &DeValue, span: Range<usize>) -> Node {
        self.last.serial += 1;
        let position = Position { id: self.last, line: self.line(span.start), span: span.clone() };
        let value = match value {
            // A string is written back as JSON would have it, which is TOML too.
            DeValue::String(text) => Value::Scalar(Scalar::new(text, Style::Double)),
            DeValue::Array(items) => {
                Value::List(items.iter().map(|item| self.node(item.get_ref(), item.span())).collect())
            }
            DeValue::Table(table) => Value::Map(self.map(table)),
            _ => Value::Scalar(Scalar::new(&self.text[span], Style::Plain)),
        };
        let is_flow = !matches!(value, Value::Scalar(_));
        Node::collection(position, value, is_flow)
    }

    fn map(&mut self, table: &DeTable) -> Map {
        let mut written: Vec<_> = table.iter().collect();
        written.sort_by_key(|(key, _)| key.span().start);
        let mut map = Map::default();
        for (name, value) in written {
            let key = self.node(&DeValue::String(name.get_ref().clone()), name.span());
            let value = self.node(value.get_ref(), value.span());
            map.insert(Entry { key, value, merged: false });
        }
        map.packed()
    }
}
