//! Argo CD: the `Application`, and the `ApplicationSet` whose generators need no cluster.

mod application;
mod helm;
mod project;
mod repository;
mod sets;

pub(super) use self::{
    application::{addresses, applied_paths, learn_own_addresses, targets},
    project::read as read_project,
    sets::applications,
};

/// Whether Stowage reads an object of this API group and kind as Argo CD's.
pub(super) fn knows(group: &str, kind: &str) -> bool {
    group == "argoproj.io" && matches!(kind, "Application" | "ApplicationSet" | "AppProject")
}
