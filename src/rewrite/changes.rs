//! What is to change, said in terms of values and not of bytes.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use crate::{
    document::yaml::{Id, Node, Scalar, Style, Type, Value},
    error::{Error, Result},
};

#[derive(Default)]
pub struct Changes {
    set: HashMap<Id, String>,
    /// By the map that gains them.
    added: HashMap<Id, IndexMap<&'static str, Intended>>,
    /// The values of the entries that go.
    removed: HashSet<Id>,
    files: HashSet<u32>,
}

/// A value as it must read afterwards.
#[derive(Clone, Debug, PartialEq)]
pub enum Intended {
    /// The line ends that close a block scalar are left out.
    Text(String),
    /// A number, a boolean, a date or null, as it was written.
    Typed(String),
    List(Vec<Intended>),
    Map(IndexMap<String, Intended>),
}

impl Intended {
    pub fn text(text: &str) -> Self {
        Self::Text(text.trim_end_matches('\n').to_owned())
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
        .hint("give each of them its own copy")
}

impl Changes {
    pub fn set(&mut self, node: &Node, text: &str) -> Result<()> {
        self.files.insert(node.id().file);
        let text = text.trim_end_matches('\n');
        if self.set.entry(node.id()).or_insert_with(|| text.to_owned()) == text {
            Ok(())
        } else {
            Err(clash())
        }
    }

    /// Sets a key of a map, and adds it if it is absent.
    pub fn put(&mut self, map: &Node, key: &'static str, text: &str) -> Result<()> {
        match map.get(key) {
            Some(node) => self.set(node, text),
            None => self.add(map, key, Intended::text(text)),
        }
    }

    pub fn add(&mut self, map: &Node, key: &'static str, value: Intended) -> Result<()> {
        self.files.insert(map.id().file);
        let known = self.added.entry(map.id()).or_default().entry(key).or_insert_with(|| value.clone());
        if *known == value { Ok(()) } else { Err(clash()) }
    }

    pub fn remove(&mut self, map: &Node, key: &str) {
        for node in map.all(key).filter(|node| node.scalar().is_some()) {
            self.files.insert(node.id().file);
            self.removed.insert(node.id());
        }
    }

    pub fn touches(&self, file: usize) -> bool {
        self.files.contains(&(file as u32))
    }

    pub fn new_text(&self, node: &Node) -> Option<&str> {
        self.set.get(&node.id()).map(String::as_str).filter(|new| node.text().map(str::trim_end) != Some(new))
    }

    pub fn is_removed(&self, node: &Node) -> bool {
        self.removed.contains(&node.id())
    }

    pub fn additions(&self, map: &Node) -> impl Iterator<Item = (&'static str, &Intended)> {
        self.added.get(&map.id()).into_iter().flatten().map(|(key, value)| (*key, value))
    }

    pub fn intended(&self, node: &Node) -> Intended {
        match (self.new_text(node), &node.value) {
            (Some(text), _) => Intended::text(text),
            (None, Value::Scalar(scalar)) => Intended::of(scalar),
            (None, Value::List { items, .. }) => {
                Intended::List(items.iter().map(|item| self.intended(item)).collect())
            }
            (None, Value::Map(_)) => Intended::Map(self.intended_entries(node)),
        }
    }

    pub fn intended_entries(&self, map: &Node) -> IndexMap<String, Intended> {
        let kept = map.entries().filter(|(_, value)| !self.is_removed(value));
        (kept.map(|(key, value)| (key.to_owned(), self.intended(value))))
            .chain(self.additions(map).map(|(key, value)| (key.to_owned(), value.clone())))
            .collect()
    }
}
