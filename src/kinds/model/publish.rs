//! Lays out the routes that a hub's client asks for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::pins::{FilePin, ModelPin};
use crate::kinds::tree::{Served, Stability, Tree};

pub(super) const FOLDER: &str = "models";
/// The name of the file that answers for a route which has others below it.
const ANSWER: &str = ".answer.json";

type Files<'a> = BTreeMap<&'a str, &'a FilePin>;

pub(super) fn file_path(name: &str, revision: &str, path: &str) -> String {
    format!("{FOLDER}/{name}/resolve/{revision}/{path}")
}

/// The active release's pins come first, and decide what a branch or a tag means.
pub(super) fn publish<'a>(pins: impl Iterator<Item = &'a ModelPin>, tree: &mut Tree) {
    let mut commits = BTreeMap::<(&str, &str), Files>::new();
    let mut revisions = BTreeMap::new();
    for pin in pins {
        let name = &pin.want.name[..];
        let files = pin.files.iter().map(|(path, file)| (&path[..], file));
        commits.entry((name, &pin.commit)).or_default().extend(files);
        for revision in [&pin.want.revision, &pin.commit] {
            revisions.entry((name, &revision[..])).or_insert(&pin.commit[..]);
        }
    }
    if !revisions.is_empty() {
        tree.explain_absence(FOLDER.to_owned(), vec![error_code("RepoNotFound")]);
    }
    for ((name, revision), commit) in revisions {
        publish_revision(name, revision, commit, &commits[&(name, commit)], tree);
    }
}

fn error_code(code: &str) -> (&'static str, String) {
    ("x-error-code", code.to_owned())
}

fn publish_revision(name: &str, revision: &str, commit: &str, files: &Files, tree: &mut Tree) {
    let stability = if revision == commit { Stability::Lasting } else { Stability::Current };
    let answer =
        |value: Value| Served { stability, ..Served::generated(value.to_string(), "application/json") };
    let commit_header = ("x-repo-commit", commit.to_owned());
    for (path, file) in files {
        // The client names its cached copy after this.
        let id = if file.lfs_pointer_size.is_some() { file.blob.digest.hex() } else { file.git_id.clone() };
        let headers = vec![commit_header.clone(), ("x-linked-etag", format!("\"{id}\""))];
        tree.add(file_path(name, revision, path), Served { headers, stability, ..Served::blob(file.blob) });
    }

    let api = format!("{FOLDER}/api/models/{name}");
    let siblings: Vec<_> =
        files.iter().map(|(path, file)| json!({ "rfilename": path, "size": file.blob.size })).collect();
    let about =
        answer(json!({ "id": name, "modelId": name, "sha": commit, "private": false, "siblings": siblings }));
    if revision == "main" {
        tree.add_index(&api, ANSWER, about.clone());
    }
    tree.add_index(&format!("{api}/revision/{revision}"), ANSWER, about);

    let mut listings = BTreeMap::<_, Vec<Value>>::new();
    for (path, file) in files {
        let folders: BTreeSet<_> =
            path.match_indices('/').map(|(end, _)| format!("/{}", &path[..end])).collect();
        for folder in folders.into_iter().chain([String::new()]) {
            listings.entry(folder).or_default().push(listed(path, file));
        }
    }
    for (folder, listing) in listings {
        tree.add_index(&format!("{api}/tree/{revision}{folder}"), ANSWER, answer(listing.into()));
    }

    // Libraries probe for optional files, and go on only if they are told that the file alone is missing.
    for folder in [format!("{FOLDER}/{name}/resolve"), format!("{api}/tree")] {
        tree.explain_absence(
            format!("{folder}/{revision}"),
            vec![error_code("EntryNotFound"), commit_header.clone()],
        );
    }
    for folder in [format!("{FOLDER}/{name}"), api] {
        tree.explain_absence(folder, vec![error_code("RevisionNotFound")]);
    }
}

fn listed(path: &str, file: &FilePin) -> Value {
    let mut entry = json!({ "type": "file", "path": path, "size": file.blob.size, "oid": file.git_id });
    if let Some(pointer_size) = file.lfs_pointer_size {
        entry["lfs"] =
            json!({ "oid": file.blob.digest.hex(), "size": file.blob.size, "pointerSize": pointer_size });
    }
    entry
}
