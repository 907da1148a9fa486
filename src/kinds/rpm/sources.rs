//! dnf's and zypper's `.repo` files.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use globset::{Glob, GlobSet};

use super::{
    package::{Nevra, spellings},
    pins::Origin,
};
use crate::{
    base::{Error, Place, Result, without_tokens},
    kinds::hosts::placed_lines,
    net::{HostPolicy, parse_url},
};

pub(super) const USUAL_PRIORITY: u32 = 99;

pub(super) type Variables = BTreeMap<String, String>;

/// A file whose variables are not filled in yet.
#[derive(Clone, Debug)]
pub struct RepoFile {
    sections: Vec<Section>,
    has_token: bool,
    /// From the document that names it.
    pub variables: Variables,
}

#[derive(Clone, Debug)]
struct Section {
    id: String,
    place: Place,
    values: BTreeMap<String, String>,
}

/// An enabled repository, for the hosts of one architecture.
#[derive(Clone, Debug)]
pub(super) struct Repository {
    pub id: String,
    pub place: Place,
    /// With any tokens.
    pub origin: Origin,
    pub keys: Vec<KeySource>,
    /// `repo_gpgcheck`.
    pub signs_index: bool,
    pub priority: u32,
    pub module_hotfixes: bool,
    pub tls: HostPolicy,
    excluded: GlobSet,
    included: GlobSet,
}

#[derive(Clone, Debug)]
pub(super) enum KeySource {
    File(PathBuf),
    Url(String),
}

impl RepoFile {
    pub(crate) fn parse(text: &str, file: &str) -> Result<Self> {
        let (mut sections, mut key) = (Vec::<Section>::new(), None::<String>);
        for (line, place) in placed_lines(text, file) {
            let content = line.trim();
            if content.is_empty() || content.starts_with(['#', ';']) {
                continue;
            }
            if let Some((id, _)) = content.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                sections.push(Section { id: id.trim().to_owned(), place, values: BTreeMap::new() });
                key = None;
                continue;
            }
            let refuse = || {
                Error::input("this is neither a [repository] nor one of its KEY=VALUE lines").about(&place)
            };
            let values = &mut sections.last_mut().ok_or_else(refuse)?.values;
            let is_name =
                |name: &str| name.trim().chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            match (content.split_once('=').filter(|(name, _)| is_name(name)), &key) {
                (Some((name, value)), _) => {
                    values.insert(name.trim().to_owned(), value.trim().to_owned());
                    key = Some(name.trim().to_owned());
                }
                (None, Some(key)) if line.starts_with([' ', '\t']) => {
                    values.entry(key.clone()).or_default().extend([" ", content]);
                }
                _ => return Err(refuse()),
            }
        }
        for section in &sections {
            let urls = ["baseurl", "metalink", "mirrorlist", "gpgkey"]
                .into_iter()
                .flat_map(|key| words(section.get(key)));
            let has_login =
                |url: &str| url.split('/').nth(2).is_some_and(|authority| authority.contains('@'));
            if !section.get("password").is_empty() || urls.into_iter().any(has_login) {
                let error = Error::input(format!("the repository {} holds credentials", section.id));
                return Err(error.hint("take them out, and put them in .netrc").about(&section.place));
            }
        }
        let has_token = sections.iter().any(Section::has_token) || text.lines().any(is_comment_with_token);
        sections.retain(|section| section.id != "main" && section.flag("enabled").unwrap_or(true));
        Ok(Self { sections, has_token, variables: Variables::new() })
    }

    /// Whether an address holds a secret, even in a repository that is not enabled.
    pub(crate) fn has_token(&self) -> bool {
        self.has_token
    }

    /// Each repository's id as it is written, and its place.
    pub(super) fn places(&self) -> impl Iterator<Item = (&str, &Place)> {
        self.sections.iter().map(|section| (&section.id[..], &section.place))
    }

    /// The ids of its repositories, each up to its first variable, and whether that is all of it.
    pub(super) fn ids(&self) -> impl Iterator<Item = (&str, bool)> {
        self.sections
            .iter()
            .map(|it| it.id.split_once('$').map_or((&it.id[..], true), |(start, _)| (start, false)))
    }

    /// `given` are the variables from the settings, which win over the document's.
    pub(super) fn repositories(&self, given: &Variables, architecture: &str) -> Result<Vec<Repository>> {
        let mut variables =
            Variables::from(["basearch", "arch"].map(|name| (name.to_owned(), architecture.to_owned())));
        variables.extend(self.variables.clone());
        variables.extend(given.clone());
        if let Some(release) = variables.get("releasever").cloned() {
            let (major, minor) = release.split_once('.').unwrap_or((&release, ""));
            variables.entry("releasever_major".to_owned()).or_insert(major.to_owned());
            variables.entry("releasever_minor".to_owned()).or_insert(minor.to_owned());
        }
        let repositories = self.sections.iter().map(|section| {
            let about =
                |error: Error| error.about(format!("the repository {}", section.id)).about(&section.place);
            section.repository(&variables).map_err(about)
        });
        repositories.collect()
    }
}

