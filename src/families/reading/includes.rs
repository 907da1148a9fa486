//! The other files that documents name.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::PathBuf,
};

use crate::{base::Place, text::source::Role};

/// The files under a local path, by their relative paths, with the place of each on this machine if it has one.
pub(crate) type Listing = BTreeMap<String, Option<PathBuf>>;

#[derive(Default)]
pub(crate) struct Includes {
    /// The files that a family has read whole, by their index. No other family is offered them.
    pub taken: HashSet<usize>,
    /// The local files that travel with the documents, by relative path, and the places that name each.
    pub attached: BTreeMap<String, Vec<Place>>,
    /// The local files that are not loaded, by relative path.
    pub absent: BTreeMap<String, Absent>,
    /// The folders that are to be loaded, by relative path and the role of their files. With [`Role::Document`] the
    /// path may be a file's. Each has the index of the file that names it.
    pub folders: BTreeMap<(String, Role), usize>,
    /// The folders in which a deployer applies hidden files too. Each has the index of a file that lies in it or names it.
    pub applied_folders: BTreeMap<(String, Reach), usize>,
    /// The files that were loaded as something else before a document named them, by their index.
    pub new_roles: BTreeMap<usize, Role>,
    /// The files and folders that are included as documents.
    pub documents: BTreeSet<String>,
    /// The files and folders that are only listed, each with the index of the file that names it.
    pub listed: BTreeMap<String, usize>,
    /// The URLs that are still to be fetched.
    pub remote: BTreeSet<String>,
}

impl Includes {
    /// Asks for the hidden manifests that a deployer applies from a folder. The file with the index `near` lies in that
    /// folder, or names it.
    pub(crate) fn ask_for_hidden(&mut self, folder: String, reach: Reach, near: usize) {
        self.applied_folders.entry((folder, reach)).or_insert(near);
    }
}

pub(crate) struct Absent {
    /// The index of the file that names it.
    pub named_by: usize,
    pub role: Role,
}

/// Which of the files under a folder a deployer applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// Argo CD's `directory`.
    Top,
    /// The same with `recurse`.
    Everything,
    /// Flux's path with no kustomization. A folder in it that has one counts only through that.
    UpToKustomizations,
}
