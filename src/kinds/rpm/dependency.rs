//! Versions, and what packages ask of each other, as in `libc.so.6`, `lib >= 1:2.0-3` and `(a if b)`.

use std::{cmp::Ordering, fmt};

use super::xml::Element;
use crate::base::{Error, Result};

const DEEPEST: usize = 32;

/// An empty release stands for any.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Version {
    pub epoch: u32,
    pub version: String,
    pub release: String,
}

impl Version {
    /// `[EPOCH:]VERSION[-RELEASE]`.
    pub(super) fn parse(text: &str) -> Self {
        let (epoch, rest) = text.split_once(':').unwrap_or(("", text));
        let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
        Self::new(epoch, version, release)
    }

    pub(super) fn new(epoch: &str, version: &str, release: &str) -> Self {
        Self { epoch: epoch.parse().unwrap_or(0), version: version.to_owned(), release: release.to_owned() }
    }

    pub(super) fn of(element: &Element) -> Self {
        Self::new(&element.attribute("epoch"), &element.attribute("ver"), &element.attribute("rel"))
    }

    /// rpm's order. The derived one is only for maps.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        self.epoch.cmp(&other.epoch).then_with(|| self.compare_without_epoch(other))
    }

    pub(super) fn compare_without_epoch(&self, other: &Self) -> Ordering {
        let has_releases = !self.release.is_empty() && !other.release.is_empty();
        let [one, other] = [self, other].map(|it| {
            rpm_version::Evr::new("", &it.version[..], if has_releases { &it.release[..] } else { "" })
        });
        one.cmp(&other)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.epoch > 0 {
            write!(f, "{}:", self.epoch)?;
        }
        f.write_str(&self.version)?;
        if self.release.is_empty() { Ok(()) } else { write!(f, "-{}", self.release) }
    }
}

/// Which versions a capability covers, in the bits of an rpm header. None stands for all.
pub(super) const LESS: u32 = 2;
pub(super) const GREATER: u32 = 4;
pub(super) const EQUAL: u32 = 8;

