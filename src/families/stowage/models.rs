//! `models`: repositories on a model hub.

use super::shape::{Field, Shape};
use crate::{
    base::Result,
    families::{
        reading::Reader,
        writing::{Form, Mirrored, Output},
    },
    kinds::{Want, model},
    text::yaml::{Cursor, Node},
};

const USUAL_REVISION: &str = "main";
const GLOBS: Shape = Shape::List(
    "The files to take; safetensors and the small files, by default",
    &Shape::Text("A glob, in which * also crosses folders"),
);

pub(super) const SHAPE: Shape = Shape::List(
    "Models, from the hub that HF_ENDPOINT names",
    &Shape::Map(
        "A model",
        &[
            Field::required("name", Shape::Text("ORG/NAME")),
            Field::optional("revision", Shape::Text("A branch, a tag or a commit; main, by default")),
            Field::optional("include", GLOBS),
        ],
    ),
);

pub(super) fn read(reader: &mut Reader, models: &Cursor) {
    for entry in models.each() {
        read_entry(reader, &entry);
    }
}

fn read_entry(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    let at = entry.at("name")?;
    let name = reader.text(&at)?;
    let revision = reader.optional(entry, "revision")?.unwrap_or(USUAL_REVISION.to_owned());
    let include: Vec<_> = entry.each_at("include").iter().filter_map(|glob| reader.text(glob)).collect();
    let want = model::globs(&include).and_then(|_| model::Want::new(&name, &revision));
    let want = want.map_err(|error| reader.report(entry, error.into())).ok()?;
    reader.findings.declared.models.entry(want.clone()).or_default().insert(include);
    reader.add(&at, Want::Model(want), Revision { entry: entry.node.clone(), written: revision });
    Some(())
}

/// A model keeps its name. `--pin` puts the commit in the place of its revision.
#[derive(Debug)]
struct Revision {
    entry: Node,
    written: String,
}

impl Form for Revision {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let revision = artifact.model_revision()?;
        if revision == self.written {
            return Ok(());
        }
        output.changes.put_text(&self.entry, "revision", &revision)
    }
}
