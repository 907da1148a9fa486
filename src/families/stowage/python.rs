//! `python`: lock files, with the index and the hosts that they are for.

use super::shape::{Field, Shape};
use crate::{
    base::Result,
    families::{
        reading::Reader,
        writing::{Mirror, Output, RepositoryForm},
    },
    kinds::python::{Choice, index_path},
    text::yaml::{Cursor, Node},
};

const LOCK: Shape =
    Shape::Text("uv.lock, pylock.toml, poetry.lock or a requirements file, relative to this file");
const HOST: Shape = Shape::Text("A Python and a platform, such as cp312-manylinux_2_34_x86_64");

pub(super) const SHAPE: Shape = Shape::Map(
    "Python packages",
    &[
        Field::required("locks", Shape::List("The lock files", &LOCK)),
        Field::optional("index", Shape::Text("The simple index, for locks that name none")),
        Field::optional("for", Shape::List("The hosts; this machine, by default", &HOST)),
    ],
);

pub(super) fn read(reader: &mut Reader, section: &Cursor) {
    let mut choice = Choice::default();
    if let Some(at) = section.at("index") {
        choice.index = reader.url(&at, &["http", "https"]);
        let place = reader.place(&at);
        reader.add_repository(place, Index(at.node));
    }
    for at in section.each_at("for") {
        match reader.text(&at).map(|text| text.parse()) {
            Some(Ok(host)) => choice.hosts.push(host),
            Some(Err(error)) => reader.report(&at, error.into()),
            None => {}
        }
    }
    for at in section.each_at("locks") {
        if let Some(path) = reader.local_path(&at) {
            reader.include_documents(&at, &path);
            let known = reader.findings.declared.python.choices.entry(path).or_default();
            known.index = known.index.take().or(choice.index.clone());
            known.hosts.extend(choice.hosts.iter().cloned());
        }
    }
}

#[derive(Debug)]
struct Index(Node);

impl RepositoryForm for Index {
    fn write(&self, mirror: &Mirror, output: &mut Output) -> Result<()> {
        let Some((_, target)) = mirror.python() else { return Ok(()) };
        output.changes.set(&self.0, &target.url(&index_path(None))?)
    }
}
