//! Formats that are lines and not YAML, parsed into the same tree: plain lists, and blocks of `Key: value`.

use std::ops::Range;

use super::yaml::{Entry, Id, Map, Node, Position, Scalar, Style, Value};

/// Makes nodes of parts of one text.
struct Slices<'a> {
    text: &'a str,
    last: Id,
}

impl Slices<'_> {
    fn node(&mut self, line: usize, span: Range<usize>, value: Value) -> Node {
        self.last.serial += 1;
        Node::new(Position { id: self.last, line, span }, value)
    }

    fn scalar(&mut self, line: usize, part: &str) -> Node {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.node(line, start..start + part.len(), Value::Scalar(Scalar::new(part, Style::Bare)))
    }
}

fn root(text: &str, file: u32, items: impl FnOnce(&mut Slices) -> Vec<Node>) -> Node {
    let id = Id { file, serial: 1 };
    let items = items(&mut Slices { text, last: id });
    Node::new(Position { id, line: 1, span: 0..text.len() }, Value::List(items.into()))
}

/// Numbered from 1.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    (1..).zip(lines.map(str::trim))
}

/// The lines that say something, without their `#` comments.
pub(crate) fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let uncommented =
        lines(text).map(|(number, line)| (number, line.split('#').next().unwrap_or(line).trim_end()));
    uncommented.filter(|(_, line)| !line.is_empty())
}

/// A list with an item for each of the [`entries`]. `item` picks the part of the line that counts.
pub(crate) fn list(text: &str, file: u32, item: impl Fn(&str) -> &str) -> Node {
    root(text, file, |slices| entries(text).map(|(number, line)| slices.scalar(number, item(line))).collect())
}

/// A list with a map for each block of `Key: value` lines.
pub(crate) fn blocks(text: &str, file: u32) -> Node {
    root(text, file, |slices| {
        let lines: Vec<_> = lines(text).collect();
        let blocks = lines.split(|(_, line)| line.is_empty()).filter(|block| !block.is_empty());
        let maps = blocks.map(|block| {
            let mut map = Map::default();
            for &(number, line) in block {
                if let Some((name, value)) = line.split_once(':') {
                    let (key, value) = (slices.scalar(number, name), slices.scalar(number, value.trim()));
                    map.insert_over(Entry { key, value, merged: false });
                }
            }
            slices.node(block[0].0, 0..0, Value::Map(map.packed()))
        });
        maps.collect()
    })
}

/// A list with an item for each line, together with those that a final `\` joins to it. A comment starts with a `#`
/// that begins a word.
pub(crate) fn continued(text: &str, file: u32) -> Node {
    let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    root(text, file, |slices| {
        let mut items = Vec::new();
        let mut open: Option<(usize, Range<usize>)> = None;
        for (number, line) in lines(text).chain([(0, &text[text.len()..])]) {
            let mut marks = line.match_indices('#').map(|(at, _)| at);
            let comment = marks.find(|&at| at == 0 || line[..at].ends_with([' ', '\t']));
            let line = line[..comment.unwrap_or(line.len())].trim_end();
            if !line.is_empty() {
                let (_, span) = open.get_or_insert((number, offset(line)..0));
                span.end = offset(line) + line.len();
            }
            if !line.ends_with('\\')
                && let Some((first, span)) = open.take()
            {
                items.push(slices.scalar(first, &text[span]));
            }
        }
        items
    })
}
