//! Deckhand's paths, such as `.files[0].tar_url`, and changes to a tree at one of them.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::yaml::{Entry, Map, Node, Value};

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
pub(crate) fn slot<'a>(node: &'a mut Node, path: &[Step], at: &Node) -> Option<&'a mut Node> {
    path.iter().try_fold(node, |node, step| {
        if node.is_null() {
            let empty = match step {
                Step::Key(_) => Value::Map(Map::default()),
                Step::Index(_) => Value::List(Box::default()),
            };
            *node = Node::unwritten(at, empty);
        }
        if let Step::Index(index) = *step
            && (node.list()?.len()..MAX_INDEX).contains(&index)
        {
            node.edit_list(|items| items.resize(index + 1, Node::null(at)));
        }
        match (*step, node.value_mut()) {
            (Step::Key(key), Value::Map(map)) => {
                if map.get(key).is_none() {
                    map.insert(Entry::unwritten(key, Node::null(at)));
                }
                map.get_mut(key).map(|entry| &mut entry.value)
            }
            (Step::Index(index), Value::List(items)) => items.get_mut(index),
            _ => None,
        }
    })
}

pub(crate) fn delete(node: &mut Node, path: &[Step], at: &Node) -> Option<()> {
    get(node, path)?;
    let Some((last, parents)) = path.split_last() else {
        *node = Node::null(at);
        return Some(());
    };
    let parent = slot(node, parents, at)?;
    match (*last, parent.value_mut()) {
        (Step::Key(key), Value::Map(map)) => map.remove(key).map(drop),
        (Step::Index(index), _) => parent.edit_list(|items| drop(items.remove(index))),
        _ => None,
    }
}

/// Joins maps at every depth; anything else is replaced. A joined map takes the child's identity, so that
/// a key which the rewriter adds to it goes to the child.
pub(crate) fn merge(parent: &Node, child: &Node) -> Node {
    let (Some(under), Some(over)) = (parent.map(), child.map()) else { return child.clone() };
    let mut joined = under.clone();
    joined.visible_mut().iter_mut().for_each(|entry| entry.merged = true);
    over.hidden().iter().for_each(|entry| joined.hide(entry.clone()));
    for entry in over.visible() {
        let value =
            parent.get(entry.name()).map_or_else(|| entry.value.clone(), |old| merge(old, &entry.value));
        joined.insert_over(Entry { value, ..entry.clone() });
    }
    child.with_value(Value::Map(joined))
}
