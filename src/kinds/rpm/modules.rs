//! Module streams: several versions of an application in one repository, of which a host sees one.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    io::Read,
};

use super::{
    index::{Metadata, lossy},
    package::Nevra,
};
use crate::{
    base::{Error, Result},
    cache::Cache,
    text::yaml::{self, Node},
};

/// The stream that a host has of each module.
pub(super) type Streams = BTreeMap<String, String>;

/// One build of a stream.
pub(super) struct Build {
    pub module: String,
    pub stream: String,
    pub version: u64,
    pub context: String,
    /// By module, the streams that will do. `-NAME` rules one out, and an empty list takes any.
    requires: Vec<(String, Vec<String>)>,
    pub profiles: BTreeMap<String, Vec<String>>,
    pub packages: Vec<Nevra>,
    /// Names that have left the module, so that it hides them no longer.
    pub released: Vec<String>,
    pub document: String,
}

pub(super) struct Defaults {
    pub module: String,
    stream: Option<String>,
    /// By stream.
    pub profiles: BTreeMap<String, Vec<String>>,
    pub document: String,
}

#[derive(Default)]
pub(super) struct Modules {
    pub builds: Vec<Build>,
    pub defaults: Vec<Defaults>,
}

impl Modules {
    pub(super) fn read(file: &Metadata, cache: &Cache) -> Result<Self> {
        let mut bytes = Vec::new();
        file.open(cache)?.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > yaml::MAX_BYTES {
            return Err(Error::failed("it is over the limit of 64 MiB").about(&file.href));
        }
        let mut modules = Self::default();
        for document in format!("\n{}", lossy(&bytes)).split("\n---") {
            modules.add(document).map_err(|error| error.about(&file.href))?;
        }
        Ok(modules)
    }

    fn add(&mut self, text: &str) -> Result<()> {
        let parsed = yaml::parse(text, 0).map_err(|error| Error::failed(error.message))?;
        let Some((root, data)) = parsed.first().and_then(|(root, _)| Some((root, root.get("data")?))) else {
            return Ok(());
        };
        let document = format!("---\n{}\n...\n", text.trim_matches('\n').trim_end_matches("\n..."));
        let field = |key| data.text_at(key).unwrap_or_default().to_owned();
        let profiles = data.get("profiles").into_iter().flat_map(Node::entries);
        match root.text_at("document") {
            Some("modulemd") => {
                let dependencies = data.get("dependencies").into_iter().flat_map(Node::children);
                let requires =
                    dependencies.filter_map(|set| set.get("requires")).take(1).flat_map(Node::entries);
                self.builds.push(Build {
                    module: field("name"),
                    stream: field("stream"),
                    version: field("version").parse().unwrap_or(0),
                    context: field("context"),
                    requires: requires.map(|(module, streams)| (module.to_owned(), texts(streams))).collect(),
                    profiles: profiles
                        .map(|(name, profile)| (name.to_owned(), rpms(Some(profile))))
                        .collect(),
                    packages: rpms(data.get("artifacts")).iter().filter_map(|it| Nevra::parse(it)).collect(),
                    released: rpms(data.get("demodularized")),
                    document,
                });
            }
            Some("modulemd-defaults") => self.defaults.push(Defaults {
                module: field("module"),
                stream: data.text_at("stream").map(str::to_owned),
                profiles: profiles.map(|(stream, names)| (stream.to_owned(), texts(names))).collect(),
                document,
            }),
            _ => {}
        }
        Ok(())
    }
}

fn texts(list: &Node) -> Vec<String> {
    list.children().filter_map(Node::text).map(str::to_owned).collect()
}

fn rpms(section: Option<&Node>) -> Vec<String> {
    section.and_then(|section| section.get("rpms")).map(texts).unwrap_or_default()
}

fn admits(listed: &[String], stream: &str) -> bool {
    let is_ruled_out = listed.iter().any(|it| it.strip_prefix('-') == Some(stream));
    !is_ruled_out && (listed.iter().all(|it| it.starts_with('-')) || listed.iter().any(|it| it == stream))
}

