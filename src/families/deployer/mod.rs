//! What Flux, Argo CD and kustomize's charts have in common: the user's own checkout, and values that come in layers.

mod checkout;
mod release;

use std::{collections::BTreeSet, rc::Rc};

pub(crate) use checkout::{ADDRESS_STAYS, REMOTES, repository_name};

pub(super) use self::{
    checkout::{AppliedPath, Checkout},
    release::{PostRenderer, Release, chart_in_git, chart_in_repository, inflate},
};
use super::kustomize::{Object, Overlay, Tree};
use crate::text::envsubst::Substitution;

/// What a deployer is told to apply.
pub(super) enum Target {
    Build {
        tree: Rc<Tree>,
        folder: String,
        overlay: Option<Overlay>,
        substitution: Option<Substitution>,
    },
    /// Manifests that are applied as they stand, and the local files that hold them.
    Objects(Vec<Object>, BTreeSet<usize>),
}
