//! Gathers the replacements inside scalars, so that each scalar is changed once however many references it holds.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    base::{Error, Result},
    text::{
        editor::Changes,
        span,
        yaml::{Id, Node},
    },
};

/// By where each starts: its end, and the new text.
type Replacements = BTreeMap<usize, (usize, String)>;

#[derive(Default)]
pub(crate) struct Splices(BTreeMap<Id, (Node, Replacements)>);

impl Splices {
    pub(crate) fn add(&mut self, scalar: &Node, range: Range<usize>, text: String) -> Result<()> {
        let (_, replacements) =
            self.0.entry(scalar.id()).or_insert_with(|| (scalar.clone(), BTreeMap::new()));
        let new = (range.end, text);
        if *replacements.entry(range.start).or_insert_with(|| new.clone()) == new {
            Ok(())
        } else {
            Err(shared())
        }
    }

    pub(crate) fn apply(&self, changes: &mut Changes) -> Result<()> {
        for (scalar, replacements) in self.0.values() {
            let old = scalar.text().unwrap_or_default();
            let edits: Vec<_> =
                replacements.iter().map(|(&start, (end, text))| (start..*end, text.clone())).collect();
            let new = span::apply(old, &edits).ok_or_else(shared)?;
            if new != old {
                changes.set_with_line_ends(scalar, &new)?;
            }
        }
        Ok(())
    }
}

fn shared() -> Error {
    Error::input("this text is shared by images that need different values at the target")
        .hint("write each of them whole")
}
