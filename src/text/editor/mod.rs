//! Changes values in a file, and proves that nothing else has changed.

mod changes;
mod edits;
mod spell;

pub(crate) use self::{
    changes::{Changes, Intended},
    spell::flow as on_one_line,
};
use super::{jinja::UNKNOWN, source::Source, span::apply};

/// A file's new text.
pub(crate) struct Edited {
    pub text: String,
    /// Whether a template's loops and conditions had to be written out as rendered.
    pub is_unrolled: bool,
}

/// Fails unless the result reads back as exactly the intended values.
pub(crate) fn edit(source: &Source, changes: &Changes) -> Result<Edited, Unprovable> {
    let unprovable = Unprovable { tried_unrolling: false };
    let edits = edits::edits(source.text(), source.roots(), changes);
    let text = apply(source.text(), &edits).ok_or(unprovable)?;
    if !reads_as_intended(source, changes, &text) {
        return Err(unprovable);
    }
    let Some(template) = &source.template else { return Ok(Edited { text, is_unrolled: false }) };
    if edits.iter().any(|(_, new)| new.contains(UNKNOWN)) {
        return Err(unprovable);
    }
    if let Some(text) = template.edit(source.written(), &edits) {
        return Ok(Edited { text, is_unrolled: false });
    }
    let text = template.unroll(source.written(), &edits).ok_or(Unprovable { tried_unrolling: true })?;
    Ok(Edited { text, is_unrolled: true })
}

/// A new YAML file that holds a map.
pub(crate) fn new_file(map: &serde_json::Value) -> String {
    let entries = map.as_object().into_iter().flatten();
    let lines: String = entries
        .map(|(key, value)| spell::block_entry(key, &Intended::of_json(value), "", "\n") + "\n")
        .collect();
    if lines.is_empty() { "{}\n".to_owned() } else { lines }
}

/// The changes cannot be made without changing another value.
#[derive(Clone, Copy)]
pub(crate) struct Unprovable {
    pub tried_unrolling: bool,
}

fn reads_as_intended(source: &Source, changes: &Changes, text: &str) -> bool {
    let Ok(after) = (source.format.parse)(text, 0) else { return false };
    source.documents.len() == after.len()
        && source.roots().zip(&after).all(|(old, (new, _))| changes.is_outcome(old, new))
}
