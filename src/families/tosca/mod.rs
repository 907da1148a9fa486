//! TOSCA service templates and CSAR folders. Real templates fail strict type checks, so none are made.

mod artifacts;
mod csar;
mod hashes;
mod location;
mod manifests;
mod templates;

use std::path::{Path, PathBuf};

use self::templates::Templates;
use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader},
};
use crate::text::{
    source::{Format, Source},
    yaml::{Cursor, Node},
};

pub(crate) struct Tosca;

impl Family for Tosca {
    fn name(&self) -> &'static str {
        "TOSCA"
    }

    fn claims(&self, source: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure
            .when(source.format == csar::META_FORMAT || root.get("tosca_definitions_version").is_some())
    }

    fn scope(&self) -> Scope {
        Scope::Including
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        let mut templates = Templates::new(reader);
        for document in documents {
            templates.enqueue(document.id().file as usize);
        }
        let imported = templates.follow_imports();
        artifacts::read(&mut templates, &imported.roots);
        for block in &imported.meta_blocks {
            templates.meta(block);
        }
        let hashes = templates.hashes;
        reader.add_finish(&documents[0], hashes);
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }

    fn has_file_name(&self, name: &str) -> bool {
        name.ends_with(".csar")
    }

    fn stands_alone(&self, text: &str) -> bool {
        manifests::is_manifest(text)
    }

    fn depends_on(&self, text: &str) -> bool {
        text.contains("tosca_definitions_version")
    }

    fn entry_point(&self, folder: &Path) -> Option<PathBuf> {
        Some(folder.join(csar::META_PATH)).filter(|meta| meta.is_file())
    }

    fn format(&self, source: &Source, _: &str) -> Option<(Claim, Format)> {
        source.path.ends_with(".meta").then_some((Claim::Sure, csar::META_FORMAT))
    }
}
