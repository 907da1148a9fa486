//! Deckhand's paths, such as `.files[0].tar_url`, and changes to a tree at one of them.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::text::yaml::{Entry, Node, Position, Value};

/// The steps in a path, and the largest index that it may add to a list.
const MAX_STEPS: usize = 128;
const MAX_INDEX: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

pub(crate) fn parse(path: &str) -> Option<Vec<Step<'_>>> {
    static STEP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?:\.?\[\d+\]|\.?\[?(?:'[^']*'|"[^"]*")\]?|\.?[^.\[\]*]+)"#).expect("a valid pattern")
    });
    let (mut rest, mut steps) = (path.trim().trim_start_matches('$'), Vec::new());
    while !matches!(rest, "" | ".") {
        let (step, after) = rest.split_at(STEP.find(rest).filter(|_| steps.len() < MAX_STEPS)?.end());
        let step = step.strip_prefix('.').unwrap_or(step);
        let inner = step.trim_matches(['[', ']']);
        steps.push(match inner.parse() {
            Ok(index) if inner != step => Step::Index(index),
            _ => Step::Key(inner.trim_matches(['\'', '"'])),
        });
        rest = after;
    }
    Some(steps)
}

pub(crate) fn get<'a>(node: &'a Node, path: &[Step]) -> Option<&'a Node> {
    path.iter().try_fold(node, |node, step| match *step {
        Step::Key(key) => node.get(key),
        Step::Index(index) => node.list()?.get(index),
    })
}

/// The place at `path`, made if it is absent. `at` is where the nodes so made are said to be.
pub(crate) fn slot<'a>(node: &'a mut Node, path: &[Step], at: &Position) -> Option<&'a mut Node> {
    path.iter().try_fold(node, |node, step| {
        if node.is_null() {
            let list = Value::List { items: Vec::new(), flow: false };
            *node = Node::unwritten(
                at,
                if matches!(step, Step::Key(_)) { Value::Map(Box::default()) } else { list },
            );
        }
        match (*step, node.value_mut()) {
            (Step::Key(key), Value::Map(map)) => {
                let entry = || Entry { key: Node::null(at), value: Node::null(at), merged: false };
                Some(&mut map.entries.entry(Arc::from(key)).or_insert_with(entry).value)
            }
            (Step::Index(index), Value::List { items, .. }) if index < items.len().max(MAX_INDEX) => {
                items.resize(items.len().max(index + 1), Node::null(at));
                items.get_mut(index)
            }
            _ => None,
        }
    })
}

pub(crate) fn delete(node: &mut Node, path: &[Step], at: &Position) -> Option<()> {
    get(node, path)?;
    let Some((last, parents)) = path.split_last() else {
        *node = Node::null(at);
        return Some(());
    };
    match (*last, slot(node, parents, at)?.value_mut()) {
        (Step::Key(key), Value::Map(map)) => map.entries.shift_remove(key).map(drop),
        (Step::Index(index), Value::List { items, .. }) => items.drain(index..=index).next().map(drop),
        _ => None,
    }
}

/// Joins maps at every depth; anything else is replaced. A joined map takes the child's identity, so that
/// a key which the rewriter adds to it goes to the child.
pub(crate) fn merge(parent: &Node, child: &Node) -> Node {
    let (Some(under), Some(over)) = (parent.map(), child.map()) else { return child.clone() };
    let mut joined = under.clone();
    joined.entries.values_mut().for_each(|entry| entry.merged = true);
    joined.hidden.extend(over.hidden.iter().cloned());
    for (name, entry) in &over.entries {
        let value = parent.get(name).map_or_else(|| entry.value.clone(), |old| merge(old, &entry.value));
        joined.hidden.extend(joined.entries.insert(name.clone(), Entry { value, ..entry.clone() }));
    }
    Node::new(child.position.clone(), None, Value::Map(Box::new(joined)))
}
