//! A rendered template that knows where each part of its output came from, so that an edit of the output can
//! be made in the template.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    io,
    ops::Range,
    sync::LazyLock,
};

use minijinja::OutputSpanKind;
use regex::Regex;

use super::Variables;
use crate::text::{
    span::{Edit, apply},
    yaml::{MAX_BYTES, SyntaxError},
};

/// Starts the text that stands for a placeholder which has no value.
pub(crate) const UNKNOWN: char = '\u{e000}';

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\{%[-+]?\s*raw\b.*?endraw\s*[-+]?%\}|\{#.*?#\}|\{%.*?%\}|\{\{.+?\}\}")
        .expect("a valid pattern")
});

#[derive(Clone, Debug)]
pub(crate) struct Template {
    pub rendered: String,
    /// The variables without which it does not render.
    pub controls: BTreeSet<String>,
    pieces: Vec<Piece>,
    /// Each `{{ }}`, in order.
    placeholders: Vec<Placeholder>,
    line_ends: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Piece {
    output: Range<usize>,
    source: Range<usize>,
    /// Text that was copied, so that its bytes match one to one.
    literal: bool,
}

#[derive(Clone, Debug)]
struct Placeholder {
    span: Range<usize>,
    names: HashSet<String>,
    /// It uses no name that a `for` or a `set` binds, so it can be left as it is.
    free: bool,
}

impl Template {
    pub(crate) fn render(text: &str, variables: &Variables) -> Result<Self, SyntaxError> {
        let environment = &variables.environment;
        let bound = bound_names(text);
        let (mut masked, mut skeleton) = (text.as_bytes().to_vec(), text.as_bytes().to_vec());
        let mut placeholders = Vec::new();
        for tag in TAG.find_iter(text).filter(|tag| tag.as_str().starts_with("{{")) {
            let template = environment.template_from_str(tag.as_str());
            let names = template.as_ref().map(|it| it.undeclared_variables(true)).unwrap_or_default();
            let free = !names.iter().any(|name| bound.contains(name.split('.').next().unwrap_or(name)));
            if free {
                mask(&mut skeleton[tag.range()]);
                // A value that is an expression itself is for some other program to render, and is seldom YAML.
                let value = template.and_then(|template| template.render(&variables.context));
                let is_inert = |name: &String| variables.has_placeholder(name);
                if value.is_err() || value.is_ok_and(|text| text.contains("{{")) && names.iter().any(is_inert)
                {
                    mask(&mut masked[tag.range()]);
                }
            }
            placeholders.push(Placeholder { span: tag.range(), names, free });
        }
        let (masked, skeleton) = (String::from_utf8_lossy(&masked), String::from_utf8_lossy(&skeleton));
        let controls = environment.template_from_str(&skeleton).map(|it| it.undeclared_variables(true));
        let controls: BTreeSet<_> = controls.into_iter().flatten().collect();
        let outcome = environment.template_from_str(&masked).and_then(|template| {
            // A dry run, since the real one cannot be stopped at a size.
            template.render_captured_to(&variables.context, Limit(MAX_BYTES))?;
            template.render_with_spans(&variables.context)
        });
        let (rendered, spans) = outcome.map_err(|error| SyntaxError {
            line: error.line().unwrap_or(0),
            message: variables.cause(&error, &controls),
        })?;
        let pieces = spans.iter().map(|span| {
            let (output, source) = (span.output_range(), span.source_range());
            let tag = placeholders.get(placeholders.partition_point(|tag| tag.span.end <= source.start));
            let printed = span.kind() == OutputSpanKind::Expression;
            match tag.filter(|tag| printed && tag.span.contains(&source.start)) {
                Some(tag) => Piece { output, source: tag.span.clone(), literal: false },
                None => {
                    // A span also takes in the blank space that a neighbouring tag trims.
                    let copied =
                        masked.get(source.clone()).and_then(|text| text.find(&rendered[output.clone()]));
                    let exact = copied.map(|at| source.start + at..source.start + at + output.len());
                    Piece { output, literal: exact.is_some(), source: exact.unwrap_or(source) }
                }
            }
        });
        let (pieces, line_ends) = (pieces.collect(), memchr::memchr_iter(b'\n', text.as_bytes()).collect());
        Ok(Self { rendered, controls, pieces, placeholders, line_ends })
    }

    /// The pieces that a span of the output touches.
    fn covering(&self, span: &Range<usize>) -> &[Piece] {
        let first = self.pieces.partition_point(|piece| piece.output.end <= span.start);
        let end = self.pieces.partition_point(|piece| piece.output.start < span.end.max(span.start + 1));
        &self.pieces[first.min(end)..end]
    }

    /// The part of the template that gave the part of `span` which lies in `piece`.
    fn within(piece: &Piece, span: &Range<usize>) -> Range<usize> {
        let shift = |at: usize| {
            piece.source.start + at.clamp(piece.output.start, piece.output.end) - piece.output.start
        };
        if piece.literal { shift(span.start)..shift(span.end) } else { piece.source.clone() }
    }

