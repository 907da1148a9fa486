//! Turning names at the mirror back into what upstream calls them, as a `stowage.yaml`.
//!
//! A name is a path of the served tree, `git/HOST/PATH[@COMMIT]` or `v2/REPOSITORY/manifests/REFERENCE`. Clients
//! choose them, so they reach the document only as checked references or percent-encoded.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::view::View;
use crate::{
    base::{Digest, encode_path, location_path},
    kinds::{Label, Pins},
    oci::{ImageRef, Naming},
};

pub(super) const HEADING: &str = "# What clients asked this mirror for, and did not get.";
const MARK: &str = "# asked: /";
/// Clients try these on their own, and do without.
const PROBES: [&str; 8] = [
    "/by-hash/",
    "/i18n/",
    "/dep11/",
    "/cnf/",
    "/Contents-",
    "/media.1/",
    "/chat_templates",
    "api/agent-harnesses",
];

/// The names that a document lists.
pub(super) fn names_in(document: &str) -> impl Iterator<Item = String> {
    let marked = document.lines().filter_map(|line| line.rsplit_once(MARK));
    marked.map(|(_, name)| percent_decode_str(name.trim()).decode_utf8_lossy().into_owned())
}

fn without_stream(name: &str) -> &str {
    name.strip_prefix("streams/").and_then(|rest| rest.split_once('/')).map_or(name, |(_, rest)| rest)
}

fn image_in(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("v2/")?.rsplit_once("/manifests/")
}

fn commit_in(name: &str) -> Option<(&str, &str)> {
    name.rsplit_once('@').filter(|(_, id)| id.len() == 40 && hex::decode(id).is_ok())
}

/// Leaves out what browsers, scanners and clients' own probing ask for.
pub(super) fn is_worth_noting(name: &str, view: &View) -> bool {
    if let Some((_, reference)) = image_in(name) {
        // These are where signatures and referrers would be.
        return !reference.starts_with("sha256-");
    }
    let Some((top, rest)) = without_stream(name).split_once('/') else { return false };
    let is_served_folder = Pins::FOLDERS.contains(&Some(top)) || view.web.tree.obstacle(top).is_some();
    let is_in_repository = top == "git" && (rest.contains("/objects/") || rest.ends_with("/HEAD"));
    is_served_folder
        && !is_in_repository
        && !name.ends_with(".prov")
        && !PROBES.iter().any(|it| name.contains(it))
}

pub(super) fn is_served(name: &str, view: &View) -> bool {
    if let Some((repository, reference)) = image_in(name) {
        return view.repositories.get(repository).is_some_and(|listed| match reference.parse::<Digest>() {
            Ok(digest) => listed.repository.manifests.contains_key(&digest),
            Err(_) => listed.repository.tags.contains_key(reference),
        });
    }
    match commit_in(name) {
        Some((name, id)) => view.git_folder(name).is_some_and(|folder| view.web.git[&folder].pins(id)),
        None => view.web.tree.get(name).is_some() || view.git_folder(name).is_some(),
    }
}

/// A name that cannot be told as a want, such as a package's, is listed in a comment.
pub(super) fn document(names: &BTreeSet<String>, view: &View) -> String {
    let (origins, mut sections, mut others) =
        (Origins::of(view), BTreeMap::<_, String>::new(), String::new());
    for name in names {
        let mark = format!("{MARK}{}\n", encode_path(name));
        match origins.want(name) {
            Some((key, want)) => *sections.entry(key).or_default() += &format!("  - {want}  {mark}"),
            None => others += &mark,
        }
    }
    let mut text =
        format!("{HEADING}\n# Any client can add to it, so read it before you bundle it.\nstowage: 1\n");
    sections.iter().for_each(|(key, wants)| text += &format!("{key}:\n{wants}"));
    if !others.is_empty() {
        text += &format!("\n# Only you can say where these come from:\n{others}");
    }
    text
}

