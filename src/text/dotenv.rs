//! `.env` files, which give variables to the document beside them.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

/// The names and values for each such document, by its relative path.
pub(crate) type Environments = BTreeMap<String, BTreeMap<String, String>>;

pub(crate) fn parse(text: &str) -> impl Iterator<Item = (String, String)> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?mR)^[ \t\x{feff}]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*?)(?:[ \t]+#.*|[ \t]*)$)"#,
        )
        .expect("a valid pattern")
    });
    ENTRY.captures_iter(text).map(|found| {
        let (_, [name, value]) = found.extract();
        (name.to_owned(), value.to_owned())
    })
}
