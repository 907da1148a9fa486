//! Cuts the objects that are secret as a whole out of a document, or out of a template's text.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::scan::content;
use crate::{
    families::is_secret,
    text::{
        jinja::Template,
        secrets::{Omission, Redaction, SECRET_KIND, mentions_secret, without},
        span::trimmed,
        yaml::Node,
    },
};

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?m)(^["']?kind["']?:\s*["']?Secret\b|\bstringData["']?:|kind["']?:\s*["']?Secret\b(?s:.*)\bdata["']?:|^schema:\s*["']?(deckhand/(Passphrase|Certificate|\w*Key)|pegleg/PeglegManagedDocument)|storagePolicy:\s*["']?encrypted)"#,
    )
    .expect("a valid pattern")
});

/// Whether a string, or an item of a list in a template, is a Secret written as YAML or JSON.
fn spells_secret(text: &str) -> bool {
    mentions_secret(text) && (SECRET.is_match(text) || text.contains("data:") || text.contains("\"data\""))
}

pub(crate) fn cut_secrets(text: &str, node: &Node, is_item: bool, cuts: &mut Vec<Redaction>) {
    if node.anchor().is_some() {
        return;
    }
    if node.text().is_some_and(spells_secret) {
        return cuts.push(Redaction::new(content(text, node), Omission::SecretDocument));
    }
    if !is_secret(node) {
        let own = node.map().into_iter().flat_map(|map| map.written()).map(|entry| &entry.value);
        let block_list = node.list().is_some() && !node.is_flow();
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
    let (span, replacement) = match text[..span.start].trim_end().strip_suffix('-').filter(|_| is_item) {
        Some(before) => (before.trim_end_matches(' ').len()..end, ""),
        None => (span.start..end, "{}"),
    };
    cuts.push(Redaction {
        replacement: replacement.to_owned(),
        ..Redaction::new(span, Omission::SecretDocument)
    });
}

/// A branch that was not rendered can hold a secret too, so a template is judged by its text.
pub(crate) fn cut_from_template(text: &str) -> Vec<Redaction> {
    static START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^---").expect("a valid pattern"));
    let starts: Vec<_> =
        [0].into_iter().chain(START.find_iter(text).map(|found| found.start())).chain([text.len()]).collect();
    let mut cuts = Vec::new();
    for pair in starts.windows(2) {
        let part = &text[pair[0]..pair[1]];
        let items = secret_items(part);
        let rest = without(part, items.clone());
        if SECRET.is_match(&rest) || has_data_first(&rest) {
            cuts.push(cut_keeping_tags(text, pair[0]..pair[1]));
        } else {
            cuts.extend(items.into_iter().map(|item| item.shifted(pair[0])));
        }
    }
    cuts
}

fn cut_keeping_tags(text: &str, span: Range<usize>) -> Redaction {
    Redaction {
        replacement: Template::open_tags(&text[span.clone()]),
        ..Redaction::new(span, Omission::SecretDocument)
    }
}

/// Whether a Secret has its `data` above its `kind`, as sorted keys put it.
fn has_data_first(text: &str) -> bool {
    // The indents of the `data` keys whose maps are still open.
    let mut open: Vec<usize> = Vec::new();
    text.lines().filter(|line| is_yaml(line)).any(|line| {
        let (rest, depth) = (line.trim_start(), indent(line));
        open.retain(|&outer| outer <= depth);
        open.extend((rest.starts_with("data:") && open.last() != Some(&depth)).then_some(depth));
        open.contains(&depth) && SECRET_KIND.is_match(rest) && !rest.starts_with('-')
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

fn secret_items(text: &str) -> Vec<Redaction> {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let mut starts = vec![0];
    for line in &lines {
        starts.push(starts[starts.len() - 1] + line.len());
    }
    let mut cuts = Vec::new();
    let mut done = 0;
    for index in (0..lines.len()).filter(|&index| SECRET_KIND.is_match(lines[index])) {
        if let Some(item) = item_around(&lines, index).filter(|item| item.start >= done) {
            let span = starts[item.start]..starts[item.end];
            if spells_secret(&text[span.clone()]) {
                cuts.push(cut_keeping_tags(text, span));
                done = item.end;
            }
        }
    }
    cuts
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
