//! Knows a secret by its shape or by its text, and cuts it out of a document.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    airship,
    jinja::Template,
    source::{Edit, trimmed},
    yaml::{self, Node},
};

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?m)(^["']?kind["']?:\s*["']?Secret\b|\bstringData["']?:|kind["']?:\s*["']?Secret\b(?s:.*)\bdata["']?:|^schema:\s*["']?(deckhand/(Passphrase|Certificate|\w*Key)|pegleg/PeglegManagedDocument)|storagePolicy:\s*["']?encrypted)"#,
    )
    .expect("a valid pattern")
});

static KIND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\bkind["']?:\s*["']?Secret\b"#).expect("a valid pattern"));

pub fn is_secret(node: &Node) -> bool {
    let contents = ["data", "stringData", "apiVersion"].iter().any(|key| node.get(key).is_some());
    // A reference to a Secret has a name of its own; a Secret has it in its metadata.
    node.text_at("kind") == Some("Secret") && contents && node.get("name").is_none()
        || airship::is_secret(node)
}

/// Whether a string, or an item of a list in a template, is a Secret written as YAML or JSON.
fn spells_secret(text: &str) -> bool {
    text.contains("Secret")
        && KIND.is_match(text)
        && (SECRET.is_match(text) || text.contains("data:") || text.contains("\"data\""))
}

/// Puts a stand-in where a scalar's text is written.
pub fn withhold(text: &str, node: &Node) -> Edit {
    (trimmed(text, node.position.origin.clone()), "withheld".to_owned())
}

/// Adds the scalars under `node` that have text, with those that a duplicate key hides.
pub fn scalars(node: &Node, found: &mut Vec<Node>) {
    found.extend(node.text().filter(|text| !text.trim().is_empty()).map(|_| node.clone()));
    let hidden = node.map().into_iter().flat_map(|map| &map.hidden).map(|entry| &entry.value);
    node.children().chain(hidden).for_each(|child| scalars(child, found));
}

pub fn cut_secrets(text: &str, node: &Node, is_item: bool, cuts: &mut Vec<Edit>) {
    if node.anchor.is_some() {
        return;
    }
    if node.text().is_some_and(spells_secret) {
        return cuts.push(withhold(text, node));
    }
    if !is_secret(node) {
        let own = node.map().into_iter().flat_map(|map| map.written()).map(|entry| &entry.value);
        let block_list = matches!(node.value, yaml::Value::List { flow: false, .. });
        return node
            .list()
            .unwrap_or_default()
            .iter()
            .chain(own)
            .for_each(|child| cut_secrets(text, child, block_list, cuts));
    }
    let span = node.span();
    let end = trimmed(text, span.clone()).end;
    // The span of a block map runs on to the next token, which may be the next item's dash.
    let end = text[..end]
        .strip_suffix('-')
        .map(str::trim_end)
        .filter(|rest| text[rest.len()..end].contains('\n'))
        .map_or(end, str::len);
    cuts.push(match text[..span.start].trim_end().strip_suffix('-').filter(|_| is_item) {
        Some(before) => (before.trim_end_matches(' ').len()..end, String::new()),
        None => (span.start..end, "{}".to_owned()),
    });
}

/// A branch that was not rendered can hold a secret too, so a template is judged by its text.
pub fn template_without_secrets(text: &str) -> String {
    static START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^---").expect("a valid pattern"));
    let starts: Vec<_> =
        [0].into_iter().chain(START.find_iter(text).map(|found| found.start())).chain([text.len()]).collect();
    let parts = starts.windows(2).map(|pair| without_secret_items(&text[pair[0]..pair[1]]));
    parts
        .map(
            |part| {
                if SECRET.is_match(&part) || has_data_first(&part) {
                    Template::open_tags(&part)
                } else {
                    part
                }
            },
        )
        .collect()
}

/// Whether a Secret has its `data` above its `kind`, as sorted keys put it.
fn has_data_first(text: &str) -> bool {
    // The indents of the `data` keys whose maps are still open.
    let mut open: Vec<usize> = Vec::new();
    text.lines().filter(|line| is_yaml(line)).any(|line| {
        let (rest, depth) = (line.trim_start(), indent(line));
        open.retain(|&outer| outer <= depth);
        open.extend((rest.starts_with("data:") && open.last() != Some(&depth)).then_some(depth));
        open.contains(&depth) && KIND.is_match(rest) && !rest.starts_with('-')
    })
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Comments and tags stand at any indent.
fn is_yaml(line: &str) -> bool {
    let line = line.trim();
    !(line.is_empty() || ["#", "{%", "{#", "{{"].iter().any(|mark| line.starts_with(mark)))
}

fn without_secret_items(text: &str) -> String {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let (mut out, mut done) = (String::new(), 0);
    for index in (0..lines.len()).filter(|&index| KIND.is_match(lines[index])) {
        if let Some(item) = item_around(&lines, index).filter(|item| item.start >= done) {
            let text = lines[item.clone()].concat();
            if spells_secret(&text) {
                out += &(lines[done..item.start].concat() + &Template::open_tags(&text));
                done = item.end;
            }
        }
    }
    out + &lines[done..].concat()
}

/// The lines of the innermost item of a block list that holds the line `index`.
fn item_around(lines: &[&str], index: usize) -> Option<Range<usize>> {
    let indent = |at: usize| indent(lines[at]);
    let counts = |at: &usize| is_yaml(lines[*at]);
    let mut start = index;
    while lines[start].split_whitespace().next() != Some("-") {
        let depth = Some(indent(start)).filter(|depth| *depth > 0)?;
        start = (0..start).rev().filter(counts).find(|&at| indent(at) < depth)?;
    }
    let next = (index + 1..lines.len()).filter(counts).find(|&at| indent(at) <= indent(start));
    let inside = |at: &usize| counts(at) || indent(*at) > indent(start);
    Some(start..1 + (index..next.unwrap_or(lines.len())).rfind(inside)?)
}
