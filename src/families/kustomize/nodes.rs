//! Changed copies of nodes. A copy keeps its id, so an edit of it reaches the file that holds the original.

use crate::text::yaml::{Cursor, Entry, Map, Node, Scalar, Style, Value};

pub(crate) fn at_path(root: &Cursor, dotted: &str) -> Option<Cursor> {
    dotted.split('.').try_fold(root.clone(), |at, key| at.at(key))
}

pub(crate) fn text_at_path<'a>(root: &'a Node, dotted: &str) -> Option<&'a str> {
    dotted.split('.').try_fold(root, |node, key| node.get(key))?.text().filter(|text| !text.is_empty())
}

/// A text that no file holds.
pub(crate) fn text(near: &Node, text: &str) -> Node {
    Node::unwritten(near, Value::Scalar(Scalar::new(text, Style::Double)))
}

/// A map that no file holds.
pub(crate) fn map_of<'a>(near: &Node, entries: impl IntoIterator<Item = (&'a str, Node)>) -> Node {
    let mut map = Node::unwritten(near, Value::Map(Map::default()));
    entries.into_iter().for_each(|(key, value)| put(&mut map, key, value));
    map
}

pub(super) fn put(map: &mut Node, key: &str, value: Node) {
    if let Value::Map(map) = map.value_mut() {
        map.insert(Entry::unwritten(key, value));
    }
}

pub(super) fn remove(map: &mut Node, key: &str) -> Option<Node> {
    let Value::Map(map) = map.value_mut() else { return None };
    map.remove(key).map(|entry| entry.value)
}

/// By its key, or by its index in a list.
pub(super) fn child_mut<'a>(node: &'a mut Node, step: &str) -> Option<&'a mut Node> {
    match node.value_mut() {
        Value::Map(map) => map.get_mut(step).map(|entry| &mut entry.value),
        Value::List(items) => items.get_mut(step.parse::<usize>().ok()?),
        Value::Scalar(_) => None,
    }
}

pub(super) fn children_mut(node: &mut Node) -> Vec<(&str, &mut Node)> {
    match node.value_mut() {
        Value::Map(map) => map.visible_mut().iter_mut().map(Entry::name_and_value_mut).collect(),
        Value::List(items) => items.iter_mut().map(|item| ("", item)).collect(),
        Value::Scalar(_) => Vec::new(),
    }
}

/// Makes the maps on the way.
pub(crate) fn put_at(node: &mut Node, keys: &[&str], value: Node) {
    match keys {
        [] => *node = value,
        [key] => put(node, key, value),
        [key, rest @ ..] => {
            if node.get(key).is_none_or(|child| child.map().is_none()) {
                put(node, key, map_of(&value, []));
            }
            if let Some(child) = child_mut(node, key) {
                put_at(child, rest, value);
            }
        }
    }
}

/// The same scalar with another text.
pub(crate) fn reworded(scalar: &Node, text: &str) -> Node {
    let mut copy = scalar.clone();
    if let Value::Scalar(scalar) = copy.value_mut() {
        scalar.text = text.into();
    }
    copy
}

/// A copy in which `change` has been offered each scalar that has text.
pub(crate) fn with_texts(node: &Node, change: &mut impl FnMut(&Node, &str) -> Option<Node>) -> Node {
    if let Some(text) = node.text() {
        return change(node, text).unwrap_or_else(|| node.clone());
    }
    let mut copy = node.clone();
    for (_, child) in children_mut(&mut copy) {
        *child = with_texts(child, change);
    }
    copy
}
