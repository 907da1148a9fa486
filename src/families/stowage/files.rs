//! `files`: downloads, and local files and folders.

use super::shape::{Field, Shape};
use crate::{
    base::{Checksum, Result},
    families::{
        reading::Reader,
        writing::{Form, Mirrored, Output},
    },
    kinds::{Need, file},
    text::yaml::{Cursor, Node},
};

const URL: Shape = Shape::Text("An http:// or https:// URL");

pub(super) const SHAPE: Shape = Shape::List(
    "Files for the mirror to serve",
    &Shape::Either(&[
        URL,
        Shape::Map(
            "A file, with either `url` or `path`",
            &[
                Field::optional("url", URL),
                Field::optional("path", Shape::Text("A local file or folder, relative to this file")),
                Field::optional("checksum", Shape::Text("ALGORITHM:HEX, or the URL of a list of checksums")),
            ],
        ),
    ]),
);

/// What an entry's `checksum` says.
enum Expected {
    Hash(Checksum),
    /// The URL of a list, and the scalar that holds it.
    Listed(String, Node),
}

impl Expected {
    fn read(reader: &mut Reader, at: &Cursor) -> Option<Self> {
        let text = reader.text(at)?;
        if text.contains("://") {
            Some(Self::Listed(reader.check_url(at, text, &["http", "https"])?, at.node.clone()))
        } else {
            reader.checksum(at, &text).map(Self::Hash)
        }
    }

    fn apply(self, need: &mut Need) {
        match self {
            Self::Hash(checksum) => need.checksums.insert(checksum),
            Self::Listed(url, _) => need.checksum_lists.insert(url),
        };
    }
}

pub(super) fn read(reader: &mut Reader, files: &Cursor) {
    for entry in files.each() {
        read_entry(reader, &entry);
    }
}

fn read_entry(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    let mut expected = entry.at("checksum").and_then(|at| Expected::read(reader, &at));
    let mut form = Entry { node: entry.node.clone(), folder: None, list: None };
    if let Some(Expected::Listed(_, scalar)) = &expected {
        form.list = Some(scalar.clone());
    }
    let url = if entry.map().is_some() { entry.at("url") } else { Some(entry.clone()) };
    let (at, files) = match (url, entry.at("path")) {
        (Some(at), None) => {
            let url = reader.url(&at, &["http", "https"])?;
            form.folder = file::served_folder(&url);
            (at, vec![(url, None)])
        }
        (None, Some(at)) => {
            let path = reader.local_path(&at)?;
            let listing = reader.list_local(&at, &path)?;
            if !listing.contains_key(&path) {
                if expected.is_some() {
                    return reader.error(
                        &at,
                        "a folder has no checksum",
                        "take `checksum` out, or name one file",
                    );
                }
                form.folder = Some(file::folder_path(&path));
            }
            (at, listing.iter().map(|(path, on_disk)| (file::local_url(path), on_disk.clone())).collect())
        }
        _ => return reader.error(entry, "a file has either `url` or `path`", "write one of the two"),
    };
    for (url, on_disk) in files {
        let need = reader.add_file(&at, url, form.clone());
        need.on_disk = on_disk;
        if let Some(expected) = expected.take() {
            expected.apply(need);
        }
    }
    Some(())
}

/// An item of `files`. At the mirror it has a `url`, whatever it had before.
#[derive(Clone, Debug)]
struct Entry {
    node: Node,
    /// For a local folder, its path at the mirror.
    folder: Option<String>,
    /// A list of checksums stays upstream, so the file's own hash takes its place.
    list: Option<Node>,
}

impl Form for Entry {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let url = match &self.folder {
            Some(folder) => artifact.url_of(folder)?,
            None => artifact.address()?,
        };
        if let Some(list) = &self.list {
            output.changes.set(list, &artifact.file()?.digest.to_string())?;
        }
        if self.node.map().is_none() {
            return output.changes.set(&self.node, &url);
        }
        if self.node.get("path").is_some() {
            output.changes.remove(&self.node, "path");
        }
        output.changes.put_text(&self.node, "url", &url)
    }
}
