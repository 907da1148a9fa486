//! Errors and warnings that point into a document. A run collects them all before it stops.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::Error;

/// Where a document says something.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    /// From 1; 0 when the whole file is meant.
    pub line: usize,
    /// Such as `data.images.calico.node`; may be empty.
    pub path: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if self.line > 0 {
            write!(f, ":{}", self.line)?;
        }
        if self.path.is_empty() { Ok(()) } else { write!(f, "  {}", self.path) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Set for a doubt, which is a warning that travels with the release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Cause>,
}

/// Why it is in doubt whether the site has all that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A value may be a reference, and cannot be read as one.
    Unclear,
    /// A file, a document or a chart could not be looked into.
    Unread,
    /// It is a reference, to something that Stowage does not carry.
    NotCarried,
    /// An image that only a chart's own files name.
    ChartImage,
    /// It travels, and nothing points at the mirror's copy.
    NotMoved,
}

impl Cause {
    /// What a group of such doubts is about.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Unclear => "values that may be references, and cannot be read as such",
            Self::Unread => "files and charts that could not be looked into",
            Self::NotCarried => "things that are named, and that you must get elsewhere",
            Self::ChartImage => "images that only a chart names",
            Self::NotMoved => "things that travel, and that nothing points at the mirror",
        }
    }
}

impl Problem {
    pub fn error(message: impl fmt::Display) -> Self {
        Self { severity: Severity::Error, place: None, message: message.to_string(), hint: None, doubt: None }
    }

    pub fn warning(message: impl fmt::Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn doubt(cause: Cause, message: impl fmt::Display) -> Self {
        Self { doubt: Some(cause), ..Self::warning(message) }
    }

    #[must_use]
    pub fn at(self, place: impl Into<Option<Place>>) -> Self {
        Self { place: place.into(), ..self }
    }

    #[must_use]
    pub fn hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { hint: error.hint, ..Self::error(error.message) }
    }
}
