//! A CSAR: a folder whose `TOSCA.meta` names its entry template and lists its files.

use crate::{
    families::reading::Reader,
    text::{lines, source::Format},
};

pub(crate) const META_PATH: &str = "TOSCA-Metadata/TOSCA.meta";

pub(crate) const META_FORMAT: Format =
    Format { name: "TOSCA.meta", parse: |text, file| Ok(vec![(lines::blocks(text, file), 0..text.len())]) };

/// The folder of the innermost CSAR that holds `path`. It is empty, or ends with a slash.
pub(crate) fn top<'a>(reader: &Reader, path: &'a str) -> Option<&'a str> {
    let folders = path.rmatch_indices('/').map(|(slash, _)| &path[..=slash]);
    folders.chain([""]).find(|folder| reader.is_loaded(&format!("{folder}{META_PATH}")))
}
