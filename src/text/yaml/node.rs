//! The tree. An alias is expanded into a copy with its own ids, so that each use of an anchor can be
//! given a different value.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{Scalar, Style, Type};

/// One occurrence of a value. Layering and substitution move nodes about, and keep their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub file: u32,
    /// From 1. A value that is computed, and written nowhere, has 0.
    pub serial: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Position {
    pub id: Id,
    pub line: usize,
    /// In bytes. Quotes are inside it; an anchor, a tag and a block scalar's header are not.
    pub span: Range<usize>,
    /// Where the text stands: for a value under an alias, at the anchor.
    pub origin: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node(Arc<Data>);

#[derive(Clone, Debug)]
pub(crate) struct Data {
    pub position: Position,
    /// For an alias, the node that it copies.
    pub anchor: Option<Node>,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Scalar(Scalar),
    List { items: Vec<Node>, flow: bool },
    Map(Box<Map>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Map {
    /// What a YAML reader sees.
    pub entries: IndexMap<Arc<str>, Entry>,
    /// What it does not: `<<` itself, and entries that a later one overrides.
    pub hidden: Vec<Entry>,
    pub flow: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Node,
    pub value: Node,
    /// It is written elsewhere: it came through `<<`, or from a parent document.
    pub merged: bool,
}

impl Map {
    /// The entries that stand in the map's own text, in no order.
    pub(crate) fn written(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(|entry| !entry.merged).chain(&self.hidden)
    }
}

impl Entry {
    pub(crate) fn name(&self) -> &str {
        self.key.scalar().map_or("", |key| &key.text)
    }

    pub(crate) fn is_merge(&self) -> bool {
        self.key.scalar().is_some_and(Scalar::is_merge_key)
    }
}

impl Deref for Node {
    type Target = Data;

    fn deref(&self) -> &Data {
        &self.0
    }
}

impl Node {
    pub(crate) fn new(position: Position, anchor: Option<Node>, value: Value) -> Self {
        Self(Arc::new(Data { position, anchor, value }))
    }

    /// A computed value. Messages about it point at `near`.
    pub(crate) fn unwritten(near: &Position, value: Value) -> Self {
        Self::new(Position { id: Id { serial: 0, ..near.id }, ..near.clone() }, None, value)
    }

    pub(crate) fn null(near: &Position) -> Self {
        Self::unwritten(near, Value::Scalar(Scalar::new("", Style::Plain)))
    }

    /// Copies the node first if it is shared.
    pub(crate) fn value_mut(&mut self) -> &mut Value {
        &mut Arc::make_mut(&mut self.0).value
    }

    pub(crate) fn id(&self) -> Id {
        self.position.id
    }

    pub(crate) fn span(&self) -> Range<usize> {
        self.position.span.clone()
    }

    pub(crate) fn scalar(&self) -> Option<&Scalar> {
        if let Value::Scalar(scalar) = &self.value { Some(scalar) } else { None }
    }

    pub(crate) fn map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub(crate) fn list(&self) -> Option<&[Node]> {
        if let Value::List { items, .. } = &self.value { Some(items) } else { None }
    }

    pub(crate) fn is_null(&self) -> bool {
        self.scalar().is_some_and(Scalar::is_null)
    }

    /// A scalar as it was written, so `1.10` stays `1.10`. Null has no text.
    pub(crate) fn text(&self) -> Option<&str> {
        self.scalar().filter(|scalar| !scalar.is_null()).map(|scalar| &*scalar.text)
    }

    pub(crate) fn is_string(&self) -> bool {
        self.scalar().is_some_and(|scalar| scalar.kind() == Type::String)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.map()?.entries.get(key).map(|entry| &entry.value)
    }

    pub(crate) fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.map().into_iter().flat_map(|map| &map.entries).map(|(key, entry)| (&**key, &entry.value))
    }

    /// A list's items, or a map's values.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Node> {
        self.list().unwrap_or_default().iter().chain(self.entries().map(|(_, value)| value))
    }

    /// Adds the scalars under this node that have text, with those that a duplicate key hides.
    pub(crate) fn collect_scalars(&self, found: &mut Vec<Node>) {
        if self.text().is_some_and(|text| !text.trim().is_empty()) {
            found.push(self.clone());
        }
        let hidden = self.map().into_iter().flat_map(|map| &map.hidden).map(|entry| &entry.value);
        for child in self.children().chain(hidden) {
            child.collect_scalars(found);
        }
    }

    /// The value of `key`, then those that would show if it were deleted.
    pub(crate) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Node> {
        let hidden = self.map().into_iter().flat_map(|map| &map.hidden);
        self.get(key).into_iter().chain(hidden.filter(move |old| old.name() == key).map(|old| &old.value))
    }
}
