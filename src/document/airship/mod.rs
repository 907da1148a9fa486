//! Airship's documents: a site is layered and substituted as Deckhand would, then each kind is read.

mod apt;
pub mod catalogue;
mod layering;
mod path;
mod site;
mod substitution;
pub mod versions;

pub use site::other_sites;

use super::{
    reader::Reader,
    values,
    yaml::{Cursor, Node},
};
use crate::artifact::{Cause, Problem};

/// `SoftwareVersions` for `pegleg/SoftwareVersions/v1`.
fn kind(document: &Node) -> &str {
    document.text_at("schema").and_then(|schema| schema.rsplit('/').nth(1)).unwrap_or_default()
}

pub fn is_deckhand(root: &Node) -> bool {
    !kind(root).is_empty() && (root.get("data").is_some() || root.get("metadata").is_some())
}

/// An apt archive's public key is kept like a secret, but is none.
pub fn is_secret(root: &Node) -> bool {
    let kind = kind(root);
    let public =
        root.text_at("data").is_some_and(|data| data.trim_start().starts_with("-----BEGIN PGP PUBLIC KEY"));
    let encrypted =
        root.get("metadata").and_then(|metadata| metadata.text_at("storagePolicy")) == Some("encrypted");
    let by_kind =
        matches!(kind, "Passphrase" | "PeglegManagedDocument" | "Certificate" | "CertificateAuthority");
    is_deckhand(root) && (encrypted || by_kind || kind.ends_with("Key")) && !(public && kind == "PublicKey")
}

/// Whether a document is of use only as the source of substitutions. `is_read` is whether a reference was read
/// from it or from its family.
pub fn only_supplies(root: &Node, is_read: bool) -> bool {
    let names = is_read && KINDS.iter().any(|(name, _)| *name == kind(root));
    is_deckhand(root) && !is_secret(root) && kind(root) != "LayeringPolicy" && !names
}

type Read = fn(&mut Reader, &Cursor);

const KINDS: [(&str, Read); 5] = [
    ("SoftwareVersions", versions::read),
    ("Region", region),
    ("HostSystem", host),
    ("Genesis", host),
    ("Chart", chart),
];

pub fn read(reader: &mut Reader, documents: &[Cursor]) {
    let mut site = layering::Site::new(reader, documents);
    // In this order, a value that is substituted elsewhere is listed where it is written.
    for (name, read) in KINDS {
        for index in site.concrete(name) {
            let before = reader.findings();
            site.data(reader, index).inspect(|data| read(reader, &documents[index].beside("data", data)));
            if name == "SoftwareVersions" && reader.findings() == before {
                reader.report(
                    &documents[index],
                    Problem::error("the document names no image, chart, file or package"),
                );
            }
        }
    }
    for document in site.unread().filter(|document| !KINDS.iter().any(|(name, _)| *name == kind(document))) {
        if document
            .get("data")
            .is_some_and(|data| ["images", "charts"].iter().any(|key| data.get(key).is_some()))
        {
            let message =
                format!("a {} is of no known kind, so what it names is not carried", kind(document));
            reader.doubt(
                document,
                Cause::Unread,
                message,
                "if it is a versions document, its schema is pegleg/SoftwareVersions/v1",
            );
        }
    }
}

fn region(reader: &mut Reader, data: &Cursor) {
    for entry in data.each_at("repositories").iter().filter(|entry| entry.get("url").is_some()) {
        apt::repository(reader, entry);
    }
}

/// Promenade's `HostSystem` and `Genesis`.
fn host(reader: &mut Reader, data: &Cursor) {
    data.at("images").inspect(|images| values::everything(reader, images));
    data.at("validation").inspect(|validation| values::read(reader, validation, None));
    for file in data.each_at("files") {
        file.at("docker_image").and_then(|image| reader.image(&image));
        ["tar_url", "url"].iter().filter_map(|key| file.at(key)).for_each(|url| _ = reader.file(&url));
    }
    if let Some(packages) = data.at("packages") {
        let sections = ["common", "genesis", "join"].map(|name| packages.at(name));
        [packages]
            .iter()
            .chain(sections.iter().flatten())
            .for_each(|section| apt::host_packages(reader, section));
    }
}

/// An Armada chart.
fn chart(reader: &mut Reader, data: &Cursor) {
    data.at("source")
        .filter(|source| source.children().next().is_some())
        .and_then(|source| versions::source(reader, &source));
    data.at("values").inspect(|values| values::read(reader, values, None));
}
