//! Spells a value so that it is valid in a given style and context.

use super::changes::Intended;
use crate::text::yaml::{Style, is_ambiguous};

/// `text` in `style`, or in double quotes where that style cannot hold it.
pub(crate) fn scalar(text: &str, style: Style, in_flow: bool) -> String {
    match style {
        Style::Bare => text.to_owned(),
        Style::Plain if fits_plain(text, in_flow) => text.to_owned(),
        Style::Single if !text.contains(char::is_control) => format!("'{}'", text.replace('\'', "''")),
        _ => serde_json::Value::from(text).to_string(),
    }
}

/// Older readers refuse a plain `:` inside brackets.
fn fits_plain(text: &str, in_flow: bool) -> bool {
    let marks = if in_flow { "._/@+=~%-" } else { "._/@+=~%-:,[] " };
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        && !text.ends_with([':', ' '])
        && !text.contains(": ")
        && !is_ambiguous(text)
}

/// Whether `|-` would read back as the same text.
fn fits_block(text: &str) -> bool {
    !text.is_empty() && text.trim() == text
}

/// The lines of a block scalar, from the first one's text to the last one's end.
pub(crate) fn block(text: &str, style: Style, indent: &str, line_end: &str) -> String {
    let mut out = String::new();
    let mut after_text = false;
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            // Folding eats the line end that follows text.
            out.push_str(&line_end.repeat(if style == Style::Folded && after_text { 2 } else { 1 }));
            out.push_str(if line.is_empty() { "" } else { indent });
        }
        out.push_str(line);
        after_text = !line.is_empty();
    }
    out
}

/// The lines of a block scalar as they are `written`, if `new` differs from `old` only within words. This keeps
/// the author's folds and indentation.
pub(crate) fn reworded(written: &str, old: &str, new: &str) -> Option<String> {
    let is_space = |c: char| c.is_ascii_whitespace();
    let layout = |text: &str| -> Vec<(bool, Option<char>)> {
        let pieces = text.trim_end_matches('\n').split_inclusive(is_space);
        pieces
            .map(|piece| (piece.starts_with(is_space), piece.chars().last().filter(|c| is_space(*c))))
            .collect()
    };
    if layout(old) != layout(new) || !written.split_ascii_whitespace().eq(old.split_ascii_whitespace()) {
        return None;
    }
    let (mut out, mut words) = (String::new(), new.split_ascii_whitespace());
    for piece in written.split_inclusive(is_space) {
        let length = piece.trim_end_matches(is_space).len();
        if length > 0 {
            out += words.next()?;
        }
        out += &piece[length..];
    }
    Some(out)
}

/// Any value on one line, in a form that is JSON too.
pub(crate) fn flow(value: &Intended) -> String {
    match value {
        Intended::Text(text) => scalar(text, Style::Double, true),
        Intended::Typed(text) => text.clone(),
        Intended::List(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Intended::Map(entries) => {
            format!(
                "{{{}}}",
                entries.iter().map(|(key, value)| flow_entry(key, value)).collect::<Vec<_>>().join(", ")
            )
        }
    }
}

pub(crate) fn flow_entry(key: &str, value: &Intended) -> String {
    format!("{}: {}", scalar(key, Style::Double, true), flow(value))
}

/// An entry of a block map whose keys stand at `indent`, with no line end after it.
pub(crate) fn block_entry(key: &str, value: &Intended, indent: &str, line_end: &str) -> String {
    let key = scalar(key, Style::Plain, false);
    match value {
        Intended::Map(entries) if !entries.is_empty() => {
            let indent = format!("{indent}  ");
            let lines = entries.iter().map(|(key, value)| {
                format!("{line_end}{indent}{}", block_entry(key, value, &indent, line_end))
            });
            format!("{key}:{}", lines.collect::<String>())
        }
        Intended::Text(text) if fits_block(text) && text.contains('\n') => {
            let indent = format!("{indent}  ");
            format!("{key}: |-{line_end}{indent}{}", block(text, Style::Literal, &indent, line_end))
        }
        Intended::List(items)
            if let [Intended::Text(text)] = &items[..]
                && fits_block(text) =>
        {
            let inner = format!("{indent}    ");
            format!(
                "{key}:{line_end}{indent}  - |-{line_end}{inner}{}",
                block(text, Style::Literal, &inner, line_end)
            )
        }
        Intended::List(items) if items.iter().any(|item| matches!(item, Intended::Map(_))) => {
            format!("{key}:{}", block_items(items, &format!("{indent}  "), line_end))
        }
        Intended::Text(text) => format!("{key}: {}", scalar(text, Style::Plain, false)),
        _ => format!("{key}: {}", flow(value)),
    }
}

/// Items of a block list whose dashes stand at `indent`, each with a line end before it.
pub(crate) fn block_items(items: &[Intended], indent: &str, line_end: &str) -> String {
    let inner = format!("{indent}  ");
    let spelled = |item: &Intended| match item {
        Intended::Map(entries) if !entries.is_empty() => {
            let lines: Vec<_> =
                entries.iter().map(|(key, value)| block_entry(key, value, &inner, line_end)).collect();
            lines.join(&format!("{line_end}{inner}"))
        }
        _ => flow(item),
    };
    items.iter().map(|item| format!("{line_end}{indent}- {}", spelled(item))).collect()
}
