//! The objects that the checkout applies, as Flux's references find them.

use std::{collections::HashMap, rc::Rc};

use crate::{
    families::kustomize::{Object, text_at_path},
    text::yaml::{Cursor, Node},
};

#[derive(Clone)]
pub(crate) struct Applied {
    pub object: Object,
    /// The folder of the checkout from which it is reached. Two clusters have different ones.
    pub site: Rc<str>,
    /// The same for the objects that are applied together.
    pub batch: usize,
}

impl Applied {
    pub(crate) fn root(&self) -> Cursor {
        Cursor::root(&self.object.root)
    }

    pub(super) fn spec(&self) -> Option<Cursor> {
        self.root().at("spec")
    }
}

/// By kind and name.
#[derive(Default)]
pub(crate) struct Cluster(HashMap<(String, String), Vec<Applied>>);

impl Cluster {
    pub(crate) fn add(&mut self, applied: &Applied) {
        let object = &applied.object;
        let mut add = |kind: &str, name: &str| {
            self.0.entry((kind.to_owned(), name.to_owned())).or_default().push(applied.clone());
        };
        if object.kind() == "ArtifactGenerator" {
            let artifacts = applied.spec().map(|spec| spec.each_at("artifacts")).unwrap_or_default();
            artifacts
                .iter()
                .filter_map(|it| it.text_at("name"))
                .for_each(|name| add("ExternalArtifact", name));
        } else if object.kind() == "ConfigMap" || super::knows(object.group(), object.kind()) {
            // A kustomization that renames an object can rename the references to it too.
            for name in object.names.iter().map(String::as_str).chain([object.name()]) {
                add(object.kind(), name);
            }
        }
    }

    /// The nearest object that `reference` names by its `kind`, `name` and `namespace`. An `ExternalArtifact` stands
    /// for its generator.
    pub(super) fn find(&self, from: &Applied, reference: &Node) -> Option<&Applied> {
        let key = (reference.text_at("kind")?.to_owned(), reference.text_at("name")?.to_owned());
        let namespace = text_at_path(reference, "namespace").unwrap_or(from.object.namespace());
        let fits =
            |other: &&Applied| namespace.is_empty() || ["", namespace].contains(&other.object.namespace());
        self.0.get(&key)?.iter().filter(fits).max_by_key(|other| {
            let shared = other.site.split('/').zip(from.site.split('/')).take_while(|(a, b)| a == b).count();
            (other.batch == from.batch, other.site == from.site, shared)
        })
    }
}
