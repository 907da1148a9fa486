//! What a lock file of any format says: its packages, where each comes from, and which hosts need it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use pep508_rs::{ExtraName, MarkerEnvironment, MarkerExpression, MarkerTree};
use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

use super::{host::Host, pins::Want};
use crate::{
    base::{Checksum, Digest, Error, Place, Result},
    kinds::component::last_segment,
};

pub(super) type Requirement = pep508_rs::Requirement<Url>;

#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub projects: Vec<Project>,
    /// By the relative path of a lock file.
    pub choices: BTreeMap<String, Choice>,
}

/// What `stowage.yaml` says about a lock file.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub index: Option<String>,
    pub hosts: Vec<Host>,
}

/// The packages that are installed together.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// The lock file's relative path.
    pub path: String,
    pub entries: Vec<Entry>,
    /// The main index, if the file names it.
    pub index: Option<String>,
    /// Whether only a rewrite, and no setting, moves the packages that name no index.
    pub has_fixed_index: bool,
    /// Searched before the main one.
    pub extra_indexes: Vec<Index>,
    /// Present if the installer resolves, so that the file need not list every package: the requirements as written.
    pub requirements: Option<Vec<String>>,
    pub constraints: Vec<String>,
    /// The packages for which the installer is told to take no wheel.
    pub from_source: BTreeSet<String>,
    /// The packages for which the project overrules what wheels require.
    pub overridden: BTreeSet<String>,
    /// What the project needs in order to build itself, and where it says so.
    pub build_requires: Vec<(String, Place)>,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub url: String,
    /// As in [`Want`].
    pub folder: Option<String>,
    /// It is one page of links.
    pub is_flat: bool,
}

impl Index {
    /// The page that lists the want's files.
    pub(super) fn page_of(&self, want: &Want) -> String {
        if self.is_flat {
            self.url.clone()
        } else {
            format!("{}/{}/", self.url.trim_end_matches('/'), want.name)
        }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub want: Want,
    pub source: Source,
    /// When the project needs it, whatever other entries need.
    pub marker: Marker,
    pub extras: Vec<String>,
    /// For a lock that tells only by its graph which hosts need what.
    pub dependencies: Vec<Dependency>,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// The lock lists the files.
    Links(Vec<Link>),
    /// An index lists them. With any hashes, only those files count.
    Index { url: Option<String>, hashes: BTreeSet<Checksum> },
    /// It travels as a file.
    File { url: String, hashes: BTreeSet<Checksum> },
    /// It travels as git, or lies in the user's checkout.
    Tree,
}

#[derive(Clone, Debug)]
pub struct Dependency {
    /// An index into the project's entries.
    pub entry: usize,
    pub marker: Marker,
    pub extras: Vec<String>,
    /// The extra of the dependent package that needs it.
    pub for_extra: Option<String>,
}

/// A wheel or a source package.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Link {
    pub name: String,
    pub url: String,
    pub hashes: BTreeSet<Checksum>,
    pub size: Option<u64>,
    pub yanked: Option<String>,
}

impl Link {
    pub fn new(url: String) -> Self {
        let name = percent_decode_str(last_segment(&url)).decode_utf8_lossy().into_owned();
        Self { name, url, hashes: BTreeSet::new(), size: None, yanked: None }
    }

    pub fn sha256(&self) -> Option<Digest> {
        self.hashes.iter().find_map(|hash| hash.to_string().parse().ok())
    }
}

/// A condition on the host. Every extra and group of the project travels, so a condition on those always holds.
#[derive(Clone, Debug)]
pub struct Marker(MarkerTree);

impl Marker {
    pub const ALWAYS: Self = Self(MarkerTree::TRUE);
    pub const NEVER: Self = Self(MarkerTree::FALSE);

    pub fn parse(text: &str) -> Result<Self> {
        static SELECTION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"("[^"]*"|'[^']*')\s*(not\s+)?in\s+(extras|dependency_groups)\b"#)
                .expect("a valid pattern")
        });
        let text = SELECTION.replace_all(text, "extra == 'any'");
        let tree = text.parse().map_err(|cause: pep508_rs::Pep508Error| {
            Error::input(format!("{text:?} is not an environment marker: {}", cause.message))
        })?;
        Ok(Self::of(tree))
    }

    pub fn of(tree: MarkerTree) -> Self {
        if tree.is_true() {
            return Self::ALWAYS;
        }
        let mut any = MarkerTree::FALSE;
        for conjunction in tree.to_dnf() {
            let mut all = MarkerTree::TRUE;
            for expression in conjunction {
                if !matches!(expression, MarkerExpression::Extra { .. }) {
                    all.and(MarkerTree::expression(expression));
                }
            }
            any.or(all);
        }
        Self(any)
    }

    pub fn or(&mut self, other: Self) {
        self.0.or(other.0);
    }

    pub fn and(&mut self, other: Self) {
        self.0.and(other.0);
    }

    fn holds(&self, environment: &MarkerEnvironment) -> bool {
        self.0.evaluate(environment, &[])
    }
}

/// By the index of each entry, the extras that are asked of it.
pub(super) type Needed = BTreeMap<usize, BTreeSet<String>>;

impl Project {
    /// The indexes of the entries that any patch release of the host's Python needs.
    pub(super) fn needed_on(&self, host: &Host) -> BTreeSet<usize> {
        host.environments().iter().flat_map(|it| self.needed(it).into_keys()).collect()
    }

    pub(super) fn needed(&self, environment: &MarkerEnvironment) -> Needed {
        let roots = self.entries.iter().enumerate().filter(|(_, entry)| entry.marker.holds(environment));
        let mut queue: Vec<_> = roots.map(|(index, entry)| (index, &entry.extras)).collect();
        let mut needed = Needed::new();
        while let Some((index, asked)) = queue.pop() {
            if needed.get(&index).is_some_and(|known| asked.iter().all(|extra| known.contains(extra))) {
                continue;
            }
            let extras = needed.entry(index).or_default();
            extras.extend(asked.iter().cloned());
            for dependency in &self.entries[index].dependencies {
                let is_asked = dependency.for_extra.as_ref().is_none_or(|extra| extras.contains(extra));
                if is_asked && dependency.marker.holds(environment) {
                    queue.push((dependency.entry, &dependency.extras));
                }
            }
        }
        needed
    }
}

impl Entry {
    /// Whether a resolver has yet to choose its version.
    pub(super) fn is_loose(&self) -> bool {
        matches!(self.source, Source::Index { .. }) && self.version().is_none()
    }

    /// The version, if it is pinned.
    pub fn version(&self) -> Option<&str> {
        let version = self.want.versions.strip_prefix("==")?.trim_start_matches('=');
        (!version.contains([',', '*'])).then_some(version)
    }
}

/// The one spelling of a project's or an extra's name.
pub(crate) fn normalise(name: &str) -> Result<String> {
    match name.parse::<ExtraName>() {
        Ok(name) if !name.as_ref().is_empty() => Ok(name.to_string()),
        _ => Err(Error::input(format!("{name:?} is not the name of a Python package"))),
    }
}

/// The message leaves the text out, since a URL in it may hold a password.
pub(crate) fn parse_requirement(text: &str) -> Result<Requirement> {
    text.parse().map_err(|cause: pep508_rs::Pep508Error<Url>| {
        Error::input(format!("this is not a Python requirement: {}", cause.message))
    })
}
