//! The two formats that are lines and not YAML: plain lists of images, and a CSAR's `TOSCA.meta`.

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
        Node::new(Position { id: self.last, line, origin: span.clone(), span }, None, value)
    }

    fn scalar(&mut self, line: usize, part: &str) -> Node {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.node(line, start..start + part.len(), Value::Scalar(Scalar::new(part, Style::Bare)))
    }
}

fn root(text: &str, file: u32, items: impl FnOnce(&mut Slices) -> Vec<Node>) -> Node {
    let id = Id { file, serial: 1 };
    let items = items(&mut Slices { text, last: id });
    Node::new(
        Position { id, line: 1, span: 0..text.len(), origin: 0..text.len() },
        None,
        Value::List { items, flow: false },
    )
}

/// Numbered from 1.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    (1..).zip(lines.map(str::trim))
}

fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let uncommented =
        lines(text).map(|(number, line)| (number, line.split('#').next().unwrap_or(line).trim_end()));
    uncommented.filter(|(_, line)| !line.is_empty())
}

/// Bare names such as `postgres` could be any text, so they count only in a `.txt` file.
pub fn is_image_list(text: &str, path: &str) -> bool {
    let yaml =
        |line: &str| line.contains(": ") || line.ends_with(':') || line.starts_with(['-', '{', '[', '%']);
    let image = |line: &str| !line.contains(' ') && (line.contains(['/', ':']) || path.ends_with(".txt"));
    let sourced = entries(text).next().is_some()
        && has_sources(text)
        && (path.contains("sources") || text.contains(','));
    !entries(text).any(|(_, line)| yaml(line)) && (sourced || entries(text).any(|(_, line)| image(line)))
}

/// Whether every line is `IMAGE source,source`, as Rancher writes them.
fn has_sources(text: &str) -> bool {
    entries(text).all(|(_, line)| {
        line.split_once(' ')
            .is_some_and(|(image, sources)| image.contains(':') && !sources.contains([' ', '/']))
    })
}

pub fn image_list(text: &str, file: u32) -> Node {
    let sourced = has_sources(text);
    root(text, file, |slices| {
        let images = entries(text).map(|(number, line)| {
            slices.scalar(number, line.split(' ').next().filter(|_| sourced).unwrap_or(line))
        });
        images.collect()
    })
}

/// A list with a map for each block of `Key: value` lines.
pub fn blocks(text: &str, file: u32) -> Node {
    root(text, file, |slices| {
        let lines: Vec<_> = lines(text).collect();
        let blocks = lines.split(|(_, line)| line.is_empty()).filter(|block| !block.is_empty());
        let maps = blocks.map(|block| {
            let mut map = Map::default();
            for &(number, line) in block {
                if let Some((name, value)) = line.split_once(':') {
                    let (key, value) = (slices.scalar(number, name), slices.scalar(number, value.trim()));
                    map.hidden.extend(map.entries.insert(name.into(), Entry { key, value, merged: false }));
                }
            }
            slices.node(block[0].0, 0..0, Value::Map(Box::new(map)))
        });
        maps.collect()
    })
}
