//! Spans of a text, and their replacement.

use std::ops::Range;

/// A span of a text, and what replaces it.
pub(crate) type Edit = (Range<usize>, String);

/// `edits` are in order. `None` if two of them overlap.
pub(crate) fn apply(text: &str, edits: &[Edit]) -> Option<String> {
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for (span, new) in edits {
        out.push_str(text.get(done..span.start)?);
        out.push_str(new);
        done = span.end;
    }
    Some(out + text.get(done..)?)
}

/// A span without the blank space at its ends, which a block's takes in.
pub(crate) fn trimmed(text: &str, span: Range<usize>) -> Range<usize> {
    let rest = text[span.clone()].trim_start();
    let start = span.end - rest.len();
    start..start + rest.trim_end().len()
}
