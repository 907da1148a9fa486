//! Finds images in text: an argument, a shell line, a table, or a file inside a ConfigMap.

use std::ops::Range;

use super::{
    downloads,
    words::{Label, Verdict, is_registry, judge},
};
use crate::{base::Cause, families::reading::images::has_host, oci::ImageRef, release::overrides::name_part};

/// What is known of a text from the field that holds it.
#[derive(Clone, Copy)]
pub(super) struct Surroundings {
    pub label: Label,
    /// A file or a template, of which no program is known to read every word.
    pub is_free_text: bool,
    /// A container runs it.
    pub is_command: bool,
}

pub(super) enum Mention {
    Image(Range<usize>),
    /// Only its shape says that it is one.
    Likely(Range<usize>),
    Suspicion(Cause, String),
}

pub(super) fn mentions(text: &str, surroundings: Surroundings) -> Vec<Mention> {
    let mut found = Vec::new();
    if surroundings.label == Label::Secret {
        return found;
    }
    let holds_pod = text.contains("containers:") || text.contains("\"containers\"");
    // The field's label holds for a list or a table of images, and not for each word of a file.
    let is_table = !surroundings.is_free_text && !text.contains(": ");
    let label = if is_table { surroundings.label } else { Label::None };
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let code = without_comment(line);
        let mut previous: Option<Range<usize>> = None;
        for range in words(code) {
            let own =
                previous.replace(range.clone()).map_or(Label::None, |key| label_between(code, key, &range));
            if own == Label::Secret {
                continue;
            }
            let word = Word {
                line: code,
                range,
                label: label.max(own),
                is_container: holds_pod && own == Label::Image,
            };
            found.extend(word.mention(start, surroundings));
        }
        start += line.len();
    }
    let downloads = downloads::in_text(text.lines().map(without_comment), surroundings.is_command);
    found.extend(downloads.into_iter().map(|message| Mention::Suspicion(Cause::NotCarried, message)));
    found
}

fn without_comment(line: &str) -> &str {
    let trimmed = line.trim_start();
    if trimmed.starts_with('#') || trimmed.starts_with("// ") {
        return "";
    }
    line.split_once(" # ").map_or(line, |(code, _)| code)
}

/// The runs of characters that a reference can hold. A URL is one word, with its query.
fn words(line: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = line.as_bytes();
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"_./:@-".contains(&byte);
    let mut at = 0;
    std::iter::from_fn(move || {
        while !is_part(*bytes.get(at)?) {
            // The letter of an escape, such as `\n` in JSON, starts no word.
            let is_escape = bytes[at] == b'\\' && matches!(bytes.get(at + 1), Some(b'n' | b'r' | b't'));
            at += 1 + usize::from(is_escape);
        }
        let start = at;
        while at < bytes.len() && is_part(bytes[at]) {
            // The shell's `${NAME:-DEFAULT}`.
            if bytes[at..].starts_with(b":-") {
                at += 2;
                return Some(start..at - 2);
            }
            at += 1;
        }
        if line[start..at].starts_with("http") && line[start..at].contains("://") {
            at += line[at..].find([' ', '\t', '\r', '\n', '"', '\'', ',']).unwrap_or(line.len() - at);
        }
        Some(start..at)
    })
}

/// The label that `key` gives the word after it, as in `KEY=WORD`, `"KEY": "WORD"` and `--KEY WORD`.
fn label_between(line: &str, key: Range<usize>, word: &Range<usize>) -> Label {
    let (name, between) = (&line[key.clone()], &line[key.end..word.start]);
    let assigns = name.starts_with('-') || name.ends_with(':') || between.contains(['=', ':']);
    let is_adjacent = between.chars().all(|c| " \t=:-\"'\\".contains(c));
    if name == ":" {
        // A quoted key's colon is a word of its own.
        let before = line[..key.start].trim_end_matches(['"', '\'', '\\', ' ']);
        let quoted = before.rsplit(['"', '\'']).next().unwrap_or_default();
        return if is_adjacent { Label::of(quoted) } else { Label::None };
    }
    if assigns && is_adjacent { Label::of(name) } else { Label::None }
}

struct Word<'a> {
    line: &'a str,
    range: Range<usize>,
    label: Label,
    /// It is a container's image, so a bare name is one too.
    is_container: bool,
}

impl Word<'_> {
    /// `offset` is where the line starts in its text.
    fn mention(&self, offset: usize, surroundings: Surroundings) -> Option<Mention> {
        let (before, after) = (&self.line[..self.range.start], &self.line[self.range.end..]);
        let whole = &self.line[self.range.clone()];
        let unclear = |message| Some(Mention::Suspicion(Cause::Unclear, message));
        let is_pattern = before.ends_with(['*', '?', '!', '^']) || after.starts_with(['*', '?']);
        if is_pattern || before.ends_with(['$', '}', '%', '+', '~']) {
            return None;
        }
        if let Some(artifact) = whole.strip_prefix("oci://") {
            let name = artifact.parse::<ImageRef>().ok()?.name();
            return Some(Mention::Suspicion(
                Cause::NotCarried,
                format!("oci://{name} is fetched at run time"),
            ));
        }
        let word = whole.strip_prefix("docker://").unwrap_or(whole);
        let label = if word.len() < whole.len() { Label::Image } else { self.label };
        let start = offset + self.range.end - word.len();
        if after.starts_with(['$', '{', '%']) {
            let name = word.trim_end_matches([':', '@', '-', '.', '_', '/']);
            let image = name.parse::<ImageRef>().ok().filter(|_| has_host(name))?;
            let has_colon = word.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
            let is_image = label >= Label::NamesImage || has_colon && is_registry(&image.registry);
            return unclear(format!("the name that starts with {name} is completed at run time"))
                .filter(|_| is_image);
        }
        let word = word.trim_end_matches('.');
        let image = Some(Mention::Image(start..start + word.len()));
        match judge(word, label) {
            Verdict::Image => image,
            Verdict::Likely if !surroundings.is_free_text => Some(Mention::Likely(start..start + word.len())),
            _ if self.is_container && is_container_image(word) => image,
            Verdict::Likely => unclear(format!("{word} may be an image")),
            // What follows the colon may be a password.
            Verdict::Unclear => unclear(format!("{} may be an image", name_part(word))),
            // In YAML and JSON, other keys may complete it.
            Verdict::Bare if surroundings.is_free_text && !before.contains('=') => None,
            Verdict::Untagged | Verdict::Bare if surroundings.is_free_text && label != Label::Image => None,
            Verdict::Untagged | Verdict::Bare => unclear(format!("{word} may be an image, and has no tag")),
            Verdict::Other => None,
        }
    }
}

/// Istio's injector replaces `auto`.
pub(super) fn is_container_image(word: &str) -> bool {
    !matches!(word, "auto" | "null") && word.parse::<ImageRef>().is_ok()
}
