//! `files`: downloads.

use super::shape::{Field, Shape};
use crate::{families::reading::Reader, text::yaml::Cursor};

const URL: Shape = Shape::Text("An http:// or https:// URL");

pub(super) const SHAPE: Shape = Shape::List(
    "Files",
    &Shape::Either(&[
        URL,
        Shape::Map(
            "A file",
            &[Field::required("url", URL), Field::optional("checksum", Shape::Text("ALGORITHM:HEX"))],
        ),
    ]),
);

pub(super) fn read(reader: &mut Reader, files: &Cursor) {
    for entry in files.each() {
        download(reader, &entry);
    }
}

fn download(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    let checksum = match entry.at("checksum") {
        Some(at) => reader.text(&at).and_then(|text| reader.checksum(&at, &text)),
        None => None,
    };
    reader.file(entry.at("url").as_ref().unwrap_or(entry))?.checksums.extend(checksum);
    Some(())
}