/// The modules of all the repositories.
pub(super) struct AllModules<'a> {
    pub builds: Vec<&'a Build>,
    pub defaults: Vec<&'a Defaults>,
}

impl<'a> AllModules<'a> {
    pub(super) fn new(all: impl Iterator<Item = &'a Modules> + Clone) -> Self {
        Self {
            builds: all.clone().flat_map(|modules| &modules.builds).collect(),
            defaults: all.flat_map(|modules| &modules.defaults).collect(),
        }
    }

    pub(super) fn streams_of(&self, module: &str) -> BTreeSet<&'a str> {
        self.builds.iter().filter(|build| build.module == module).map(|build| &build.stream[..]).collect()
    }

    pub(super) fn default_stream(&self, module: &str) -> Option<&'a str> {
        self.defaults.iter().filter(|it| it.module == module).find_map(|it| it.stream.as_deref())
    }

    /// The streams that a host's packages come from. Many repositories drop old builds, so a modular package that
    /// no stream lists counts for the stream whose version of it begins most alike.
    pub(super) fn enabled_by(&self, installed: &[Nevra]) -> Streams {
        let mut streams = Streams::new();
        for own in installed.iter().filter(|own| own.version.release.contains("module")) {
            let mut best = None;
            for build in &self.builds {
                for package in build.packages.iter().filter(|package| package.name == own.name) {
                    let parts = package.version.version.split('.').zip(own.version.version.split('.'));
                    let likeness = (
                        package.version.compare_without_epoch(&own.version).is_eq(),
                        parts.take_while(|(a, b)| a == b).count(),
                        self.default_stream(&build.module) == Some(&build.stream),
                    );
                    best = best.max(Some((likeness, &build.module, &build.stream)));
                }
            }
            match best {
                Some(((true, ..), module, stream)) => drop(streams.insert(module.clone(), stream.clone())),
                Some((_, module, stream)) => _ = streams.entry(module.clone()).or_insert(stream.clone()),
                None => {}
            }
        }
        streams
    }

    /// The builds that a host sees once it has enabled these streams: theirs, those that they require, and the
    /// other modules' defaults.
    pub(super) fn active(&self, mut streams: Streams) -> Vec<&'a Build> {
        let mut waiting: Vec<_> = streams.keys().cloned().collect();
        let mut defaults = self.defaults.iter().filter_map(|it| Some((&it.module, it.stream.as_ref()?)));
        loop {
            while let Some(module) = waiting.pop() {
                let builds =
                    self.builds.iter().filter(|build| build.module == module && fits(build, &streams));
                let suits_defaults = |build: &Build| {
                    let mut requires = build.requires.iter();
                    requires
                        .all(|(other, listed)| self.default_stream(other).is_none_or(|it| admits(listed, it)))
                };
                let Some(build) = builds.max_by_key(|build| (suits_defaults(build), build.version)) else {
                    continue;
                };
                for (other, listed) in &build.requires {
                    let mut choices = self.default_stream(other).into_iter().chain(self.streams_of(other));
                    if let Some(stream) = choices.find(|stream| admits(listed, stream))
                        && !streams.contains_key(other)
                    {
                        streams.insert(other.clone(), stream.to_owned());
                        waiting.push(other.clone());
                    }
                }
            }
            let Some((module, stream)) = defaults.find(|(module, _)| !streams.contains_key(*module)) else {
                break;
            };
            streams.insert(module.clone(), stream.clone());
            waiting.push(module.clone());
        }
        self.builds.iter().copied().filter(|build| fits(build, &streams)).collect()
    }

    pub(super) fn packages(&self) -> HashSet<&'a Nevra> {
        self.builds.iter().flat_map(|build| &build.packages).collect()
    }
}

/// Whether it is a build of its module's stream, for the other modules' streams.
fn fits(build: &Build, streams: &Streams) -> bool {
    streams.get(&build.module) == Some(&build.stream)
        && build.requires.iter().all(|(other, listed)| streams.get(other).is_none_or(|it| admits(listed, it)))
}
