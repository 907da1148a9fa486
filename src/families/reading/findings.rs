//! What the families find in the documents.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{deployments::Deployments, installation::Installation};
use crate::{
    base::{Error, Links, Place, Problem},
    families::writing::{Form, RepositoryForm},
    kinds::{Declared, Failure, Group, Need, Want},
    text::yaml::Id,
};

#[derive(Default)]
pub(crate) struct Findings {
    pub needs: BTreeMap<Want, Need>,
    pub usages: Vec<Usage>,
    pub declared: Declared,
    /// By key.
    pub installations: IndexMap<String, Installation>,
    pub deployments: Deployments,
    /// The files whose charts are installations if they are deployed at all, by name.
    pub files_with_installations: HashSet<String>,
    pub repository_usages: Vec<RepositoryUsage>,
    /// Errors, warnings and doubts.
    pub problems: Vec<Problem>,
    pub gaps: Vec<Uncarriable>,
    pub tokens: Links,
    /// The `FILE#PATH` of each ignored value that a family would have looked at.
    pub excused: BTreeSet<Arc<str>>,
    /// How often that happened.
    times_excused: usize,
    /// Substitution shows one value in many documents; it is listed where it is met first.
    listed: HashSet<(Id, Want)>,
    /// The same for gaps, since several overlays may share a value.
    listed_gaps: BTreeSet<(String, Place)>,
}

/// Something that a document names, and that no kind can carry.
#[derive(Clone, Debug)]
pub(crate) struct Uncarriable {
    /// What `--only` takes it for.
    pub group: Group,
    pub name: String,
    pub place: Place,
    pub reason: String,
    pub hint: String,
}

impl Uncarriable {
    /// What a lock calls it.
    pub(crate) const KIND: &str = "reference";

    pub(crate) fn failure(&self) -> Failure {
        let error = Error::failed(&self.reason).hint(&self.hint);
        Failure { kind: Self::KIND, name: self.name.clone(), place: Some(self.place.clone()), error }
    }

    /// For a command that carries nothing.
    pub(crate) fn warning(&self) -> Problem {
        let message = format!("{} is a gap: {}", self.name, self.reason);
        Problem::warning(message).at(self.place.clone()).hint(&self.hint)
    }
}

/// One place that names a want.
#[derive(Clone, Debug)]
pub(crate) struct Usage {
    pub want: Want,
    pub place: Place,
    pub form: Arc<dyn Form>,
}

/// One place that names a repository of packages.
#[derive(Clone, Debug)]
pub(crate) struct RepositoryUsage {
    pub place: Place,
    pub form: Arc<dyn RepositoryForm>,
}

impl Findings {
    /// Grows with each usage, each problem and each value that is ignored.
    pub(crate) fn count(&self) -> usize {
        let usages = self.usages.len() + self.repository_usages.len();
        usages + self.problems.len() + self.gaps.len() + self.times_excused
    }

    /// `value` is the node that names the want.
    pub(super) fn add(&mut self, value: Id, usage: Usage) -> &mut Need {
        let want = &usage.want;
        let need = self.needs.entry(want.clone()).or_insert_with(|| Need::new(want.clone()));
        if self.listed.insert((value, want.clone())) {
            // Most have one use.
            need.used_at.reserve_exact(usize::from(need.used_at.is_empty()));
            need.used_at.push(usage.place.clone());
        }
        self.usages.push(usage);
        need
    }

    pub(super) fn add_gap(&mut self, gap: Uncarriable) {
        if self.listed_gaps.insert((gap.name.clone(), gap.place.clone())) {
            self.gaps.push(gap);
        }
    }

    pub(super) fn excuse(&mut self, name: Arc<str>) {
        self.excused.insert(name);
        self.times_excused += 1;
    }
}
