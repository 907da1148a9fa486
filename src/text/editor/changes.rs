//! What is to change, said in terms of values and not of bytes.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use crate::{
    base::{Error, Result},
    text::yaml::{Id, Node, Scalar, Style, Type, Value},
};

#[derive(Default)]
pub(crate) struct Changes {
    set: HashMap<Id, Intended>,
    /// By the map that gains them.
    added: HashMap<Id, IndexMap<String, Intended>>,
    /// By the list that gains them.
    appended: HashMap<Id, Vec<Intended>>,
    /// The values of the entries that go.
    removed: HashSet<Id>,
    files: HashSet<u32>,
}

/// A value as it must read afterwards.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Intended {
    /// The line ends that close a block scalar are left out.
    Text(String),
    /// A number, a boolean, a date or null, as it was written.
    Typed(String),
    List(Vec<Intended>),
    Map(IndexMap<String, Intended>),
}

impl Intended {
    pub(crate) fn text(text: &str) -> Self {
        Self::Text(text.trim_end_matches('\n').to_owned())
    }

    pub(crate) fn of_json(value: &serde_json::Value) -> Self {
        match value {
            serde_json::Value::String(text) => Self::Text(text.clone()),
            serde_json::Value::Array(items) => Self::List(items.iter().map(Self::of_json).collect()),
            serde_json::Value::Object(map) => {
                Self::Map(map.iter().map(|(key, value)| (key.clone(), Self::of_json(value))).collect())
            }
            other => Self::Typed(other.to_string()),
        }
    }

    /// Joins maps. Two other values must be the same.
    fn join(&mut self, other: Self) -> Result<()> {
        match (self, other) {
            (Self::Map(entries), Self::Map(more)) => {
                for (key, value) in more {
                    entries.entry(key).or_insert_with(|| value.clone()).join(value)?;
                }
                Ok(())
            }
            (own, other) if *own == other => Ok(()),
            _ => Err(clash()),
        }
    }

    fn of(scalar: &Scalar) -> Self {
        match scalar.kind() {
            Type::Null => Self::Typed("null".to_owned()),
            Type::String if matches!(scalar.style, Style::Literal | Style::Folded) => {
                Self::text(&scalar.text)
            }
            Type::String => Self::Text(scalar.text.to_string()),
            _ => Self::Typed(scalar.text.to_string()),
        }
    }
}

fn clash() -> Error {
    Error::input("this value is shared by references that need different values at the target")
        .hint("give each of them its own copy, or skip none of them")
}

impl Changes {
    pub(crate) fn set(&mut self, node: &Node, text: &str) -> Result<()> {
        if node.id().serial == 0 && node.text() == Some(text) {
            Ok(())
        } else {
            self.replace(node, Intended::text(text))
        }
    }

    /// As `set`, but a quoted scalar keeps the line ends that close `text`. A block's header keeps its own.
    pub(crate) fn set_with_line_ends(&mut self, node: &Node, text: &str) -> Result<()> {
        match node.scalar().map(|scalar| scalar.style) {
            Some(Style::Literal | Style::Folded) => self.set(node, text),
            _ => self.replace(node, Intended::Text(text.to_owned())),
        }
    }

    /// `node` is a scalar or an empty list.
    pub(crate) fn replace(&mut self, node: &Node, value: Intended) -> Result<()> {
        self.touch(node)?;
        self.set.entry(node.id()).or_insert_with(|| value.clone()).join(value)
    }

    /// Sets a key of a map. It is added if it is absent, or if it is inherited and its owner needs another value.
    pub(crate) fn put(&mut self, map: &Node, key: &str, value: Intended) -> Result<()> {
        if let Some(entry) = map
            .map()
            .and_then(|map| map.get(key))
            .filter(|it| it.value.id().serial > 0 || !it.value.is_null())
        {
            let outcome = self.replace(&entry.value, value.clone());
            if outcome.is_ok() || !entry.merged {
                return outcome;
            }
        }
        self.add(map, key, value)
    }

    pub(crate) fn put_text(&mut self, map: &Node, key: &str, text: &str) -> Result<()> {
        self.put(map, key, Intended::text(text))
    }

