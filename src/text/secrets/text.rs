//! Finds secrets in text that has no tree: comments, scripts, templates, and files inside a string.

use std::{ops::Range, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use regex::Regex;

use super::{
    Omission, Redaction, as_ascii,
    names::{self, Suspicion},
    shapes,
};
use crate::{base::SecretUrl, text::span::trimmed};

pub(crate) fn in_text(text: &str) -> Vec<Redaction> {
    let mut found = url_tokens(text);
    shapes::find(text, &mut found);
    encoded(text, &mut found);
    if names::has_hint(text) {
        assignments(text, &mut found);
        named_values(text, &mut found);
        secret_data(text, &mut found);
    }
    found
}

/// The secrets in a value that stands under `key`.
pub(crate) fn in_value(key: &str, value: &str) -> Vec<Redaction> {
    suspected_or_inside(names::suspicion(key), value)
}

pub(crate) fn suspected_or_inside(suspicion: Suspicion, value: &str) -> Vec<Redaction> {
    if names::is_encrypted(value.trim_start()) {
        return Vec::new();
    }
    let mut found = judged(suspicion, value, 0..value.len());
    found.append(&mut in_text(value));
    found
}

/// A program or a disk image is full of words such as `password=`, so only shapes count in one.
pub(crate) fn in_bytes(bytes: &[u8]) -> Vec<Redaction> {
    if shapes::is_binary_key(bytes) {
        return vec![Redaction::new(0..bytes.len(), Omission::PrivateKey)];
    }
    let text = as_ascii(bytes);
    if !bytes.contains(&0) {
        return in_text(&text);
    }
    let mut found = Vec::new();
    shapes::find(&text, &mut found);
    found
}

pub(crate) fn url_tokens(text: &str) -> Vec<Redaction> {
    let mut found = Vec::new();
    for span in SecretUrl::find_tokens(text) {
        let value = &text[span.clone()];
        let is_placeholder = value.contains("{{") || value.contains("{%") || value.contains("{name}");
        if is_placeholder
            || value.starts_with(['$', '%'])
                && names::judge(Suspicion::Sure(Omission::Token), value).is_empty()
        {
            continue;
        }
        // In a flow collection, the URL ends before these.
        let length = value.trim_end_matches([',', ']', '}']).len();
        if length > 0 && &value[..length] != super::STAND_IN {
            found.push(Redaction::new(span.start..span.start + length, Omission::UrlToken));
        }
    }
    found
}

fn judged(suspicion: Suspicion, text: &str, value: Range<usize>) -> Vec<Redaction> {
    let parts = names::judge(suspicion, &text[value.clone()]);
    parts.into_iter().map(|(span, omission)| Redaction::new(span, omission).shifted(value.start)).collect()
}

/// Base64 that holds a secret, on one line or wrapped.
fn encoded(text: &str, found: &mut Vec<Redaction>) {
    static BASE64: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?mR)[A-Za-z0-9+/]{24,}(?:\r?\n[ \t#]*[A-Za-z0-9+/]+=*$)*=*").expect("a valid pattern")
    });
    for run in BASE64.find_iter(text) {
        let mut letters: Vec<u8> = run.as_str().bytes().filter(|it| !b" \t\r\n#=".contains(it)).collect();
        letters.truncate(letters.len() / 4 * 4);
        let Ok(bytes) = STANDARD_NO_PAD.decode(letters) else { continue };
        let inner = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if shapes::is_binary_key(&bytes) {
            found.push(Redaction::new(run.range(), Omission::PrivateKey));
        } else if inner.len() >= shapes::SHORTEST
            && let Some(first) = in_text(inner).first()
        {
            found.push(Redaction::new(run.range(), first.omission));
        }
    }
}

