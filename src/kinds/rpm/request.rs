//! An argument of `dnf install`, or a package that a lock file names, and the packages that it stands for.

use std::{collections::BTreeMap, fmt, str::FromStr};

use super::{
    catalog::Id, dependency::Dependency, groups::Group, modules::AllModules, package::spellings, view::View,
};
use crate::{
    base::{Error, Result},
    kinds::hosts::INSTALLED,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Want {
    /// An argument of `dnf install`, such as `socat` or `@core`.
    Named(String),
    Locked(Locked),
}

/// One file that `rpms.lock.yaml` names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Locked {
    pub url: String,
    /// The `repoid` of its repository.
    pub repository: String,
    /// That of the hosts.
    pub architecture: String,
}

impl FromStr for Want {
    type Err = Error;

    fn from_str(argument: &str) -> Result<Self> {
        let text = argument.trim();
        let is_sound = match text.strip_prefix('@') {
            Some(name) => !name.trim_start_matches('^').is_empty(),
            None => !text.starts_with('-') && !text.contains("://") && Dependency::parse(text).is_ok(),
        };
        if !is_sound || text.contains(|c: char| c.is_control() || ";$`\"'\\".contains(c)) {
            return Err(Error::input(format!("{argument:?} does not name a package"))
                .hint("write NAME, NAME-VERSION, NAME.ARCH, a capability, @GROUP or @MODULE:STREAM"));
        }
        Ok(Self::Named(text.to_owned()))
    }
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(text) => f.write_str(text),
            Self::Locked(locked) => f.write_str(&locked.url),
        }
    }
}

/// What an argument stands for.
#[derive(Default)]
pub(super) struct Selected<'a> {
    /// For each package, the versions that will do, best first.
    pub roots: Vec<Vec<Id>>,
    pub groups: Vec<&'a Group>,
}

/// `@MODULE[:STREAM][/PROFILE]`.
pub(super) struct ModuleRequest<'t> {
    pub module: &'t str,
    pub stream: Option<&'t str>,
    profile: Option<&'t str>,
}

impl<'t> ModuleRequest<'t> {
    /// `None` if the argument names no module. As for dnf, a module goes before a group of the same name.
    pub(super) fn parse(text: &'t str, modules: &AllModules) -> Option<Self> {
        let split =
            |text: &'t str, at| text.split_once(at).map_or((text, None), |(left, right)| (left, Some(right)));
        let (rest, profile) = split(text.strip_prefix('@')?, '/');
        let (module, stream) = split(rest, ':');
        (!modules.streams_of(module).is_empty()).then_some(Self { module, stream, profile })
    }

    /// The names in its profile, in the newest build.
    fn packages<'a>(&self, view: &View<'a>, modules: &AllModules<'a>) -> Result<Vec<&'a String>> {
        let Self { module, stream, profile } = *self;
        let builds =
            view.builds.iter().filter(|it| it.module == module && stream.is_none_or(|own| own == it.stream));
        let Some(build) = builds.max_by_key(|build| build.version) else {
            let known = modules.streams_of(module);
            let streams = Vec::from_iter(known.iter().copied()).join(", ");
            return Err(match stream {
                Some(stream) if known.contains(stream) => Error::input(format!(
                    "{module}:{stream} cannot be enabled beside the other streams that are named"
                )),
                Some(stream) => Error::missing(format!("{module} has no stream {stream}; it has {streams}")),
                None => Error::input(format!("{module} has no default stream; it has {streams}"))
                    .hint(format!("write @{module}:STREAM")),
            });
        };
        let defaults = modules.defaults.iter().filter(|it| it.module == module);
        let mut profiles: Vec<_> = match profile {
            Some("*") => build.profiles.keys().map(String::as_str).collect(),
            Some(profile) => vec![profile],
            None => defaults
                .filter_map(|it| it.profiles.get(&build.stream))
                .flatten()
                .map(String::as_str)
                .collect(),
        };
        if profiles.is_empty() {
            profiles.extend(build.profiles.keys().map(String::as_str));
        }
        let mut names = Vec::new();
        for profile in profiles {
            names.extend(build.profiles.get(profile).ok_or_else(|| {
                let known = Vec::from_iter(build.profiles.keys().map(String::as_str)).join(", ");
                Error::missing(format!("{module}:{} has no profile {profile}; it has {known}", build.stream))
            })?);
        }
        Ok(names)
    }
}

