//! What reading any of the formats has in common.

use std::collections::{BTreeMap, BTreeSet};

use super::addresses::Addresses;
use crate::{
    base::{Cause, Checksum, Result, join_relative},
    families::reading::{Absent, Reader},
    kinds::{
        Want,
        python::{self, Entry, Link, Marker, Project, Source, index_folder, is_mirrored_index, normalise},
    },
    text::{
        source::Role,
        yaml::{Cursor, Node},
    },
};

pub(super) const PROJECT_FILE: &str = "pyproject.toml";
pub(super) const WEB: &[&str] = &["http", "https"];

/// One lock file while it is being read.
pub(super) struct Lock<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub project: Project,
    pub addresses: Addresses,
    /// The lock and its `pyproject.toml` files, in which a git repository or a URL may be named again.
    pub roots: Vec<Cursor>,
    /// With no final slash. Its packages go into the mirror's own main index.
    main_index: Option<String>,
}

impl<'r, 'a> Lock<'r, 'a> {
    pub(super) fn new(reader: &'r mut Reader<'a>, root: &Cursor) -> Self {
        let project = Project { path: reader.inputs.source_of(root).path.clone(), ..Project::default() };
        Self { reader, project, addresses: Addresses::default(), roots: vec![root.clone()], main_index: None }
    }

    pub(super) fn finish(self) {
        let place = self.reader.place(&self.roots[0]);
        self.reader.add_repository(place, self.addresses);
        self.reader.findings.declared.python.projects.push(self.project);
    }

