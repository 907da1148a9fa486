//! Flux's `Kustomization`: a path in a source, what it adds to the build, and its variables.

use super::{
    artifacts,
    cluster::{Applied, Cluster},
    sources::{BOOTSTRAP, Sources},
};
use crate::{
    base::{Cause, join_relative},
    families::{
        deployer::{Checkout, Target},
        kustomize::{Overlay, at_path, text_at_path},
        reading::{Reach, Reader},
    },
    text::{envsubst::Substitution, yaml::Cursor},
};

/// How much there is to gain by following the other kustomizations first, since they may apply what this one needs.
pub(crate) fn wait(cluster: &Cluster, kustomization: &Applied) -> u8 {
    let Some(spec) = kustomization.spec() else { return 0 };
    let distance = |reference: &Cursor| match cluster.find(kustomization, reference) {
        Some(found) if found.site == kustomization.site => 0,
        _ if reference.text_at("name") == Some(BOOTSTRAP) || reference.text_at("kind") == Some("Secret") => 0,
        Some(_) => 1,
        None => 2,
    };
    let variables = at_path(&spec, "postBuild.substituteFrom").map(|list| list.each()).unwrap_or_default();
    3 * spec.at("sourceRef").map_or(0, |source| distance(&source))
        + variables.iter().map(distance).max().unwrap_or(0)
}

pub(crate) fn target(
    reader: &mut Reader,
    (cluster, sources, checkout): (&Cluster, &mut Sources, &mut Checkout),
    kustomization: &Applied,
) -> Option<Target> {
    let name = kustomization.object.name();
    let Some((spec, reference)) =
        kustomization.spec().and_then(|spec| Some((spec.clone(), spec.at("sourceRef")?)))
    else {
        let message = format!("the Kustomization {name} names no source, so what it applies is not read");
        reader.doubt(&kustomization.root(), Cause::Unread, message, "give the whole checkout");
        return None;
    };
    let written = reader.optional(&spec, "path")?.unwrap_or_default();
    let Some(path) = join_relative("", &written) else {
        return reader.error(&spec.at("path")?, "the path leads out of its source", "write it without `..`");
    };
    let (tree, folder) = match cluster.find(kustomization, &reference) {
        Some(generator) if generator.object.kind() == "ArtifactGenerator" => (
            artifacts::tree(reader, (cluster, sources, checkout), generator, reference.text_at("name")?)?,
            path,
        ),
        source => {
            // Its components may lie anywhere in the source.
            let fetched = if spec.get("components").is_some() { "" } else { &path };
            sources.tree(reader, checkout, (&reference, source), &path, fetched)?
        }
    };
    if !tree.has_folder(&folder) {
        let message = format!("the source of the Kustomization {name} holds no manifest in {written}");
        reader.doubt(&spec, Cause::Unread, message, "correct the path");
        return None;
    }
    if tree.kustomization(&folder).is_none() {
        tree.ask_for_hidden(reader, &folder, Reach::UpToKustomizations);
    }
    let overlay = Overlay {
        namespace: text_at_path(&spec, "targetNamespace").map(str::to_owned),
        patches: (spec.node.clone(), &["patches"]),
        fields: Some(spec.clone()),
    };
    let substitution =
        spec.at("postBuild").map(|post_build| variables(reader, cluster, kustomization, &post_build));
    Some(Target::Build { tree, folder, overlay: Some(overlay), substitution })
}

/// A Secret's values are never read.
fn variables(
    reader: &mut Reader,
    cluster: &Cluster,
    kustomization: &Applied,
    post_build: &Cursor,
) -> Substitution {
    let mut substitution = Substitution::default();
    let mut maps = Vec::new();
    for reference in post_build.each_at("substituteFrom") {
        match cluster.find(kustomization, &reference) {
            Some(found) => {
                reader.provenance.texts.push(found.object.root.clone());
                maps.extend(found.object.root.get("data"));
            }
            None => substitution.is_partial = true,
        }
    }
    for (name, value) in maps.into_iter().chain(post_build.get("substitute")).flat_map(|map| map.entries()) {
        substitution.values.insert(name.to_owned(), value.text().unwrap_or_default().replace('\n', ""));
    }
    substitution
}