    /// The parts of the template that were copied, as they stand, into a span of the output.
    pub(crate) fn literals(&self, span: &Range<usize>) -> Vec<Range<usize>> {
        let copied = self.covering(span).iter().filter(|piece| piece.literal);
        let mut parts: Vec<_> = copied.map(|piece| Self::within(piece, span)).collect();
        // A placeholder that has no value is copied as text too.
        parts.retain(|part| {
            let next =
                self.placeholders.get(self.placeholders.partition_point(|tag| tag.span.end <= part.start));
            !part.is_empty() && next.is_none_or(|tag| tag.span.start >= part.end)
        });
        parts
    }

    /// The template's line for a byte of the output.
    pub(crate) fn line(&self, at: usize) -> usize {
        let source =
            self.covering(&(at..at)).first().map_or(usize::MAX, |piece| Self::within(piece, &(at..at)).start);
        1 + self.line_ends.partition_point(|&end| end < source)
    }

    /// The variables that went into a span of the output, or would have if they were set.
    pub(crate) fn names(&self, span: &Range<usize>) -> BTreeSet<String> {
        let sources = self.covering(span).iter().map(|piece| Self::within(piece, span));
        let tags = sources.flat_map(|source| {
            let rest =
                &self.placeholders[self.placeholders.partition_point(|tag| tag.span.end <= source.start)..];
            rest.iter().take_while(move |tag| tag.span.start < source.end)
        });
        tags.filter(|tag| tag.free).flat_map(|tag| tag.names.iter().cloned()).collect()
    }

    pub(crate) fn all_names(&self) -> impl Iterator<Item = String> {
        self.placeholders.iter().flat_map(|tag| tag.names.iter().cloned())
    }

    /// Makes edits of the output in the template `text`. That fails where one place in the template gives
    /// several different values, as in a loop.
    pub(crate) fn edit(&self, text: &str, edits: &[Edit]) -> Option<String> {
        let mut times = HashMap::new();
        self.pieces.iter().for_each(|piece| *times.entry(piece.source.start).or_insert(0) += 1);
        let mut moved = BTreeMap::new();
        for (span, new) in edits {
            let pieces = self.covering(span);
            let (first, last) = (pieces.first()?, pieces.last()?);
            let joined = pieces.windows(2).all(|pair| pair[0].source.end == pair[1].source.start);
            if !joined
                || !(first.literal || first.output.start == span.start)
                || !(last.literal || last.output.end == span.end)
            {
                return None;
            }
            let key = (Self::within(first, span).start, Self::within(last, span).end, new);
            *moved.entry(key).or_insert(times[&first.source.start]) -= 1;
        }
        let edits =
            moved.iter().map(|(&(start, end, new), &left)| (left == 0).then(|| (start..end, new.clone())));
        apply(text, &edits.collect::<Option<Vec<_>>>()?)
    }

    /// Makes the edits in the output, and puts back every placeholder that can stand on its own.
    pub(crate) fn unroll(&self, text: &str, edits: &[Edit]) -> Option<String> {
        let mut all = edits.to_vec();
        for piece in &self.pieces {
            let first = self.placeholders.partition_point(|tag| tag.span.end <= piece.source.start);
            let tags = self.placeholders[first..].iter().take_while(|tag| tag.span.end <= piece.source.end);
            for tag in tags.filter(|tag| tag.free && tag.span.start >= piece.source.start) {
                let start = piece.output.start + tag.span.start - piece.source.start;
                let span = if piece.literal { start..start + tag.span.len() } else { piece.output.clone() };
                let next = edits.get(edits.partition_point(|(edit, _)| edit.end <= span.start));
                if next.is_none_or(|(edit, _)| edit.start >= span.end) {
                    all.push((span, text[tag.span.clone()].to_owned()));
                }
            }
        }
        all.sort_by_key(|(span, _)| (span.start, span.end));
        apply(&self.rendered, &all)
    }

    /// The `{% %}` tags of a part of a template that the rest needs in order to balance.
    pub(crate) fn open_tags(text: &str) -> String {
        let mut open: Vec<(&str, &str)> = Vec::new();
        for tag in TAG.find_iter(text).map(|tag| tag.as_str()).filter(|tag| tag.starts_with("{%")) {
            let word =
                tag.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default();
            let opener = word
                .strip_prefix("end")
                .and_then(|opener| open.iter().rposition(|(word, _)| *word == opener));
            match opener {
                Some(opener) => open.truncate(opener),
                None if ["if", "elif", "else", "endif", "for", "endfor"].contains(&word) => {
                    open.push((word, tag))
                }
                None => {}
            }
        }
        open.into_iter().flat_map(|(_, tag)| [tag, "\n"]).collect()
    }
}

/// Counts down the bytes that may still be written.
struct Limit(usize);

impl io::Write for Limit {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Turns a tag into plain text of the same length that differs from other tags'.
fn mask(tag: &mut [u8]) {
    tag.iter_mut().filter(|byte| !byte.is_ascii_alphanumeric()).for_each(|byte| *byte = b'_');
    tag.rotate_right(1);
    UNKNOWN.encode_utf8(tag);
}

fn bound_names(text: &str) -> HashSet<&str> {
    static BINDING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)\{%[-+]?\s*(?:for\s(.*?)\sin\s|set\s([^=%]*)|(?:macro|with|call)\b(.*?)%\})")
            .expect("a valid pattern")
    });
    let lists = BINDING.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    let names = lists.flat_map(|list| list.as_str().split(|c: char| !c.is_alphanumeric() && c != '_'));
    names.chain(["loop", "caller"]).collect()
}
