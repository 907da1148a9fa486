//! The tree. An alias is expanded into a copy with its own ids, so that each use of an anchor can be
//! given a different value.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{Scalar, Type};

/// One occurrence of a value. Layering and substitution move nodes about, and keep their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub file: u32,
    pub serial: u32,
}

#[derive(Clone, Debug)]
pub struct Position {
    pub id: Id,
    pub line: usize,
    /// In bytes. Quotes are inside it; an anchor, a tag and a block scalar's header are not.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Node(Arc<Data>);

#[derive(Debug)]
pub struct Data {
    pub position: Position,
    /// For an alias, the node that it copies.
    pub anchor: Option<Node>,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(Scalar),
    List { items: Vec<Node>, flow: bool },
    Map(Box<Map>),
}

#[derive(Clone, Debug, Default)]
pub struct Map {
    /// What a YAML reader sees.
    pub entries: IndexMap<Arc<str>, Entry>,
    /// What it does not: `<<` itself, and entries that a later one overrides.
    pub hidden: Vec<Entry>,
    pub flow: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Node,
    pub value: Node,
    /// It came through `<<`.
    pub merged: bool,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.key.scalar().map_or("", |key| &key.text)
    }

    pub fn is_merge(&self) -> bool {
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
    pub fn new(position: Position, anchor: Option<Node>, value: Value) -> Self {
        Self(Arc::new(Data { position, anchor, value }))
    }

    pub fn id(&self) -> Id {
        self.position.id
    }

    pub fn span(&self) -> Range<usize> {
        self.position.span.clone()
    }

    pub fn scalar(&self) -> Option<&Scalar> {
        if let Value::Scalar(scalar) = &self.value { Some(scalar) } else { None }
    }

    pub fn map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub fn list(&self) -> Option<&[Node]> {
        if let Value::List { items, .. } = &self.value { Some(items) } else { None }
    }

    pub fn is_null(&self) -> bool {
        self.scalar().is_some_and(Scalar::is_null)
    }

    /// A scalar as it was written, so `1.10` stays `1.10`. Null has no text.
    pub fn text(&self) -> Option<&str> {
        self.scalar().filter(|scalar| !scalar.is_null()).map(|scalar| &*scalar.text)
    }

    pub fn is_string(&self) -> bool {
        self.scalar().is_some_and(|scalar| scalar.kind() == Type::String)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.map()?.entries.get(key).map(|entry| &entry.value)
    }

    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.map().into_iter().flat_map(|map| &map.entries).map(|(key, entry)| (&**key, &entry.value))
    }

    /// The value of `key`, then those that would show if it were deleted.
    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Node> {
        let hidden = self.map().into_iter().flat_map(|map| &map.hidden);
        self.get(key).into_iter().chain(hidden.filter(move |old| old.name() == key).map(|old| &old.value))
    }
}
