//! Gathers the replacements inside scalars, so that each scalar is changed once however many references it holds.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    base::{Error, Result},
    text::{
        editor::Changes,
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
            Err(Error::input("this text is shared by images that need different values at the target")
                .hint("write each of them whole"))
        }
    }

    pub(crate) fn apply(&self, changes: &mut Changes) -> Result<()> {
        for (scalar, replacements) in self.0.values() {
            let old = scalar.text().unwrap_or_default();
            let (mut new, mut done) = (String::new(), 0);
            for (&start, (end, text)) in replacements {
                new += &old[done..start];
                new += text;
                done = *end;
            }
            new += &old[done..];
            if new != old {
                changes.set_with_line_ends(scalar, &new)?;
            }
        }
        Ok(())
    }
}
