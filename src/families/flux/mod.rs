//! Flux: its sources, the `Kustomization` that applies a folder of one, and the `HelmRelease`.

mod artifacts;
mod cluster;
mod helm_release;
mod kustomization;
mod sources;

pub(super) use self::{
    cluster::{Applied, Cluster},
    helm_release::read as read_release,
    kustomization::{target, wait},
    sources::Sources,
};

/// Whether Stowage reads an object of this API group and kind as Flux's.
pub(super) fn knows(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        ("helm.toolkit.fluxcd.io", "HelmRelease")
            | ("kustomize.toolkit.fluxcd.io", "Kustomization")
            | ("source.extensions.fluxcd.io", "ArtifactGenerator")
            | (
                "source.toolkit.fluxcd.io",
                "GitRepository" | "OCIRepository" | "HelmRepository" | "HelmChart" | "Bucket"
            )
    )
}