/// An address that is switched off is as secret as one in use.
fn is_comment_with_token(line: &str) -> bool {
    let Some(comment) = line.trim().strip_prefix(['#', ';']) else { return false };
    comment.contains("baseurl") && comment.contains('?') || without_tokens(comment) != comment
}

impl Section {
    fn get(&self, key: &str) -> &str {
        self.values.get(key).map_or("", |value| value.trim_matches(['"', '\'']))
    }

    fn has_token(&self) -> bool {
        let mut others =
            ["metalink", "mirrorlist", "gpgkey"].into_iter().flat_map(|key| words(self.get(key)));
        self.get("baseurl").contains('?') || others.any(|url| without_tokens(url) != url)
    }

    fn flag(&self, key: &str) -> Option<bool> {
        match &self.get(key).to_ascii_lowercase()[..] {
            "1" | "yes" | "true" | "on" => Some(true),
            "0" | "no" | "false" | "off" => Some(false),
            _ => None,
        }
    }

    fn repository(&self, variables: &Variables) -> Result<Repository> {
        let list = |key| words(self.get(key)).map(|word| expand(word, variables)).collect::<Result<Vec<_>>>();
        let folder = Path::new(&self.place.file).with_file_name("");
        let file = |key| Ok::<_, Error>(list(key)?.first().map(|path| folder.join(path)));
        let globs = |keys: &[&str]| {
            let patterns = keys.iter().flat_map(|key| words(self.get(key))).map(Glob::new);
            GlobSet::new(patterns.collect::<Result<Vec<_>, _>>().map_err(Error::input)?).map_err(Error::input)
        };
        let origin = Origin {
            urls: list("baseurl")?,
            mirror_list: list("metalink")?.pop().or(list("mirrorlist")?.pop()),
        };
        if origin.urls.is_empty() && origin.mirror_list.is_none() {
            return Err(Error::input("it has no baseurl, metalink or mirrorlist"));
        }
        origin.urls.iter().chain(&origin.mirror_list).try_for_each(|url| parse_url(url).map(drop))?;
        let key_source = |text: String| match text.strip_prefix("file://").or(text.strip_prefix("file:")) {
            None if text.contains("://") => KeySource::Url(text),
            path => KeySource::File(folder.join(path.unwrap_or(&text))),
        };
        Ok(Repository {
            id: expand(&self.id, variables)?,
            place: self.place.clone(),
            origin,
            keys: list("gpgkey")?.into_iter().map(key_source).collect(),
            signs_index: self.flag("repo_gpgcheck") == Some(true),
            priority: match self.get("priority") {
                "" => USUAL_PRIORITY,
                text => text.parse().map_err(|_| Error::input(format!("{text:?} is not a priority")))?,
            },
            module_hotfixes: self.flag("module_hotfixes") == Some(true),
            tls: HostPolicy {
                ca: file("sslcacert")?,
                client_cert: file("sslclientcert")?,
                client_key: file("sslclientkey")?,
                ..HostPolicy::default()
            },
            excluded: globs(&["exclude", "excludepkgs"])?,
            included: globs(&["includepkgs"])?,
        })
    }
}

impl Repository {
    /// Whether `excludepkgs` and `includepkgs` let the package through.
    pub(super) fn offers(&self, package: &Nevra) -> bool {
        let lists = |globs: &GlobSet| {
            globs.is_match(&package.name)
                || spellings(package).iter().any(|spelling| globs.is_match(spelling))
        };
        (self.excluded.is_empty() || !lists(&self.excluded))
            && (self.included.is_empty() || lists(&self.included))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ' ', '\t']).filter(|word| !word.is_empty())
}

/// Fills in `$NAME`, `${NAME}`, `${NAME:-DEFAULT}` and `${NAME:+OTHER}`.
fn expand(text: &str, variables: &Variables) -> Result<String> {
    let Some((before, after)) = text.split_once('$') else { return Ok(text.to_owned()) };
    let (inner, rest) = if let Some(braced) = after.strip_prefix('{') {
        let mut depth = 1;
        let end = braced.find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        });
        let end = end.ok_or_else(|| Error::input("a `${` is never closed"))?;
        (&braced[..end], &braced[end + 1..])
    } else {
        after.split_at(after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len()))
    };
    let (name, rule) = inner.split_once(':').unwrap_or((inner, ""));
    let value = variables.get(name);
    let is_set = value.is_some_and(|value| !value.is_empty());
    let filled = match (rule.split_at_checked(1), value) {
        (Some(("-", default)), _) if !is_set => expand(default, variables)?,
        (Some(("+", other)), _) if is_set => expand(other, variables)?,
        (Some(("+", _)), _) => String::new(),
        (_, Some(value)) => value.clone(),
        (_, None) => {
            return Err(Error::input(format!("${name} has no value")).hint(format!(
                "give it with --rpm-var {name}=VALUE, or under `variables` in stowage.yaml; the hosts have it in \
                 /etc/dnf/vars, or from their release"
            )));
        }
    };
    Ok(format!("{before}{filled}{}", expand(rest, variables)?))
}
