//! Finds private keys, passwords and tokens, by the name that they stand under and by their shape.

mod names;
mod objects;
mod shapes;
mod text;
mod tree;

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

pub use self::{
    names::telling_key,
    objects::{cut_from_template, cut_secrets, is_secret, scalars},
    text::{in_bytes, in_text, in_value, url_tokens},
    tree::{Scan, content, tokens_in_part},
};
use super::source::{Edit, apply};

/// What a bundle's copy has in place of a value. It needs no quotes in any format.
pub const STAND_IN: &str = "withheld";

/// What a bundle's copy leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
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

impl fmt::Display for Cut {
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

/// A part of a text that stays behind.
#[derive(Clone, Debug)]
pub struct Found {
    pub span: Range<usize>,
    pub cut: Cut,
    pub replacement: String,
    /// The keys that lead to it, where they are known.
    pub path: String,
    /// Whether the site needs it. It needs no comment, and no token for what the mirror serves.
    pub is_needed: bool,
}

impl Found {
    pub fn new(span: Range<usize>, cut: Cut) -> Self {
        Self { span, cut, replacement: STAND_IN.to_owned(), path: String::new(), is_needed: true }
    }

    fn shifted(self, by: usize) -> Self {
        Self { span: self.span.start + by..self.span.end + by, ..self }
    }
}

/// Puts them in order, and joins those that overlap.
pub fn merge(mut all: Vec<Found>) -> Vec<Found> {
    all.sort_by_key(|found| (found.span.start, std::cmp::Reverse(found.span.end)));
    let mut merged: Vec<Found> = Vec::new();
    for found in all {
        match merged.last_mut() {
            Some(last) if found.span.start < last.span.end => {
                last.span.end = last.span.end.max(found.span.end);
                if last.cut == Cut::Unneeded && last.span == found.span {
                    *last = found;
                }
            }
            _ => merged.push(found),
        }
    }
    merged
}

/// `text` without what was found in it.
pub fn without(text: &str, found: Vec<Found>) -> String {
    let edits: Vec<Edit> = merge(found).into_iter().map(|found| (found.span, found.replacement)).collect();
    apply(text, &edits).expect("merged spans do not overlap")
}
