//! The families of document. Each finds the references in its documents, and says how they are written back.
//!
//! [`Family`] is what a family supplies, [`reading`] and [`writing`] are what it works with, and [`FAMILIES`] is
//! the one list of them.

mod airship;
mod argo;
mod chart_folder;
mod chart_images;
mod compose;
mod deployer;
mod family;
mod fleet;
mod flux;
mod gitops;
mod helm_values;
mod helmfile;
mod image_list;
mod jsonnet;
mod k3s;
mod kubernetes;
mod kustomize;
mod python;
pub(crate) mod reading;
mod rivals;
mod rpm_lock;
pub(crate) mod stowage;
mod tosca;
pub(crate) mod writing;

pub(crate) use self::{
    chart_images::images_in_values,
    deployer::{ADDRESS_STAYS, REMOTES, repository_name},
    family::{Claim, Family, Scope},
    gitops::is_deployer,
    helmfile::{built_states, is_helmfile},
    jsonnet::is_jsonnet,
    k3s::is_k3s_chart,
    kubernetes::{Sighting, Sightings, sightings, sightings_in_text},
    kustomize::KUSTOMIZATION_NAMES,
};
use crate::text::{
    source::{Format, Source},
    yaml::Node,
};

/// The order decides nothing about which family reads a document.
pub(crate) static FAMILIES: &[&dyn Family] = &[
    &airship::Airship2,
    &airship::Deckhand,
    &chart_folder::ChartFolder,
    &compose::Compose,
    &fleet::Fleet,
    &gitops::GitOps,
    &helm_values::HelmValues { hint_for_unknown: WHAT_IS_READ },
    &helmfile::Helmfile,
    &image_list::ImageList,
    &jsonnet::Jsonnet,
    &k3s::K3s,
    &kubernetes::Kubernetes,
    &python::PythonLocks,
    &rivals::Hauler,
    &rivals::OcMirror,
    &rivals::Zarf,
    &rpm_lock::RpmLock,
    &stowage::Stowage,
    &tosca::Tosca,
];

const WHAT_IS_READ: &str = "Stowage reads stowage.yaml, Airship, Kubernetes, Compose, TOSCA and fleet documents, Helm values \
                            that name images, lists of images and Python lock files; give a variables file with --vars";

/// The format of a file that some family knows not to be YAML.
pub(crate) fn format_of(source: &Source, text: &str) -> Option<Format> {
    let offers = FAMILIES.iter().filter_map(|family| family.format(source, text));
    offers.max_by_key(|(claim, _)| *claim).map(|(_, format)| format)
}

/// Whether any family knows `node` as a secret.
pub(crate) fn is_secret(node: &Node) -> bool {
    FAMILIES.iter().any(|family| family.is_secret(node))
}
