//! What following a kustomization gives.

use std::collections::{BTreeMap, BTreeSet};

use super::{images::ImageChange, object::Object};
use crate::{
    families::reading::Content,
    text::yaml::{Cursor, Node},
};

#[derive(Clone, Default)]
pub(crate) struct Built {
    pub objects: Vec<Object>,
    pub charts: Vec<Inflated>,
    /// What kustomize needs for the same build, by path.
    pub files: BTreeMap<String, Content>,
    /// The local files that went into it, by their index.
    pub read: BTreeSet<usize>,
    /// Whether a part could not be followed, so that kustomize must not be run on it.
    pub is_incomplete: bool,
    /// The entries of `images` in its `configurations`.
    pub(super) image_fields: Vec<Node>,
    /// The name of each of `vars`, and its value.
    pub(super) variables: Vec<(String, Node)>,
}

impl Built {
    pub(super) fn absorb(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.charts.extend(other.charts);
        self.files.extend(other.files);
        self.read.extend(other.read);
        self.is_incomplete |= other.is_incomplete;
        self.image_fields.extend(other.image_fields);
        self.variables.extend(other.variables);
    }
}

/// An entry of `helmCharts`.
#[derive(Clone)]
pub(crate) struct Inflated {
    pub entry: Cursor,
    /// The folder of the checkout in which a chart with no repository lies.
    pub home: Option<String>,
    /// The documents of `valuesFile`, and those of `additionalValuesFiles`.
    pub values: [Vec<Node>; 2],
    /// The entries of `images` that apply to its output.
    pub images: Vec<ImageChange>,
    /// Whether a patch that names an image may apply to its output.
    pub is_patched: bool,
}
