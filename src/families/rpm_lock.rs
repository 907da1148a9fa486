//! `rpms.lock.yaml`, which names each package of a build by its URL and checksum.

use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader},
    writing::Whole,
};
use crate::{
    kinds::{
        Want,
        rpm::{self, Locked, LockedFile},
    },
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

pub(super) struct RpmLock;

impl Family for RpmLock {
    fn name(&self) -> &'static str {
        "an rpm lock file"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(root.get("lockfileVendor").is_some() && root.get("arches").is_some())
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            if let Some(version) = root.at("lockfileVersion").filter(|version| version.text() != Some("1")) {
                reader.error::<()>(&version, "only version 1 of this format is read", "upgrade Stowage");
                continue;
            }
            for section in root.each_at("arches") {
                architecture(reader, &section);
            }
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

fn architecture(reader: &mut Reader, section: &Cursor) -> Option<()> {
    let at = reader.required(section, "arch")?;
    let architecture = reader.text(&at)?;
    for list in ["packages", "source", "module_metadata"] {
        for entry in section.each_at(list) {
            let Some((at, LockedFile { file, checksum })) = locked_file(reader, &entry, &architecture) else {
                continue;
            };
            if list == "module_metadata" {
                reader
                    .findings
                    .declared
                    .rpm
                    .modules
                    .insert(LockedFile { file: file.clone(), checksum: checksum.clone() });
            }
            let form = Whole(at.node.clone());
            let need = if list == "packages" {
                reader.add(&at, Want::Rpm(rpm::Want::Locked(file)), form)
            } else {
                reader.add_file(&at, file.url, form)
            };
            need.checksums.extend(checksum);
        }
    }
    Some(())
}

fn locked_file(reader: &mut Reader, entry: &Cursor, architecture: &str) -> Option<(Cursor, LockedFile)> {
    let at = reader.required(entry, "url")?;
    let url = reader.url(&at, &["http", "https"])?;
    let checksum = match reader.optional(entry, "checksum")? {
        Some(text) => Some(reader.checksum(entry, &text)?),
        None => None,
    };
    let repository = reader.optional(entry, "repoid")?.unwrap_or_else(|| "locked".to_owned());
    Some((
        at,
        LockedFile { file: Locked { url, repository, architecture: architecture.to_owned() }, checksum },
    ))
}