/// Each with its sign, and its name in an index.
pub(super) const OPERATORS: [(u32, &str, &str); 5] = [
    (LESS, "<", "LT"),
    (LESS | EQUAL, "<=", "LE"),
    (EQUAL, "=", "EQ"),
    (GREATER | EQUAL, ">=", "GE"),
    (GREATER, ">", "GT"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Capability {
    pub name: String,
    pub sense: u32,
    pub version: Version,
}

impl Capability {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), sense: 0, version: Version::default() }
    }

    pub(super) fn of(entry: &Element) -> Self {
        let (name, flags) = (entry.attribute("name"), entry.attribute("flags"));
        match OPERATORS.iter().find(|(.., known)| *known == flags) {
            Some(&(sense, ..)) => Self { name: name.into_owned(), sense, version: Version::of(entry) },
            None => Self::named(&name),
        }
    }

    /// Whether some version is covered by both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        if self.name != other.name {
            return false;
        }
        if self.sense == 0 || other.sense == 0 {
            return true;
        }
        match self.version.compare(&other.version) {
            Ordering::Less => self.sense & GREATER != 0 || other.sense & LESS != 0,
            Ordering::Greater => self.sense & LESS != 0 || other.sense & GREATER != 0,
            Ordering::Equal => {
                // `= 1` covers every release of 1, so it meets `> 1-2`.
                let covers_releases = |one: &Self, other: &Self| {
                    one.sense & EQUAL != 0
                        && one.version.release.is_empty()
                        && !other.version.release.is_empty()
                };
                self.sense & other.sense != 0 || covers_releases(self, other) || covers_releases(other, self)
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Dependency {
    On(Capability),
    And(Box<Self>, Box<Self>),
    Or(Box<Self>, Box<Self>),
    /// One package must meet both.
    With(Box<Self>, Box<Self>),
    Without(Box<Self>, Box<Self>),
    /// `unless` is read as `if`, with the branches changed over.
    If {
        condition: Box<Self>,
        then: Option<Box<Self>>,
        otherwise: Option<Box<Self>>,
    },
}

impl Dependency {
    pub(super) fn of(entry: &Element) -> Result<Self> {
        let capability = Capability::of(entry);
        if capability.name.starts_with('(') {
            Self::parse(&capability.name)
        } else {
            Ok(Self::On(capability))
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser { rest: text };
        let parsed = parser.operand(0).filter(|_| parser.rest.trim().is_empty());
        parsed.ok_or_else(|| Error::failed(format!("{text:?} is not a dependency")))
    }

    /// Calls `visit` with each capability in it.
    pub(super) fn each<'a>(&'a self, visit: &mut impl FnMut(&'a Capability)) {
        match self {
            Self::On(capability) => visit(capability),
            Self::And(a, b) | Self::Or(a, b) | Self::With(a, b) | Self::Without(a, b) => {
                a.each(visit);
                b.each(visit);
            }
            Self::If { condition, then, otherwise } => {
                condition.each(visit);
                then.iter().chain(otherwise).for_each(|branch| branch.each(visit));
            }
        }
    }

    /// Whether a single package meets it.
    pub(super) fn is_choice(&self) -> bool {
        match self {
            Self::On(_) | Self::With(..) | Self::Without(..) => true,
            Self::Or(a, b) => a.is_choice() && b.is_choice(),
            Self::And(..) | Self::If { .. } => false,
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// A name may hold brackets of its own, as `perl(Carp)` does.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let mut depth = 0;
        let end = text.find(|c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c.is_whitespace() || depth < 0
        });
        let word;
        (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        word
    }

    fn take(&mut self, bracket: char) -> bool {
        self.rest.trim_start().strip_prefix(bracket).map(|rest| self.rest = rest).is_some()
    }

    fn operand(&mut self, depth: usize) -> Option<Dependency> {
        if self.take('(') {
            return self.expression(depth + 1);
        }
        let mut capability = Capability::named(Some(self.word()).filter(|name| !name.is_empty())?);
        let before = self.rest;
        let sign = match self.word() {
            "==" => "=",
            sign => sign,
        };
        match OPERATORS.iter().find(|(_, known, _)| *known == sign) {
            Some(&(sense, ..)) => {
                capability.sense = sense;
                capability.version = Version::parse(Some(self.word()).filter(|text| !text.is_empty())?);
            }
            None => self.rest = before,
        }
        Some(Dependency::On(capability))
    }

    /// All up to the closing bracket.
    fn expression(&mut self, depth: usize) -> Option<Dependency> {
        if depth > DEEPEST {
            return None;
        }
        let mut left = self.operand(depth)?;
        for _ in 0..DEEPEST * 4 {
            if self.take(')') {
                return Some(left);
            }
            let operator = self.word();
            let (one, other) = (Box::new(left), Box::new(self.operand(depth)?));
            left = match operator {
                "and" => Dependency::And(one, other),
                "or" => Dependency::Or(one, other),
                "with" => Dependency::With(one, other),
                "without" => Dependency::Without(one, other),
                "if" | "unless" => {
                    let before = self.rest;
                    let alternative = if self.word() == "else" {
                        Some(Box::new(self.operand(depth)?))
                    } else {
                        self.rest = before;
                        None
                    };
                    let (then, otherwise) =
                        if operator == "if" { (Some(one), alternative) } else { (alternative, Some(one)) };
                    Dependency::If { condition: other, then, otherwise }
                }
                _ => return None,
            };
        }
        None
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::On(Capability { name, sense, version }) => match OPERATORS.iter().find(|it| it.0 == *sense)
            {
                Some((_, sign, _)) => write!(f, "{name} {sign} {version}"),
                None => f.write_str(name),
            },
            Self::And(a, b) => write!(f, "({a} and {b})"),
            Self::Or(a, b) => write!(f, "({a} or {b})"),
            Self::With(a, b) => write!(f, "({a} with {b})"),
            Self::Without(a, b) => write!(f, "({a} without {b})"),
            Self::If { condition, then, otherwise } => match (then, otherwise) {
                (Some(then), Some(otherwise)) => write!(f, "({then} if {condition} else {otherwise})"),
                (Some(then), None) => write!(f, "({then} if {condition})"),
                (None, Some(otherwise)) => write!(f, "({otherwise} unless {condition})"),
                (None, None) => condition.fmt(f),
            },
        }
    }
}
