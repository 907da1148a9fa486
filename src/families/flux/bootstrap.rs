//! The repository from which a cluster is bootstrapped. That is the checkout itself.

use std::collections::HashMap;

use super::sources::BOOTSTRAP;
use crate::{
    families::{
        deployer::{AppliedPath, Checkout},
        kubernetes,
        kustomize::{at_path, put_at, text, text_at_path},
        reading::Reader,
    },
    text::yaml::{Cursor, Node},
};

/// Where the values of the flux-instance chart have what a `FluxInstance` has under `spec.sync`.
pub(super) const SYNC_VALUES: &str = "instance.sync";

/// The address in an object, if it is that of the cluster's own repository.
pub(crate) fn own_address(root: &Cursor) -> Option<Cursor> {
    match root.text_at("kind")? {
        "GitRepository" if text_at_path(root, "metadata.name") == Some(BOOTSTRAP) => {
            at_path(root, "spec.url")
        }
        "FluxInstance" => git_address(&at_path(root, "spec.sync")?),
        "HelmRelease" => git_address(&at_path(root, &format!("spec.values.{SYNC_VALUES}"))?),
        _ => None,
    }
}

fn git_address(sync: &Cursor) -> Option<Cursor> {
    let is_git = sync.text_at("kind").is_none_or(|kind| kind == "GitRepository");
    sync.at("url").filter(|url| is_git && url.text().is_some_and(|text| !text.is_empty()))
}

/// The paths that Kustomizations apply from the `GitRepository` objects among the same documents.
pub(crate) fn applied_paths(documents: &[Cursor]) -> Vec<AppliedPath> {
    let of_kind = |kind| documents.iter().filter(move |root| root.text_at("kind") == Some(kind));
    // The first of a name counts.
    let repositories: HashMap<_, _> =
        of_kind("GitRepository").rev().map(|root| (text_at_path(root, "metadata.name"), root)).collect();
    let applied = |root: &Cursor| {
        let name = text_at_path(root, "spec.sourceRef.name")?;
        let source = repositories.get(&Some(name))?;
        Some(AppliedPath {
            location: text_at_path(source, "spec.url")?.to_owned(),
            path: text_at_path(root, "spec.path")?.to_owned(),
            by: root.node.clone(),
        })
    };
    of_kind("Kustomization").filter_map(applied).collect()
}

/// Points the Flux operator's `sync` at the site's git server. `None` if it names anything but the checkout.
pub(super) fn point_at_site(reader: &mut Reader, checkout: &mut Checkout, sync: &Cursor) -> Option<()> {
    let url = git_address(sync)?;
    let has_the_path =
        checkout.locate(reader, sync, sync.text_at("path").unwrap_or_default(), true).is_some();
    if reader.is_fetched(&url) || !(has_the_path || checkout.may_be_at(url.text()?)) {
        return None;
    }
    checkout.point_at_site(reader, &url, false)
}

/// What else a `FluxInstance` names is read as in any other object.
pub(crate) fn read_instance(reader: &mut Reader, checkout: &mut Checkout, root: &Node) {
    let mut rest = root.clone();
    if let Some(sync) = at_path(&Cursor::root(root), "spec.sync")
        && point_at_site(reader, checkout, &sync).is_some()
    {
        put_at(&mut rest, &["spec", "sync", "url"], text(root, ""));
    }
    kubernetes::read(reader, &Cursor::root(&rest));
}
