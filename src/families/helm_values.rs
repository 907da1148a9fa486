//! Helm values. They have no mark of their own, so any document that no other family claims is read as these.

use std::sync::Arc;

use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader, images, strays},
    writing::{Form, Mirrored, Output},
};
use crate::{
    base::{Cause, Problem, Result},
    text::{
        editor::{Changes, Intended},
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
            let source = reader.inputs.source_of(root);
            strays::tolerate(reader, source, |reader| self.read_values(reader, root, source));
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

impl HelmValues {
    fn read_values(&self, reader: &mut Reader, root: &Cursor, source: &Source) {
        let (before, first_usage) = (reader.findings.count(), reader.findings.usages.len());
        images::in_values(reader, root);
        open_guards(reader, root, first_usage);
        let names_no_image = reader.findings.count() == before;
        super::stowage::doubt_unread_wants(reader, root);
        if names_no_image && !source.is_found {
            reader
                .report(root, Problem::error("the document is of no known kind").hint(self.hint_for_unknown));
        } else if reader.findings.count() == before
            && let Some(at) = first_reference(root)
        {
            let message = "the document is of no known kind, so what it names is not carried";
            reader.doubt(&at, Cause::Unread, message, self.hint_for_unknown);
        }
    }
}

fn first_reference(at: &Cursor) -> Option<Cursor> {
    match at.text() {
        Some(text) => strays::looks_like_a_reference(text).then(|| at.clone()),
        None => at.inside().find_map(|child| first_reference(&child)),
    }
}

/// Values that make a chart refuse images from any registry but its own, until they are true: a map, and its key.
const GUARDS: &[(&[&str], &str)] = &[(&["global", "security"], "allowInsecureImages")];

/// Makes each of the document's usages, which start at `first_usage`, set the guards that it has.
fn open_guards(reader: &mut Reader, root: &Cursor, first_usage: usize) {
    for &(path, key) in GUARDS {
        let Some(map) = path.iter().try_fold(root.clone(), |at, key| at.at(key)) else { continue };
        let Some(guard) = map.at(key).filter(|guard| guard.text() == Some("false")) else { continue };
        if reader.verbatim(&guard).is_none() {
            continue;
        }
        let message = format!("{key} is set to true, or the chart would refuse the mirror's images");
        let notice = Problem::warning(message).at(reader.place(&guard));
        for usage in &mut reader.findings.usages[first_usage..] {
            let form = usage.form.clone();
            usage.form = Arc::new(Guarded { form, map: map.node.clone(), key, notice: notice.clone() });
        }
    }
}

/// A reference that can move only if `key` of `map` is true.
#[derive(Debug)]
struct Guarded {
    form: Arc<dyn Form>,
    map: Node,
    key: &'static str,
    notice: Problem,
}

impl Form for Guarded {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        output.changes.put(&self.map, self.key, Intended::Typed("true".to_owned()))?;
        output.notices.insert(self.notice.clone());
        self.form.write(artifact, output)
    }

    fn keep(&self, changes: &mut Changes) -> Result<()> {
        self.form.keep(changes)
    }

    fn only_scalar(&self) -> Option<&Node> {
        self.form.only_scalar()
    }
}

/// A kwalify schema, lying beside what it describes.
fn is_description(root: &Node) -> bool {
    let has = |key| root.get(key).is_some();
    has("type") && (has("mapping") || has("sequence"))
}
