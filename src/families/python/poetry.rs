//! `poetry.lock`. It has the files' hashes, and their addresses come from an index.

use std::collections::{BTreeSet, HashMap};

use super::{
    lock::{Lock, lookup},
    poetry_rewrite::PoetryFiles,
};
use crate::{
    base::Cause,
    families::reading::Reader,
    kinds::python::{Dependency, Entry, Marker, Source, normalise, parse_requirement},
    text::yaml::{Cursor, Node},
};

pub(super) fn read(reader: &mut Reader, root: &Cursor) {
    let version =
        root.get("metadata").and_then(|metadata| metadata.text_at("lock-version")).unwrap_or_default();
    if !version.starts_with("2.") {
        let hint = "lock the project with Poetry 1.3 or later";
        reader.error::<()>(root, "this is not version 2 of Poetry's lock file", hint);
        return;
    }
    let mut lock = Lock::new(reader, root);
    lock.project.has_fixed_index = true;
    let packages = root.each_at("package");
    let project_file = lock.project_file();
    // A package with no source is from Poetry's own default index, which is then the main one.
    if packages.iter().all(|package| package.get("source").is_some()) {
        let sources = packages.iter().filter_map(|package| package.get("source"));
        let indexes = sources.filter(|source| source.text_at("type") == Some("legacy"));
        lock.choose_main_index(indexes.filter_map(|source| source.text_at("url")), &[]);
    }
    let read: Vec<_> = packages.iter().filter(|package| add_package(&mut lock, package).is_some()).collect();
    if version == "2.0" {
        add_dependencies(&mut lock, &read, project_file.as_ref());
    }

    let Some(project_file) = project_file else {
        let message = "Poetry takes its indexes from pyproject.toml, which is not beside this lock";
        lock.reader.doubt(root, Cause::NotMoved, message, "put it there, so that it is rewritten too");
        return lock.finish();
    };
    for source in lookup(&project_file, &["tool", "poetry", "source"]).iter().flat_map(Cursor::each) {
        source.at("url").and_then(|url| lock.index(&url));
    }
    lock.finish();
    let place = reader.place(root);
    reader.add_repository(place, PoetryFiles { lock: root.node.clone(), project: project_file.node });
}

fn add_package(lock: &mut Lock, package: &Cursor) -> Option<()> {
    let mut want = lock.want(package)?;
    let hashes: BTreeSet<_> = package.each_at("files").iter().flat_map(|file| lock.hashes(file)).collect();
    let source = match package.at("source") {
        None => Source::Index { url: None, hashes },
        Some(origin) => {
            let url = lock.reader.required(&origin, "url")?;
            match origin.text_at("type") {
                Some("legacy") => {
                    let (url, folder) = lock.index(&url)?;
                    want.index = folder;
                    Source::Index { url: Some(url), hashes }
                }
                Some("git") => {
                    lock.git(&url, url.text()?, origin.text_at("resolved_reference").or(Some("HEAD")))?
                }
                Some("url") => lock.file(&url, url.text()?, hashes)?,
                Some("directory") => lock.local_project(package),
                _ => lock.local_file(package),
            }
        }
    };
    let marker = match package.at("markers") {
        // They are by group, and a group that has none always needs the package.
        Some(groups) if groups.map().is_some() => {
            let mut any = Marker::NEVER;
            for group in package.each_at("groups") {
                any.or(lock.marker(groups.at(group.text()?))?);
            }
            any
        }
        marker => lock.marker(marker)?,
    };
    lock.add(package, Entry { want, source, marker, extras: Vec::new(), dependencies: Vec::new() });
    Some(())
}

/// Before Poetry 2, only dependencies have markers. `packages` are in the order of the project's entries.
fn add_dependencies(lock: &mut Lock, packages: &[&Cursor], project_file: Option<&Cursor>) {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (index, entry) in lock.project.entries.iter().enumerate() {
        by_name.entry(entry.want.name.clone()).or_default().push(index);
    }
    let meant =
        |name: &str| normalise(name).ok().and_then(|name| by_name.get(&name)).cloned().unwrap_or_default();
    for (index, package) in packages.iter().enumerate() {
        for dependency in package.each_at("dependencies") {
            let marker = marker_of(lock, &dependency);
            for entry in meant(dependency.key()) {
                lock.project.entries[entry].marker = Marker::NEVER;
                let dependency =
                    Dependency { entry, marker: marker.clone(), extras: Vec::new(), for_extra: None };
                lock.project.entries[index].dependencies.push(dependency);
            }
        }
    }

    let Some(poetry) = project_file.and_then(|file| lookup(file, &["tool", "poetry"])) else { return };
    let tables = poetry.each_at("group").into_iter().chain([poetry.clone()]);
    for dependency in
        tables.flat_map(|table| table.each_at("dependencies")).chain(poetry.each_at("dev-dependencies"))
    {
        let marker = marker_of(lock, &dependency);
        for entry in meant(dependency.key()) {
            lock.project.entries[entry].marker = marker.clone();
        }
    }
    let standard = project_file.and_then(|file| lookup(file, &["project", "dependencies"]));
    for requirement in standard.iter().flat_map(|list| list.children()).filter_map(Node::text) {
        let Ok(requirement) = parse_requirement(requirement) else { continue };
        for entry in meant(requirement.name.as_ref()) {
            lock.project.entries[entry].marker = Marker::of(requirement.marker.clone());
        }
    }
}

/// A dependency is a version, a table, or a list of tables of which any may apply.
fn marker_of(lock: &mut Lock, dependency: &Cursor) -> Marker {
    let choices = if dependency.list().is_some() { dependency.each() } else { vec![dependency.clone()] };
    let mut any = Marker::NEVER;
    for choice in choices {
        let mut marker = lock.marker(choice.at("markers")).unwrap_or(Marker::ALWAYS);
        if let Some(platform) = choice.text_at("platform") {
            marker.and(Marker::parse(&format!("sys_platform == {platform:?}")).unwrap_or(Marker::ALWAYS));
        }
        any.or(marker);
    }
    any
}
