//! Differences that tolerate shifted addresses.
//!
//! A patch copies spans of old content, edits the words in them that changed, and takes the rest from its literals.
//! The literals are left for zstd, which sees those of many patches together.

mod branches;
mod coder;
mod edits;
mod marks;
mod matcher;
mod moves;
mod program;
mod shape;
mod spans;

use branches::{Direction, convert};
use coder::{Decoder, Encoder};
use edits::Edits;
use marks::Marks;
use matcher::{Matcher, Span};
use shape::Shape;
use spans::SpanModel;

use super::wire::{at_most, list, malformed, put};
use crate::base::Result;

/// The most old files that one patch draws on.
const SOURCE_LIMIT: usize = 4;
/// Bounds the memory for the list of spans: there is at most one for this many new bytes.
const BYTES_A_SPAN: usize = 32;

pub(crate) struct Patch {
    /// Compressed already.
    pub script: Vec<u8>,
    pub literals: Vec<u8>,
}

/// Makes `new` from the files in `old`, which lie end to end and have these `lengths`.
pub(crate) fn make(mut old: Vec<u8>, lengths: &[usize], mut new: Vec<u8>) -> Patch {
    let mut rest = &old[..];
    let shapes: Vec<_> =
        lengths.iter().map(|len| program::shape(rest.split_off(..*len).unwrap_or_default())).collect();
    let shape = [program::shape(&new)];
    let functions = program::function_spans(&old, &shapes, &new, &shape[0]);
    let (marks, new_marks) = (Marks::convert(&mut old, &shapes), Marks::convert(&mut new, &shape));
    let mut spans = Vec::new();
    if !old.is_empty() {
        let (old_words, new_words) = (marks.blank(&mut old, &shapes), new_marks.blank(&mut new, &shape));
        spans = Matcher::new(&old, &new).spans(&functions);
        marks.refill(&mut old, old_words);
        new_marks.refill(&mut new, new_words);
    }
    spans.iter_mut().for_each(|span| marks.trim(span));
    spans.retain(|span| span.len > 0);
    spans.truncate(span_limit(new.len()));

    let mut script = Vec::new();
    put(&mut script, shapes.len() as u64);
    shapes.iter().chain(&shape).for_each(|shape| shape.encode(&mut script));
    put(&mut script, spans.len() as u64);
    let mut encoder = Encoder::new(script);
    let mut model = SpanModel::default();
    for span in &spans {
        model.code(&mut encoder, *span);
    }
    let mut edits = Edits::new(&old, &marks, &shapes, &shape[0], &spans);
    spans.iter().for_each(|span| edits.code(&mut encoder, *span, &mut new));

    // The literals are gathered in place, since they can be nearly the whole file.
    let (mut kept, mut end) = (0, 0);
    for span in spans.iter().chain([&Span { to: new.len(), from: 0, len: 0 }]) {
        new.copy_within(end..span.to, kept);
        kept += span.to - end;
        end = span.end();
    }
    new.truncate(kept);
    Patch { script: encoder.finish(), literals: new }
}

fn span_limit(len: usize) -> usize {
    len / BYTES_A_SPAN + 1024
}

/// The new file, of `len` bytes. The caller has bounded that.
pub(crate) fn apply(mut old: Vec<u8>, Patch { script, literals }: Patch, len: usize) -> Result<Vec<u8>> {
    let does_not_fit = || malformed("a patch does not fit its files");
    let input = &mut &script[..];
    let shapes = list(input, SOURCE_LIMIT, |input| Shape::decode(input, old.len()))?;
    let shape = Shape::decode(input, len)?;
    if shapes.iter().map(|shape| shape.len).sum::<usize>() != old.len() || shape.len != len {
        return Err(does_not_fit());
    }
    let count = at_most(input, span_limit(len))?;
    let (mut decoder, mut model) = (Decoder::new(input), SpanModel::default());
    let mut spans = Vec::new();
    for _ in 0..count {
        let span = model.code(&mut decoder, Span::default());
        if span.len == 0 || span.end() > len || span.from + span.len > old.len() {
            return Err(does_not_fit());
        }
        spans.push(span);
    }
    if spans.iter().map(|span| span.len).sum::<usize>() + literals.len() != len {
        return Err(does_not_fit());
    }

    let marks = Marks::convert(&mut old, &shapes);
    // The literals are spread in place, from the last to the first.
    let (mut left, mut end, mut new) = (literals.len(), len, literals);
    new.resize(len, 0);
    for span in spans.iter().rev() {
        let gap = end - span.end();
        new.copy_within(left - gap..left, span.end());
        new[span.to..span.end()].copy_from_slice(&old[span.from..][..span.len]);
        (left, end) = (left - gap, span.to);
    }
    let mut edits = Edits::new(&old, &marks, &shapes, &shape, &spans);
    spans.iter().for_each(|span| edits.code(&mut decoder, *span, &mut new));
    convert(&mut new, &shape, Direction::ToRelative, |_| {});
    Ok(new)
}
