//! Turns changes of values into the smallest edits of bytes.
//!
//! An alias stays for as long as its anchor still gives the right value; otherwise that value is written out.

use std::{collections::HashSet, ops::Range};

use super::{
    changes::{Changes, Intended},
    spell,
};
use crate::text::{
    span::{Edit, trimmed},
    yaml::{Entry, Map, Node, Style, Value},
};

/// The edits for the documents of one file, in order.
pub(crate) fn edits<'a>(text: &str, roots: impl Iterator<Item = &'a Node>, changes: &Changes) -> Vec<Edit> {
    let line_end = match text.find(['\r', '\n']).map(|at| &text[at..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) if rest.starts_with('\r') => "\r",
        _ => "\n",
    };
    let mut editor = Editor { text, line_end, changes, edits: Vec::new() };
    roots.for_each(|root| editor.node(root, false));
    editor.edits.sort_by_key(|(span, _)| (span.start, span.end));
    editor.edits
}

struct Editor<'a> {
    text: &'a str,
    line_end: &'a str,
    changes: &'a Changes,
    edits: Vec<Edit>,
}

impl Editor<'_> {
    fn node(&mut self, node: &Node, in_flow: bool) {
        if let Some(anchor) = node.anchor() {
            let intended = self.changes.intended(node);
            if self.changes.is_removed(anchor) || intended != self.changes.intended(anchor) {
                self.edits.push((node.span(), spell::flow(&intended)));
            }
            return;
        }
        match node.value() {
            Value::List(items) if items.is_empty() && self.changes.is_replaced(node) => {
                self.edits.push((node.span(), spell::flow(&self.changes.intended(node))));
            }
            Value::Scalar(scalar) => {
                match self.changes.is_replaced(node).then(|| self.changes.intended(node)) {
                    Some(Intended::Text(new)) => self.scalar(node, scalar.style, &new, in_flow),
                    Some(new) => self.edits.push((node.span(), spell::flow(&new))),
                    None => {}
                }
            }
            Value::List(items) => {
                items.iter().for_each(|item| self.node(item, node.is_flow()));
                self.append(node, items);
            }
            Value::Map(map) => self.map(node, map),
        }
    }

    fn append(&mut self, list: &Node, items: &[Node]) {
        let (new, Some(last)) = (self.changes.appended(list), items.last()) else { return };
        if new.is_empty() {
            return;
        }
        let end = self.end_of(last);
        if list.is_flow() {
            self.edits.push((end..end, new.iter().map(|item| format!(", {}", spell::flow(item))).collect()));
            return;
        }
        let end = self.text[end..].find(['\r', '\n']).map_or(self.text.len(), |at| end + at);
        let mut lines = self.text[..items[0].span().start].rsplit(['\r', '\n']);
        let dash = lines
            .find(|line| line.trim_start().starts_with('-'))
            .and_then(|line| line.rfind("- ").or(line.rfind('-')));
        self.edits
            .push((end..end, spell::block_items(new, &" ".repeat(dash.unwrap_or_default()), self.line_end)));
    }

    /// Where the last thing that is written for a node ends. A block's own span takes in the comments after it.
    fn end_of(&self, node: &Node) -> usize {
        match node.value() {
            _ if node.is_flow() || node.anchor().is_some() => None,
            Value::List(items) => items.last().map(|last| self.end_of(last)),
            Value::Map(map) => {
                let end = |entry: &Entry| {
                    if Self::is_blank(entry) { self.extent(entry).end } else { self.end_of(&entry.value) }
                };
                map.written().map(end).max()
            }
            Value::Scalar(_) => None,
        }
        .unwrap_or_else(|| trimmed(self.text, node.span()).end)
    }

    fn scalar(&mut self, node: &Node, style: Style, new: &str, in_flow: bool) {
        let span = trimmed(self.text, node.span());
        let spelled = match style {
            Style::Literal | Style::Folded => {
                spell::reworded(&self.text[span.clone()], node.text().unwrap_or_default(), new)
                    .unwrap_or_else(|| spell::block(new, style, &self.indent(span.start), self.line_end))
            }
            _ => spell::scalar(new, style, in_flow),
        };
        self.edits.push((span, spelled));
    }

    fn line_start(&self, at: usize) -> usize {
        let mark = self.text.len() - self.text.trim_start_matches('\u{feff}').len();
        self.text[..at].rfind(['\n', '\r']).map_or(mark.min(at), |end| end + 1)
    }

    fn indent(&self, at: usize) -> String {
        " ".repeat(self.text[self.line_start(at)..at].chars().count())
    }

    /// Whether nothing was written for the value, so that it has no bytes to replace.
    fn is_blank(entry: &Entry) -> bool {
        let blank =
            entry.value.scalar().is_some_and(|scalar| scalar.text.is_empty() && scalar.style == Style::Plain);
        blank && entry.value.anchor().is_none()
    }

    /// Whether the value is written `{}`, with no anchor or tag, and gains entries.
    fn is_filled(&self, entry: &Entry) -> bool {
        let written = self.text.get(entry.key.span().end..entry.value.span().end);
        written.is_some_and(|text| text.trim_end() == ": {}")
            && self.changes.additions(&entry.value).next().is_some()
    }

    /// From the key to the end of a scalar value.
    fn extent(&self, entry: &Entry) -> Range<usize> {
        let key = entry.key.span();
        if !Self::is_blank(entry) {
            return key.start..trimmed(self.text, entry.value.span()).end;
        }
        let rest = self.text[key.end..].trim_start_matches([' ', '\t']);
        key.start..rest.strip_prefix(':').map_or(key.end, |rest| self.text.len() - rest.len())
    }

    fn map(&mut self, node: &Node, map: &Map) {
        let mut written: Vec<_> = map.written().collect();
        written.sort_by_key(|entry| entry.key.id());
        let changes = self.changes;
        let flow = node.is_flow();
        let stays = |entry: &Entry| !changes.is_removed(&entry.value);
        let added = changes.additions(node);
        let Some(first) = written.iter().find(|entry| stays(entry)) else {
            let added: Vec<_> = added.collect();
            if let ([old], [(key, value @ Intended::Text(text))]) = (&written[..], &added[..])
                && !text.contains('\n')
            {
                // One entry takes the other's place, so the map keeps its style.
                let extent = self.extent(old);
                self.edits.push((extent.clone(), self.entry(key, value, extent.start, flow)));
            } else if !written.is_empty() || !added.is_empty() {
                let ends = written.first().zip(written.last()).filter(|_| !flow);
                let span =
                    ends.map_or(node.span(), |(first, last)| self.extent(first).start..self.extent(last).end);
                self.edits.push((span, spell::flow(&changes.intended(node))));
            }
            return;
        };
        let start = first.key.span().start;
        for (key, value) in added {
            let after =
                if flow { ", ".to_owned() } else { format!("{}{}", self.line_end, self.indent(start)) };
            self.edits.push((start..start, self.entry(key, value, start, flow) + &after));
        }
        let last = written.iter().rposition(|entry| stays(entry)).unwrap_or_default();
        for (index, entry) in written.iter().enumerate() {
            if !stays(entry) {
                let extent = self.extent(entry);
                let span = match flow {
                    false => self.with_its_line(extent),
                    true if index < last => extent.start..written[index + 1].key.span().start,
                    true => self.extent(written[index - 1]).end..extent.end,
                };
                self.edits.push((span, String::new()));
            } else if entry.is_merge() {
                self.merge(node, map, &entry.value);
            } else if let Some(new) = Some(&entry.value)
                .filter(|it| Self::is_blank(entry) && changes.is_replaced(it) || self.is_filled(entry))
                .map(|it| changes.intended(it))
            {
                let extent = self.extent(entry);
                let spelled = self.entry(entry.name(), &new, extent.start, flow);
                // A comment after the key would become part of a block scalar.
                let alone =
                    self.text[extent.end..].starts_with(['\r', '\n']) || !spelled.contains(self.line_end);
                self.edits
                    .push((extent, if alone { spelled } else { spell::flow_entry(entry.name(), &new) }));
            } else {
                self.node(&entry.value, flow);
            }
        }
    }

    fn entry(&self, key: &str, value: &Intended, at: usize, flow: bool) -> String {
        if flow {
            spell::flow_entry(key, value)
        } else {
            spell::block_entry(key, value, &self.indent(at), self.line_end)
        }
    }

    /// Widens `span` to its whole line, unless something else stands there.
    fn with_its_line(&self, span: Range<usize>) -> Range<usize> {
        let start = self.line_start(span.start);
        let rest = self.text[span.end..].trim_start_matches([' ', '\t']);
        let end = self.text.len() - rest.len();
        let ending = ["\r\n", "\n", "\r"].into_iter().find(|ending| rest.starts_with(ending));
        if self.text[start..span.start].trim().is_empty() && (ending.is_some() || rest.is_empty()) {
            start..end + ending.map_or(0, str::len)
        } else {
            span.start..end
        }
    }

    /// Keeps each alias of a `<<` that still supplies what the map must inherit from it.
    fn merge(&mut self, node: &Node, map: &Map, value: &Node) {
        let changes = self.changes;
        let intended = changes.intended_entries(node);
        let own = map.visible().iter().filter(|entry| !entry.merged && !changes.is_removed(&entry.value));
        let mut supplied: HashSet<String> = own
            .map(Entry::name)
            .chain(changes.additions(node).map(|(key, _)| key))
            .map(str::to_owned)
            .collect();
        let sources =
            value.list().filter(|_| value.anchor().is_none()).unwrap_or(std::slice::from_ref(value));
        for source in sources {
            let Some(anchor) = source.anchor().filter(|anchor| anchor.map().is_some()) else {
                self.node(source, true);
                supplied.extend(source.entries().map(|(key, _)| key.to_owned()));
                continue;
            };
            let mut offered = changes.intended_entries(anchor);
            offered.retain(|key, _| !supplied.contains(key));
            let mut wanted = intended.clone();
            wanted.retain(|key, _| {
                !supplied.contains(key) && (source.get(key).is_some() || offered.contains_key(key))
            });
            supplied.extend(wanted.keys().cloned());
            if offered != wanted {
                self.edits.push((source.span(), spell::flow(&Intended::Map(wanted))));
            }
        }
    }
}
