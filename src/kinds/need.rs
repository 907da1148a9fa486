//! What the documents ask of a kind, and what comes back.

use std::{collections::BTreeSet, fmt, path::PathBuf};

use super::label::Label;
use crate::base::{Checksum, Error, Place, Problem};

/// Who clones a git repository, which decides what becomes of its submodules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cloner {
    /// Git itself, which takes the generated settings.
    Git,
    /// A program in the cluster that fetches submodules, from the addresses that the commit gives.
    Deployer,
    WithoutSubmodules,
}

/// A want, with all that its uses say about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need<W> {
    pub want: W,
    pub used_at: Vec<Place>,
    /// The chart folders inside a git commit or a `type: tar` archive.
    pub subpaths: BTreeSet<String>,
    /// Who clones a git repository whole, where the documents say.
    pub cloners: BTreeSet<Cloner>,
    /// What a file must hash to.
    pub checksums: BTreeSet<Checksum>,
    /// The URLs of lists that give more of those.
    pub checksum_lists: BTreeSet<String>,
    /// Where a local file is.
    pub on_disk: Option<PathBuf>,
}

impl<W> Need<W> {
    pub fn new(want: W) -> Self {
        Self {
            want,
            used_at: Vec::new(),
            subpaths: BTreeSet::new(),
            cloners: BTreeSet::new(),
            checksums: BTreeSet::new(),
            checksum_lists: BTreeSet::new(),
            on_disk: None,
        }
    }

    /// The first use, which messages point at.
    pub fn place(&self) -> Option<Place> {
        self.used_at.first().cloned()
    }

    /// Whether all of a commit's submodules are needed, and not only those that a chart reaches into.
    pub fn takes_submodules(&self) -> bool {
        self.cloners.iter().any(|cloner| *cloner != Cloner::WithoutSubmodules)
            || self.cloners.is_empty() && self.subpaths.is_empty()
    }

    /// The same need, for the want as its own kind knows it.
    pub fn with_want<V>(&self, want: V) -> Need<V> {
        Need {
            want,
            used_at: self.used_at.clone(),
            subpaths: self.subpaths.clone(),
            cloners: self.cloners.clone(),
            checksums: self.checksums.clone(),
            checksum_lists: self.checksum_lists.clone(),
            on_disk: self.on_disk.clone(),
        }
    }
}

/// Something that was wanted and could not be had. It fails the run, or with `--keep-going` is a gap.
#[derive(Clone, Debug)]
pub struct Failure {
    /// A kind's label, or the name of one of its parts, such as `archive`.
    pub kind: &'static str,
    pub name: String,
    pub place: Option<Place>,
    pub error: Error,
}

impl Failure {
    pub fn of(label: Label, need: &Need<impl fmt::Display>, error: Error) -> Self {
        Self { kind: label.as_str(), name: need.want.to_string(), place: need.place(), error }
    }
}

/// What went wrong, and what the user should know. One run reports it all, so a failure stops nothing else.
#[derive(Clone, Debug, Default)]
pub struct Trouble {
    pub failures: Vec<Failure>,
    pub warnings: Vec<Problem>,
}

impl Trouble {
    pub fn append(&mut self, mut other: Self) {
        self.failures.append(&mut other.failures);
        self.warnings.append(&mut other.warnings);
    }
}

/// Every need is either in the pins or among the failures.
#[derive(Default)]
pub struct Outcome<P> {
    pub pins: P,
    pub trouble: Trouble,
}
