//! Helm values. They have no mark of their own, so any document that no other family claims is read as these.

use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader, images},
};
use crate::{
    base::Problem,
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

pub(crate) struct HelmValues {
    /// The advice for a document that names no image, and so is not even this.
    pub hint_for_unknown: &'static str,
}

impl Family for HelmValues {
    fn name(&self) -> &'static str {
        "Helm values"
    }

    fn claims(&self, _: &Source, _: &Node, _: Inputs) -> Claim {
        Claim::Fallback
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents.iter().filter(|root| !is_description(root)) {
            let before = reader.findings.count();
            images::in_values(reader, root, None);
            if reader.findings.count() == before {
                reader.report(
                    root,
                    Problem::error("the document is of no known kind").hint(self.hint_for_unknown),
                );
            }
            super::stowage::doubt_unread_wants(reader, root);
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

/// A kwalify schema or a `Chart.yaml`, lying beside what it describes.
fn is_description(root: &Node) -> bool {
    let has = |key| root.get(key).is_some();
    let is_schema = has("type") && (has("mapping") || has("sequence"));
    let is_chart = ["apiVersion", "name", "version"].iter().all(|key| root.text_at(key).is_some());
    is_schema || is_chart
}
