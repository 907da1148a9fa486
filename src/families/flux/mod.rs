//! Flux: its sources, the `Kustomization` that applies a folder of one, and the `HelmRelease`.

mod artifacts;
mod bootstrap;
mod cluster;
mod helm_release;
mod kustomization;
mod oci;
mod sources;
mod variables;

pub(super) use self::{
    bootstrap::{applied_paths, own_address, read_instance},
    cluster::{Applied, Cluster},
    helm_release::read as read_release,
    kustomization::{target, wait},
    sources::Sources,
    variables::Variables,
};

/// Whether Stowage reads an object of this API group and kind as Flux's.
pub(super) fn knows(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        ("helm.toolkit.fluxcd.io", "HelmRelease")
            | ("kustomize.toolkit.fluxcd.io", "Kustomization")
            | ("fluxcd.controlplane.io", "FluxInstance")
            | ("source.extensions.fluxcd.io", "ArtifactGenerator")
            | (
                "source.toolkit.fluxcd.io",
                "GitRepository" | "OCIRepository" | "HelmRepository" | "HelmChart" | "Bucket"
            )
    )
}
