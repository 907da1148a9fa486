//! Plain lists, with one image or one URL on each line.

use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader},
};
use crate::text::{
    lines::{self, entries},
    source::{Format, Parsed, Role, Source},
    yaml::{Cursor, Node, SyntaxError},
};

const FORMAT: Format = Format { name: "image list", parse };

pub(crate) struct ImageList;

impl Family for ImageList {
    fn name(&self) -> &'static str {
        "a list of images"
    }

    fn claims(&self, source: &Source, _: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(source.format == FORMAT)
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for line in documents.iter().flat_map(Cursor::each) {
            reader.image(&line);
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }

    fn has_file_name(&self, name: &str) -> bool {
        name == "files.list" || (name.ends_with(".txt") || name.ends_with(".list")) && name.contains("images")
    }

    fn format(&self, source: &Source, text: &str) -> Option<(Claim, Format)> {
        (source.role == Role::Document && is_image_list(text, &source.path)).then_some((Claim::Maybe, FORMAT))
    }
}

fn parse(text: &str, file: u32) -> Result<Parsed, SyntaxError> {
    let root = if has_sources(text) {
        lines::list(text, file, |line| line.split_once(' ').map_or(line, |(image, _)| image))
    } else {
        lines::list(text, file, |line| line)
    };
    Ok(vec![(root, 0..text.len())])
}

/// Bare names such as `postgres` could be any text, so they count only in a `.txt` or a `.list` file.
fn is_image_list(text: &str, path: &str) -> bool {
    let yaml =
        |line: &str| line.contains(": ") || line.ends_with(':') || line.starts_with(['-', '{', '[', '%']);
    let image = |line: &str| {
        !line.contains(' ')
            && (line.contains(['/', ':']) || path.ends_with(".txt") || path.ends_with(".list"))
    };
    let sourced = entries(text).next().is_some()
        && has_sources(text)
        && (path.contains("sources") || text.contains(','));
    !entries(text).any(|(_, line)| yaml(line)) && (sourced || entries(text).any(|(_, line)| image(line)))
}

/// Whether every line is `IMAGE source,source`, as Rancher writes them.
fn has_sources(text: &str) -> bool {
    entries(text).all(|(_, line)| {
        line.split_once(' ')
            .is_some_and(|(image, sources)| image.contains(':') && !sources.contains([' ', '/']))
    })
}