/// `NAME: VALUE`, `NAME=VALUE`, `--NAME VALUE` and `<NAME>VALUE`.
fn assignments(text: &str, found: &mut Vec<Redaction>) {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let name = format!("[A-Za-z0-9_.-]*(?i-u:{})[A-Za-z0-9_.-]*", names::HINTS);
        let sign = r#"(?:\\?["']\]?)?[ \t]*(?:=>|:=|=|:)[ \t]*|>|["']?,[ \t]*|["']?\r?\n[ \t#]*- +|[ \t]+"#;
        Regex::new(&format!("({name})({sign})")).expect("a valid pattern")
    });
    let mut done = 0;
    let mut line = 0..0;
    while let Some(captures) = KEY.captures_at(text, done) {
        let (whole, [key, sign]) = captures.extract();
        let start = captures.get_match().start();
        let end = start + whole.len();
        done = end;
        if start >= line.end {
            line = line_around(text, start);
        }
        let before = &text[line.start..start];
        let rest = &text[end..];
        let suspicion = names::suspicion(key);
        let is_option = key.starts_with('-') && !sign.contains([':', '=']);
        let is_sign = if sign == ">" { before.ends_with('<') } else { sign.contains([':', '=']) };
        // `host/token:1` is an image, and `${PASSWORD:?unset}` and `password == x` assign nothing.
        let is_other = sign == ":" && !before.ends_with(['"', '\'']) || rest.starts_with('=');
        if before.ends_with("${") && sign == ":" && rest.starts_with(['-', '=']) {
            let value = end + 1..end + rest.find(['}', '\n']).unwrap_or(rest.len());
            done = value.end;
            found.append(&mut judged(suspicion, text, value));
            continue;
        }
        if is_other || !(is_sign || is_option && !rest.starts_with('-')) {
            continue;
        }
        let lead = before.trim_start_matches([' ', '\t', '#', '-', ';', '"', '\'']);
        let opens_line = !is_option && sign != ">" && matches!(lead, "" | "export ");
        if opens_line && sign.contains(':') && opens_block(&text[end..line.end.max(end)]) {
            done = done.max(block(text, key, line.clone(), found));
        } else if suspicion != Suspicion::Nothing {
            let value = value_at(text, end, opens_line && !before.ends_with(['"', '\'']), sign);
            let is_comment = before.trim_start().starts_with('#');
            if let Some(value) = unless_prose(text, value, is_comment || !opens_line && sign.contains(':')) {
                let secrets = judged(suspicion, text, value);
                done = secrets.last().map_or(done, |last| last.span.end);
                found.extend(secrets);
            }
        }
    }
}

fn line_around(text: &str, at: usize) -> Range<usize> {
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    start..text[at..].find('\n').map_or(text.len(), |length| at + length)
}

/// No secret that is written on one line is longer. The limit keeps a line of many keys from taking square time.
const LONGEST_VALUE: usize = 16 << 10;

