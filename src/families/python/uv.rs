//! `uv.lock`. It holds every platform's packages, and its graph says which of them a host needs.

use std::collections::HashMap;

use super::lock::{Lock, lookup, names, scalars};
use crate::{
    families::reading::Reader,
    kinds::python::{Dependency, Entry, Marker, Source, USUAL_BACK_END, normalise},
    text::yaml::{Cursor, Node},
};

pub(super) fn read(reader: &mut Reader, root: &Cursor) {
    if root.text_at("version") != Some("1") {
        reader.error::<()>(root, "this is not version 1 of uv's lock file", "upgrade Stowage");
        return;
    }
    let mut lock = Lock::new(reader, root);
    let packages = root.each_at("package");
    let (mut default, mut others) = (Vec::new(), Vec::new());
    for file in project_files(&mut lock, &packages) {
        let (own_default, own_others) =
            lookup(&file, &["tool", "uv"]).as_ref().map(indexes_in).unwrap_or_default();
        default.extend(own_default);
        others.extend(own_others);
    }
    let others_urls: Vec<_> = others.iter().filter_map(|at| at.text()).map(str::to_owned).collect();
    let used = packages.iter().filter_map(|package| package.get("source")?.text_at("registry"));
    lock.choose_main_index(used, &others_urls);

    let is_index = |at: &Cursor| matches!(at.key(), "registry" | "index");
    for at in scalars(root).into_iter().filter(is_index).chain(default).chain(others) {
        if at.text().is_some_and(|url| url.contains("://")) {
            lock.index(&at);
        }
    }
    let read: Vec<_> =
        packages.iter().filter(|package| add_package(&mut lock, root, package).is_some()).collect();
    add_dependencies(&mut lock, root, &read);

    for key in ["overrides", "excludes"] {
        for item in lookup(root, &["manifest", key]).iter().flat_map(Cursor::each) {
            let name = item.text_at("name").or(item.text());
            lock.project.overridden.extend(name.and_then(|name| normalise(name).ok()));
        }
    }
    lock.finish();
}

/// The top `pyproject.toml`, and those of the workspace's members and of other local packages.
fn project_files(lock: &mut Lock, packages: &[Cursor]) -> Vec<Cursor> {
    let top = lock.project_file();
    let from_source = top.as_ref().and_then(|file| lookup(file, &["tool", "uv", "no-binary-package"]));
    lock.project.from_source.extend(names(from_source.as_deref()));
    let mut files = Vec::from_iter(top.clone());
    for package in packages {
        let Some(origin) = package.get("source") else { continue };
        let built = origin.text_at("editable").or(origin.text_at("directory"));
        let file = match built.or(origin.text_at("virtual")) {
            None => continue,
            Some(".") => top.clone(),
            Some(folder) => lock.project_file_in(folder).inspect(|file| files.push(file.clone())),
        };
        match (built, file) {
            (Some(_), None) => drop(lock.local_project(package)),
            (Some(_), Some(file)) if file.get("build-system").is_none() => {
                lock.project.build_requires.push((USUAL_BACK_END.to_owned(), lock.reader.place(&file)));
            }
            _ => {}
        }
    }
    files
}

/// The URLs of the default index in `[tool.uv]`, and of the others.
fn indexes_in(settings: &Cursor) -> (Vec<Cursor>, Vec<Cursor>) {
    let mut default = Vec::from_iter(settings.at("index-url"));
    let mut others = [settings.each_at("extra-index-url"), settings.each_at("find-links")].concat();
    for index in settings.each_at("index") {
        let list = if index.text_at("default") == Some("true") { &mut default } else { &mut others };
        list.extend(index.at("url"));
    }
    (default, others)
}