    /// Adds a key to a map, whatever else the map has been given under that key.
    pub(crate) fn add(&mut self, map: &Node, key: &str, value: Intended) -> Result<()> {
        self.touch(map)?;
        self.added
            .entry(map.id())
            .or_default()
            .entry(key.to_owned())
            .or_insert_with(|| value.clone())
            .join(value)
    }

    /// Adds an item at the end of a list that has some, unless it has been added already.
    pub(crate) fn append(&mut self, list: &Node, item: Intended) -> Result<()> {
        self.touch(list)?;
        let items = self.appended.entry(list.id()).or_default();
        if !items.contains(&item) {
            items.push(item);
        }
        Ok(())
    }

    pub(crate) fn appended(&self, list: &Node) -> &[Intended] {
        self.appended.get(&list.id()).map_or(&[], Vec::as_slice)
    }

    fn touch(&mut self, node: &Node) -> Result<()> {
        if node.id().serial == 0 {
            return Err(Error::input("this reference is put together by substitutions, so no file holds it")
                .hint("write it whole in one document"));
        }
        self.files.insert(node.id().file);
        Ok(())
    }

    pub(crate) fn remove(&mut self, map: &Node, key: &str) {
        for node in map.all(key).filter(|node| node.scalar().is_some()) {
            self.files.insert(node.id().file);
            self.removed.insert(node.id());
        }
    }

    pub(crate) fn touches(&self, file: usize) -> bool {
        self.files.contains(&(file as u32))
    }

    /// Whether the node is to have a value other than the one that it has.
    pub(crate) fn is_replaced(&self, node: &Node) -> bool {
        self.set.get(&node.id()).is_some_and(|new| node.text().is_none_or(|old| Intended::text(old) != *new))
    }

    pub(crate) fn is_removed(&self, node: &Node) -> bool {
        self.removed.contains(&node.id())
    }

    pub(crate) fn additions(&self, map: &Node) -> impl Iterator<Item = (&str, &Intended)> {
        self.added.get(&map.id()).into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    pub(crate) fn intended(&self, node: &Node) -> Intended {
        match (self.set.get(&node.id()).filter(|_| self.is_replaced(node)), node.value()) {
            (Some(new), _) => new.clone(),
            (None, Value::Scalar(scalar)) => Intended::of(scalar),
            (None, Value::List(items)) => Intended::List(
                items.iter().map(|item| self.intended(item)).chain(self.appended(node).to_vec()).collect(),
            ),
            (None, Value::Map(_)) => Intended::Map(self.intended_entries(node)),
        }
    }

    /// Whether `new` is what `old` is to become. It compares as it goes, since a whole [`Intended`] is several times
    /// the size of its tree.
    pub(super) fn is_outcome(&self, old: &Node, new: &Node) -> bool {
        let plain = |node: &Node| Self::default().intended(node);
        match (old.value(), new.value()) {
            _ if self.is_replaced(old) => self.intended(old) == plain(new),
            (Value::List(before), Value::List(after)) => {
                let Some((kept, added)) = after.split_at_checked(before.len()) else { return false };
                before.iter().zip(kept).all(|(old, new)| self.is_outcome(old, new))
                    && added.iter().map(plain).eq(self.appended(old).iter().cloned())
            }
            (Value::Map(_), Value::Map(after)) => {
                let added = self.added.get(&old.id());
                let is_added = |key: &str| added.is_some_and(|added| added.contains_key(key));
                let kept = || old.entries().filter(|(key, value)| !self.is_removed(value) && !is_added(key));
                kept().count() + added.map_or(0, IndexMap::len) == after.visible().len()
                    && kept().all(|(key, old)| new.get(key).is_some_and(|new| self.is_outcome(old, new)))
                    && self.additions(old).all(|(key, value)| new.get(key).map(plain).as_ref() == Some(value))
            }
            (Value::Scalar(before), Value::Scalar(after)) => {
                before == after || Intended::of(before) == Intended::of(after)
            }
            _ => false,
        }
    }

    pub(crate) fn intended_entries(&self, map: &Node) -> IndexMap<String, Intended> {
        let kept = map.entries().filter(|(_, value)| !self.is_removed(value));
        (kept.map(|(key, value)| (key.to_owned(), self.intended(value))))
            .chain(self.additions(map).map(|(key, value)| (key.to_owned(), value.clone())))
            .collect()
    }
}
