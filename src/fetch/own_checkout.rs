//! What the user's own checkout needs beside its commits, which the user takes into the gap. Its submodules travel
//! where a deployer fetches them. What cannot travel, or will not be found, is a doubt.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::selection::Selection;
use crate::{
    base::{Cause, Error, Excuse, LeftOut, Place, Problem, count},
    families::reading::OwnSource,
    kinds::{
        Cloner, Failure, Need, Target, Trouble, Want,
        git::{self, Submodule, WorkTree, lfs},
        git_identity,
    },
    plan::Plan,
};

#[derive(Default)]
pub(super) struct OwnCheckout {
    pub needs: Vec<Need>,
    pub left_out: BTreeSet<LeftOut>,
    pub trouble: Trouble,
    submodules: Vec<OwnSubmodule>,
}

struct OwnSubmodule {
    /// The checkout's address.
    parent: String,
    path: String,
    url: String,
    location: String,
    on_disk: PathBuf,
    place: Place,
}

impl OwnCheckout {
    pub(super) fn of(plan: &Plan, selection: &Selection) -> Self {
        let mut own = Self::default();
        // Many applications name one repository. The first that fetches submodules stands for them all.
        let mut sources = BTreeMap::<_, &OwnSource>::new();
        // Standard input and fetched documents lie in no checkout.
        for source in plan.deployments.own_sources.iter().filter(|it| Path::new(&it.place.file).is_file()) {
            let first = sources.entry(&source.location).or_insert(source);
            if source.recurses && !first.recurses {
                *first = source;
            }
        }
        for source in sources.into_values() {
            match WorkTree::around(Path::new(&source.place.file)) {
                Ok(Some(tree)) => {
                    if source.recurses {
                        own.add_submodules(source, &tree, selection);
                    }
                    if !is_carried_too(plan, &source.location) {
                        own.doubt_lfs_files(source, &tree, selection);
                    }
                }
                Ok(None) => {}
                Err(error) => own.fail(source, ".gitmodules", error),
            }
        }
        own
    }

    fn add_submodules(&mut self, source: &OwnSource, tree: &WorkTree, selection: &Selection) {
        for path in &tree.unknown_submodules {
            if !self.skips(selection, Submodule::KIND, source, path) {
                let message = format!("the commit of this checkout's submodule {path} is not known");
                let hint = "give a clone that git can read, so that the submodule travels";
                self.doubt(source, Cause::NotCarried, message, hint);
            }
        }
        for submodule in &tree.submodules {
            let path = &submodule.path;
            if self.skips(selection, Submodule::KIND, source, path) {
                continue;
            }
            let want = match submodule.want(&source.location, 1) {
                Ok(want) => want,
                Err(error) => {
                    self.fail(source, path, error);
                    continue;
                }
            };
            self.submodules.push(OwnSubmodule {
                parent: source.location.clone(),
                path: path.clone(),
                url: submodule.url.clone().unwrap_or_default(),
                location: want.location.clone(),
                on_disk: tree.top.join(path),
                place: source.place.clone(),
            });
            let (used_at, cloners) = (vec![source.place.clone()], BTreeSet::from([Cloner::Deployer]));
            self.needs.push(Need { used_at, cloners, ..Need::new(Want::Git(want)) });
        }
    }

    fn doubt_lfs_files(&mut self, source: &OwnSource, tree: &WorkTree, selection: &Selection) {
        let mut files = tree.lfs_files.clone();
        files.retain(|path| !self.skips(selection, lfs::KIND, source, path));
        if let Some(first) = files.first() {
            let message = format!(
                "no bundle holds this checkout's LFS files; it has {}, such as {first}",
                count(files.len(), "file")
            );
            let hint =
                "name its repository under `git` in stowage.yaml, or run `git lfs push --all` inside the gap";
            self.doubt(source, Cause::NotCarried, message, hint);
        }
    }

    /// The submodules that a deployer will not find as they need to be, once `files` are committed.
    pub(super) fn doubts(
        &self,
        plan: &Plan,
        files: &BTreeMap<String, Vec<u8>>,
        target: &Target,
    ) -> Vec<Problem> {
        if self.submodules.is_empty() {
            return Vec::new();
        }
        let edited =
            plan.sources.iter().filter(|it| files.get(&it.path).is_some_and(|new| *new != *it.bytes));
        let edited = Vec::from_iter(edited.filter_map(|source| Path::new(&source.name).canonicalize().ok()));
        let mut doubts = Vec::new();
        for OwnSubmodule { parent, path, url, location, on_disk, place } in &self.submodules {
            let mut doubt = |message: String, hint: String| {
                doubts.push(Problem::doubt(Cause::NotMoved, message).at(place.clone()).hint(hint));
            };
            if !git::leads_to_mirror(parent, url, location, target) {
                let address =
                    git::repository_url(location, target).unwrap_or("its address inside the gap".into());
                doubt(
                    format!("the URL of this checkout's submodule {path} does not lead to the mirror"),
                    format!("run `git submodule set-url {path} {address}` before you commit the output"),
                );
            }
            if edited.iter().any(|file| file.starts_with(on_disk)) {
                doubt(
                    format!("the output changes files in this checkout's submodule {path}"),
                    "commit and push them in the submodule, and then commit its new id in the checkout"
                        .into(),
                );
            }
        }
        doubts
    }

    fn skips(&mut self, selection: &Selection, kind: &str, source: &OwnSource, path: &str) -> bool {
        let name = lfs::file_name(&source.location, path);
        let is_skipped = selection.skips_name(&name);
        self.left_out.extend(is_skipped.then(|| LeftOut::excused(kind, name, Excuse::Skip)));
        is_skipped
    }

    fn doubt(&mut self, source: &OwnSource, cause: Cause, message: String, hint: &str) {
        self.trouble.warnings.push(Problem::doubt(cause, message).at(source.place.clone()).hint(hint));
    }

    fn fail(&mut self, source: &OwnSource, path: &str, error: Error) {
        let (name, place) = (lfs::file_name(&source.location, path), Some(source.place.clone()));
        self.trouble.failures.push(Failure { kind: Submodule::KIND, name, place, error });
    }
}

/// Whether a document also asks for the checkout's repository, which then travels with its LFS files.
fn is_carried_too(plan: &Plan, location: &str) -> bool {
    let own = git_identity(location);
    let is_it = |need: &Need| matches!(&need.want, Want::Git(want) if git_identity(&want.location) == own);
    plan.needs.iter().any(is_it)
}