fn add_package(lock: &mut Lock, root: &Cursor, package: &Cursor) -> Option<()> {
    let mut want = lock.want(package)?;
    let origin = lock.reader.required(package, "source")?;
    let source = if let Some(registry) = origin.at("registry") {
        if registry.text()?.contains("://") {
            want.index = lock.index(&registry)?.1;
        }
        lock.links(package, &want)
    } else if let Some(git) = origin.at("git") {
        let (address, commit) = git.text()?.split_once('#').unwrap_or((git.text()?, "HEAD"));
        lock.git(&git, address.split('?').next()?, Some(commit))?
    } else if let Some(url) = origin.at("url") {
        let file = package.each_at("wheels").into_iter().chain(package.at("sdist")).next();
        let hashes = file.map(|file| lock.hashes(&file)).unwrap_or_default();
        lock.file(&url, url.text()?, hashes)?
    } else if origin.get("path").is_some() {
        lock.local_file(package)
    } else {
        Source::Tree
    };

    let members = names(lookup(root, &["manifest", "members"]).as_deref());
    let is_member = members.contains(&want.name) || origin.children().any(|path| path.text() == Some("."));
    let (marker, extras) = if is_member {
        let extras = package.get("optional-dependencies").into_iter().flat_map(Node::entries);
        (Marker::ALWAYS, extras.map(|(extra, _)| extra.to_owned()).collect())
    } else {
        (Marker::NEVER, Vec::new())
    };
    lock.add(package, Entry { want, source, marker, extras, dependencies: Vec::new() });
    Some(())
}

/// `packages` are in the order of the project's entries.
fn add_dependencies(lock: &mut Lock, root: &Cursor, packages: &[&Cursor]) {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (index, package) in packages.iter().enumerate() {
        by_name.entry(package.text_at("name")).or_default().push(index);
    }
    // A dependency gives a version and a source only where the name is not enough.
    let meant = |dependency: &Cursor| {
        let mut found = by_name.get(&dependency.text_at("name")).cloned().unwrap_or_default();
        found.retain(|&index| {
            let origin = |table: &Cursor| table.get("source")?.children().next()?.text().map(str::to_owned);
            let version = dependency.text_at("version");
            (version.is_none() || version == packages[index].text_at("version"))
                && origin(dependency).is_none_or(|named| Some(named) == origin(packages[index]))
        });
        found
    };

    for (index, package) in packages.iter().enumerate() {
        let mut lists: Vec<_> = package
            .each_at("optional-dependencies")
            .into_iter()
            .map(|list| (Some(list.key().to_owned()), list))
            .collect();
        lists.extend(
            package
                .at("dependencies")
                .into_iter()
                .chain(package.each_at("dev-dependencies"))
                .map(|list| (None, list)),
        );
        for (for_extra, list) in lists {
            for dependency in list.each() {
                let Some(marker) = lock.marker(dependency.at("marker")) else { continue };
                for entry in meant(&dependency) {
                    let (marker, extras, for_extra) =
                        (marker.clone(), names(dependency.get("extra")), for_extra.clone());
                    lock.project.entries[index].dependencies.push(Dependency {
                        entry,
                        marker,
                        extras,
                        for_extra,
                    });
                }
            }
        }
    }

    // A script's lock, and a workspace with no project of its own, have their roots in the manifest.
    let Some(manifest) = root.at("manifest") else { return };
    let groups = manifest.each_at("dependency-groups");
    for requirement in
        manifest.each_at("requirements").into_iter().chain(groups.iter().flat_map(Cursor::each))
    {
        let Some(marker) = lock.marker(requirement.at("marker")) else { continue };
        for index in meant(&requirement) {
            let mut forks =
                packages[index].at("resolution-markers").map_or(Marker::ALWAYS, |_| Marker::NEVER);
            for fork in packages[index].each_at("resolution-markers") {
                forks.or(lock.marker(Some(fork)).unwrap_or(Marker::ALWAYS));
            }
            forks.and(marker.clone());
            let entry = &mut lock.project.entries[index];
            entry.marker.or(forks);
            entry.extras.extend(names(requirement.get("extras")));
        }
    }
}
