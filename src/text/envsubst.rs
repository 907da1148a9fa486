//! `${NAME}` and `${NAME:=DEFAULT}`, as Flux fills them in after a build.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};

use super::yaml::Node;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(\$)?\{([A-Za-z_][A-Za-z0-9_]*)(?::?[=-]([^{}]*))?\}").expect("a valid pattern")
});

#[derive(Clone, Debug, Default)]
pub(crate) struct Substitution {
    pub values: BTreeMap<String, String>,
    /// Whether the cluster has further values. If not, an unset variable is empty.
    pub is_partial: bool,
}

impl Substitution {
    /// An object can opt out, by a label or an annotation.
    pub(crate) fn applies_to(object: &Node) -> bool {
        let maps = object.get("metadata").into_iter().flat_map(Node::children);
        !maps
            .filter_map(|map| map.text_at("kustomize.toolkit.fluxcd.io/substitute"))
            .any(|it| it == "disabled")
    }

    /// What cannot be known stays as it is written.
    pub(crate) fn apply(&self, text: &str) -> String {
        let filled = VARIABLE.replace_all(text, |found: &Captures| {
            let value = self.values.get(&found[2]).filter(|value| !value.is_empty());
            match (value, found.get(3)) {
                _ if found.get(1).is_some() => found[0][1..].to_owned(),
                (Some(value), _) => value.clone(),
                (None, Some(default)) => default.as_str().to_owned(),
                (None, None) if self.is_partial && !self.values.contains_key(&found[2]) => {
                    found[0].to_owned()
                }
                (None, None) => String::new(),
            }
        });
        filled.into_owned()
    }

    /// Whether `text` gets a default that one of the cluster's further values may override.
    pub(crate) fn guesses(&self, text: &str) -> bool {
        let has_default = |found: &Captures| found.get(1).is_none() && found.get(3).is_some();
        self.is_partial
            && VARIABLE
                .captures_iter(text)
                .any(|found| has_default(&found) && !self.values.contains_key(&found[2]))
    }

    /// A text that gives `wanted`, and keeps as many of the variables in `written` as it can.
    pub(crate) fn unapplied(&self, written: &str, wanted: &str) -> String {
        let mut old = written.split_inclusive('\n').peekable();
        let has_new_lines = written.lines().count() != wanted.lines().count();
        let restore = |line: &str| {
            let has_its_key = |old: &&str| self.apply(old).split(':').next() == line.split(':').next();
            match old.next_if(|old| !has_new_lines || has_its_key(old)) {
                Some(old) => self.unapplied_line(old, line),
                None => line.to_owned(),
            }
        };
        wanted.split_inclusive('\n').map(restore).collect()
    }

    fn unapplied_line(&self, written: &str, wanted: &str) -> String {
        let (mut old, mut new) = (self.words(written), wanted);
        let (mut text, mut tail) = (String::new(), Vec::new());
        while let Some(rest) = old.last().and_then(|(_, filled)| new.strip_suffix(filled.as_str())) {
            tail.extend(old.pop().map(|(word, _)| word));
            new = rest;
        }
        for (word, filled) in old {
            let Some(rest) = new.strip_prefix(filled.as_str()) else { break };
            text += word;
            new = rest;
        }
        text + new + &tail.into_iter().rev().collect::<String>()
    }

    /// Each variable and each other character, with what it gives.
    fn words<'t>(&self, text: &'t str) -> Vec<(&'t str, String)> {
        let characters = |plain: &'t str| plain.split_inclusive(|_| true).map(|one| (one, one.to_owned()));
        let (mut words, mut end) = (Vec::new(), 0);
        for found in VARIABLE.find_iter(text) {
            words.extend(characters(&text[end..found.start()]));
            words.push((found.as_str(), self.apply(found.as_str())));
            end = found.end();
        }
        words.extend(characters(&text[end..]));
        words
    }
}