/// What the releases tell of how upstream spells things.
#[derive(Default)]
struct Origins {
    /// By a host's folder at the mirror: its scheme and authority.
    servers: HashMap<String, String>,
    /// By the repository at the mirror.
    images: HashMap<String, String>,
    /// By the repository at the mirror: the chart's repository and name.
    charts: HashMap<String, (String, String)>,
    has_full_names: bool,
}

impl Origins {
    fn of(view: &View) -> Self {
        let mut origins = Self::default();
        for release in view.catalog.all() {
            let naming = release.contents.naming;
            origins.has_full_names |= naming == Naming::Full;
            let images = release.lock.pins.images.keys();
            origins.images.extend(images.map(|image| (naming.repository(image), image.name())));
            for chart in release.lock.pins.charts.values() {
                let (repository, name) = (chart.repository.clone(), chart.name.clone());
                let want = crate::kinds::helm::Want { repository, name, version: String::new() };
                origins.charts.insert(want.at_mirror(naming), (want.repository, want.name));
            }
            for artifact in release.artifacts().iter().filter(|artifact| artifact.kind != Label::Image) {
                if let Ok(url) = crate::net::parse_url(&artifact.origin) {
                    let server = url.origin().ascii_serialization();
                    origins.servers.insert(location_path(&server), server);
                }
            }
        }
        origins
    }

    /// The key of the document, and an item for it.
    fn want(&self, name: &str) -> Option<(&'static str, Value)> {
        if let Some((repository, reference)) = image_in(name) {
            return self.in_registry(repository, reference);
        }
        match without_stream(name).split_once('/')? {
            ("git", location) => Some(match commit_in(location) {
                Some((location, id)) => ("git", json!({ "url": self.url(location)?, "refs": [id] })),
                None => ("git", json!({ "url": self.url(location.trim_end_matches("/info/refs"))? })),
            }),
            ("charts", path) => {
                let (location, file) = path.strip_suffix(".tgz")?.rsplit_once('/')?;
                let mut cuts = file.match_indices('-').map(|(at, _)| (&file[..at], &file[at + 1..]));
                let (name, version) = cuts.find(|(_, version)| is_version(version))?;
                let chart = json!({ "repository": self.url(location)?, "name": encode_path(name), "version": version });
                Some(("charts", chart))
            }
            ("files", location) => Some(("files", json!({ "url": self.url(location)? }))),
            _ => None,
        }
    }

    fn in_registry(&self, repository: &str, reference: &str) -> Option<(&'static str, Value)> {
        if let Some((repository, name)) = self.charts.get(repository) {
            let version = Some(reference.replace('_', "+")).filter(|version| is_version(version))?;
            return Some(("charts", json!({ "repository": repository, "name": name, "version": version })));
        }
        let name = self.images.get(repository).cloned().or_else(|| {
            let (host, path) = repository.split_once('/').filter(|_| self.has_full_names)?;
            Some(format!("{}/{path}", authority(host)?))
        })?;
        let between = if reference.contains(':') { '@' } else { ':' };
        Some(("images", format!("{name}{between}{reference}").parse::<ImageRef>().ok()?.to_string().into()))
    }

    fn url(&self, location: &str) -> Option<String> {
        let (host, path) = location.split_once('/').unwrap_or((location, ""));
        let server =
            self.servers.get(host).cloned().or_else(|| Some(format!("https://{}", authority(host)?)))?;
        Some(format!("{server}/{}", encode_path(path)).trim_end_matches('/').to_owned())
    }
}

fn is_version(text: &str) -> bool {
    semver::Version::parse(text.strip_prefix('v').unwrap_or(text)).is_ok()
}

/// `HOST[:PORT]` for a host's folder, in which `-` stands before a port.
fn authority(folder: &str) -> Option<String> {
    let with_port = folder.rsplit_once('-').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(folder, |(host, _)| host);
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    (is_plain && (host.contains('.') || host == "localhost"))
        .then(|| with_port.map_or(folder.to_owned(), |(host, port)| format!("{host}:{port}")))
}
