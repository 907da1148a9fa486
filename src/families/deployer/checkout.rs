//! The user's own checkout. It is not fetched: it comes out rewritten, and its address becomes the site's.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use crate::{
    base::{Cause, Problem, Result, is_hidden, join_relative},
    families::{
        kustomize::Tree,
        reading::{OwnSource, Reach, Reader, chart_sources},
        writing::{Mirror, Output, RepositoryForm},
    },
    kinds::git_identity,
    text::yaml::{Cursor, Node},
};

pub(crate) struct Checkout {
    pub tree: Rc<Tree>,
    /// The addresses that are known to be its own, in one spelling.
    addresses: BTreeSet<String>,
    /// The last part of the address of each of its git remotes. A clone of a mirror or of a fork has the same.
    names: BTreeSet<String>,
    /// The addresses that only a path speaks for, and that have been reported.
    guesses: BTreeSet<String>,
}

/// A path that a document applies from a git repository.
pub(crate) struct AppliedPath {
    pub location: String,
    pub path: String,
    pub by: Node,
}

/// The entry among a bundle's environments that holds the names of the checkout's remotes.
pub(crate) const REMOTES: &str = ".git";

/// How the doubt about a run with no address for the checkout ends. A later rewrite that has one settles it.
pub(crate) const ADDRESS_STAYS: &str = "and its address stays";

pub(crate) fn repository_name(location: &str) -> String {
    git_identity(location).rsplit('/').next().unwrap_or_default().to_owned()
}

impl Checkout {
    pub(crate) fn new(reader: &Reader) -> Self {
        let names =
            reader.inputs.environments.get(REMOTES).into_iter().flatten().map(|(name, _)| name.clone());
        Self {
            tree: Tree::checkout(reader),
            addresses: BTreeSet::new(),
            names: names.collect(),
            guesses: BTreeSet::new(),
        }
    }

    /// With no git remote, the documents must tell its name: that of the repository from which a cluster is
    /// `bootstrapped`, or else of the one whose paths it has more of than of any other. One path can fit by chance.
    pub(crate) fn learn_name(&mut self, reader: &Reader, bootstrapped: &[Cursor], applied: &[AppliedPath]) {
        if self.names.is_empty() {
            self.names.extend(bootstrapped.iter().filter_map(|url| url.text()).map(repository_name));
        }
        if !self.names.is_empty() {
            return;
        }
        let mut fitting = BTreeMap::<_, BTreeSet<_>>::new();
        for AppliedPath { location, path, by } in applied {
            fitting
                .entry(repository_name(location))
                .or_default()
                .extend(self.locate(reader, by, path, false));
        }
        let most = fitting.values().map(BTreeSet::len).max().unwrap_or_default();
        fitting.retain(|_, paths| paths.len() == most);
        if most > 1 && fitting.len() == 1 {
            self.names.extend(fitting.into_keys());
        }
    }

    /// Whether its remotes, if it has any, allow that `location` is its address.
    pub(crate) fn may_be_at(&self, location: &str) -> bool {
        self.names.is_empty() || self.names.contains(&repository_name(location))
    }

    /// Makes a bundle keep the names, so that its copies are read alike.
    pub(crate) fn record(reader: &mut Reader) {
        if let Some(names) = reader.inputs.environments.get(REMOTES) {
            reader.provenance.environments.insert(REMOTES.to_owned(), names.clone());
        }
    }

    pub(crate) fn is_at(&self, location: &str) -> bool {
        self.addresses.contains(&git_identity(location))
    }

    pub(crate) fn add_address(&mut self, location: &str) {
        self.addresses.insert(git_identity(location));
    }

    /// Where a path from the top of a repository is among the inputs, as seen from the file of `by`. The user may
    /// have given a folder above the top. Where `is_sure` that the repository is this one, also one below it.
    pub(crate) fn locate(&self, reader: &Reader, by: &Node, path: &str, is_sure: bool) -> Option<String> {
        let path =
            join_relative("", path).filter(|path| is_sure || !path.is_empty() || !self.names.is_empty())?;
        let above = under_each_top(&reader.inputs.source_of(by).path, &path);
        let below = path.match_indices('/').filter(|_| is_sure).map(|(at, _)| path[at + 1..].to_owned());
        above.chain(below).find(|path| self.tree.has_folder(path) || self.tree.files.contains_key(path))
    }

    /// Asks for a deployer's folder that is hidden, since loading a checkout passes over it. The documents are read
    /// again if it exists.
    pub(crate) fn ask_if_hidden(reader: &mut Reader, by: &Node, path: &str) {
        let Some(path) = join_relative("", path).filter(|path| is_hidden(path)) else { return };
        if reader.is_fetched(by) {
            return;
        }
        let file = reader.inputs.source_of(by).path.clone();
        for folder in under_each_top(&file, &path) {
            reader.includes.ask_for_hidden(folder, Reach::Everything, by.id().file as usize);
        }
    }

    /// Points a document's address of the checkout at the site's git server.
    pub(crate) fn point_at_site(&mut self, reader: &mut Reader, url: &Cursor, recurses: bool) -> Option<()> {
        let location = chart_sources::git_location(reader, url)?;
        self.add_address(&location);
        if self.names.is_empty() && self.guesses.insert(git_identity(&location)) {
            let message =
                format!("only a path shows that {location} is this checkout, and it is not fetched");
            let hint = "say which repository the checkout is, with `git remote add origin URL`";
            reader.doubt(url, Cause::Unread, message, hint);
        }
        let place = reader.place(url);
        let source = OwnSource { location: location.clone(), place: place.clone(), recurses };
        reader.findings.deployments.own_sources.push(source);
        reader.add_repository(place, OwnAddress { scalar: url.node.clone(), location });
        Some(())
    }
}

/// `path` as seen from each folder above `file`, any of which may be the top of its repository.
fn under_each_top(file: &str, path: &str) -> impl Iterator<Item = String> {
    let tops = [0].into_iter().chain(file.match_indices('/').map(|(end, _)| end));
    tops.filter_map(move |end| join_relative(&file[..end], path))
}

#[derive(Debug)]
struct OwnAddress {
    scalar: Node,
    location: String,
}

impl RepositoryForm for OwnAddress {
    fn write(&self, mirror: &Mirror, output: &mut Output) -> Result<()> {
        let Ok(address) = mirror.git_address(&self.location) else {
            let message = format!("{} is taken to be this checkout, {ADDRESS_STAYS}", self.location);
            output.notices.insert(
                Problem::doubt(Cause::NotMoved, message)
                    .hint("give its address inside the gap with --git or --web"),
            );
            return Ok(());
        };
        let message = format!("{} is taken to be this checkout, and is not carried", self.location);
        output
            .notices
            .insert(Problem::warning(message).hint(format!("commit the output, and push it to {address}")));
        output.changes.set(&self.scalar, &address)
    }
}
