//! The relations between packages, as in `Depends: libc6 (>= 2.36), mawk | gawk:any`.

use std::{cmp::Ordering, fmt};

use debversion::Version;

use crate::base::{Error, Result};

/// The bare `<` and `>` are old forms of `<=` and `>=`.
const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("<<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    (">>", &[Ordering::Greater]),
    ("=", &[Ordering::Equal]),
    ("<", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater, Ordering::Equal]),
];

#[derive(Debug)]
pub(crate) struct Relation {
    pub name: String,
    /// What follows a colon: `any`, `native` or an architecture.
    pub qualifier: Option<String>,
    bound: Option<Box<Bound>>,
}

#[derive(Debug)]
struct Bound {
    operator: &'static str,
    admits: &'static [Ordering],
    version: Version,
}

impl Relation {
    fn parse(text: &str) -> Option<Self> {
        let (target, bound) = match text.split_once('(') {
            None => (text.trim(), None),
            Some((target, rest)) => {
                let inner = rest.trim_end().strip_suffix(')')?.trim();
                let version = inner.trim_start_matches(['<', '=', '>']);
                let sign = match &inner[..inner.len() - version.len()] {
                    "" | "==" => "=",
                    sign => sign,
                };
                let &(operator, admits) = OPERATORS.iter().find(|(known, _)| *known == sign)?;
                let version = listed_version(version.trim()).ok()?;
                (target.trim(), Some(Box::new(Bound { operator, admits, version })))
            }
        };
        // Archives list paths and unexpanded variables too. To apt they are names that nothing has.
        let (name, qualifier) = split_qualifier(target);
        (!name.is_empty() && !target.contains(char::is_whitespace)).then(|| Self {
            name: name.to_ascii_lowercase(),
            qualifier: qualifier.map(str::to_owned),
            bound,
        })
    }

    /// The version that a `Provides` entry gives.
    pub(crate) fn version(&self) -> Option<&Version> {
        self.bound.as_ref().map(|bound| &bound.version)
    }

    /// Whether its upper bound is made from `version`, as in `(= 1.2-3)` and `(<< 1.2-3.1~)`.
    pub(crate) fn is_tie_to(&self, version: &Version) -> bool {
        self.bound.as_ref().is_some_and(|bound| {
            !bound.admits.contains(&Ordering::Greater)
                && bound.version.to_string().starts_with(&version.to_string())
        })
    }

    /// A name provided with no version meets only a relation that asks for none.
    pub(crate) fn admits(&self, version: Option<&Version>) -> bool {
        self.bound.as_ref().is_none_or(|bound| {
            version.is_some_and(|version| bound.admits.contains(&version.cmp(&bound.version)))
        })
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(qualifier) = &self.qualifier {
            write!(f, ":{qualifier}")?;
        }
        self.bound.iter().try_for_each(|bound| write!(f, " ({} {})", bound.operator, bound.version))
    }
}

/// Each item of a field, as its alternatives.
pub(crate) fn parse_relations(field: &str) -> Result<Vec<Box<[Relation]>>> {
    let relation = |text: &str| {
        Relation::parse(text).ok_or_else(|| Error::failed(format!("{:?} is not a relation", text.trim())))
    };
    field
        .split(',')
        .filter(|item| !item.trim().is_empty())
        .map(|item| item.split('|').map(relation).collect())
        .collect()
}

pub(crate) fn parse_version(text: &str) -> Result<Version> {
    Version::parse_lenient(text).map_err(|_| Error::failed(format!("{text:?} is not a version")))
}

/// A version as an archive lists it. apt compares any text, whatever Debian's policy allows.
pub(crate) fn listed_version(text: &str) -> Result<Version> {
    let error = match parse_version(text) {
        Err(error) => error,
        version => return version,
    };
    if text.is_empty() || !text.is_ascii() {
        return Err(error);
    }
    let epoch = text.split_once(':').and_then(|(epoch, rest)| Some((epoch.parse().ok()?, rest)));
    let rest = epoch.map_or(text, |(_, rest)| rest);
    let (upstream, revision) = rest.rsplit_once('-').map_or((rest, None), |(start, end)| (start, Some(end)));
    Ok(Version {
        epoch: epoch.map(|(epoch, _)| epoch),
        upstream_version: upstream.to_owned(),
        debian_revision: revision.map(str::to_owned),
    })
}

/// Splits `name:architecture`.
pub(crate) fn split_qualifier(text: &str) -> (&str, Option<&str>) {
    text.split_once(':').map_or((text, None), |(name, qualifier)| (name, Some(qualifier)))
}

/// Whether `text` can name a package or an architecture.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c))
}
