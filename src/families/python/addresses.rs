//! Writes the mirror's addresses for a lock's indexes and files.

use crate::{
    base::{Digest, Result},
    families::writing::{Mirror, Output, RepositoryForm},
    kinds::python::{Link, Want, file_path},
    text::yaml::Node,
};

#[derive(Debug, Default)]
pub(super) struct Addresses {
    indexes: Vec<IndexMention>,
    files: Vec<FileMention>,
}

#[derive(Debug)]
struct IndexMention {
    scalar: Node,
    /// The part of the scalar that is replaced.
    written: String,
    /// In the served tree.
    path: String,
}

#[derive(Debug)]
struct FileMention {
    scalar: Node,
    package: String,
    name: String,
    digest: Option<Digest>,
}

impl Addresses {
    pub(super) fn add(&mut self, scalar: &Node, written: &str, path: String) {
        self.indexes.push(IndexMention { scalar: scalar.clone(), written: written.to_owned(), path });
    }

    pub(super) fn add_file(&mut self, scalar: &Node, package: &Want, link: &Link) {
        let (package, name) = (package.to_string(), link.name.clone());
        self.files.push(FileMention { scalar: scalar.clone(), package, name, digest: link.sha256() });
    }
}

impl RepositoryForm for Addresses {
    fn write(&self, mirror: &Mirror, output: &mut Output) -> Result<()> {
        let Some((pins, target)) = mirror.python() else { return Ok(()) };
        for IndexMention { scalar, written, path } in &self.indexes {
            let text = scalar.text().unwrap_or_default();
            output.changes.set(scalar, &text.replacen(written, &target.url(path)?, 1))?;
        }
        for file in self.files.iter().filter(|file| pins.wants.contains(&file.package)) {
            let mut carried = pins.packages.get(&file.package).into_iter().flat_map(|package| &package.files);
            let digest = file.digest.or_else(|| Some(carried.find(|pin| pin.name == file.name)?.blob.digest));
            output.changes.set(&file.scalar, &target.url(&file_path(&file.name, digest))?)?;
        }
        Ok(())
    }
}
