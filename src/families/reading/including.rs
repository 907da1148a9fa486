//! How a family asks for the other files that its documents name.

use std::ops::Bound;

use super::{
    includes::{Absent, Listing},
    reader::Reader,
};
use crate::{
    base::{Problem, join_relative},
    text::{
        source::{Role, Source},
        yaml::Cursor,
    },
};

/// A server can make up imports without end.
const MAX_IMPORTS: usize = 1000;

impl<'a> Reader<'a> {
    /// The index of the local file with this relative path.
    pub(crate) fn index_of(&self, path: &str) -> Option<usize> {
        self.files.get(path).copied()
    }

    /// The indexes of the local files whose relative paths have this `start`, in the order of those paths.
    pub(crate) fn files_from(&self, start: &str) -> impl Iterator<Item = usize> {
        let from_there = self.files.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        let indexes =
            from_there.take_while(move |(path, _)| path.starts_with(start)).map(|(_, &index)| index);
        indexes.filter(|&index| self.inputs.sources[index].role != Role::Remote)
    }

    /// The same for the files in and under a folder.
    pub(crate) fn files_under(&self, folder: &str) -> Vec<usize> {
        self.files_from(&if folder.is_empty() { String::new() } else { format!("{folder}/") }).collect()
    }

    /// Whether a file with this relative path is among the inputs.
    pub(crate) fn is_loaded(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    /// Whether the file with this relative path is one that can only be [listed](Self::list_local).
    pub(crate) fn is_served(&self, path: &str) -> bool {
        match self.files.get(path) {
            Some(&index) => self.inputs.sources[index].role == Role::Served,
            None => self.inputs.listings.contains_key(path),
        }
    }

    /// Includes the first of the relative `paths` that exists, and gives its index. With [`Role::Document`] it is
    /// read like any file that the user gave; with another role it travels whole, and no other family reads it.
    pub(crate) fn include(&mut self, at: &Cursor, paths: &[String], role: Role) -> Option<usize> {
        for path in paths {
            let Some(&index) = self.files.get(path.as_str()) else { continue };
            if self.inputs.sources[index].role == Role::Served {
                let message =
                    format!("{path} is too large to travel with a document, or is served as a file");
                return self.error(at, message, "put it on a web server, and name its URL");
            }
            if role != Role::Document {
                let place = self.place(at);
                self.includes.attached.entry(path.clone()).or_default().push(place);
            }
            return Some(index);
        }
        for path in paths {
            let absent = Absent { named_by: at.id().file as usize, role };
            self.includes.absent.entry(path.clone()).or_insert(absent);
        }
        if let Some(error) = paths.iter().find_map(|path| self.inputs.refused.get(path)) {
            self.report(at, error.clone().into());
            return None;
        }
        self.error(at, format!("{} is missing", paths[0]), "put it there, or name its URL")
    }

    /// The relative path among the inputs of what `at` names, relative to its own file. The top is the empty path.
    pub(crate) fn local_path(&mut self, at: &Cursor) -> Option<String> {
        let text = self.text(at)?;
        self.path_beside(at, self.inputs.source_of(at), &text)
    }

    /// The same for `text` as seen from `file`. A fault is reported at `at`.
    pub(crate) fn path_beside(&mut self, at: &Cursor, file: &Source, text: &str) -> Option<String> {
        if text.is_empty() || text.starts_with('/') || text.contains("://") {
            return self.error(
                at,
                "a relative path is expected here",
                "write the path from this file's folder",
            );
        }
        let folder = file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        join_relative(folder, text).or_else(|| {
            self.error(at, format!("{text} lies outside the folders given"), "give a folder that holds both")
        })
    }

    /// Includes a YAML file as data, and gives its index. Its source has its documents, and none if it is empty. No
    /// family is offered them, and no placeholder in them is filled. It travels whole, but for its secrets.
    pub(crate) fn include_data(&mut self, at: &Cursor, path: &str) -> Option<usize> {
        if self.files.get(path) == Some(&(at.id().file as usize)) {
            return self.error(at, "the file names itself", "put the values in a file of their own");
        }
        let index = self.include(at, &[path.to_owned()], Role::Data)?;
        let source = &self.inputs.sources[index];
        if matches!(source.role, Role::Document | Role::Attachment | Role::Verbatim) {
            self.includes.new_roles.insert(index, Role::Data);
        }
        source.problem.is_none().then_some(index)
    }

    /// Includes every file under a folder, and gives their indexes in the order of their paths. They are never
    /// read as documents, and travel unchanged. One that is also included as data stays data.
    /// The documents that are `apart` stay documents.
    pub(crate) fn include_folder(
        &mut self,
        at: &Cursor,
        path: &str,
        apart: &dyn Fn(&Source) -> bool,
    ) -> Option<Vec<usize>> {
        self.ask_for_folder(at, path, Role::Verbatim)?;
        let mut files = Vec::new();
        for index in self.files_under(path) {
            let source = &self.inputs.sources[index];
            if index == at.id().file as usize
                || source.role == Role::Variables
                || source.role == Role::Document && apart(source)
            {
                continue;
            }
            if source.role == Role::Document {
                self.includes.new_roles.entry(index).or_insert(Role::Verbatim);
            }
            let place = self.place(at);
            self.includes.attached.entry(source.path.clone()).or_default().push(place);
            files.push(index);
        }
        if files.is_empty() {
            return self.error(at, format!("the folder {path} holds no file"), "correct the path");
        }
        Some(files)
    }

    /// Includes a file, or the documents in a folder, as if the user had given it.
    pub(crate) fn include_documents(&mut self, at: &Cursor, path: &str) -> Option<()> {
        self.includes.documents.insert(path.to_owned());
        if self.is_loaded(path) { Some(()) } else { self.ask_for_folder(at, path, Role::Document) }
    }

    /// The files that a local path stands for: itself, or all that lies under it. They are not loaded, so they may
    /// be of any size, and none is read as a document unless it was asked for as one.
    pub(crate) fn list_local(&mut self, at: &Cursor, path: &str) -> Option<&'a Listing> {
        self.includes.listed.entry(path.to_owned()).or_insert(at.id().file as usize);
        self.inputs.listings.get(path).or_else(|| {
            let error = self.inputs.refused.get(path).cloned();
            self.report(
                at,
                error.map_or_else(|| Problem::error(format!("{path} is missing")), Problem::from),
            );
            None
        })
    }

    fn ask_for_folder(&mut self, at: &Cursor, path: &str, role: Role) -> Option<()> {
        self.includes.folders.entry((path.to_owned(), role)).or_insert(at.id().file as usize);
        let Some(error) = self.inputs.refused.get(path) else { return Some(()) };
        self.report(at, error.clone().into());
        None
    }

    /// Includes the file at `url`. The inner value is its index, once it has been fetched; the documents are then
    /// read again.
    pub(crate) fn include_remote(&mut self, at: &Cursor, url: &str) -> Option<Option<usize>> {
        if let Some(&index) = self.files.get(url) {
            return Some(Some(index));
        }
        if self.includes.taken.len() + self.includes.remote.len() >= MAX_IMPORTS {
            let message = format!("imports are over the limit of {MAX_IMPORTS}");
            return self.error(at, message, "look for a chain of them that has no end");
        }
        self.includes.remote.insert(url.to_owned());
        Some(None)
    }
}