    /// Reports an error at its place.
    pub(super) fn checked<T>(&mut self, at: &Cursor, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.reader.report(at, error.into())).ok()
    }

    /// The `pyproject.toml` beside the lock, if there is one. Installers refuse a lock that does not agree with it.
    pub(super) fn project_file(&mut self) -> Option<Cursor> {
        self.project_file_in(".")
    }

    /// The same in a folder that is given relative to the lock.
    pub(super) fn project_file_in(&mut self, folder: &str) -> Option<Cursor> {
        let own = self.project.path.rsplit_once('/').map_or("", |(own, _)| own);
        let path =
            join_relative(own, &format!("{folder}/{PROJECT_FILE}")).filter(|_| !folder.starts_with('/'))?;
        if !self.reader.is_loaded(&path) {
            let absent = Absent { named_by: self.roots[0].id().file as usize, role: Role::Import };
            self.reader.includes.absent.entry(path).or_insert(absent);
            return None;
        }
        let root = self.include(&self.roots[0].clone(), path)?;
        for requirement in root.at("build-system").iter().flat_map(|table| table.each_at("requires")) {
            let is_packaged = lookup(&root, &["tool", "poetry", "package-mode"])
                .or(lookup(&root, &["tool", "uv", "package"]));
            if let Some(text) =
                requirement.text().filter(|_| is_packaged.is_none_or(|it| it.text() != Some("false")))
            {
                self.project.build_requires.push((text.to_owned(), self.reader.place(&requirement)));
            }
        }
        self.roots.push(root.clone());
        Some(root)
    }

    pub(super) fn include(&mut self, at: &Cursor, path: String) -> Option<Cursor> {
        let index = self.reader.include(at, &[path], Role::Import)?;
        self.reader.includes.taken.insert(index);
        self.reader.inputs.sources[index].roots().next().map(Cursor::root)
    }

    /// Of the packages' indexes, the one that is used most and is not `named` by the project is the main one.
    pub(super) fn choose_main_index<'t>(&mut self, used: impl Iterator<Item = &'t str>, named: &[String]) {
        let mut counts = BTreeMap::<_, usize>::new();
        for url in used.map(|url| url.trim_end_matches('/')).filter(|url| url.contains("://")) {
            if !is_mirrored_index(url) && !named.iter().any(|name| name.trim_end_matches('/') == url) {
                *counts.entry(url).or_default() += 1;
            }
        }
        self.main_index = counts.into_iter().max_by_key(|(_, count)| *count).map(|(url, _)| url.to_owned());
    }

    /// Has the index at `at` rewritten. Gives its URL, and its folder unless it is the main one.
    pub(super) fn index(&mut self, at: &Cursor) -> Option<(String, Option<String>)> {
        let written = at.text()?;
        let url = self.reader.url(at, WEB)?;
        let is_main = self.main_index.as_deref() == Some(written.trim_end_matches('/'));
        let folder = (!is_main).then(|| index_folder(&url));
        self.addresses.add(at, written, python::index_path(folder.as_deref()));
        Some((url, folder))
    }

    /// The `name` and `version` of a package's table.
    pub(super) fn want(&mut self, package: &Cursor) -> Option<python::Want> {
        let at = self.reader.required(package, "name")?;
        let name = self.reader.text(&at)?;
        let name = self.checked(&at, normalise(&name))?;
        let version = self.reader.optional(package, "version")?;
        Some(python::Want {
            name,
            versions: version.map(|it| format!("=={it}")).unwrap_or_default(),
            index: None,
        })
    }

    pub(super) fn marker(&mut self, at: Option<Cursor>) -> Option<Marker> {
        match at.as_ref().and_then(|at| Some((at, at.text()?))) {
            Some((at, text)) => self.checked(at, Marker::parse(text)),
            None => Some(Marker::ALWAYS),
        }
    }

    /// A file's `hash`, or its table of `hashes`. Those of algorithms that Stowage does not know are passed over.
    pub(super) fn hashes(&mut self, file: &Cursor) -> BTreeSet<Checksum> {
        let mut hashes = BTreeSet::new();
        for at in file.at("hash").into_iter().chain(file.each_at("hashes")) {
            let text = at.text().unwrap_or_default();
            let text = if at.key() == "hash" { text.to_owned() } else { format!("{}:{text}", at.key()) };
            if ["sha256:", "sha512:", "sha1:", "md5:"].iter().any(|kind| text.starts_with(kind)) {
                hashes.extend(self.reader.checksum(&at, &text));
            }
        }
        hashes
    }

    /// The `wheels` and the `sdist` of a package's table.
    pub(super) fn links(&mut self, package: &Cursor, want: &python::Want) -> Source {
        let mut links = Vec::new();
        for file in package.each_at("wheels").into_iter().chain(package.at("sdist")) {
            let Some(at) = file.at("url") else { continue };
            let Some(url) = self.reader.url(&at, WEB) else { continue };
            let mut link = Link { hashes: self.hashes(&file), ..Link::new(url) };
            link.size = file.text_at("size").and_then(|size| size.parse().ok());
            if let Some(name) = file.text_at("name") {
                link.name = name.to_owned();
            }
            self.addresses.add_file(&at, want, &link);
            links.push(link);
        }
        if links.is_empty() { self.local_file(package) } else { Source::Links(links) }
    }

    pub(super) fn local_file(&mut self, at: &Cursor) -> Source {
        let hint = "bring the file along with the project";
        self.reader.doubt(at, Cause::NotCarried, "this package is a local file, so it is not carried", hint);
        Source::Tree
    }

    /// A folder that each host builds, and that was not looked into.
    pub(super) fn local_project(&mut self, at: &Cursor) -> Source {
        let message = "this package is built from a local folder, and what that needs is not proven";
        let hint = "name its build tools and its dependencies in a requirements file";
        self.reader.doubt(at, Cause::Unread, message, hint);
        Source::Tree
    }

    /// Adds an entry that the run must account for.
    pub(super) fn add(&mut self, at: &Cursor, entry: Entry) {
        if !matches!(entry.source, Source::Tree) {
            self.reader.add_unchanged(at, Want::Python(entry.want.clone()));
        }
        self.project.entries.push(entry);
    }
}

pub(super) fn lookup(root: &Cursor, keys: &[&str]) -> Option<Cursor> {
    keys.iter().try_fold(root.clone(), |at, key| at.at(key))
}

/// The normalised names in a list.
pub(super) fn names(list: Option<&Node>) -> Vec<String> {
    let texts = list.into_iter().flat_map(Node::children).filter_map(Node::text);
    texts.filter_map(|name| normalise(name).ok()).collect()
}

/// Every scalar under `at`.
pub(super) fn scalars(at: &Cursor) -> Vec<Cursor> {
    if at.scalar().is_some() { vec![at.clone()] } else { at.each().iter().flat_map(scalars).collect() }
}
