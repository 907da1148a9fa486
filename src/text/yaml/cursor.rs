//! A node together with the path that led to it, for messages.

use std::{fmt::Write, ops::Deref, rc::Rc};

use ecow::EcoString;

use super::{Entry, Map, Node};

#[derive(Clone)]
pub(crate) struct Cursor {
    pub node: Node,
    trail: Option<Rc<Trail>>,
}

struct Trail {
    before: Option<Rc<Trail>>,
    step: Step,
}

enum Step {
    Key(EcoString, Node),
    Index(usize),
}

impl Deref for Cursor {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl Cursor {
    pub(crate) fn root(node: &Node) -> Self {
        Self { node: node.clone(), trail: None }
    }

    fn step(&self, step: Step, node: &Node) -> Self {
        Self { node: node.clone(), trail: Some(Rc::new(Trail { before: self.trail.clone(), step })) }
    }

    fn value_of(&self, entry: &Entry) -> Self {
        let name = entry.key.scalar().map(|key| key.text.clone()).unwrap_or_default();
        self.step(Step::Key(name, entry.key.clone()), &entry.value)
    }

    /// The value of `key`, unless it is absent or null.
    pub(crate) fn at(&self, key: &str) -> Option<Self> {
        let entry = self.map()?.get(key)?;
        (!entry.value.is_null()).then(|| self.value_of(entry))
    }

    /// A list's items, or a map's values, one at a time. A cursor is several times the size of its node, so a walk
    /// of a whole document takes this.
    pub(crate) fn inside(&self) -> impl Iterator<Item = Self> {
        let items = self.list().unwrap_or_default().iter().enumerate();
        let entries = self.map().map(Map::visible).unwrap_or_default();
        let items = items.map(|(index, item)| self.step(Step::Index(index), item));
        items.chain(entries.iter().map(|entry| self.value_of(entry)))
    }

    /// The same, all at once.
    pub(crate) fn each(&self) -> Vec<Self> {
        self.inside().collect()
    }

    /// The items or values under `key`.
    pub(crate) fn each_at(&self, key: &str) -> Vec<Self> {
        self.at(key).map(|child| child.each()).unwrap_or_default()
    }

    /// The key that this is the value of; empty in a list.
    pub(crate) fn key(&self) -> &str {
        match self.trail.as_deref() {
            Some(Trail { step: Step::Key(key, _), .. }) => key,
            _ => "",
        }
    }

    /// The key of the list that this is an item of.
    pub(crate) fn list_key(&self) -> Option<&str> {
        let Trail { step: Step::Index(_), before } = self.trail.as_deref()? else { return None };
        if let Step::Key(key, _) = &before.as_deref()?.step { Some(key) } else { None }
    }

    /// The key itself, for what it says and where it stands.
    pub(crate) fn key_cursor(&self) -> Self {
        match self.trail.as_deref() {
            Some(Trail { step: Step::Key(_, key), .. }) => {
                Self { node: key.clone(), trail: self.trail.clone() }
            }
            _ => self.clone(),
        }
    }

    /// `node`, as if it were the value of `key`.
    pub(crate) fn beside(&self, key: &str, node: &Node) -> Self {
        self.step(Step::Key(key.into(), node.clone()), node)
    }

    /// Such as `spec.containers[0].image`.
    pub(crate) fn path(&self) -> String {
        let steps: Vec<_> =
            std::iter::successors(self.trail.as_deref(), |trail| trail.before.as_deref()).collect();
        let mut path = String::new();
        for trail in steps.into_iter().rev() {
            let _ = match &trail.step {
                Step::Key(key, _) if path.is_empty() => write!(path, "{key}"),
                Step::Key(key, _) => write!(path, ".{key}"),
                Step::Index(index) => write!(path, "[{index}]"),
            };
        }
        path
    }
}
