//! `images`: container images.

use super::shape::Shape;
use crate::{
    families::{reading::Reader, writing::Whole},
    text::yaml::Cursor,
};

pub(super) const SHAPE: Shape =
    Shape::List("Container images", &Shape::Text("[HOST/]NAME[:TAG][@sha256:HEX]"));

pub(super) fn read(reader: &mut Reader, images: &Cursor) {
    for at in images.each() {
        if let Some(text) = reader.text(&at)
            && let Some(image) = reader.parse_image(&at, &text)
        {
            reader.add_image(&at, image, Whole(at.node.clone()));
        }
    }
}
