//! Scalars, and the types that YAML gives to plain ones.

use std::sync::LazyLock;

use ecow::EcoString;
use regex::{Regex, RegexSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Single,
    Double,
    Literal,
    Folded,
    /// Outside YAML, where nothing is quoted.
    Bare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Null,
    Bool,
    Integer,
    Float,
    Timestamp,
    String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scalar {
    pub text: EcoString,
    pub style: Style,
    /// The type that a tag such as `!!str` demands.
    pub tagged: Option<Type>,
}

impl Scalar {
    pub(crate) fn new(text: &str, style: Style) -> Self {
        Self { text: text.into(), style, tagged: None }
    }

    pub(crate) fn is_null(&self) -> bool {
        let empty =
            || self.style == Style::Plain && matches!(&*self.text, "" | "~" | "null" | "Null" | "NULL");
        self.tagged.map_or_else(empty, |tagged| tagged == Type::Null)
    }

    pub(crate) fn is_merge_key(&self) -> bool {
        self.style == Style::Plain && &*self.text == "<<"
    }

    /// By YAML 1.2, with the timestamps and digit separators that common readers keep from 1.1.
    pub(crate) fn kind(&self) -> Type {
        static FORMS: LazyLock<RegexSet> = LazyLock::new(|| {
            RegexSet::new([
                r"^[-+]?(0b[01_]+|0o[0-7_]+|0x[0-9a-fA-F_]+|[0-9][0-9_]*)$",
                r"^([-+]?([0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$",
                r"^[0-9]{4}-([0-9]{2}-[0-9]{2}|[0-9]{1,2}-[0-9]{1,2}([Tt]| +)[0-9]{1,2}:[0-9]{2}:[0-9]{2}(\.[0-9]*)? *(Z|[-+][0-9]{1,2}(:[0-9]{2})?)?)$",
            ])
            .expect("valid patterns")
        });
        if let Some(tagged) = self.tagged {
            return tagged;
        }
        match &*self.text {
            _ if self.style != Style::Plain => Type::String,
            _ if self.is_null() => Type::Null,
            "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Type::Bool,
            text if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => Type::String,
            text if text.len() < 19 && text.bytes().all(|c| c.is_ascii_digit()) => Type::Integer,
            text => {
                let form = FORMS.matches(text).into_iter().next();
                form.map_or(Type::String, |form| [Type::Integer, Type::Float, Type::Timestamp][form])
            }
        }
    }
}

/// Whether a reader of YAML 1.1 or 1.2 could take plain `text` for something other than a string.
pub(crate) fn is_ambiguous(text: &str) -> bool {
    static OLDER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?i:y|n|yes|no|on|off|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?)$")
            .expect("a valid pattern")
    });
    Scalar::new(text, Style::Plain).kind() != Type::String || OLDER.is_match(text)
}
