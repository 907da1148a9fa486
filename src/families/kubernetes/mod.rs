//! Kubernetes manifests. [`scan`] finds what an object names, for a manifest and for a rendering alike.

mod downloads;
mod embedded;
mod manifest;
mod products;
mod scan;
mod sightings;
mod text;
mod words;

pub(crate) use self::{
    manifest::{read, read_alone},
    sightings::{Sighting, Sightings, sightings, sightings_in_text},
};
use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader},
};
use crate::text::{
    secrets::names::is_encrypted,
    source::Source,
    yaml::{Cursor, Node},
};

pub(crate) struct Kubernetes;

impl Family for Kubernetes {
    fn name(&self) -> &'static str {
        "Kubernetes"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        // The family of a particular resource is surer.
        Claim::Maybe.when(kind(root).is_some())
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            read_alone(reader, root);
        }
    }

    fn is_secret(&self, node: &Node) -> bool {
        if node.text_at("kind") != Some("Secret") {
            return false;
        }
        let has_contents = ["data", "stringData", "apiVersion"].iter().any(|key| node.get(key).is_some());
        // A reference to a Secret has a name of its own; a Secret has it in its metadata.
        has_contents && node.get("name").is_none() && !is_sealed(node)
    }
}

/// Keeps the images that a chart's values spell out for `plan`, which cannot render what must be fetched.
pub(crate) fn note_likely_images(reader: &mut Reader, values: &Node) {
    let place = reader.place(&Cursor::root(values));
    let spelled_out = sightings(values).images.into_iter().filter(|seen| seen.is_certain);
    reader.findings.deployments.likely_images.extend(spelled_out.map(|seen| (seen.image, place.clone())));
}

/// The `kind` of a document that is a Kubernetes object.
pub(crate) fn kind(root: &Node) -> Option<&str> {
    let is_object = root.get("apiVersion").is_some() || root.get("spec").is_some();
    root.text_at("kind").filter(|_| is_object)
}

/// Whether every value of a Secret is encrypted, as SOPS leaves it.
fn is_sealed(secret: &Node) -> bool {
    let mut values = Vec::new();
    secret.all("data").chain(secret.all("stringData")).for_each(|data| data.collect_scalars(&mut values));
    !values.is_empty() && values.iter().all(|value| value.text().is_some_and(is_encrypted))
}
