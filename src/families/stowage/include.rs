//! `include`: other documents, of any family.

use super::shape::Shape;
use crate::{families::reading::Reader, text::yaml::Cursor};

pub(super) const SHAPE: Shape =
    Shape::List("Other documents, of any kind", &Shape::Text("A file or a folder, relative to this file"));

pub(super) fn read(reader: &mut Reader, includes: &Cursor) {
    for at in includes.each() {
        if let Some(path) = reader.local_path(&at) {
            reader.include_documents(&at, &path);
        }
    }
}
