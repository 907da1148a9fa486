//! What the names at a mirror have stood for. A rewrite leaves a digest, a commit or a version where the document
//! had a want, and only this proves which want that was.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// By a digest, a commit or a chart's version: the names of the wants that a release has pinned to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History(BTreeMap<String, BTreeSet<String>>);

impl History {
    pub fn add(&mut self, pin: impl ToString, want: impl ToString) {
        self.0.entry(pin.to_string()).or_default().insert(want.to_string());
    }

    pub fn append(&mut self, other: Self) {
        for (pin, mut wants) in other.0 {
            self.0.entry(pin).or_default().append(&mut wants);
        }
    }

    pub fn wants(&self, pin: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(pin).into_iter().flatten().map(String::as_str)
    }
}

/// Where a name moves. `wants` has, for each want that it may have stood for, what this release holds of it. All
/// must be held, and with the same `content`.
pub(crate) fn successor<T, C: PartialEq>(
    wants: impl Iterator<Item = Option<T>>,
    content: impl Fn(&T) -> C,
) -> Option<T> {
    let mut held: Vec<T> = wants.collect::<Option<_>>()?;
    let last = held.pop()?;
    held.iter().all(|other| content(other) == content(&last)).then_some(last)
}