/// The value that starts at `start`, without its quotes.
fn value_at(text: &str, start: usize, fills_line: bool, sign: &str) -> Range<usize> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let placeholder = r"\{\{.*?\}\}|\{%.*?%\}|\$\{.*?\}|\$\(.*?\)";
        Regex::new(&format!(
            r#"^(?:&[A-Za-z0-9_-]+ +)?(?:\\"(.*?)\\"|"((?:\{{\{{.*?\}}\}}|[^"\\]|\\.)*)"|'((?:\{{\{{.*?\}}\}}|[^']|'')*)'|(?<bare>(?:{placeholder}|[^ \t"'])*))"#
        ))
        .expect("a valid pattern")
    });
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:[A-Za-z_][A-Za-z_.]*(?:\(.*[()]|\[.*\])[;,]?$|[\[{][^{%]|\*[a-z]|`)")
            .expect("a valid pattern")
    });
    let rest = &text[start..text.floor_char_boundary(start + LONGEST_VALUE)];
    let rest = rest.lines().next().unwrap_or_default();
    let Some(captures) = VALUE.captures(rest) else { return start..start };
    let Some(bare) = captures.name("bare") else {
        let quoted = captures.iter().skip(1).flatten().next().map_or(0..0, |group| group.range());
        return start + quoted.start..start + quoted.end;
    };
    let rest = &rest[bare.start()..];
    let value = if sign == ">" {
        rest.split('<').next().unwrap_or(rest)
    } else if fills_line {
        rest.split(" #").next().unwrap_or(rest).trim_end()
    } else if bare.as_str().contains(['{', '(']) {
        bare.as_str()
    } else {
        bare.as_str().trim_end_matches([',', ';', ']', '}', ')', '\\'])
    };
    let is_code = CODE.is_match(value) || value.ends_with(['(', '[']);
    let start = start + bare.start();
    start..start + if is_code { 0 } else { value.len() }
}

/// Where sentences are likely, a value that is not quoted counts only if it is no ordinary word in one.
fn unless_prose(text: &str, value: Range<usize>, is_likely: bool) -> Option<Range<usize>> {
    if !is_likely || text[..value.start].ends_with(['"', '\'']) || text[value.clone()].contains('{') {
        return Some(value);
    }
    let word = text[value.clone()].split(' ').next().unwrap_or_default();
    let end = value.start + word.len();
    let goes_on = text[end..].strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    let is_ordinary = word.chars().all(|c| c.is_alphabetic() || ",.()`".contains(c));
    (!(goes_on && is_ordinary)).then_some(value.start..end)
}

/// Whether what follows a key's colon leaves the value to the lines below.
fn opens_block(rest: &str) -> bool {
    let rest = rest.trim_start_matches("!vault").trim();
    rest.len() <= 3
        && rest.bytes().all(|byte| b"|>+-123456789".contains(&byte))
        && !rest.starts_with(char::is_numeric)
}

/// A comment's marks count as indentation, so that commented YAML keeps its shape.
fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t', '#']).len()
}

/// The lines below `line` that belong to it, without their indentation.
fn lines_under(text: &str, line: Range<usize>) -> Vec<Range<usize>> {
    let own = &text[line.clone()];
    let depth = own.len() - own.trim_start_matches([' ', '\t', '#', '-']).len();
    let mut lines = Vec::new();
    let mut start = line.end;
    for next in text[line.end..].split_inclusive('\n') {
        let content = trimmed(text, start + indent(next)..start + next.len());
        start += next.len();
        if content.is_empty() || text[content.clone()].starts_with("{%") {
            continue;
        }
        if indent(next) < depth || indent(next) == depth && !text[content.clone()].starts_with("- ") {
            break;
        }
        lines.push(content);
    }
    lines
}

/// The value after the `KEY:` or the dash that a line starts with, and that key.
fn member(text: &str, line: Range<usize>) -> Option<(&str, Range<usize>)> {
    let content = &text[line.clone()];
    let (key, value) = content.split_once(": ").or_else(|| Some(("", content.strip_prefix("- ")?)))?;
    Some((key, value_at(text, line.end - value.trim_start().len(), true, ": ")))
}

/// A value that is written below its key. Gives the end of what needs no second look.
fn block(text: &str, key: &str, line: Range<usize>, found: &mut Vec<Redaction>) -> usize {
    let own = names::suspicion(key);
    let holds_secrets = names::holds_secrets(key);
    let members =
        if holds_secrets { Suspicion::Sure(Omission::Token) } else { names::suspicion_of_members(key) };
    if own == Suspicion::Nothing && members == Suspicion::Nothing {
        return 0;
    }
    let is_scalar = !text[line.clone()].trim_end().ends_with(':');
    let lines = lines_under(text, line);
    let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return 0 };
    let opening = &text[first.clone()];
    if is_scalar || !(opening.contains([':', ' ']) || opening.starts_with(['-', '{', '['])) {
        let mut secrets = judged(own, text, first.start..last.end);
        let end = secrets.last().map_or(0, |last| last.span.end);
        found.append(&mut secrets);
        return end;
    }
    for line in lines {
        // A list under such a key names Secrets.
        if holds_secrets && opening.starts_with('-') {
            break;
        }
        match member(text, line) {
            Some((key, value)) if names::is_holder(key) => found.append(&mut judged(own, text, value)),
            Some((key, value)) if !names::is_description(key) => {
                found.append(&mut judged(members, text, value))
            }
            _ => {}
        }
    }
    0
}

/// `name: DB_PASSWORD` beside `value: ...`, as a container's variables are written.
fn named_values(text: &str, found: &mut Vec<Redaction>) {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"name["']?[:=] *["']?([A-Za-z0-9_.-]+)["']?(,?[ \t]*\r?\n[ \t#]*|,? *)["']?value["']?[:=] *"#,
        )
        .expect("a valid pattern")
    });
    for captures in PAIR.captures_iter(text) {
        let value = value_at(text, captures.get_match().end(), captures[2].contains('\n'), ": ");
        found.append(&mut judged(names::suspicion(&captures[1]), text, value));
    }
    static REVERSED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"- +value: *(.*)\n[ \t#]+name: *["']?([A-Za-z0-9_.-]+)"#).expect("a valid pattern")
    });
    for captures in REVERSED.captures_iter(text) {
        let value = value_at(text, captures.get(1).expect("a group that must match").start(), true, ": ");
        found.append(&mut judged(names::suspicion(&captures[2]), text, value));
    }
}

/// Every value of a Secret that is commented out, or that a script holds, whatever its key.
fn secret_data(text: &str, found: &mut Vec<Redaction>) {
    static DATA: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?mR)^[ \t#-]*(?:data|stringData):[ \t]*(.*)$").expect("a valid pattern")
    });
    if !shapes::mentions_secret(text) {
        return;
    }
    let mut offset = 0;
    for document in text.split_inclusive("---") {
        let mut done = 0;
        let is_secret = shapes::mentions_secret(document);
        for data in DATA.captures_iter(document).filter(|_| is_secret) {
            let line = data.get_match().range();
            if line.start < done {
                continue;
            }
            let lines = lines_under(document, line);
            let span = match (data.get(1).filter(|inline| !inline.is_empty()), lines.first(), lines.last()) {
                (Some(inline), _, last) => inline.start()..last.map_or(inline.end(), |last| last.end),
                (None, Some(first), Some(last)) => first.start..last.end,
                _ => continue,
            };
            done = span.end;
            let is_open = |line: &Range<usize>| match member(document, line.clone()) {
                Some((_, value)) => {
                    names::judge(Suspicion::Sure(Omission::Password), &document[value]).is_empty()
                }
                None => false,
            };
            let is_harmless = names::is_harmless(&document[span.clone()]);
            if !is_harmless && (lines.is_empty() || !lines.iter().all(is_open)) {
                found.push(Redaction::new(span, Omission::SecretDocument).shifted(offset));
            }
        }
        offset += document.len();
    }
}
