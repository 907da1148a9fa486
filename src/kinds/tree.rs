//! Everything but the registry, as one tree of static files. `serve` answers from it, a site lays it out on disk,
//! and a bundle's tar holds it under `public/`.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::base::Blob;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resource {
    Blob(Blob),
    /// Made from the releases at hand, such as git's `info/refs`.
    Generated(Bytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stability {
    /// The path is there for as long as its release is.
    Lasting,
    /// The path is there only while its release is the active one.
    Current,
    /// The path stays, and its content changes with the active release. Clients may go by its date.
    CurrentIndex,
}

/// A file in the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Served {
    pub resource: Resource,
    pub media_type: &'static str,
    pub headers: Vec<(&'static str, String)>,
    pub stability: Stability,
}

impl Served {
    pub fn blob(blob: Blob) -> Self {
        Self {
            resource: Resource::Blob(blob),
            media_type: "application/octet-stream",
            headers: Vec::new(),
            stability: Stability::Lasting,
        }
    }

    pub fn generated(bytes: impl Into<Bytes>, media_type: &'static str) -> Self {
        let headers = vec![("cache-control", "no-cache".to_owned())];
        Self {
            resource: Resource::Generated(bytes.into()),
            media_type,
            headers,
            stability: Stability::Lasting,
        }
    }
}

#[derive(Default)]
pub struct Tree {
    files: BTreeMap<String, Served>,
    /// By folder, the path of the file that answers for it.
    indexes: BTreeMap<String, String>,
    /// The paths that were refused, each with the reason.
    clashes: BTreeMap<String, String>,
    /// By folder, the headers of a 404 for a path under it.
    absences: BTreeMap<String, Vec<(&'static str, String)>>,
}

impl Tree {
    /// Refuses a file that no disk could hold beside those that are here, and notes the clash. A release with a
    /// clash is never written, but one from an earlier version must still be served.
    pub fn add(&mut self, path: String, file: Served) {
        match self.obstacle(&path) {
            None => drop(self.files.insert(path, file)),
            Some(other) if other == path && self.files[&path].resource == file.resource => {}
            Some(other) => {
                let reason = format!("{other} is in its way");
                self.clashes.insert(path, reason);
            }
        }
    }

    /// Adds a repository of packages in its `lasting` folder, and in `current` too if no other release has filled that.
    pub fn add_repository(
        &mut self,
        lasting: &str,
        current: &str,
        files: &BTreeMap<String, Blob>,
        is_index: impl Fn(&str) -> bool,
    ) {
        let is_current = self.obstacle(current).is_none();
        for (path, blob) in files {
            self.add(format!("{lasting}/{path}"), Served::blob(*blob));
            if is_current {
                let stability = if is_index(path) { Stability::CurrentIndex } else { Stability::Current };
                self.add(format!("{current}/{path}"), Served { stability, ..Served::blob(*blob) });
            }
        }
    }

    /// Adds a file that also answers a request for its folder.
    pub fn add_index(&mut self, folder: &str, name: &str, file: Served) {
        let path = format!("{folder}/{name}");
        self.indexes.insert(folder.to_owned(), path.clone());
        self.add(path, file);
    }

    /// Gives headers to the 404 for any path under `folder`. The deepest such folder decides.
    pub fn explain_absence(&mut self, folder: String, headers: Vec<(&'static str, String)>) {
        self.absences.insert(folder, headers);
    }

    /// The headers of the 404 for `path`.
    pub fn absence(&self, path: &str) -> &[(&'static str, String)] {
        let mut folders = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
        folders.find_map(|folder| self.absences.get(folder)).map_or(&[], Vec::as_slice)
    }

    /// Adds all of another tree, inside `folder`.
    pub fn mount(&mut self, folder: &str, other: Self) {
        let inside = |path: String| format!("{folder}/{path}");
        self.files.extend(other.files.into_iter().map(|(path, file)| (inside(path), file)));
        self.indexes.extend(other.indexes.into_iter().map(|(path, index)| (inside(path), inside(index))));
        self.absences.extend(other.absences.into_iter().map(|(path, headers)| (inside(path), headers)));
    }

    /// The file that is at `path`, lies under it, or stands where it needs a folder.
    pub fn obstacle(&self, path: &str) -> Option<&str> {
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some((found, _)) = folders.chain([path]).find_map(|path| self.files.get_key_value(path)) {
            return Some(found);
        }
        let folder = format!("{path}/");
        let (next, _) = self.files.range(folder.clone()..).next()?;
        next.starts_with(&folder).then_some(next)
    }

    /// What a request for `path` gets.
    pub fn get(&self, path: &str) -> Option<&Served> {
        self.files.get(path).or_else(|| self.files.get(self.indexes.get(path)?))
    }

    pub fn files(&self) -> &BTreeMap<String, Served> {
        &self.files
    }

    pub fn clashes(&self) -> &BTreeMap<String, String> {
        &self.clashes
    }

    /// Why a client that asks for `path` does not get `blob`, if it does not.
    pub fn fault(&self, path: &str, blob: Blob) -> Option<String> {
        match self.get(path) {
            Some(file) if file.resource == Resource::Blob(blob) => None,
            Some(_) => Some(format!("{path} holds something else")),
            None => Some(format!("{path} is not served")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_holds_one_file_and_is_never_a_folder_too() {
        let mut tree = Tree::default();
        for (path, content) in
            [("a/b", "1"), ("a/b", "1"), ("a/b.txt", "2"), ("a/b/c", "3"), ("a", "4"), ("a/b.txt", "5")]
        {
            tree.add(path.to_owned(), Served::generated(content, "text/plain"));
        }
        assert_eq!(Vec::from_iter(tree.files().keys()), ["a/b", "a/b.txt"]);
        assert_eq!(Vec::from_iter(tree.clashes().keys()), ["a", "a/b.txt", "a/b/c"]);
    }

    #[test]
    fn an_index_answers_for_its_folder() {
        let mut tree = Tree::default();
        tree.add_index("a", "index.html", Served::generated("page", "text/html"));
        assert_eq!(tree.get("a").map(|file| file.media_type), Some("text/html"));
    }
}
