//! The tree. An alias is expanded into a copy with its own ids, so that each use of an anchor can be
//! given a different value.
//!
//! A file can hold millions of values, so the layout is tight. A [`Node`] is only a place and a pointer, and equal
//! scalars point to the same data.

use std::ops::Range;

// It has no weak count, which takes each node's data down by a size class of the allocator.
use triomphe::Arc;

use super::{
    Scalar, Style, Type,
    entries::{Entries, Named},
};

pub(crate) type Map = Entries<Entry>;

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
    pub span: Range<usize>,
}

/// Every text that is parsed has a limit far below 4 GiB, so its offsets fit.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    serial: u32,
    line: u32,
    span: Range<u32>,
    data: Arc<Data>,
}

#[derive(Clone, Debug)]
enum Data {
    InPlace(Content),
    Aliased(Box<Aliased>),
}

#[derive(Clone, Debug)]
struct Content {
    value: Value,
    file: u32,
    is_flow: bool,
}

#[derive(Clone, Debug)]
struct Aliased {
    content: Content,
    origin: Range<usize>,
    anchor: Option<Node>,
}

const _: () = assert!(size_of::<Node>() <= 24 && size_of::<Data>() <= 32);

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Scalar(Scalar),
    List(Box<[Node]>),
    Map(Map),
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
        self.visible().iter().filter(|entry| !entry.merged).chain(self.hidden())
    }
}

impl Entry {
    /// An entry whose key no file holds.
    pub(crate) fn unwritten(key: &str, value: Node) -> Self {
        let key = Node::unwritten(&value, Value::Scalar(Scalar::new(key, Style::Double)));
        Self { key, value, merged: false }
    }

    pub(crate) fn name(&self) -> &str {
        self.key.scalar().map_or("", |key| &key.text)
    }

    pub(crate) fn name_and_value_mut(&mut self) -> (&str, &mut Node) {
        (self.key.scalar().map_or("", |key| &key.text), &mut self.value)
    }

    pub(crate) fn is_merge(&self) -> bool {
        self.key.scalar().is_some_and(Scalar::is_merge_key)
    }
}

impl Named for Entry {
    fn name(&self) -> &str {
        self.name()
    }
}

impl Node {
    pub(crate) fn new(position: Position, value: Value) -> Self {
        Self::collection(position, value, false)
    }

    /// `is_flow` is whether it is written in brackets.
    pub(crate) fn collection(position: Position, value: Value, is_flow: bool) -> Self {
        let content = Content { value, file: position.id.file, is_flow };
        Self::placed(position, Arc::new(Data::InPlace(content)))
    }

    /// What an alias at `position` makes of `original`, which is its `anchor` or lies inside that.
    pub(super) fn aliased(position: Position, original: &Self, anchor: Option<Self>, value: Value) -> Self {
        let content = Content { value, file: position.id.file, is_flow: false };
        let aliased = Aliased { content, origin: original.origin(), anchor };
        Self::placed(position, Arc::new(Data::Aliased(Box::new(aliased))))
    }

    /// The same value, written again in the same file.
    pub(super) fn repeated(&self, position: Position) -> Self {
        Self::placed(position, self.data.clone())
    }

    fn placed(Position { id, line, span }: Position, data: Arc<Data>) -> Self {
        Self { serial: id.serial, line: line as u32, span: span.start as u32..span.end as u32, data }
    }

    /// A value that stands where this one does, under the given serial.
    pub(crate) fn in_its_place(&self, serial: u32, value: Value) -> Self {
        let position = Position { id: Id { serial, ..self.id() }, line: self.line(), span: self.span() };
        match *self.data {
            Data::InPlace(_) => Self::new(position, value),
            Data::Aliased(_) => Self::aliased(position, self, None, value),
        }
    }

    /// Another value under the same id.
    pub(crate) fn with_value(&self, value: Value) -> Self {
        self.in_its_place(self.serial, value)
    }

    /// A computed value. Messages about it point at `near`.
    pub(crate) fn unwritten(near: &Self, value: Value) -> Self {
        near.in_its_place(0, value)
    }

    pub(crate) fn null(near: &Self) -> Self {
        Self::unwritten(near, Value::Scalar(Scalar::new("", Style::Plain)))
    }

    fn content(&self) -> &Content {
        match &*self.data {
            Data::InPlace(content) => content,
            Data::Aliased(aliased) => &aliased.content,
        }
    }

    pub(crate) fn value(&self) -> &Value {
        &self.content().value
    }

    /// Copies the value first if it is shared.
    pub(crate) fn value_mut(&mut self) -> &mut Value {
        match Arc::make_mut(&mut self.data) {
            Data::InPlace(content) => &mut content.value,
            Data::Aliased(aliased) => &mut aliased.content.value,
        }
    }

    /// Runs `edit` on the items, if this is a list.
    pub(crate) fn edit_list<T>(&mut self, edit: impl FnOnce(&mut Vec<Self>) -> T) -> Option<T> {
        let Value::List(list) = self.value_mut() else { return None };
        let mut items = std::mem::take(list).into_vec();
        let result = edit(&mut items);
        *list = items.into();
        Some(result)
    }

    pub(crate) fn id(&self) -> Id {
        Id { file: self.content().file, serial: self.serial }
    }

    pub(crate) fn line(&self) -> usize {
        self.line as usize
    }

    /// In bytes. Quotes are inside it; an anchor, a tag and a block scalar's header are not.
    pub(crate) fn span(&self) -> Range<usize> {
        self.span.start as usize..self.span.end as usize
    }

    /// Where the text stands: for a value under an alias, at the anchor.
    pub(crate) fn origin(&self) -> Range<usize> {
        if let Data::Aliased(aliased) = &*self.data { aliased.origin.clone() } else { self.span() }
    }

    /// For an alias, the node that it copies.
    pub(crate) fn anchor(&self) -> Option<&Self> {
        if let Data::Aliased(aliased) = &*self.data { aliased.anchor.as_ref() } else { None }
    }

    /// Whether it is a list or a map that is written in brackets.
    pub(crate) fn is_flow(&self) -> bool {
        self.content().is_flow
    }

    pub(crate) fn scalar(&self) -> Option<&Scalar> {
        if let Value::Scalar(scalar) = self.value() { Some(scalar) } else { None }
    }

    pub(crate) fn map(&self) -> Option<&Map> {
        if let Value::Map(map) = self.value() { Some(map) } else { None }
    }

    pub(crate) fn list(&self) -> Option<&[Node]> {
        if let Value::List(items) = self.value() { Some(items) } else { None }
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
        self.map()?.get(key).map(|entry| &entry.value)
    }

    pub(crate) fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.map().map(Map::visible).unwrap_or_default().iter().map(|entry| (entry.name(), &entry.value))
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
        let hidden = self.map().into_iter().flat_map(Map::hidden).map(|entry| &entry.value);
        for child in self.children().chain(hidden) {
            child.collect_scalars(found);
        }
    }

    /// The value of `key`, then those that would show if it were deleted.
    pub(crate) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Node> {
        let hidden = self.map().into_iter().flat_map(Map::hidden);
        self.get(key).into_iter().chain(hidden.filter(move |old| old.name() == key).map(|old| &old.value))
    }
}
