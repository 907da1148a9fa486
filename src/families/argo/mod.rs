//! Argo CD: the `Application`, and the `ApplicationSet` whose generators need no cluster.

mod application;
mod helm;
mod repository;
mod sets;

pub(super) use self::{
    application::{check_project, learn_own_addresses, targets},
    sets::applications,
};

/// Whether Stowage reads an object of this API group and kind as Argo CD's.
pub(super) fn knows(group: &str, kind: &str) -> bool {
    group == "argoproj.io" && matches!(kind, "Application" | "ApplicationSet" | "AppProject")
}
