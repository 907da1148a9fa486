//! The places that a chart can come from, besides a Helm repository.

use std::collections::BTreeSet;

use super::{
    installation::{Chart, ChartOrigin},
    reader::Reader,
};
use crate::{
    base::join_relative,
    families::writing::ChartEntry,
    text::{
        source::Source,
        yaml::{Cursor, yaml_to_json},
    },
};

pub(crate) fn git_location(reader: &mut Reader, at: &Cursor) -> Option<String> {
    let text = reader.text(at)?;
    let account =
        text.split_once('@').filter(|(user, rest)| !user.contains([':', '/']) && rest.contains(':'));
    // As in git, `HOST:PATH` needs no account. A scheme that has lost a slash is no host.
    let is_bare = !text.contains('@')
        && text.split_once(':').is_some_and(|(host, path)| {
            let is_host = !["", "http", "https", "ssh", "git", "file"].contains(&host) && !host.contains('/');
            is_host && !path.starts_with("//") && !path.starts_with(':')
        });
    if (account.is_some() || is_bare) && !text.starts_with('-') && !text.contains(char::is_whitespace) {
        return Some(text);
    }
    reader.check_url(at, text, &["https", "http", "ssh", "git"])
}

pub(crate) fn git_reference(reader: &mut Reader, at: &Cursor) -> Option<String> {
    let reference = reader.text(at)?;
    if reference.starts_with('-')
        || !git2::Reference::is_valid_name(&format!("refs/{}", reference.replace('\0', " ")))
    {
        return reader.error(
            at,
            format!("{reference:?} is not a git reference"),
            "write a commit, a branch, a tag or a full ref",
        );
    }
    Some(reference)
}

/// With no `.` or empty part, and `.` for the root.
pub(crate) fn subpath(reader: &mut Reader, leaf: &Cursor, key: &str) -> Option<String> {
    let text = reader.optional(leaf, key)?.unwrap_or_default();
    let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") {
        return reader.error(&leaf.at(key)?, "the subpath leads out of its source", "write it without `..`");
    }
    Some(if parts.is_empty() { ".".to_owned() } else { parts.join("/") })
}

/// The chart in a local folder, and its name. Its files travel, with those of its `file://` dependencies.
pub(crate) fn local(reader: &mut Reader, at: &Cursor, path: &str) -> Option<(Chart, String)> {
    local_but(reader, at, path, &|_| false)
}

/// The same, without the documents that are `apart`. `at` may lie in the chart's own `Chart.yaml`.
pub(crate) fn local_but(
    reader: &mut Reader,
    at: &Cursor,
    path: &str,
    apart: &dyn Fn(&Source) -> bool,
) -> Option<(Chart, String)> {
    let sources = reader.inputs.sources;
    let (mut files, mut seen, mut name) = (BTreeSet::new(), BTreeSet::new(), None);
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        if !seen.insert(folder.clone()) {
            continue;
        }
        let mut own = reader.include_folder(at, &folder, apart)?;
        if reader.inputs.source_of(at).folder_and_name() == (&folder[..], "Chart.yaml") {
            own.push(at.id().file as usize);
        }
        let read = |file: &str| {
            let path = join_relative(&folder, file)?;
            let source = own.iter().map(|&index| &sources[index]).find(|source| source.path == path)?;
            yaml_to_json(&source.bytes).ok()
        };
        let Some(metadata) = read("Chart.yaml").filter(|metadata| metadata["name"].is_string()) else {
            return reader.error(
                at,
                format!("{folder} holds no Chart.yaml with a name"),
                "give the chart's own folder",
            );
        };
        name = name.or(metadata["name"].as_str().map(str::to_owned));
        for declared in [Some(metadata), read("requirements.yaml")].into_iter().flatten() {
            for dependency in declared["dependencies"].as_array().into_iter().flatten() {
                let held = join_relative(
                    &folder,
                    &format!("charts/{}", dependency["name"].as_str().unwrap_or_default()),
                )
                .unwrap_or_default();
                let is_it =
                    |rest: &str| rest == "/Chart.yaml" || rest.starts_with('-') && rest.ends_with(".tgz");
                if !own.iter().any(|&index| sources[index].path.strip_prefix(&held).is_some_and(is_it)) {
                    let path = dependency["repository"].as_str().and_then(|url| url.strip_prefix("file://"));
                    folders.extend(path.and_then(|path| join_relative(&folder, path)));
                }
            }
        }
        files.extend(own.into_iter().map(|index| (&sources[index].path, index)));
    }
    let origin = ChartOrigin::Local(files.into_iter().map(|(_, index)| sources[index].clone()).collect());
    let subpath = if path.is_empty() { "." } else { path };
    let chart =
        Chart { origin, subpath: Some(subpath.to_owned()), supplied: Vec::new(), moves_dependencies: false };
    Some((chart, name?))
}

/// Whether a chart can be fetched from a repository with this address.
pub(crate) fn is_repository(address: &str) -> bool {
    ["https://", "http://", "oci://"].iter().any(|scheme| address.starts_with(scheme))
}

/// The chart `name` from the Helm repository at `repository`, in the version under `version` in `entry`.
pub(crate) fn from_repository(
    reader: &mut Reader,
    entry: &Cursor,
    repository: &Cursor,
    name: String,
) -> Option<Chart> {
    let url = reader.url(repository, &["https", "http", "oci"])?.trim_end_matches('/').to_owned();
    let version = reader.optional(entry, "version")?.unwrap_or_else(|| "*".to_owned());
    let form = ChartEntry { entry: entry.node.clone(), address: repository.node.clone(), name: None };
    Some(Chart::fetched(reader.add_chart(entry, url, name, version, form), None))
}

/// The chart whose whole `oci://` address is at `at`. Its version is in the address, or under `version` in `entry`.
pub(crate) fn from_oci_address(reader: &mut Reader, entry: &Cursor, at: &Cursor) -> Option<Chart> {
    let address = reader.url(at, &["oci"])?;
    oci_chart(reader, entry, at, &address)
}

/// The same, where `at` only stands for `address`. It is written whole.
pub(crate) fn oci_chart(reader: &mut Reader, entry: &Cursor, at: &Cursor, address: &str) -> Option<Chart> {
    let parts = address.trim_end_matches('/').rsplit_once('/');
    let Some((repository, last)) = parts.filter(|(start, last)| !start.ends_with('/') && !last.contains('@'))
    else {
        return reader.error(
            at,
            "the address names no chart",
            "write oci://HOST/PATH/NAME, and give a `version`",
        );
    };
    let (name, version) = match last.split_once(':') {
        Some((name, tag)) => (name, tag.to_owned()),
        None => (last, reader.optional(entry, "version")?.unwrap_or_else(|| "*".to_owned())),
    };
    let form =
        ChartEntry { entry: entry.node.clone(), address: at.node.clone(), name: Some(last.to_owned()) };
    Some(Chart::fetched(reader.add_chart(entry, repository.to_owned(), name.to_owned(), version, form), None))
}
