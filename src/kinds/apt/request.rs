//! An argument of `apt-get install`, and the packages that it names.

use std::{fmt, str::FromStr};

use super::{
    host::{Host, Offer, listed},
    index::Entry,
    package::PRIORITIES,
    relation::{is_name, split_qualifier},
};
use crate::{
    base::{Error, Result},
    kinds::hosts::INSTALLED,
};

/// An argument of `apt-get install`, such as `socat=1.7.3.1-1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Want {
    /// As it was written.
    pub(super) text: String,
    pub(super) request: Request,
}

impl FromStr for Want {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self { text: text.to_owned(), request: text.parse()? })
    }
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Request {
    Named {
        name: String,
        architecture: Option<String>,
        selector: Selector,
    },
    /// `?essential`.
    Essential,
    /// `?priority(NAME)`, as a place in [`PRIORITIES`].
    Priority(u8),
    /// `?exact-name(NAME)`: the package, if an archive has it.
    IfPresent(String),
    /// `?installed`. The upgrades of a host with a list are carried whatever is asked, so it selects nothing.
    Installed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Selector {
    Candidate,
    /// It may be a glob, as in `1.28.*`.
    Version(String),
    Suite(String),
}

impl FromStr for Request {
    type Err = Error;

    fn from_str(argument: &str) -> Result<Self> {
        let text = argument.trim();
        if text == "?essential" {
            return Ok(Self::Essential);
        }
        if text == INSTALLED {
            return Ok(Self::Installed);
        }
        let exact_name = text.strip_prefix("?exact-name(").and_then(|rest| rest.strip_suffix(')'));
        if let Some(name) = exact_name.filter(|name| is_name(name)) {
            return Ok(Self::IfPresent(name.to_owned()));
        }
        if let Some(place) = PRIORITIES.iter().position(|name| text == format!("?priority({name})")) {
            return Ok(Self::Priority(place as u8));
        }
        let (target, selector) = match text.find(['=', '/']).map(|at| text.split_at(at)) {
            None => (text, Selector::Candidate),
            Some((target, rest)) if rest.starts_with('=') => {
                (target, Selector::Version(rest[1..].to_owned()))
            }
            Some((target, rest)) => (target, Selector::Suite(rest[1..].to_owned())),
        };
        let (name, architecture) = split_qualifier(target);
        if !is_name(name) || !architecture.is_none_or(is_name) || !selector.is_well_formed() {
            return Err(Error::input(format!("{argument:?} does not name a package"))
                .hint("write NAME, NAME=VERSION, NAME/SUITE, NAME:ARCH, ?essential or ?priority(required)"));
        }
        let architecture =
            architecture.filter(|name| !["any", "all", "native"].contains(name)).map(str::to_owned);
        Ok(Self::Named { name: name.to_ascii_lowercase(), architecture, selector })
    }
}

impl Request {
    /// The architecture in `name:architecture`.
    pub(crate) fn architecture(&self) -> Option<&str> {
        match self {
            Self::Named { architecture, .. } => architecture.as_deref(),
            Self::Essential | Self::Priority(_) | Self::IfPresent(_) | Self::Installed => None,
        }
    }

    /// Whether it asks for a version or a suite.
    pub(super) fn is_exact(&self) -> bool {
        matches!(self, Self::Named { selector, .. } if *selector != Selector::Candidate)
    }

    pub(super) fn select<'a>(&self, host: &Host<'a>) -> Result<Vec<Offer<'a>>> {
        match self {
            Self::Named { name, selector, .. } => {
                let architecture = self.architecture().unwrap_or(host.native);
                selector.select(host, &versions_meant(host, name, architecture)?).map(|offer| vec![offer])
            }
            Self::Essential => matching(host, |entry| entry.essential),
            Self::Priority(importance) => matching(host, |entry| entry.importance == *importance),
            Self::IfPresent(name) => Ok(host.versions(name, host.native)?.into_iter().take(1).collect()),
            Self::Installed => Ok(Vec::new()),
        }
    }
}

impl Selector {
    /// Deployers paste an entry into a command line, so it may hold only what a version or a suite can.
    fn is_well_formed(&self) -> bool {
        let (text, punctuation) = match self {
            Self::Candidate => return true,
            Self::Version(version) => (version, ".+-_~:*"),
            Self::Suite(suite) => (suite, ".+-_~/"),
        };
        text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '*')
            && !text.ends_with('/')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
    }

    /// `versions` is best first, and not empty.
    fn select<'a>(&self, host: &Host<'a>, versions: &[Offer<'a>]) -> Result<Offer<'a>> {
        let suite_names = |&(id, _): &Offer| &host.universe.listing(id).suite_names;
        let name = &versions[0].1.name;
        let mut newest_first = versions.to_vec();
        newest_first.sort_by(|(_, one), (_, other)| other.version.cmp(&one.version));
        match self {
            Self::Candidate => Ok(versions[0]),
            Self::Version(wanted) => {
                let glob = globset::Glob::new(wanted).map_err(Error::input)?.compile_matcher();
                let found =
                    newest_first.iter().find(|(_, package)| glob.is_match(package.version.to_string()));
                found.copied().ok_or_else(|| {
                    let known = listed(newest_first.iter().map(|(_, package)| &package.version));
                    Error::missing(format!("{name} has no version {wanted}; the archives have {known}"))
                        .hint("ask for one of those, or add an archive that still has it")
                })
            }
            Self::Suite(wanted) => {
                let found = newest_first.iter().find(|offer| suite_names(offer).contains(wanted));
                found.copied().ok_or_else(|| {
                    let known = listed(versions.iter().flat_map(suite_names));
                    Error::missing(format!("{name} is not in the suite {wanted}; it is in {known}"))
                })
            }
        }
    }
}

/// The versions of the package that `name` means: itself, or else its only provider.
fn versions_meant<'a>(host: &Host<'a>, name: &str, architecture: &str) -> Result<Vec<Offer<'a>>> {
    let versions = host.versions(name, architecture)?;
    if !versions.is_empty() {
        return Ok(versions);
    }
    let mut providers = host.providers(name)?;
    providers.retain(|&((_, package), candidate)| {
        candidate && package.architecture_on(host.native) == architecture
    });
    match providers[..] {
        [((_, only), _)] => host.versions(&only.name, architecture),
        [] => Err(Error::missing(format!("no archive has a package {name} for {architecture}"))
            .hint("check the name, the archives' suites and components, and --arch")),
        _ => {
            let names = listed(providers.iter().map(|((_, package), _)| &package.name));
            Err(Error::input(format!("{name} is a virtual package, provided by {names}"))
                .hint("name one of them"))
        }
    }
}

/// The candidates of the native packages that pass `test`.
fn matching<'a>(host: &Host<'a>, test: impl Fn(&Entry) -> bool) -> Result<Vec<Offer<'a>>> {
    let entries = host.universe.entries();
    let mut candidates = Vec::new();
    for (_, package) in host.offers((0..host.archived).filter(|&id| test(&entries[id])))? {
        candidates.extend(host.versions(&package.name, host.native)?.first());
    }
    if candidates.is_empty() {
        return Err(Error::missing(format!("no package for {} matches", host.native)));
    }
    Ok(candidates)
}
