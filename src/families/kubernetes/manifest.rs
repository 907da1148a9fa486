//! Records what the scan finds in a manifest of the user's, with the edit that points each image at the mirror.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    products::is_filled_at_run_time,
    scan::{self, Found},
};
use crate::{
    base::Cause,
    families::{
        reading::{Reader, strays},
        writing::{Spliced, Whole},
    },
    kinds::Group,
    oci::ImageRef,
    text::{jinja::UNKNOWN, yaml::Cursor},
};

const BY_HAND: &str =
    "if it is an image, write it as HOST/NAME:TAG, or add it to a list and change this by hand";

/// An object that some document applies.
pub(crate) fn read(reader: &mut Reader, root: &Cursor) {
    read_object(reader, root, true);
}

/// An object that no document applies. One with no `metadata` is some program's settings, in the same shape.
pub(crate) fn read_alone(reader: &mut Reader, root: &Cursor) {
    if root.get("metadata").or(root.get("spec")).or(root.get("items")).is_some() {
        return read_object(reader, root, false);
    }
    strays::tolerate(reader, reader.inputs.source_of(root), |reader| read_object(reader, root, false));
}

/// Whether a file in a folder has something like `<YOUR-IMAGE>` or `${IMAGE}`, for its user to fill in.
fn is_blank(reader: &Reader, at: &Cursor) -> bool {
    static MARK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[<$%]|[A-Z]{3}").expect("a valid pattern"));
    let is_blank = |text: &str| {
        let is_more = text.contains(['@', UNKNOWN]) || text.contains("://") || text.contains("{{");
        MARK.is_match(text) && !is_more && text.parse::<ImageRef>().is_err()
    };
    reader.inputs.source_of(at).is_found && at.text().is_some_and(is_blank)
}

fn blank(reader: &mut Reader, at: &Cursor, is_applied: bool) {
    let (name, hint) = (at.text().unwrap_or_default().to_owned(), "write the image here");
    if is_applied {
        reader.gap(at, Group::Images, name, "it is a placeholder that nothing fills", hint);
    } else {
        reader.doubt(
            at,
            Cause::Unclear,
            format!("{name} is a placeholder, so no image is carried for it"),
            hint,
        );
    }
}

fn read_object(reader: &mut Reader, root: &Cursor, is_applied: bool) {
    installers(reader, root);
    for found in scan::object(root) {
        match found {
            Found::Unreadable { at, is_workload: true } | Found::Placeholder { at, is_workload: true }
                if is_blank(reader, &at) =>
            {
                blank(reader, &at, is_applied);
            }
            Found::Text { at, range, written, .. } => {
                in_text(reader, &at, range, &written);
            }
            Found::Group { map, group, defaults, .. } => reader.leniently(|reader| {
                group.read(reader, &map, &defaults);
            }),
            Found::Unreadable { at, is_workload: true } | Found::Placeholder { at, is_workload: true } => {
                reader.image(&at);
            }
            Found::Unreadable { at, .. } => reader.leniently(|reader| {
                reader.image(&at);
            }),
            Found::Placeholder { at, .. } => placeholder(reader, &at),
            Found::Suspicion { at, cause: Cause::NotCarried, message } => {
                reader.doubt(
                    &at,
                    Cause::NotCarried,
                    message,
                    "serve it inside the gap, and change this by hand",
                );
            }
            Found::Suspicion { at, cause, message } => {
                reader.doubt(&at, cause, format!("{message}; it is not carried"), BY_HAND);
            }
        }
    }
}

/// Resources that install more than they name.
fn installers(reader: &mut Reader, at: &Cursor) {
    let kind = at.text_at("kind").filter(|_| at.get("apiVersion").is_some());
    if let Some(kind) = scan::installer(at) {
        let name = at.get("metadata").and_then(|metadata| metadata.text_at("name")).unwrap_or("with no name");
        let message = format!("what the {kind} {name} installs is not read, and is not carried");
        reader.doubt(at, Cause::Unread, message, "render it, and give the manifests that come out");
    }
    if !kind.is_some_and(scan::runs_nothing) {
        at.inside().for_each(|child| installers(reader, &child));
    }
}

fn in_text(reader: &mut Reader, at: &Cursor, range: Range<usize>, written: &str) -> Option<()> {
    let (text, image) = (at.text()?, written.parse::<ImageRef>().ok()?);
    if text.trim() == written {
        reader.text(at)?;
        reader.add_image(at, image, Whole(at.node.clone()));
        return Some(());
    }
    let template = reader.inputs.source_of(at).template.as_ref();
    if template.is_some_and(|template| !template.names(&at.origin()).is_empty()) {
        // The edit would write out every placeholder in the text, and one of them may be a password.
        if text.trim().contains(char::is_whitespace) || text.contains(UNKNOWN) {
            let message = format!("{written} stands in a text that has placeholders; it is not carried");
            reader.doubt(at, Cause::Unclear, message, "give the image a value of its own");
            return None;
        }
        reader.text(at)?;
    } else {
        reader.verbatim(at)?;
    }
    let name = written.split('@').next().unwrap_or_default();
    let name = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name);
    let rest = (range.len() < written.len()).then(|| name.get(range.len()..).unwrap_or_default().to_owned());
    reader.add_image(at, image, Spliced { scalar: at.node.clone(), range, rest });
    Some(())
}

/// Outside a workload, braces are as often a controller's as they are the user's.
fn placeholder(reader: &mut Reader, at: &Cursor) {
    let text = at.text().unwrap_or_default();
    if !text.starts_with('-') && (text.contains(UNKNOWN) || reader.can_render(at)) {
        reader.leniently(|reader| {
            reader.image(at);
        });
    } else if !is_filled_at_run_time(text) {
        let message = "a placeholder stands for an image here, so it is not carried";
        reader.doubt(
            at,
            Cause::Unclear,
            message,
            "give variables with --var NAME=VALUE, or write the image whole",
        );
    }
}
