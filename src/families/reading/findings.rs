//! What the families find in the documents.

use super::{deployments::Deployments, installation::Installation};
use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use crate::{
    base::{Links, Place, Problem},
    families::writing::{Form, RepositoryForm},
    kinds::{Declared, Need, Want},
    text::yaml::Id,
};

#[derive(Default)]
pub(crate) struct Findings {
    pub needs: BTreeMap<Want, Need>,
    pub usages: Vec<Usage>,
    pub declared: Declared,
    pub installations: Vec<Installation>,
    pub deployments: Deployments,
    /// The files whose charts are installations if they are deployed at all, by name.
    pub files_with_installations: HashSet<String>,
    pub repository_usages: Vec<RepositoryUsage>,
    /// Errors, warnings and doubts.
    pub problems: Vec<Problem>,
    pub tokens: Links,
    /// The `FILE#PATH` of each ignored value that a family would have looked at.
    pub excused: BTreeSet<Arc<str>>,
    /// How often that happened.
    times_excused: usize,
    /// Substitution shows one value in many documents; it is listed where it is met first.
    listed: HashSet<(Id, Want)>,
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
        self.usages.len() + self.repository_usages.len() + self.problems.len() + self.times_excused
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

    pub(super) fn excuse(&mut self, name: Arc<str>) {
        self.excused.insert(name);
        self.times_excused += 1;
    }
}
