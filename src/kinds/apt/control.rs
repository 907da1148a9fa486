//! One paragraph of a Debian control file.

use deb822_fast::borrowed::{BorrowedParagraph, iter_paragraphs_borrowed};

use crate::base::{Error, Result};

pub(crate) struct Paragraph<'a>(BorrowedParagraph<'a>);

impl<'a> Paragraph<'a> {
    /// Reads the first paragraph of `text`.
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let first = iter_paragraphs_borrowed(text).next().ok_or_else(|| Error::failed("it is empty"))?;
        first.map(Self).map_err(Error::failed)
    }

    /// A field's lines, trimmed. None when it is absent.
    pub(crate) fn lines(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.get(name).unwrap_or_default().iter().map(|line| line.trim()).filter(|line| !line.is_empty())
    }

    /// A field as one line. Empty when it is absent.
    pub(crate) fn text(&self, name: &str) -> String {
        self.lines(name).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn words(&self, name: &str) -> Vec<String> {
        self.lines(name).flat_map(str::split_whitespace).map(str::to_owned).collect()
    }

    pub(crate) fn required(&self, name: &str) -> Result<String> {
        Some(self.text(name))
            .filter(|text| !text.is_empty())
            .ok_or_else(|| Error::failed(format!("it has no {name} field")))
    }
}

/// A yes or a no, in any of the spellings that apt takes.
pub(crate) fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "true" | "with" | "on" | "enable" | "1" => Some(true),
        "no" | "false" | "without" | "off" | "disable" | "0" => Some(false),
        _ => None,
    }
}
