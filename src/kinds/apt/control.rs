//! One paragraph of a Debian control file.

use crate::base::{Error, Result};

pub(crate) struct Paragraph<'a> {
    fields: Vec<(&'a str, Vec<&'a str>)>,
    /// The first line that is neither a field, a continuation nor a comment.
    stray: Option<&'a str>,
}

impl<'a> Paragraph<'a> {
    /// Reads the first paragraph of a file that a person wrote, in which a stray line is a mistake.
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let paragraph = Self::published(text)?;
        match paragraph.stray {
            Some(line) => Err(Error::failed(format!("{line:?} is not a field"))),
            None => Ok(paragraph),
        }
    }

    /// Reads the first paragraph of an archive's file. As for apt, a stray line there spoils nothing else.
    pub(crate) fn published(text: &'a str) -> Result<Self> {
        let mut paragraph = Self { fields: Vec::new(), stray: None };
        let lines =
            text.lines().filter(|line| !line.starts_with('#')).skip_while(|line| line.trim().is_empty());
        for line in lines.take_while(|line| !line.is_empty()) {
            match (line.starts_with([' ', '\t']), paragraph.fields.last_mut(), line.split_once(':')) {
                (true, Some((_, lines)), _) => lines.push(line),
                (false, _, Some((name, value))) => paragraph.fields.push((name.trim_end(), vec![value])),
                _ => {
                    paragraph.stray.get_or_insert(line);
                    paragraph.fields.push(("", Vec::new()));
                }
            }
        }
        if paragraph.fields.is_empty() { Err(Error::failed("it is empty")) } else { Ok(paragraph) }
    }

    /// A field's lines, trimmed. None when it is absent. Of a repeated field the last counts.
    pub(crate) fn lines(&self, name: &str) -> impl Iterator<Item = &'a str> {
        let field = self.fields.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name));
        field.into_iter().flat_map(|(_, lines)| lines).map(|line| line.trim()).filter(|line| !line.is_empty())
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