pub(super) fn select<'a>(text: &str, view: &View<'a>, modules: &AllModules<'a>) -> Result<Selected<'a>> {
    let mut selected = Selected::default();
    if text == INSTALLED {
        return Ok(selected);
    }
    let names = if let Some(request) = ModuleRequest::parse(text, modules) {
        request.packages(view, modules)?
    } else if let Some(name) = text.strip_prefix('@') {
        selected.groups = groups(name, view)?;
        selected.groups.iter().flat_map(|group| &group.packages).collect()
    } else {
        selected.roots = packages(text, view)?;
        return Ok(selected);
    };
    // A group lists the packages of every architecture, and dnf passes over those that are not there.
    for name in names {
        selected.roots.extend(roots(view, view.catalog.named(name), true));
    }
    Ok(selected)
}

/// The groups of this name in every repository, or the environment with its groups.
fn groups<'a>(text: &str, view: &View<'a>) -> Result<Vec<&'a Group>> {
    let all = || view.catalog.repositories.iter().flat_map(|loaded| &loaded.groups);
    let name = text.trim_start_matches('^');
    let mut ids: Vec<_> = all()
        .filter(|it| it.is_called(name) && (it.is_environment || name == text))
        .map(|it| &it.id)
        .collect();
    if ids.is_empty() {
        return Err(Error::missing(format!(
            "no repository has a group or a module {name} for {}",
            view.native
        )));
    }
    let members: Vec<_> =
        all().filter(|group| ids.contains(&&group.id)).flat_map(|group| &group.members).collect();
    ids.extend(members);
    Ok(all().filter(|group| ids.contains(&&group.id)).collect())
}

fn packages(text: &str, view: &View) -> Result<Vec<Vec<Id>>> {
    let catalog = view.catalog;
    // The name ends at the end, or before a version or an architecture.
    let ends = text.match_indices(['-', '.']).map(|(at, _)| at).chain([text.len()]);
    let near: Vec<_> = ends.flat_map(|end| catalog.named(&text[..end])).collect();
    let found = if text.contains(['*', '?', '[']) && !text.starts_with('/') {
        let glob = globset::Glob::new(text).map_err(Error::input)?.compile_matcher();
        let by_name: Vec<_> = catalog.ids().filter(|&id| glob.is_match(&catalog.nevra(id).name)).collect();
        let spelled = |&id: &Id| spellings(catalog.nevra(id)).iter().any(|it| glob.is_match(it));
        if by_name.is_empty() {
            roots(view, catalog.ids().filter(spelled), false)
        } else {
            roots(view, by_name, true)
        }
    } else if catalog.named(text).any(|id| view.shows(id)) {
        roots(view, catalog.named(text), true)
    } else {
        let spelled = |&id: &Id| spellings(catalog.nevra(id)).iter().any(|it| it == text);
        roots(view, near.iter().copied().filter(spelled), false)
    };
    if !found.is_empty() {
        return Ok(found);
    }
    let providers = view.providers(&Dependency::parse(text)?);
    if !providers.is_empty() {
        return Ok(vec![providers.to_vec()]);
    }
    let message = format!("no repository has a package {text} for {}", view.native);
    let longest = near.last().map(|&id| &catalog.nevra(id).name).filter(|name| {
        text[name.len()..]
            .trim_start_matches('-')
            .chars()
            .next()
            .is_none_or(|c| c.is_ascii_digit() || c == '.')
    });
    let Some(name) = longest else {
        return Err(Error::missing(message).hint("check the name, the enabled repositories, and --arch"));
    };
    let shown = view.ranked(catalog.named(name));
    if shown.is_empty() {
        return Err(Error::missing(format!(
            "{message}: a module stream, an exclusion or its architecture hides it"
        ))
        .hint("if it belongs to a stream, name that too, as @MODULE:STREAM"));
    }
    let known = Vec::from_iter(shown.iter().take(40).map(|&id| catalog.nevra(id).to_string())).join(", ");
    Err(Error::missing(format!("{message}; the repositories have {known}")))
}

/// One root for each name. dnf installs what replaces a package in its place, unless a version is asked for.
fn roots(view: &View, ids: impl IntoIterator<Item = Id>, with_successors: bool) -> Vec<Vec<Id>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for id in view.ranked(ids) {
        by_name.entry(&view.catalog.nevra(id).name).or_default().push(id);
    }
    let mut roots = Vec::new();
    for versions in by_name.into_values() {
        let successors = view.successors(view.catalog.nevra(versions[0]));
        if with_successors && !successors.is_empty() {
            roots.push([successors, versions.clone()].concat());
        }
        roots.push(versions);
    }
    roots
}
