//! The settings files that a commit holds: `.gitmodules` and `.lfsconfig`.
//!
//! libgit2 reads such a file only from disk, and would follow an `include` in it to any file on this machine.

use std::{collections::BTreeMap, iter::Peekable, str::Chars};

/// Values by section, subsection and key. The first and the last are in lower case.
#[derive(Default)]
pub(super) struct Config(BTreeMap<(String, String, String), String>);

impl Config {
    /// A line that cannot be read is passed over, and a later value replaces an earlier one.
    pub(super) fn parse(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (mut config, mut rest) = (Self::default(), text.chars().peekable());
        let (mut section, mut subsection) = (String::new(), String::new());
        while let Some(next) = rest.peek().copied() {
            if next == '[' {
                rest.next();
                section = word(&mut rest);
                subsection = text_until(&mut rest, ']');
            } else if next.is_ascii_alphabetic() {
                let key = word(&mut rest);
                let line = text_until(&mut rest, '\n');
                let value = line.strip_prefix('=').unwrap_or_default().trim_start();
                config.0.insert((section.clone(), subsection.clone(), key), value.to_owned());
            } else if next.is_whitespace() {
                rest.next();
            } else {
                rest.find(|&c| c == '\n');
            }
        }
        config
    }

    pub(super) fn get(&self, section: &str, subsection: &str, key: &str) -> Option<&str> {
        self.0.get(&(section.to_owned(), subsection.to_owned(), key.to_owned())).map(String::as_str)
    }

    /// Each subsection that has the key, with its value.
    pub(super) fn all<'a>(
        &'a self,
        section: &'a str,
        key: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let found = self.0.iter().filter(move |((own, _, name), _)| own == section && name == key);
        found.map(|((_, subsection, _), value)| (subsection.as_str(), value.as_str()))
    }
}

fn word(rest: &mut Peekable<Chars>) -> String {
    let letters = std::iter::from_fn(|| rest.next_if(|&c| c.is_ascii_alphanumeric() || c == '-'));
    letters.map(|c| c.to_ascii_lowercase()).collect()
}

/// Without its quotes, its escapes, the space around it and a comment after it.
fn text_until(rest: &mut Peekable<Chars>, end: char) -> String {
    let (mut text, mut kept, mut is_quoted) = (String::new(), 0, false);
    while let Some(c) = rest.next() {
        match c {
            '\n' => break,
            '"' => is_quoted = !is_quoted,
            '\\' => match rest.next() {
                Some('n') => text.push('\n'),
                Some('t') => text.push('\t'),
                Some('\n') | None => {}
                Some(other) => text.push(other),
            },
            _ if is_quoted => text.push(c),
            _ if c == end => break,
            '#' | ';' => {
                rest.find(|&c| c == '\n');
                break;
            }
            ' ' | '\t' => {
                text.extend((!text.is_empty()).then_some(c));
                continue;
            }
            _ => text.push(c),
        }
        kept = text.len();
    }
    text.truncate(kept);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_comments_and_line_ends_are_read_as_git_reads_them() {
        let text = "\u{feff}# [submodule \"no\"]\r\n[Submodule \"a ]b\"] Path = \"x ; y\" ; note\r\n\turl=../li\\\r\nb.git  \r\n";
        let config = Config::parse(text.as_bytes());
        assert_eq!(Vec::from_iter(config.all("submodule", "path")), [("a ]b", "x ; y")]);
        assert_eq!(config.get("submodule", "a ]b", "url"), Some("../lib.git"));
    }
}
