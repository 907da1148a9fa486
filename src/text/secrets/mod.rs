//! Finds private keys, passwords and tokens, by the name that they stand under and by their shape.

pub(crate) mod names;
mod narrow;
mod shapes;
mod text;

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    narrow::{as_ascii, narrowed},
    shapes::{SECRET_KIND, mentions_secret},
    text::{in_bytes, in_text, in_value, suspected_or_inside, url_tokens},
};
use super::span::{Edit, apply};

/// What a bundle's copy has in place of a value. It needs no quotes in any format.
pub(crate) const STAND_IN: &str = "withheld";

/// What a bundle's copy leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Omission {
    PrivateKey,
    Password,
    Token,
    UrlToken,
    /// A Kubernetes Secret, or one of Deckhand's.
    SecretDocument,
    /// No secret, but no reference needs it.
    #[serde(other)]
    Unneeded,
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PrivateKey => "a private key",
            Self::Password => "a password",
            Self::Token => "a token or key",
            Self::UrlToken => "a URL's token",
            Self::SecretDocument => "a secret document",
            Self::Unneeded => "what no reference needs",
        })
    }
}

/// Something that a copy leaves out, by its place in the original.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Missing {
    pub line: usize,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    pub what: Omission,
}

/// A part of a text that stays behind.
#[derive(Clone, Debug)]
pub(crate) struct Redaction {
    pub span: Range<usize>,
    pub omission: Omission,
    pub replacement: String,
    /// The keys that lead to it, where they are known.
    pub path: String,
    /// Whether the site needs it. It needs no comment, and no token for what the mirror serves.
    pub is_needed: bool,
}

impl Redaction {
    pub(crate) fn new(span: Range<usize>, omission: Omission) -> Self {
        Self { span, omission, replacement: STAND_IN.to_owned(), path: String::new(), is_needed: true }
    }

    pub(crate) fn shifted(self, by: usize) -> Self {
        Self { span: self.span.start + by..self.span.end + by, ..self }
    }
}

/// Puts them in order, and joins those that overlap.
pub(crate) fn merge(mut all: Vec<Redaction>) -> Vec<Redaction> {
    all.sort_by_key(|found| (found.span.start, std::cmp::Reverse(found.span.end)));
    let mut merged: Vec<Redaction> = Vec::new();
    for found in all {
        match merged.last_mut() {
            Some(last) if found.span.start < last.span.end => {
                last.span.end = last.span.end.max(found.span.end);
                if last.omission == Omission::Unneeded && last.span == found.span {
                    *last = found;
                }
            }
            _ => merged.push(found),
        }
    }
    merged
}

/// `text` without what was found in it.
pub(crate) fn without(text: &str, found: Vec<Redaction>) -> String {
    let edits: Vec<Edit> = merge(found).into_iter().map(|found| (found.span, found.replacement)).collect();
    apply(text, &edits).expect("merged spans do not overlap")
}
